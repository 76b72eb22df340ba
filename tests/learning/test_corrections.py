import random
import time
import zlib

import pytest

from spam_model.errors import PostsiftError
from spam_model.features.extraction import GTUBE
from spam_model.identity import KEPT_BYTES
from spam_model.learning import learner as learner_module
from spam_model.learning.learner import Label, Learner, Outcome
from spam_model.learning.site_config import SiteConfig
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from tests.learning.letters import NOTICE, PITCH, chatter, flagged, letter, missed
from tests.support.store import changes_in, store_at, stored_bytes

BOB, ALICE, CAROL = "bob@example.test", "alice@example.test", "carol@example.test"


def tagged(score):
    return score.points >= SPAM_POINTS


def test_one_correction_has_near_copies_tagged(learner, score):
    assert not tagged(score(missed(1)))
    assert learner.learn([missed()], Label.SPAM) == [Outcome.LEARNED]
    assert all(tagged(score(missed(variant))) for variant in range(4))


def test_one_correction_clears_near_copies(learner, score):
    assert tagged(score(flagged(1)))
    learner.learn([flagged()], Label.HAM)
    assert not any(tagged(score(flagged(variant))) for variant in range(4))


def test_of_two_corrected_copies_the_one_from_the_same_sender_decides(learner, score):
    bank, thief = "bank@example.org", "thief@elsewhere.invalid"
    learner.learn([flagged(0, bank)], Label.HAM)
    learner.learn([flagged(1, thief)], Label.SPAM)
    assert not tagged(score(flagged(2, bank)))
    assert tagged(score(flagged(2, thief)))


def test_reasons_name_the_correction_and_still_add_up(learner, score):
    learner.learn([missed()], Label.SPAM)
    result = score(missed(1))
    assert any(reason.name.startswith("LEARNED") for reason in result.reasons)
    assert sum(reason.points for reason in result.reasons) == pytest.approx(result.points)


def test_gtube_cannot_be_unlearned(learner, score):
    learner.learn([letter(GTUBE)], Label.HAM)
    assert score(letter(GTUBE)).points == 1000


def test_learning_twice_counts_once_even_after_delivery(learner, score, store):
    learner.learn([missed()], Label.SPAM)
    before = score(chatter(1)).points
    delivered = b"Received: by mx\nX-Spam-Score: 1.0\n" + missed()
    outcomes = learner.learn([delivered.replace(b"\n", b"\r\n"), missed()], Label.SPAM)
    assert outcomes == [Outcome.KNOWN] * 2
    assert store.corrections.count() == (0, 1)
    assert score(chatter(1)).points == before


def test_moving_a_message_back_reverses_the_correction(learner, score, store):
    learner.learn([missed()], Label.SPAM, BOB)
    assert learner.learn([missed()], Label.HAM, BOB) == [Outcome.REVERSED]
    assert store.corrections.count() == (1, 0)
    assert not tagged(score(missed(1), BOB))


@pytest.mark.parametrize("seed", range(3))
def test_forgetting_in_any_order_restores_every_score_exactly(learner, score, seed):
    choose = random.Random(seed)
    messages = [missed(), missed(1), flagged(), flagged(1), *map(chatter, range(4))]
    before = [score(raw, BOB) for raw in messages]
    for _ in range(25):
        user = choose.choice([None, BOB, ALICE, "trusty@example.test"])
        learner.learn([choose.choice(messages)], choose.choice(list(Label)), user)
    # One correction stays, so that the store is still consulted.
    learner.learn([letter("hi", "")], Label.HAM, CAROL)
    learner.learn(choose.sample(messages, len(messages)), Label.FORGET)
    assert [score(raw, BOB) for raw in messages] == before


def test_forgetting_leaves_nothing_of_the_message_on_disk(learner, store):
    packed = zlib.compress(missed(), zlib.Z_BEST_SPEED)[10:40]
    learner.learn([missed(), flagged()], Label.SPAM)
    assert packed in stored_bytes(store)
    assert learner.learn([missed()] * 2, Label.FORGET) == [Outcome.FORGOTTEN, Outcome.UNKNOWN]
    assert packed not in stored_bytes(store)
    assert b"marta@example.org" not in stored_bytes(store)


@pytest.mark.parametrize(
    ("user", "recipient"),
    [
        (BOB, BOB),
        (BOB, "Bob+lists@Example.Test"),
        ("BOB", BOB),
        ("bob", "bob"),
        ("bob@bücher.test", "bob@xn--bcher-kva.test"),
    ],
)
def test_a_users_word_acts_on_that_users_mail_alone(learner, score, user, recipient):
    before = score(missed(1))
    learner.learn([missed()], Label.SPAM, user)
    assert tagged(score(missed(1), recipient))
    assert score(missed(1), ALICE) == score(missed(1)) == before


def test_the_same_name_in_another_domain_is_another_user(learner, score):
    learner.learn([missed()], Label.SPAM, BOB)
    assert not tagged(score(missed(), "bob@elsewhere.test"))


def test_a_trusted_users_word_acts_for_everyone(learner, score):
    learner.learn([missed()], Label.SPAM, "trusty@example.test")
    assert tagged(score(missed(1), CAROL))


def test_a_users_own_word_outranks_other_users_and_the_administrators_outranks_all(learner, score):
    learner.learn([missed()], Label.HAM, CAROL)
    learner.learn([missed()], Label.SPAM, "trusty@example.test")
    assert not tagged(score(missed(1), CAROL))
    learner.learn([missed()], Label.SPAM)
    assert tagged(score(missed(1), CAROL))


