"""Where the word of several users counts."""

import random

import pytest

from spam_model.learning import sketches
from spam_model.learning.learner import Label, Learner
from spam_model.learning.site_config import SiteConfig
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from tests.learning.letters import PITCH, campaign, copy_of, flagged, missed
from tests.support.sorted_mail import run
from tests.support.store import changes_in, store_at

OTHERS = {"own": "x@a.example", "below": "x@sub.a.example", "other": "x@c.example", "none": None}
ALL = set(OTHERS)


def tagged_for(scorer):
    points = {name: scorer.score(missed(9), user=user).points for name, user in OTHERS.items()}
    return {name for name in points if points[name] >= SPAM_POINTS}


@pytest.mark.parametrize(
    ("quorum", "users", "expected"),
    [
        (2, "ann@a.example", set()),
        (2, "ann@a.example bob@a.example", {"own", "below"}),
        (2, "ann@a.example bob@sub.a.example", {"own", "below"}),
        (2, "ann@sub.a.example bob@sub.a.example", {"below"}),
        (2, "ann@a.example bob@b.example", ALL),
        (2, "ann bob", ALL),
        (2, "ann bob@a.example", {"own", "below"}),
        (2, "ann ann@a.example ANN+x@a.example", set()),
        (3, "ann@a.example bob@b.example", set()),
        (3, "ann@a.example bob@a.example eve@a.example", {"own", "below"}),
        (3, "ann@a.example bob@a.example eve@b.example", ALL),
        (1, "ann@a.example", {"own", "below"}),
    ],
)
def test_agreement_acts_in_the_users_domain(store, starter_model, quorum, users, expected):
    learner = Learner(store, starter_model, SiteConfig(quorum=quorum))
    for variant, user in enumerate(users.split()):
        learner.learn([missed(variant)], Label.SPAM, user)
    assert tagged_for(Scorer(starter_model, store)) == expected


def test_one_domains_corrections_move_no_weight_in_another(learner, score):
    probes = [missed(5), flagged(5), campaign(0, 1)]
    before = [score(raw, "x@c.example") for raw in probes]
    for user in ("ann@a.example", "bob@a.example"):
        learner.learn([missed(), *map(campaign, range(10))], Label.SPAM, user)
        learner.learn([flagged(variant) for variant in range(3)], Label.HAM, user)
    assert [score(raw, "x@c.example") for raw in probes] == before
    assert score(probes[2], "x@a.example").points > before[2].points + 1


def test_a_domains_own_agreement_outranks_that_of_others(learner, score):
    for user in ("ann@a.example", "bob@a.example"):
        learner.learn([missed()], Label.HAM, user)
    for user in ("eve@b.example", "joe@c.example"):
        learner.learn([missed()], Label.SPAM, user)
    assert score(missed(), "x@a.example").points < SPAM_POINTS <= score(missed()).points


def audiences(store):
    return [(c.key, c.user, c.audience) for c in changes_in(store).corrections]


@pytest.mark.parametrize("seed", range(4))
def test_audiences_depend_only_on_the_corrections_that_stand(tmp_path, starter_model, seed):
    choose, quorum = random.Random(seed), 2 + seed % 2
    users = ["a@a.example", "b@a.example", "c@x.a.example", "d@b.example", "e", "f", "a"]
    store, fresh = store_at(tmp_path / "one"), store_at(tmp_path / "other")
    learner = Learner(store, starter_model, SiteConfig(quorum=quorum))
    for _ in range(40):
        label = choose.choice([Label.SPAM, Label.FORGET])
        learner.learn([missed(choose.randrange(2))], label, choose.choice(users))
    for correction in store.corrections.messages():
        Learner(fresh, starter_model, SiteConfig(quorum=quorum)).learn(
            [correction.raw], Label.SPAM, correction.user
        )
    assert audiences(store) == audiences(fresh) != []


def test_a_new_quorum_applies_to_old_corrections(learner, store, starter_model, tmp_path):
    for user in ("ann@a.example", "bob@b.example"):
        learner.learn([missed()], Label.SPAM, user)
    (tmp_path / "three.toml").write_text("quorum = 3")
    options = ["--state", store.path, "--config", tmp_path / "three.toml"]
    copy = copy_of(PITCH, 1, subject="Seedling rota", sender="other@elsewhere.example")
    assert "LEARNED_SPAM" in run("check", "--explain", *options[:2], "-", stdin=copy).stdout
    assert "LEARNED_SPAM" not in run("check", "--explain", *options, "-", stdin=copy).stdout
    Learner(store, starter_model, SiteConfig(quorum=3)).catch_up()
    assert "ham" in run("check", *options, "-", stdin=missed(1)).stdout
    assert [user for _, user, _ in audiences(store)] == [to for *_, to in audiences(store)]


def test_a_campaign_costs_comparisons_by_its_users_not_by_its_reports(learner, score, monkeypatch):
    compared = []
    overlap = sketches._overlap

    def counting(one, others, sampled):
        compared.append(len(others))
        return overlap(one, others, sampled=sampled)

    monkeypatch.setattr(sketches, "_overlap", counting)
    for user in range(3):
        learner.learn([missed(100 * user + n) for n in range(100)], Label.SPAM, f"{user}@a.example")
    learner.forget_all("0@a.example")
    assert score(missed(999), "x@a.example").points >= SPAM_POINTS
    assert max(compared) <= 3
