"""Reported spam raises mail that is like one report. No mix of corrections raises other mail."""

import random

import numpy as np
import pytest

from spam_model.features.extraction import RANGES, Vector
from spam_model.learning import resemblance, tables, weights
from spam_model.learning.audiences import EVERYONE
from spam_model.learning.learner import Label
from spam_model.model.score import REJECT_POINTS, SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from tests.learning.letters import NOTICE, PRIZE, campaign, chatter, flagged, letter
from tests.support.store import changes_in

BOB = "bob@example.test"
WANTED = [
    letter(text, subject, f"{subject.lower()}@{subject.lower()}.example")
    for subject, text in {
        "Lunch": "Are you free for lunch on Friday? I will book a table.",
        "Minutes": "The minutes are on the wiki. Tell me if I have left a point out.",
        "Rota": "Let me know which Saturday suits you and I will tell the others.",
    }.items()
]


@pytest.fixture
def rise(score, starter_model):
    plain = Scorer(starter_model)
    return lambda raw, user=None: score(raw, user).points - plain.score(raw).points


def test_spam_alone_has_mail_tagged_that_is_no_copy(learner, score, rise):
    learner.learn([campaign(seed) for seed in range(5)], Label.SPAM)
    result = score(campaign(0, 1))
    assert rise(campaign(0, 1)) > 1 and SPAM_POINTS <= result.points < REJECT_POINTS
    assert [r.name for r in result.reasons if r.name.startswith("LEARNED")] == ["LEARNED"]
    assert rise(campaign(99)) == 0


@pytest.mark.parametrize("user", [None, BOB])
@pytest.mark.parametrize(("hams", "spams"), [(0, 200), (1, 10), (3, 50), (25, 200)])
def test_no_mix_raises_mail_that_is_unlike_every_report(learner, rise, user, hams, spams):
    learner.learn([flagged(variant) for variant in range(hams)], Label.HAM, user)
    learner.learn([chatter(seed) for seed in range(spams)], Label.SPAM, user)
    assert [rise(raw, BOB) for raw in WANTED] == [0] * len(WANTED)


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_a_banner_that_is_on_all_mail_makes_none_of_it_alike(learner, rise, count):
    banner = f"{NOTICE}\n{PRIZE}"
    learner.learn([campaign(seed, footer=banner) for seed in range(count)], Label.SPAM)
    assert rise(letter(f"Lunch on Friday?\n{banner}", sender="ann@work.example")) == 0


def test_the_layers_do_not_add_up(learner, rise, monkeypatch):
    monkeypatch.setattr(resemblance, "POINTS_A_RESEMBLANCE", 1.0)  # stay under the ceilings
    reports = [campaign(seed) for seed in range(5)]
    learner.learn(reports, Label.SPAM)
    once = rise(campaign(0, 1), BOB)
    learner.learn(reports, Label.SPAM, BOB)
    assert rise(campaign(0, 1), BOB) == once > 0


@pytest.mark.parametrize(
    ("reporter", "corrector"), [(None, None), (BOB, BOB), (None, BOB), (BOB, None)]
)
def test_one_correction_mends_a_tag_that_a_report_caused(learner, score, reporter, corrector):
    learner.learn([campaign(seed) for seed in range(5)], Label.SPAM, reporter)
    assert score(campaign(0, 2), BOB).points >= SPAM_POINTS
    learner.learn([campaign(0, 1)], Label.HAM, corrector)
    assert score(campaign(0, 2), BOB).points < SPAM_POINTS
    assert score(campaign(1, 2), BOB).points >= SPAM_POINTS


def test_a_user_keeps_the_newest_reports(learner, rise, monkeypatch):
    monkeypatch.setattr(tables, "USER_REPORTS", 3)
    learner.learn([campaign(seed) for seed in range(4)], Label.SPAM, BOB)
    assert rise(campaign(0, 1), BOB) == 0 < rise(campaign(1, 1), BOB)


def test_every_fitted_report_has_a_number():
    assert tables.USER_REPORTS <= tables.FITTED_CORRECTIONS <= resemblance.MAX_REPORTS


def random_vector(chance):
    """Of headers and words, from so few that any two share some."""
    pool = [RANGES["headers"].start + n for n in range(250)]
    pool += [RANGES["words"].start + n for n in range(250, 500)]  # in slots of their own
    buckets = np.array(sorted(chance.sample(pool, chance.randint(1, 400))), np.uint32)
    return Vector(buckets, np.array([chance.uniform(0.1, 1) for _ in buckets], np.float32))


def cosine(one, other):
    _, here, there = np.intersect1d(one.indices, other.indices, return_indices=True)
    lengths = np.linalg.norm(one.values) * np.linalg.norm(other.values)
    return one.values[here] @ other.values[there] / lengths


def stored(spam, wanted=()):
    return tables.Layer.unpack(weights.pack_vector(resemblance.index(spam, wanted))).reports


@pytest.mark.parametrize("seed", range(20))
def test_a_report_counts_at_most_its_cosine_and_wanted_mail_only_weakens_it(seed):
    chance = random.Random(seed)
    spam = [random_vector(chance) for _ in range(chance.randint(1, 12))]
    wanted = [
        weights.Observation(random_vector(chance), False, True, chance.uniform(-5, 9), 0, False)
        for _ in range(3)
    ]
    message = random_vector(chance)
    alone, opposed = stored(spam), stored(spam, wanted)
    found = [each.resemblances(weights.reduced(message))[: len(spam)] for each in (alone, opposed)]
    assert (found[0] <= np.array([cosine(message, each) for each in spam]) + 1e-3).all()
    assert (found[1] <= found[0]).all()
    for each in wanted:
        raised = each.points + resemblance.rise([opposed], weights.reduced(each.vector))
        assert raised <= max(each.points, resemblance.WANTED_POINTS) + 0.05


def test_without_common_wording_the_resemblance_is_the_cosine():
    buckets = np.arange(300, dtype=np.uint32) + RANGES["headers"].start
    report, message = (
        Vector(part, np.linspace(0.1, 1, len(part), dtype=np.float32))
        for part in (buckets[:250], buckets[100:])
    )
    found = stored([report]).resemblances(weights.reduced(message))[0]
    assert found == pytest.approx(cosine(report, message), abs=1e-3)


def test_a_user_cannot_add_wanted_mail_to_a_report_that_another_has_made(learner, rise, store):
    spam, wanted = read_mail(campaign(0)), campaign(7)
    pasted = letter(f"{spam.text}\n{read_mail(wanted).text}", spam.subject, "news@sender7.example")
    for user in ("ann@a.example", "joe@b.example"):
        learner.learn([campaign(1)], Label.SPAM, user)
    learner.learn([campaign(0)], Label.SPAM, "ann@a.example")
    learner.learn([pasted], Label.SPAM, "eve@b.example")
    assert changes_in(store).corrections[-1].audience == EVERYONE
    assert rise(wanted, BOB) == 0 < rise(campaign(0, 1), BOB)
