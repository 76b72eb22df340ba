"""The word of a domain's administrator acts on all of that domain's mail, and on no other."""

import os
import random

import pytest

from milter.admin.taught import Lesson
from milter.cli import corrections as corrections_command
from spam_model.errors import PostsiftError
from spam_model.findings import Fact, Finding
from spam_model.learning import follower
from spam_model.learning import learner as learner_module
from spam_model.learning.audiences import Domain, teacher_name
from spam_model.learning.choices import senders_of
from spam_model.learning.filing import write_snapshot_files
from spam_model.learning.learner import Label, Learner, Outcome
from spam_model.learning.own_view import View
from spam_model.learning.site_config import SiteConfig
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.store.snapshot_files import CORRECTIONS
from spam_model.training.labelled import from_corrections
from tests.learning.letters import PRIZE, campaign, chatter, flagged, letter, missed
from tests.support.sorted_mail import run

A, B = Domain("a.example"), Domain("b.example")
ANN, BOB = "ann@a.example", "bob@a.example"
OUTSIDERS = [None, "ann", "ann@c.example", "ann@nota.example", "ann@a.example.net", "ann@d.example"]
BROKEN_LIST = (Finding(Fact.DMARC_FAIL, "x.example"), Finding(Fact.LIST_VERIFIED, "talk.example"))
ELSEWHERE = letter(PRIZE.format(name="Bo", link="https://new.example", number=1), "WON!!!")
MESSAGES = [
    *map(missed, range(3)),
    *map(flagged, range(3)),
    flagged(3, "marta@example.org"),
    *(campaign(0, variant) for variant in range(2)),
    chatter(1),
]


def names(score):
    return [reason.name for reason in score.reasons]


def teachers(store):
    return sorted((each.user, each.audience) for each in store.corrections.newest())


def outsiders_scores(scorer):
    scorer.refresh()
    return [
        scorer.score_mail(read_mail(raw), findings, OUTSIDERS, True, [view] * len(OUTSIDERS))
        for raw in (*MESSAGES, ELSEWHERE)
        for findings, view in (((), View()), ((), View(tag_at=3)), (BROKEN_LIST, View()))
    ]


def check_outsiders(store, model, seed, after_each=lambda: None):
    choose, quorum = random.Random(seed), 1 + seed % 2

    def teach(among, labels):
        findings = choose.choice([(), (), BROKEN_LIST])
        config = SiteConfig(["trusty@c.example", "@a.example"], quorum, check=lambda _: findings)
        learner = Learner(store, model, config)
        learner.learn(choose.sample(MESSAGES, 2), choose.choice(labels), choose.choice(among))
        after_each()

    for _ in range(2 * seed):
        teach([None, ANN, "ann", "ann@c.example", "trusty@c.example"], [Label.SPAM, Label.HAM])
    scorer = Scorer(model, store)
    before = outsiders_scores(scorer)
    for _ in range(10):
        teach([A, B, Domain("sub.d.example")], [Label.SPAM, Label.HAM] * 2 + [Label.FORGET])
        assert outsiders_scores(scorer) == before
    Learner(store, model, SiteConfig(quorum=3)).catch_up()
    assert all(user == audience for user, audience in teachers(store) if user.startswith("+"))


@pytest.mark.parametrize("seed", range(4))
def test_other_domains_score_exactly_as_before(store, starter_model, seed):
    check_outsiders(store, starter_model, seed)


@pytest.mark.sqlite
@pytest.mark.parametrize("seed", range(4))
def test_so_they_do_from_snapshot_files(store, starter_model, monkeypatch, seed):
    monkeypatch.setattr(follower, "LARGE_CORRECTIONS", 1)

    def write():
        for path in store.path.glob("snapshot-*"):
            path.unlink()
        write_snapshot_files(store, starter_model.version)

    check_outsiders(store, starter_model, seed, write)
    assert (store.path / CORRECTIONS).exists()


@pytest.mark.parametrize("user", [ANN, "Eve+x@Sub.A.example"])
def test_it_tags_and_passes_near_copies_and_never_rejects(learner, score, user):
    learner.learn([missed()], Label.SPAM, A)
    learner.learn([flagged()], Label.HAM, A)
    tagged = score(missed(1), user)
    assert tagged.points >= SPAM_POINTS > score(flagged(1), user).points
    assert not tagged.may_reject


def test_it_goes_into_the_domains_weights(learner, score):
    learner.learn([campaign(seed) for seed in range(5)], Label.SPAM, A)
    assert score(campaign(0, 1), ANN).points > score(campaign(0, 1)).points
    learner.learn([flagged()], Label.HAM, A)
    assert any(r.name == "LEARNED" and r.points < 0 for r in score(flagged(1), ANN).reasons)


@pytest.mark.parametrize(
    ("winners", "losers"),
    [
        ([None], [A]),
        (["ann@sub.a.example"], [A]),
        (["ann"], [A]),
        ([Domain("sub.a.example")], [A]),
        ([A], [ANN, BOB]),
        ([A], ["cy@sub.a.example", "di@sub.a.example"]),
        ([A], ["trusty@example.test"]),
    ],
)
@pytest.mark.parametrize("label", [Label.SPAM, Label.HAM])
def test_who_outranks_whom(learner, score, winners, losers, label):
    for who in winners:
        learner.learn([missed()], label, who)
    for who in losers:
        learner.learn([missed()], Label.HAM if label is Label.SPAM else Label.SPAM, who)
    assert (score(missed(), "ann@sub.a.example").points >= SPAM_POINTS) == (label is Label.SPAM)