def test_users_alone_never_cause_a_rejection(learner, score):
    spam_before = score(flagged())
    for user in (BOB, ALICE, "trusty@example.test"):
        learner.learn([missed(), flagged()], Label.SPAM, user)
    assert tagged(score(missed(), BOB))
    assert not score(missed(), BOB).may_reject
    assert score(flagged(), BOB).points <= spam_before.points
    assert score(flagged(), BOB).may_reject


def test_200_wrong_labels_from_one_user_change_nothing_for_the_others(learner, score):
    wanted = [chatter(seed) for seed in range(220)]
    before = [score(raw, ALICE) for raw in wanted[180:]]
    learner.learn(wanted[:200], Label.SPAM, BOB)
    assert [score(raw, ALICE) for raw in wanted[180:]] == before


@pytest.mark.parametrize("label", [Label.SPAM, Label.HAM])
def test_200_corrections_of_one_class_hardly_move_other_mail(learner, score, label):
    before = score(flagged()).points, score(missed()).points
    learner.learn([chatter(seed) for seed in range(200)], label)
    assert (score(flagged()).points, score(missed()).points) == pytest.approx(before, abs=1)


def test_spam_alone_does_not_move_mail_that_shares_its_banner(learner, score):
    def with_banner(text):
        return letter(f"{text}\n{NOTICE}")

    wanted = with_banner("Are you free for lunch on Friday? I will book a table.")
    before = score(wanted)
    pitches = (" ".join(random.Random(n).choices(PITCH.split(), k=60)) for n in range(50))
    learner.learn([*map(with_banner, pitches)], Label.SPAM)
    assert score(wanted) == before


def test_wanted_mail_that_was_never_tagged_does_not_let_spam_move_other_mail(learner, score):
    learner.learn([chatter(seed, NOTICE) for seed in range(25)], Label.HAM)
    learner.learn([chatter(seed) for seed in range(50)], Label.SPAM)
    assert not tagged(score(letter("Are you free for lunch on Friday? I will book a table.")))


def test_a_slip_that_is_taken_back_is_no_mistake_of_the_filters(learner, store):
    learner.learn([flagged(variant) for variant in range(5)], Label.HAM)
    learner.learn([missed()], Label.SPAM)
    learner.learn([missed()], Label.HAM)
    mistakes = [each.mistake for each in changes_in(store).corrections]
    assert mistakes == [True] * 5 + [False]


def test_forgetting_by_user_and_by_time(learner, store):
    learner.learn([missed()], Label.SPAM, BOB)
    between = time.time()
    learner.learn([flagged()], Label.SPAM, BOB)
    learner.learn([flagged()], Label.SPAM, ALICE)
    assert learner.forget_all(BOB, since=between) == 1
    assert [(c.user, c.raw) for c in store.corrections.messages()] == [
        (BOB, missed()),
        (ALICE, flagged()),
    ]


def test_corrections_are_erased_after_the_retention_period(learner, score, store, monkeypatch):
    before = score(missed())
    learner.learn([missed()], Label.SPAM)
    later = time.time() + (learner_module.RETENTION_DAYS + 1) * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    learner.catch_up()
    assert store.corrections.count() == (0, 0)
    assert score(missed()) == before


def test_a_user_who_floods_the_store_loses_only_their_own_oldest(learner, store, monkeypatch):
    monkeypatch.setattr(learner_module, "MAX_USER_CORRECTIONS", 2)
    learner.learn([missed()], Label.SPAM, ALICE)
    learner.learn([chatter(seed) for seed in range(4)], Label.SPAM, BOB)
    assert [c.raw for c in store.corrections.messages()] == [missed(), chatter(2), chatter(3)]


def test_a_large_message_is_stored_in_part_and_still_known(learner, store):
    large = letter("Some words again and again.\n" * 40_000)
    learner.learn([large], Label.SPAM)
    assert [c.raw for c in store.corrections.messages()] == [large[:KEPT_BYTES]]
    assert learner.learn([large], Label.SPAM) == [Outcome.KNOWN]


@pytest.mark.parametrize("user", ["", " ", "+", "a\nb"])
def test_a_blank_user_is_refused_rather_than_taken_for_the_administrator(learner, user):
    with pytest.raises(PostsiftError, match="not a user"):
        learner.learn([missed()], Label.SPAM, user)


def test_the_subject_tag_is_not_learned_even_when_the_store_is_read_again(tmp_path, another_model):
    scores = []
    for tag in (b"", b"Bulk? "):
        store = store_at(tmp_path / f"state{len(tag)}")
        learner = Learner(store, another_model(1), SiteConfig(subject_tag="Bulk?"))
        spam = [chatter(seed).replace(b"Subject: ", b"Subject: " + tag) for seed in range(5)]
        learner.learn(spam, Label.SPAM)
        learner.learn([flagged()], Label.HAM)
        Learner(store, another_model(2)).catch_up()
        probe = letter("Lunch on Friday?", "Bulk order")
        scores.append([Scorer(another_model(n), store).score(probe).points for n in (1, 2)])
    assert scores[0] == scores[1]


def test_a_copy_with_our_subject_tag_is_the_same_message(store, starter_model):
    learner = Learner(store, starter_model, SiteConfig(subject_tag="JUNK?"))
    tagged = missed().replace(b"Subject: ", b"Subject: JUNK? ")
    learner.learn([missed()], Label.SPAM)
    assert learner.learn([tagged], Label.HAM) == [Outcome.REVERSED]
    assert learner.forget([missed()]) == [Outcome.FORGOTTEN]
