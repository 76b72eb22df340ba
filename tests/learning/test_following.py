"""A scorer follows the store's changes step by step, and scores as if it had loaded it afresh."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from milter.admin.restoring import restore_backup
from milter.config.settings import Settings
from spam_model.learning import near_copies, probe_index
from spam_model.learning.learner import RETENTION_DAYS, Label, Learner
from spam_model.learning.persistent_map import PersistentMap
from spam_model.learning.site_config import SiteConfig
from spam_model.learning.snapshot import Snapshot
from spam_model.learning.tables import KEPT_MODELS
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.store import change_log
from spam_model.store.backup.whole_state import back_up
from spam_model.store.postgres.schema import KINDS, schema_name
from spam_model.store.store_file import FILE_NAME, MAIN_FILE
from tests.learning.letters import chatter, flagged, missed
from tests.support.store import changes_in, store_at, stored_bytes

USERS = [None, "ann@a.example", "bob@a.example", "eve@b.example", "ann", "trusty@example.test"]
MESSAGES = [
    *map(missed, range(6)),
    *(flagged(n, author) for n in range(3) for author in ("a@shop.example", "b@x.shop.example")),
    *map(chatter, range(3)),
]
PROBES = [*map(read_mail, (*MESSAGES[::2], missed(9), flagged(9, "c@shop.example"), chatter(9)))]


def scores(scorer):
    users = [*USERS, "joe@a.example"]
    return [scorer.score_mail(mail, users=users, explain=True) for mail in PROBES]


@pytest.mark.parametrize("seed", range(4))
def test_a_followed_snapshot_scores_as_a_fresh_one(store, starter_model, monkeypatch, seed):
    choose, clock = random.Random(seed), [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(probe_index, "MAX_USER_COPIES", 1 + seed % 3)
    monkeypatch.setattr(change_log, "KEPT_CHANGES", 60)
    follower, quorum, seen = Scorer(starter_model, store), 2, []
    for _ in range(45):
        clock[0] += choose.choice([0, 1, RETENTION_DAYS * 86400 / 10])
        quorum = choose.choice([quorum] * 12 + [1, 2, 3])
        learner = Learner(store, starter_model, SiteConfig(["trusty@example.test"], quorum))
        user, step = choose.choice(USERS), choose.random()
        if step < 0.85:
            label = choose.choice([Label.SPAM, Label.HAM] * 2 + [Label.FORGET])
            learner.learn(choose.sample(MESSAGES, choose.choice([1, 1, 5])), label, user)
        elif step < 0.9:
            learner.forget_all(user or "ann")
        else:
            learner.catch_up()
        if choose.random() < 0.7:
            with monkeypatch.context() as patch:  # so that some indexes are never built anew
                patch.setattr(near_copies, "BASE_ROOM", 1000 if seed % 2 else 8)
                follower.refresh()
            with monkeypatch.context() as patch:
                patch.setattr(near_copies, "BASE_ROOM", 0)
                seen.append(scores(Scorer(starter_model, store)))
            assert scores(follower) == seen[-1]
    assert len(set(map(repr, seen))) > 15


@pytest.mark.parametrize("seed", range(4))
def test_a_changed_index_finds_what_a_new_one_does(store, starter_model, monkeypatch, seed):
    """Beyond what scores show: each user's very copy, also in the indexes that were left behind."""
    monkeypatch.setattr(probe_index, "MAX_USER_COPIES", 2)
    monkeypatch.setattr(probe_index, "RELISTED_AT_ONCE", 7)
    monkeypatch.setattr(near_copies, "BASE_ROOM", 30)
    choose, learner = random.Random(seed), Learner(store, starter_model)
    everything = [
        learner.prepare(raw, True, user).summary._replace(id=number)
        for number, (raw, user) in enumerate((r, u) for r in MESSAGES for u in USERS[1:4])
    ]
    asked = [each._replace(id=1000, user="joe") for each in everything[::6]]

    def found(index):
        return [index.before(each, lambda copy: copy.id % 4 > 0) for each in asked]

    versions = [(near_copies.NearCopies(), set())]
    for _ in range(40):
        index, held = versions[-1]
        chosen = set(choose.sample(everything, 3))
        versions.append((index.changed([*chosen & held], [*chosen - held]), held ^ chosen))
    for index, held in versions:
        assert found(index) == found(near_copies.NearCopies([*held]))
    assert any(found(index))


