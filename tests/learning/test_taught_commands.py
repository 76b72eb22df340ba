"""`postsift corrections` and `postsift choices`."""

import json
import os

import pytest

from milter.admin import taught
from spam_model.learning.learner import Label
from spam_model.model.score import SPAM_POINTS
from tests.learning.letters import flagged, missed
from tests.learning.test_choices import (
    ALICE,
    BOB,
    FAILS,
    POSTERS,
    REWRITTEN,
    SHOP,
    TALK,
    VERIFIED,
    Site,
)
from tests.learning.test_migrations import stored
from tests.support.sorted_mail import run


@pytest.fixture
def command(store):
    return lambda *words: run(*words, "--state", store.path, "--config", os.devnull)


@pytest.fixture
def rows(command):
    def parsed(*words, fields):
        result = command(*words, "--json")
        assert result.exit_code == 0, result.output
        lines = map(json.loads, result.stdout.splitlines())
        return [tuple(line[name] for name in fields.split()) for line in lines]

    return parsed


def test_corrections_says_who_taught_what_for_whose_mail(learner, rows):
    learner.learn([flagged()], Label.HAM)
    for number, user in enumerate((BOB, ALICE, "bob", "trusty@example.test")):
        learner.learn([missed(number)], Label.SPAM, user)
    assert rows("corrections", "--limit", "4", fields="user acts_on") == [
        (BOB, BOB),
        (ALICE, "@example.test"),
        ("bob", "@example.test"),
        ("trusty@example.test", "*"),
    ]
    assert rows("corrections", "--ham", fields="user label author subject acts_on") == [
        (None, "ham", "claims@lottery.invalid", "YOU HAVE WON!!!", "*")
    ]
    assert rows("corrections", "--spam", "--user", BOB.upper(), fields="user") == [(BOB,), ("bob",)]
    assert rows("corrections", "--since", "2999-01-01", fields="user") == []


def test_text_from_mail_stays_text(store, starter_model, command):
    author = "=?utf-8?q?=1B[2J=0Aann?= <talk@club.example>"
    headers = f"{TALK}Subject: =?utf-8?q?=1B[2J=0Ax?=\n"
    Site(store, starter_model).teach("spam", [author] * 3 + ["\x1b[2J@a.example"], headers)
    for words, lines in ((["corrections"], 8), (["choices", "list"], 1)):
        output = command(*words).stdout
        assert "\x1b" not in output and len(output.splitlines()) == lines


@pytest.mark.parametrize("words", [["corrections"], ["choices", "list"]])
def test_listing_creates_no_state_and_refuses_a_bad_user(store, command, words):
    result = command(*words)
    assert (result.exit_code, result.stdout) == (0, "") and "found" in result.stderr
    assert "is not a user" in command(*words, "--user", "").output
    assert not store.path.exists()


def test_every_choice_that_is_listed_can_be_undone(store, starter_model, rows):
    site = Site(store, starter_model)
    site.teach("spam", POSTERS, TALK)
    author, headers = REWRITTEN[0]("Ann")
    site.teach("spam", [author] * 3, headers, VERIFIED, ALICE)
    site.teach("spam", [SHOP] * 3, findings=FAILS, user=ALICE)
    site.teach("spam", [SHOP] * 3, findings=VERIFIED, user="bob")
    site.teach("ham", POSTERS[:1], findings=VERIFIED, user=ALICE)
    fields = "user sender action mail corrections"
    listed = rows("choices", "list", fields=fields)
    assert listed == [
        (ALICE, "ann via talk@club.example", "tag", "all", 3),
        (ALICE, POSTERS[0], "pass", "verified", 1),
        (ALICE, SHOP, "tag", "failing", 3),
        ("bob", SHOP, "tag", "all", 3),
        (BOB, "list:talk.club.example", "tag", "unverified", 3),
    ]
    assert len(rows("choices", "list", "--user", BOB, fields=fields)) == 2
    for user, sender, *_, count in listed:
        assert rows("choices", "undo", sender, "--user", user, fields="forgotten") == [(count,)]
    assert store.corrections.count() == (0, 0)


def test_undoing_frees_near_copies_and_spares_other_users(learner, score, command):
    learner.learn([missed(n) for n in range(3)], Label.SPAM, BOB)
    learner.learn([missed()], Label.SPAM, ALICE)
    undo = ("choices", "undo", "Marta@example.org", "--user")
    refused = command(*undo, ALICE)
    assert refused.exit_code == 1 and "no choice about" in refused.output
    assert "3 corrections forgotten" in command(*undo, BOB).output
    assert score(missed(4), BOB).points < SPAM_POINTS <= score(missed(4), ALICE).points


@pytest.mark.sqlite
def test_what_an_upgrade_or_a_killed_daemon_left_is_listed(store, learner, rows, monkeypatch):
    monkeypatch.setattr(taught, "DAEMON_SECONDS", 0)
    store.path.mkdir()
    stored(4, store.path)
    assert rows("choices", "list", fields="action") == [("pass",), ("tag",)]
    assert learner.postpone(missed(), True, BOB, float("inf"))
    assert rows("corrections", "--limit", "1", fields="subject") == [("Seedling rota",)]
