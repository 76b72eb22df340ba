"""Mail is scored while the store is locked or damaged."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Thread

import pytest

from milter.config.settings import Settings
from milter.config.stores import site_store
from spam_model.errors import PostsiftError
from spam_model.learning.learner import Label, Learner
from spam_model.scorer import Scorer
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store
from spam_model.store.store_file import FILE_NAME, MAIN_FILE
from tests.learning.letters import campaign, chatter, flagged, missed
from tests.support import milter_client
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.sorted_mail import run
from tests.support.store import sql

USERS = [f"user{n}@domain{n}.example" for n in range(20)]


@contextmanager
def opened(store, *statements):
    with closing(sqlite3.connect(store.path / FILE_NAME, isolation_level=None)) as connection:
        for statement in statements:
            connection.execute(statement)
        yield connection


@pytest.fixture
def taught(learner):
    learner.learn([missed()], Label.SPAM)
    learner.learn([flagged()], Label.HAM)
    for number, user in enumerate(USERS):
        learner.learn([chatter(number)], Label.SPAM, user)


@pytest.mark.sqlite
def test_scoring_never_opens_the_store(store, learner, taught, monkeypatch):
    learner.learn([campaign(0)], Label.SPAM, USERS[0])
    alike = campaign(0, 1)
    expected = [Scorer.open(state=store.path).score(alike, user=user) for user in USERS]
    scorer = Scorer.open(state=store.path)
    monkeypatch.delattr(sqlite3, "connect")
    assert [scorer.score(alike, user=user) for user in USERS] == expected
    assert expected[0].points > expected[1].points


@pytest.mark.sqlite
def test_a_locked_store_stops_nothing_in_the_daemon(tmp_path, store, taught):
    port = free_port()

    def flag():
        return milter_client.added_headers(milter_client.scan(port, missed(1), *USERS))

    with Daemon(tmp_path, "--milter", port) as daemon, opened(store, "BEGIN EXCLUSIVE"):
        assert flag()["X-Spam-Flag"] == "YES"
        daemon.workers()[0].kill()
        daemon.wait_for_log("starting another")
        daemon.config.write_text("tag_at = 5.5")
        daemon.reload()
        wait_until(lambda: "required=5.5" in flag()["X-Spam-Status"])
        assert flag()["X-Spam-Flag"] == "YES"
        assert daemon.stop() == 0


@pytest.mark.sqlite
def test_a_writer_that_waits_for_a_backup_keeps_no_reader_out(store, learner):
    learner.learn([missed()], Label.SPAM)
    writer = Thread(target=learner.learn, args=([flagged()], Label.HAM))
    with opened(store, "BEGIN", "SELECT count(*) FROM corrections"):
        writer.start()
        writer.join(0.5)
        assert Store(store.path, wait_seconds=30).corrections.count() == (0, 1)
    writer.join()
    assert store.corrections.count() == (1, 1)


def test_a_lock_is_named(store, taught):
    impatient = site_store(Settings(state=store.path), 0)
    with store.corrections.unit_of_work(), pytest.raises(StoreLocked, match="is locked"):
        ThreadPoolExecutor(1).submit(impatient.check_writable).result()


def flip(store, table, column):
    for (value,) in sql(store, MAIN_FILE, f"SELECT DISTINCT {column} FROM {table}"):
        damaged = value[:7] + bytes([value[7] ^ 0x40]) + value[8:]
        sql(store, MAIN_FILE, f"UPDATE {table} SET {column} = ? WHERE {column} = ?", damaged, value)


def test_damaged_weights_are_left_out_and_fitted_again(store, taught, starter_model, caplog):
    before = Scorer.open(state=store).score(chatter(50))
    flip(store, "weights", "packed")
    flip(store, "vectors", "vector")
    assert Scorer.open(state=store).score(chatter(50)) == Scorer.open().score(chatter(50))
    assert "damaged" in caplog.text
    assert "spam" in run("check", "--state", store.path, "-", stdin=missed(1)).stdout
    Learner(store, starter_model).catch_up()
    assert Scorer.open(state=store).score(chatter(50)) == before


def test_a_damaged_message_is_passed_over_and_can_be_forgotten(store, taught, another_model):
    flip(store, "messages", "raw")
    learner = Learner(store, another_model(1))
    learner.catch_up()
    assert list(store.corrections.messages()) == []
    assert learner.learn([missed()], Label.FORGET)[0].changed


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.sqlite
def test_a_flipped_bit_anywhere_gives_scores_or_a_clear_error(store, learner, starter_model, seed):
    learner.learn([missed()], Label.SPAM, "bob")
    learner.learn([flagged()], Label.HAM)
    path, choose = store.path / FILE_NAME, random.Random(seed)
    sound = path.read_bytes()
    places = [place for place, byte in enumerate(sound) if byte]
    scored = 0
    for place in choose.sample(places, 25):
        content = bytearray(sound)
        content[place] ^= 1 << choose.randrange(8)
        path.write_bytes(content)
        try:
            scorer = Scorer(starter_model, store)
        except PostsiftError:
            continue
        scored += all(
            -50 < scorer.score(raw, user="bob").points < 50 for raw in (missed(), flagged())
        )
    assert scored > 12
