import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spam_model.errors import PostsiftError
from spam_model.identity import KEPT_BYTES
from spam_model.learning.learner import Label, Learner
from spam_model.mailboxes import StoredMessage
from spam_model.model.file import STARTER, load_model
from spam_model.store.folder import Store
from spam_model.training.dataset import FOLDER_ALLOWANCE_MESSAGES, assemble
from spam_model.training.labelled import Labelled, from_corrections, from_stored
from tests.support.sorted_mail import message, messages

DISPUTED = message(False, 999)


def labelled(raws, spam, **fields):
    stored = (StoredMessage(raw, "source", spam=spam) for raw in raws)
    return [Labelled(mail, label._replace(**fields)) for mail, label, _ in from_stored(stored)]


ENOUGH = labelled(messages(False, range(10)), False) + labelled(messages(True, range(10)), True)
COPIES = labelled([b"X-Mailer: other\n" + raw for raw in messages(True, range(3))], True)


def weight_of(dataset, user):
    return sum(label.weight for label, _ in dataset.examples if label.user == user)


@settings(max_examples=10)
@given(st.permutations(ENOUGH + COPIES))
def test_the_order_of_the_input_plays_no_part(shuffled):
    def content(dataset):
        return [(label, features.vector().indices.tolist()) for label, features in dataset.examples]

    dataset = assemble(shuffled)
    assert content(dataset) == content(assemble(ENOUGH + COPIES))
    assert dataset.duplicates == 3
    times = [label.time for label, _ in dataset.examples]
    assert times == sorted(times)


def says(spam, user=None, **fields):
    return labelled([DISPUTED], spam, user=user, **fields)


def corrects(spam, user=None):
    return says(spam, user, corrected=True)


@pytest.mark.parametrize(
    ("copies", "settled"),
    [
        (says(False) + says(True), None),
        (says(False) + says(True) + corrects(True, "ann"), True),
        (says(False) + corrects(False, "ann") + corrects(True), True),
        (says(False, "ann") + corrects(True, "ann"), True),
        (says(True, "bob", weight=0.1) + corrects(False, "ann"), False),
        (says(False) + corrects(True, "ann"), None),
        (corrects(False, "bob") + corrects(True, "ann"), None),
    ],
)
def test_mail_under_both_labels_is_left_out_unless_a_correction_settles_it(copies, settled):
    dataset = assemble(ENOUGH + copies)
    kept = [label.spam for label, _ in dataset.examples[len(ENOUGH) :]]
    assert (kept, len(dataset.conflicts)) == (([], 1) if settled is None else ([settled], 0))


def test_a_flood_of_corrections_weighs_as_a_few():
    flood = labelled(messages(False, range(100, 300)), True, user="eve", corrected=True)
    dataset = assemble(ENOUGH + flood)
    assert weight_of(dataset, "eve") == pytest.approx(5)
    assert dataset.capped_users == ["eve"]


def test_a_large_folder_is_capped_only_beside_other_users():
    large = labelled(messages(True, range(100, 300)), True, user="eve")
    assert weight_of(assemble(ENOUGH + large), "eve") == 200
    others = labelled([message(True, 20)], True, user="ann")
    others += labelled([message(True, 21)], True, user="bob")
    dataset = assemble(ENOUGH + large + others)
    assert weight_of(dataset, "eve") == pytest.approx(FOLDER_ALLOWANCE_MESSAGES)
    assert weight_of(dataset, "ann") == 1


def test_copies_do_not_count_towards_the_ten():
    with pytest.raises(PostsiftError, match="found 9 spam; add more with --spam"):
        assemble(ENOUGH[:-1] + COPIES)


def test_a_correction_settles_a_message_that_is_too_large_to_store_whole(tmp_path):
    large = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nYour invoices\n" + b"".join(
        b"--b\nContent-Type: application/pdf; name=%d.pdf\n\n%b\n" % (n, b"A" * KEPT_BYTES)
        for n in range(2)
    )
    state = Store(tmp_path)
    Learner(state, load_model(STARTER)).learn([large], Label.SPAM)
    dataset = assemble(
        [*ENOUGH, *labelled([large], False), *from_corrections(state.corrections.messages())]
    )
    assert (dataset.count(False), dataset.count(True)) == (10, 11)