@pytest.mark.parametrize("seed", range(3))
def test_each_version_of_a_persistent_map_keeps_its_content(seed):
    choose, versions = random.Random(seed), [(PersistentMap(), {})]
    for _ in range(200):
        changes = {choose.randrange(600): choose.choice([None, 0, 1, 2]) for _ in range(5)}
        versions.append((versions[-1][0].changed(changes), versions[-1][1] | changes))
    for persistent, plain in versions:
        assert list(map(persistent.get, range(600))) == list(map(plain.get, range(600)))
        assert sorted(persistent.values()) == sorted(v for v in plain.values() if v is not None)


def test_one_change_is_all_that_is_read(store, learner, starter_model):
    for number in range(5):
        learner.learn([chatter(10 * number + n) for n in range(10)], Label.HAM, f"user{number}")
    start = changes_in(store, starter_model.version)
    learner.learn([flagged()], Label.SPAM, "user0")
    changes = changes_in(store, starter_model.version, start.position)
    assert (len(start.corrections), len(start.tables)) == (50, 5)
    assert [each.author for each in changes.corrections] == ["claims@lottery.invalid"]
    assert [table.audience for table in changes.tables] == ["user0"]

    before = Snapshot().after(start)
    after = before.after(changes)
    assert (before.size, after.size) == (50, 51)
    assert after.copies[False] is before.copies[False]
    assert after.tables.get("user1") is before.tables.get("user1") is not None
    assert after.after(changes_in(store, starter_model.version, after.position)) is after


def far_behind(store, learner, monkeypatch):
    monkeypatch.setattr(change_log, "KEPT_CHANGES", 5)
    learner.learn([missed()], Label.FORGET)
    learner.learn([chatter(seed, "one two three") for seed in range(10)], Label.HAM, "bob")


def restored(store, *_):
    restore_backup(store.path.with_name("backup"), Settings(state=store.path), True, pytest.fail)


def restored_and_changed(store, learner, _):
    """Its log is as long as the one that was followed, and then longer."""
    restored(store)
    learner.learn([flagged(1)], Label.HAM)
    learner.learn([flagged(2)], Label.HAM)


def deleted(store, *_):
    if not store.database:
        (store.path / FILE_NAME).unlink()
        return
    with store.parts[MAIN_FILE].writing() as connection:
        connection.script(f"DROP SCHEMA {', '.join(map(schema_name, KINDS))} CASCADE")


def begun_anew(store, learner, _):
    deleted(store)
    for variant in range(2):
        learner.learn([flagged(variant)], Label.HAM)


@pytest.mark.parametrize("event", [far_behind, restored, restored_and_changed, deleted, begun_anew])
def test_a_scorer_that_has_lost_its_place_loads_everything(
    store, learner, starter_model, monkeypatch, event
):
    learner.learn([flagged()], Label.HAM)
    back_up(store, store.path.with_name("backup"), pytest.fail)
    learner.learn([missed()], Label.SPAM)
    follower = Scorer(starter_model, store)
    event(store, learner, monkeypatch)
    follower.refresh()
    assert follower.score(missed()).points < SPAM_POINTS
    assert scores(follower) == scores(Scorer(starter_model, store_at(store.path)))


def test_tables_that_make_room_for_other_models_stop_acting(
    store, learner, starter_model, another_model
):
    learner.learn([chatter(seed) for seed in range(5)], Label.SPAM)
    learner.learn([flagged()], Label.HAM)
    follower = Scorer(starter_model, store)
    before = scores(follower)
    for number in range(KEPT_MODELS):
        Learner(store, another_model(number)).catch_up()
    follower.refresh()
    assert before != scores(follower) == scores(Scorer(starter_model, store))


def test_the_log_keeps_no_name_of_a_forgotten_user(store, learner):
    learner.learn([missed()], Label.SPAM, "ann@a.example")
    learner.learn([flagged()], Label.HAM, "leaver@b.example")
    learner.forget_all("leaver@b.example")
    assert b"leaver" not in stored_bytes(store)


def test_threads_see_each_change_whole(store, learner, starter_model):
    learner.learn([missed()], Label.SPAM)
    scorer, mail = Scorer(starter_model, store), read_mail(missed())
    as_spam = scorer.score_mail(mail)
    learner.learn([missed()], Label.HAM)
    as_wanted = Scorer(starter_model, store).score_mail(mail)

    def relearn():
        for label in [Label.SPAM, Label.HAM] * 10:
            learner.learn([missed()], label)

    def watch():
        while not changing.done():
            scorer.refresh()
            assert scorer.score_mail(mail) in (as_spam, as_wanted)

    with ThreadPoolExecutor(4) as pool:
        changing = pool.submit(relearn)
        for work in [pool.submit(watch) for _ in range(3)] + [changing]:
            work.result()
