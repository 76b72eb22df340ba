"""The mirror and the outbox, with no daemon."""

import random
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.config.settings import Settings
from milter.config.stores import daemon_store
from milter.daemon.courier import rounds
from milter.daemon.courier.delivery import Delivery, waiting_in
from milter.daemon.courier.upkeep import Membership, expire_history, expire_the_rest
from spam_model.errors import PostsiftError
from spam_model.learning.learner import Label, Learner, Word
from spam_model.store import change_log
from spam_model.store.database import ValueRefused
from spam_model.store.lists import ListEntry
from spam_model.store.mirror.mirror import Mirror
from spam_model.store.mirror.outbox import Lane, Outbox
from spam_model.store.outgoing.logins import Submission
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.postgres.database import Database
from spam_model.store.quarantine.messages import KeptMessage
from tests.control.test_finding import row
from tests.learning.letters import campaign, missed
from tests.support.store import changes_in, sql

USERS = ["ann@a.example", "bob@a.example", "eve@b.example"]
MARKS = "SELECT mark, day FROM marks ORDER BY mark"
VALUES = st.one_of(st.none(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary())


@pytest.fixture
def settings(tmp_path, shared):
    return Settings(state=tmp_path / "state", database=shared.database.address)


@pytest.fixture
def delivery(settings, shared):
    return Delivery(settings, shared, shared.models)


@pytest.mark.parametrize("seed", range(3))
def test_a_mirror_that_follows_now_and_then_equals_the_database(
    tmp_path, shared, starter_model, monkeypatch, seed
):
    monkeypatch.setattr(change_log, "KEPT_CHANGES", 12)
    chance, mirror, learner = (
        random.Random(seed),
        Mirror(tmp_path / "mx"),
        Learner(shared, starter_model),
    )
    pick = chance.choice
    changes = [
        lambda: learner.learn([campaign(chance.randrange(4))], pick(list(Label)), pick(USERS)),
        lambda: learner.learn([campaign(chance.randrange(4))], Label.SPAM, pick(USERS)),
        lambda: shared.lists.add([ListEntry(pick(USERS), is_allowed=pick((True, False)))]),
        lambda: shared.lists.remove([ListEntry(pick(USERS))]),
        lambda: shared.marks.add(
            [NewMark(chance.randbytes(16), time.time(), False, pick((b"a", b"b")))]
        ),
        lambda: shared.marks.erase(pick((b"a", b"c"))),
        lambda: shared.logins.add([Submission(pick(USERS), time.time(), 2, 0)]),
        lambda: shared.logins.clear(pick(USERS)),
    ]

    def seen(store):
        learned = changes_in(store, starter_model.version)
        return (
            learned._replace(tables=sorted(learned.tables)),
            sorted(store.lists.changes(None).entries),
            sorted(store.logins.tallies()),
            store.logins.notices(),
            store.secret.read(),
        )

    for _ in range(15):
        for change in chance.choices(changes, k=pick((1, 2, 8))):
            change()
        mirror.follow_all(shared)
        assert seen(mirror) == seen(shared)
        assert sql(mirror, OUTGOING_FILE, MARKS) == sql(shared, OUTGOING_FILE, MARKS)


@given(st.lists(st.lists(VALUES, max_size=4), max_size=4), st.data())
def test_an_item_comes_back_as_it_went_in_or_is_known_to_be_damaged(tmp_path_factory, rows, data):
    lane = Lane(tmp_path_factory.mktemp("state"), "lane", is_durable=False)
    lane.put(rows)
    [item] = lane.items()
    assert (lane.read(item), item.rows) == (rows, len(rows))
    path = lane.folder / item.name
    assert not path.stat().st_mode & 0o077
    path.write_bytes(path.read_bytes()[: data.draw(st.integers(0, item.size - 1))])
    with pytest.raises(ValueRefused):
        lane.read(item)


def test_a_commit_whose_answer_was_lost_is_not_made_twice(shared, settings, delivery, monkeypatch):
    outbox = delivery.outbox
    outbox.history.put([row("A", 0, 1)])
    outbox.counts.put([Submission("ann", time.time(), 2, 0)])
    with monkeypatch.context() as patch:
        patch.setattr(Lane, "remove", lambda *_: None)
        for lane in outbox.lanes:
            delivery.empty(lane)
    outbox.history.put([row("B", 0, 1)])
    restarted = Delivery(settings, shared, shared.models)
    for lane in restarted.outbox.lanes:
        restarted.empty(lane)
    assert [each.id for each in shared.history.find(9)] == ["B", "A"]
    assert shared.logins.tallies()[0].recipients == 2 and not outbox.history.items()


def test_a_bad_item_holds_up_no_other(shared, delivery):
    outbox, now = delivery.outbox, time.time()
    for login in ("ann", random.Random(0).randbytes(9000).hex(), "bob"):  # too long for an index
        outbox.counts.put([Submission(login, now, 1, 0)])
    for user in USERS:
        outbox.corrections.put([(missed(), "spam", user, now)])
    (outbox.corrections.folder / outbox.corrections.items()[0].name).write_bytes(b"damaged")
    for lane in outbox.lanes:
        delivery.empty(lane)
    assert sorted(each.login for each in shared.logins.tallies()) == ["ann", "bob"]
    assert shared.corrections.count() == (0, 2)
    assert (waiting_in(outbox.counts).refused, waiting_in(outbox.corrections).refused) == (0, 1)


def test_a_full_lane_fails_clearly_and_opens_again(settings, delivery, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_LANE_BYTES", 8000)
    courier, outbox = rounds.Rounds(settings), Outbox(settings.state)
    for name in "AB":
        outbox.history.put([row(name, 0, 1)])
    courier.take_stock()
    with pytest.raises(PostsiftError, match="is full"):
        outbox.history.put([row("C", 0, 1)])
    outbox.counts.put([Submission("ann", 0, 1, 0)])
    delivery.empty(delivery.outbox.history)
    courier.take_stock()
    outbox.history.put([row("C", 0, 1)])


@pytest.mark.parametrize("late", [Label.SPAM, Label.FORGET])
def test_a_word_that_has_waited_yields_to_a_later_one(shared, starter_model, late):
    learner, now = Learner(shared, starter_model), time.time()
    learner.take([Word(missed(), Label.HAM, USERS[0], now)])
    learner.take([Word(missed(), late, USERS[0], now - 60)])
    assert shared.corrections.count() == (1, 0)
    learner.take([Word(missed(), label, USERS[0], now + 1) for label in (Label.FORGET, Label.SPAM)])
    assert shared.corrections.count() == (0, 1)


@pytest.mark.parametrize(("later", "count"), [(Label.SPAM, (0, 1)), (Label.FORGET, (0, 0))])
def test_a_later_word_counts_though_it_left_no_new_correction(shared, starter_model, later, count):
    learner = Learner(shared, starter_model)
    learner.learn([missed()], Label.SPAM, USERS[0])
    waiting = Word(missed(), Label.HAM, USERS[0], time.time())
    learner.learn([missed()], later, USERS[0])
    learner.take([waiting])
    assert shared.corrections.count() == count


def test_expiry_goes_by_the_server_that_keeps_longest(shared, settings):
    shared.history.add([row("A", 20 * 24, 1, "a subject")], None)
    shared.quarantine.add([(KeptMessage(row("B", 40 * 24, 1), ["bob"], 1, False), b"x")], 1 << 20)
    shared.marks.add([NewMark(bytes(16), time.time(), False, b"")])
    long = {"history_days": 30, "history_content": "subject", "history_content_days": 30}
    old = Membership(replace(settings, quarantine_days=90, quorum=3, **long), shared.servers)
    new = Membership(
        replace(settings, state=settings.state / "new", correspondent_days=None), shared.servers
    )

    def left_after_expiry():
        expire_history(new, shared)
        expire_the_rest(new, shared)
        subjects = [each.subject for each in shared.history.find(9)]
        return subjects, shared.quarantine.census().messages, len(shared.marks.shard(0)) > 0

    old.report()
    assert left_after_expiry() == (["a subject"], 1, True) and new.quorum is None
    old.leave()
    assert left_after_expiry() == (["a subject"], 1, True) and new.quorum == 2
    Membership(settings, shared.servers).report()
    assert left_after_expiry() == ([], 0, True)


def test_a_server_with_a_wrong_clock_expires_nothing(shared, settings, monkeypatch):
    shared.history.add([row("A", 1, 1)], None)
    later = time.time() + 30 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(PostsiftError, match="clock"):
        expire_history(Membership(settings, shared.servers), shared)
    assert shared.history.count() == 1


def test_a_pass_that_was_made_up_waits_for_no_database(settings, shared, monkeypatch):
    Mirror(settings.state).follow_all(shared)
    passes = daemon_store(settings).passes
    with shared.passes.issued("A", ["bob"]) as token:
        assert passes.holds("A", token, ["bob"])
        with monkeypatch.context() as patch:
            patch.delattr(Database, "transaction")
            assert not passes.holds("A", token[::-1], ["bob"])
