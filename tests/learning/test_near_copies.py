import pytest

from spam_model.features.extraction import extract
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.reach import MailProfile
from spam_model.learning.sketches import sketch
from spam_model.reading import read_mail
from spam_model.store.rows import CorrectionSummary
from tests.learning.letters import NOTICE, PITCH, PRIZE, chatter, copy_of, letter, missed


def alike(learned, arriving):
    one, other = read_mail(learned), read_mail(arriving)
    hashes = sketch(one, extract(one)).tobytes()
    summary = CorrectionSummary(
        1, b"", "", False, "", True, True, 0, "", one.author, False, "", hashes
    )
    return bool(NearCopies([summary]).of_mail(MailProfile(other, extract(other))))


@pytest.mark.parametrize(
    "template",
    [
        PITCH,
        PRIZE,
        PITCH + " ".join(f"clause{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(600)),
        "Hi {name}, parcel {number} is waiting. Pay the fee at {link}",
        "尊敬的{name}，本公司长期代开各类发票，金额{number}元起，点数优惠，详情请访问 {link}",
    ],
    ids=["plain", "loud", "long", "short", "chinese"],
)
@pytest.mark.parametrize("variant", [1, 2, 3])
def test_other_names_links_and_numbers_make_a_near_copy(template, variant):
    assert alike(copy_of(template, 0), copy_of(template, variant))


def test_a_long_subject_hides_no_near_copy():
    assert alike(missed(), copy_of(PITCH, 1, subject="Seedling rota" + "!" * 150))


def test_another_subject_makes_a_near_copy():
    assert alike(missed(), copy_of(PITCH, 1, subject="Something else entirely for you today"))


@pytest.mark.parametrize("rule", ["", "-- \n", "_" * 40 + "\n"])
def test_a_shared_footer_makes_no_near_copy(rule):
    spam = letter(f"Cheap pills shipped overnight, order today\n{rule}{NOTICE}", "Best prices")
    ham = letter(f"Can we meet at noon instead?\n{rule}{NOTICE}", "Lunch on Friday")
    assert not alike(spam, ham)


def test_a_list_footer_alone_makes_no_near_copy():
    footer = f"{'_' * 40}\n{NOTICE}"
    assert not alike(letter(footer, "Contact the bank director"), letter(footer, "Fix a typo"))


def test_two_messages_from_one_contact_form_are_no_near_copies():
    form = "New message from your site\n--------------------\n"
    assert not alike(letter(form + PRIZE, "Contact form"), letter(form + PITCH, "Contact form"))


def test_a_shared_opening_makes_no_near_copy():
    assert not alike(letter(NOTICE + PRIZE * 2), letter(NOTICE + PITCH * 2))


def test_the_same_words_in_another_order_make_no_near_copy():
    assert not any(alike(chatter(0), chatter(seed)) for seed in range(1, 20))


@pytest.mark.parametrize("text", ["", "hi"])
def test_a_message_with_next_to_no_words_matches_only_itself(text):
    assert alike(letter(text, ""), letter(text, ""))
    assert not alike(letter(text, ""), letter(text, "", message_id="2"))
