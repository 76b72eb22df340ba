import json
import random
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

from milter.cli import postsift
from spam_model.identity import message_key
from spam_model.learning.learner import Label, Learner, Outcome
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.store.store_file import FILE_NAME
from tests.learning.letters import chatter, flagged, missed
from tests.support.daemon import POSTSIFT, wait_until


@pytest.fixture
def run(store):
    def invoke(*arguments, message=None):
        return CliRunner().invoke(postsift, [*arguments, "--state", str(store.path)], message)

    return invoke


def test_each_outcome_is_reported(run):
    steps = [
        ("--spam", "learned as spam"),
        ("--spam", "already learned as spam"),
        ("--ham", "relearned as ham"),
        ("--forget", "forgotten"),
        ("--forget", "not learned before"),
    ]
    for flag, said in steps:
        result = run("learn", flag, "-", message=missed())
        assert (result.exit_code, result.stdout.split(": ")[-1]) == (0, f"{said}\n")


def test_forget_takes_a_user_and_a_date_in_place_of_messages(run):
    run("learn", "--spam", "--user", "bob", "-", message=missed())
    run("learn", "--spam", "-", message=flagged())
    assert run("learn", "--forget", "--user", "bob", "--since", "2999-01-01").output[0] == "0"
    assert run("learn", "--forget", "--user", "Bob").output == "1 forgotten\n"
    assert run("learn", "--forget", "--since", "2001-01-01").output == "1 forgotten\n"
    assert run("learn", "--forget", "--since", "0001-01-01").output == "0 forgotten\n"


@pytest.mark.parametrize(
    "arguments", ["-", "--spam --ham -", "--spam", "--forget", "--ham --since 2027-01-01 -"]
)
def test_an_unclear_command_changes_nothing(run, store, arguments):
    assert run("learn", *arguments.split(), message=missed()).exit_code == 2
    assert not store.path.exists()


def test_the_config_says_who_is_trusted(run, score, tmp_path):
    config = tmp_path / "postsift.toml"
    config.write_text('trusted_users = ["bob"]')
    run("learn", "--spam", "--user", "bob", "--config", str(config), "-", message=missed())
    assert score(missed(1), "alice").points >= SPAM_POINTS


def test_models_lists_versions_and_rollback_changes_them(run, store, another_model):
    assert "starter" in run("models").output
    first, second = another_model(1), another_model(2)
    for model in (first, second):
        store.models.add(model, [], "no worse")
        store.models.promote(model.version)
    assert first.version in run("rollback").output
    listed = json.loads(run("models", "--json").output)
    assert (listed["current"], listed["held"]) == (first.version, True)
    assert "rolled back" in run("models").output

    run("rollback", second.version)
    run("rollback", "--release")
    assert (store.models.current().name, store.models.held()) == (second.version, False)
    assert "no model version" in run("rollback", "nonesuch").output


def test_fifty_at_once_on_a_new_store_lose_nothing(store, starter_model):
    def learn(seed):
        return Learner(store, starter_model).learn([chatter(seed)], Label.SPAM)

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(learn, range(50))) == [[Outcome.LEARNED]] * 50
    assert {c.raw for c in store.corrections.messages()} == set(map(chatter, range(50)))


@pytest.mark.sqlite
def test_a_kill_while_writing_loses_nothing_acknowledged(store, learner, score, tmp_path):
    untouched = score(missed())
    messages = [b"X-Seed: %d\n" % n + chatter(0).replace(b"<0@", b"<%d@" % n) for n in range(1200)]
    mbox = tmp_path / "bulk.mbox"
    mbox.write_bytes(b"".join(b"From x Fri Jan  1 10:00:00 2027\n%s\n" % m for m in messages))
    command = [*POSTSIFT, "learn", "--spam", "--state", store.path, mbox]
    journal = store.path / f"{FILE_NAME}-journal"
    for seed in range(3):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            lines = [process.stdout.readline()]
            drain = ThreadPoolExecutor(1).submit(process.stdout.readlines)
            wait_until(lambda: journal.exists() or process.poll() is not None)
            time.sleep(random.Random(seed).random() / 50)
            process.kill()
            acknowledged = len(lines + drain.result())
        stored = {correction.key for correction in store.corrections.messages()}
        assert {message_key(read_mail(raw)) for raw in messages[:acknowledged]} <= stored
        with closing(sqlite3.connect(store.path / FILE_NAME)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    learner.learn([flagged()], Label.SPAM, "bob")
    learner.learn(messages, Label.FORGET)
    assert score(missed()) == untouched