def test_it_yields_to_a_users_own_list_and_not_to_a_threshold(learner, store, starter_model):
    learner.learn([missed()], Label.SPAM, A)
    views = [View(findings=(Finding(Fact.OWN_ALLOW_LIST, "example.org"),)), View(tag_at=8)]
    scorer = Scorer(starter_model, store)
    allowed, lax = scorer.score_mail(read_mail(missed()), (), [ANN, BOB], views=views)
    assert allowed.points < SPAM_POINTS
    assert lax.points >= 8
    assert not lax.may_reject


@pytest.mark.parametrize("order", [(A, B), (A, "cy@b.example"), ("cy@b.example", A), (A, "cy")])
def test_it_makes_no_quorum_and_no_choice(learner, store, score, order):
    before = score(missed(), "x@c.example")
    for who in order:
        learner.learn([missed()], Label.SPAM, who)
    assert score(missed(), "x@c.example") == before
    assert all(user == audience for user, audience in teachers(store))
    assert not any(senders_of(*store.corrections.newest(users=[teacher_name(A)])))


def test_it_rescues_a_list_in_its_domain_alone(store, starter_model):
    learner = Learner(store, starter_model, SiteConfig(check=lambda _: BROKEN_LIST))
    for who in (A, B):
        learner.learn([missed()], Label.HAM, who)
    scorer = Scorer(starter_model, store)
    scores = scorer.score_mail(read_mail(chatter(1)), BROKEN_LIST, [ANN, "x@c.example", None])
    assert ["LIST_RESCUED" in names(each) for each in scores] == [True, False, False]


def test_training_leaves_it_out(learner, store):
    learner.learn([missed()], Label.SPAM, A)
    learner.learn([flagged()], Label.HAM, ANN)
    assert [each.label.user for each in from_corrections(store.corrections.messages())] == [ANN]


def test_it_forgets_and_crowds_out_only_its_own(learner, store, monkeypatch):
    monkeypatch.setattr(learner_module, "MAX_USER_CORRECTIONS", 2)
    for who in (None, ANN, BOB, B, A):
        learner.learn([missed()], Label.SPAM, who)
    others = [each for each in teachers(store) if each[0] != "+a.example"]
    assert learner.learn([missed()] * 2, Label.FORGET, A) == [Outcome.FORGOTTEN, Outcome.UNKNOWN]
    learner.learn([chatter(seed) for seed in range(3)], Label.SPAM, A)
    assert learner.forget_all(A) == 2
    assert teachers(store) == others


def test_a_message_that_has_been_read_is_not_read_again(learner, monkeypatch):
    expected = learner.prepare(missed(), True, A)
    monkeypatch.delattr(learner_module, "read_mail")
    prepared = learner.prepare(missed(), True, A, read_mail(missed()))
    assert prepared[1:] == expected[1:]


def test_teachers_names():
    everyone = [None, "Bob+x@A.example", "a.example", Domain(" Bücher.Example. ")]
    assert [*map(teacher_name, everyone)] == ["", BOB, "a.example", "+xn--bcher-kva.example"]


@pytest.mark.parametrize(
    "who",
    [
        *("", "+a.example", "<+a.example>", '"+a.example"', "@a.example", "+x@a.example"),
        *map(Domain, ("", ".", "org", "co.uk", ".a.example", "x@a.example", "a b.example")),
    ],
)
def test_no_user_is_a_domain_and_no_domain_is_everyone(who):
    with pytest.raises(PostsiftError, match="is not a"):
        teacher_name(who)


def test_the_learn_command(store, tmp_path):
    def learn(*words):
        return run("learn", *words, "--state", store.path, "--config", os.devnull)

    (path := tmp_path / "missed.eml").write_bytes(missed())
    assert learn("--spam", "--domain", "A.example", path).exit_code == 0
    assert "not both" in learn("--spam", "--domain", "a.example", "--user", ANN, path).output
    for bad in (("--domain", ""), ("--user", "+b.example")):
        assert learn("--spam", *bad, path).exit_code != 0
        assert learn("--forget", *bad).exit_code != 0
    assert teachers(store) == [("+a.example", "+a.example")]
    assert learn("--forget", "--domain", "b.example").stdout == "0 forgotten\n"
    assert learn("--forget", "--domain", "a.example").stdout == "1 forgotten\n"


def test_corrections_names_the_domains_administrator(monkeypatch, tmp_path):
    lesson = Lesson(0, "@a.example", "spam", "x@example.org", "Hello", "@a.example")
    monkeypatch.setattr(corrections_command, "list_corrections", lambda *_: [lesson])
    result = run("corrections", "--state", tmp_path, "--config", os.devnull)
    assert "the administrator of a.example: spam, for mail to @a.example" in result.stdout
