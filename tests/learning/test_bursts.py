"""Many corrections in a row are stored at once and learned together, in their order."""

import sqlite3
from contextlib import closing

import pytest

from spam_model.errors import PostsiftError
from spam_model.learning.learner import Label, Learner, Outcome
from spam_model.model.score import SPAM_POINTS
from spam_model.store.store_file import FILE_NAME
from tests.learning.letters import campaign, chatter, flagged, missed
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import open_socket
from tests.support.store import changes_in, store_at, stored_bytes

BOB, LONG = "bob@example.test", 3600


def taught(store):
    return [(each.raw, each.spam) for each in store.corrections.messages()]


@pytest.fixture
def postpone(learner):
    learner.learn([chatter(0)], Label.SPAM, BOB)
    return lambda raw, spam=True: learner.postpone(raw, spam, BOB, LONG)


def test_only_a_correction_that_follows_the_same_users_is_postponed(learner, postpone):
    assert learner.postpone(missed(), True, "ann", LONG) is None
    assert learner.postpone(missed(), True, BOB, 0) is None
    assert postpone(missed())
    assert learner.postpone(flagged(), True, BOB, 0)  # behind the one that waits
    with pytest.raises(PostsiftError, match="empty"):
        postpone(b" ")


def test_the_last_word_on_a_message_stands_and_repeats_are_no_news(store, learner, postpone):
    words = [(chatter(0), True), (missed(), True), (missed(), True), (missed(), False)]
    assert [postpone(*word) for word in words] == [False, True, False, True]
    learner.take_backlog(LONG, LONG)
    assert len(taught(store)) == 1
    learner.take_backlog(LONG, 0)
    assert taught(store) == [(chatter(0), True), (missed(), False)]


def test_any_other_writer_comes_after_the_backlog(store, starter_model, postpone):
    postpone(missed())
    postpone(flagged())
    other = Learner(store, starter_model)
    assert other.learn([missed()], Label.HAM, BOB) == [Outcome.REVERSED]
    postpone(flagged(1))
    assert other.forget([flagged(), flagged(1)]) == [Outcome.FORGOTTEN] * 2
    assert b"lottery" not in stored_bytes(store)


@pytest.mark.sqlite
def test_a_burst_ends_as_single_corrections_do(tmp_path, starter_model):
    def outcome(name, teach):
        store = store_at(tmp_path / name)
        learner = Learner(store, starter_model)
        learner.learn([missed(1)], Label.SPAM, "ann@example.test")
        learner.learn([chatter(0)], Label.SPAM, BOB)
        for raw in (missed(), *map(campaign, range(5))):
            teach(learner, raw)
        learner.take_backlog()
        changes = changes_in(store, starter_model.version)
        tables = {each.audience: each.packed for each in changes.tables}
        return [each._replace(time=0) for each in changes.corrections], tables

    singly = outcome("singly", lambda learner, raw: learner.learn([raw], Label.SPAM, BOB))
    assert outcome("burst", lambda learner, raw: learner.postpone(raw, True, BOB, LONG)) == singly


@pytest.mark.sqlite
def test_a_damaged_one_does_not_hold_up_the_rest(store, learner, postpone):
    postpone(flagged())
    postpone(missed())
    with closing(sqlite3.connect(store.path / FILE_NAME)) as connection, connection:
        connection.execute("UPDATE backlog SET raw = 7, time = 'x' WHERE id = 1")
    learner.take_backlog()
    assert taught(store) == [(chatter(0), True), (missed(), True)]


@pytest.mark.sqlite
def test_a_daemon_that_is_killed_in_a_burst_loses_nothing(tmp_path, store, score):
    socket = tmp_path / "learn"
    head = b"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\nUser: bob\r\n"
    raws = []
    with Daemon(tmp_path, "--milter", free_port(), config=f'learn_socket = "{socket}"') as daemon:

        def tell(raw):
            with open_socket(socket) as client:
                client.sendall(head + b"Content-length: %d\r\n\r\n" % len(raw) + raw)
                assert b"DidSet" in client.makefile("rb").read()
            raws.append(raw)
            return store.corrections.backlog_span()

        assert tell(campaign(0)) is None
        wait_until(lambda: tell(campaign(len(raws))), "a backlog")
        tell(missed())
        daemon.kill()
        daemon.start()
        wait_until(lambda: not store.corrections.backlog_span(), "the backlog to be learned")
    assert taught(store) == [(raw, True) for raw in raws]
    assert score(missed(1), "bob").points >= SPAM_POINTS
