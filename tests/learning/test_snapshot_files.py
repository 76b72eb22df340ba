"""A large store is scored from files and the changes since, just as if it were all in memory."""

import os
import pickle
import random
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from spam_model.errors import PostsiftError
from spam_model.findings import Fact, Finding
from spam_model.learning import corrections_file, filing, follower, probe_index, table_files
from spam_model.learning.filed_map import ENTRY_BYTES, Cache
from spam_model.learning.filing import LINGER_SECONDS, write_snapshot_files
from spam_model.learning.follower import FilesAwaited
from spam_model.learning.learner import Label, Learner
from spam_model.learning.rescues import possible_rescues
from spam_model.learning.site_config import SiteConfig
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.store import change_log, store_file
from spam_model.store.change_log import LogReader
from spam_model.store.record_file import FileDamaged
from spam_model.store.snapshot_files import CORRECTIONS, TABLES, forget_checks
from spam_model.store.store_file import FILE_NAME
from tests.learning.letters import chatter, flagged, missed
from tests.learning.test_following import MESSAGES, USERS, scores
from tests.support.store import store_at


@pytest.fixture
def database():
    """With PostgreSQL too, the files are made from SQLite: from the mirror."""


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(follower, "LARGE_CORRECTIONS", 4)
    monkeypatch.setattr(filing, "TABLE_FILE_BYTES", 1)
    monkeypatch.setattr(filing, "READ_BATCH_CORRECTIONS", 3)


@pytest.fixture
def write(store, starter_model):
    return lambda: write_snapshot_files(store, starter_model.version)


@pytest.fixture
def expected(store, starter_model):
    """The scores of a scorer that finds no snapshot files."""

    def from_scratch():
        blind = store_at(store.path)
        blind.snapshot_files.entries = lambda _: []
        return scores(Scorer(starter_model, blind))

    return from_scratch


@pytest.fixture
def filed(learner, write):
    learner.learn([missed(number) for number in range(3)], Label.SPAM, "ann@a.example")
    learner.learn([flagged(1, "a@shop.example"), chatter(1)], Label.HAM, "bob@a.example")
    learner.learn([chatter(2), chatter(3)], Label.SPAM)
    write()


def files(store, prefix="snapshot-"):
    return sorted(store.path.glob(f"{prefix}*"))


def identities(store):
    return store.snapshot_files.entries()


def grow_old(store):
    for path in files(store):
        os.utime(path, (0, time.time() - LINGER_SECONDS))


@pytest.mark.parametrize("seed", range(6))
def test_files_and_changes_score_as_a_fresh_snapshot(
    store, starter_model, another_model, write, expected, monkeypatch, seed
):
    monkeypatch.setattr(change_log, "KEPT_CHANGES", 80)
    monkeypatch.setattr(follower, "MAX_UNFILED_CHANGES", [15, 200][seed % 2])
    monkeypatch.setattr(filing, "DUE_CHANGES", 5)
    monkeypatch.setattr(filing, "TABLE_FILE_BYTES", [1, 5000][seed // 3])
    monkeypatch.setattr(probe_index, "MAX_USER_COPIES", 1 + seed % 3)
    monkeypatch.setattr(probe_index, "RELISTED_AT_ONCE", 7)
    monkeypatch.setattr(corrections_file, "CACHE_BYTES", 10_000)
    monkeypatch.setattr(table_files, "_recent", Cache(10_000))
    choose, scorer, quorum, seen = random.Random(seed), Scorer(starter_model, store), 2, set()
    for _ in range(35):
        quorum = choose.choice([quorum] * 12 + [1, 2, 3])
        learner = Learner(store, starter_model, SiteConfig(["trusty@example.test"], quorum))
        user, step = choose.choice(USERS), choose.random()
        if step < 0.8:
            label = choose.choice([Label.SPAM, Label.HAM] * 2 + [Label.FORGET])
            learner.learn(choose.sample(MESSAGES, choose.choice([1, 1, 5])), label, user)
        elif step < 0.85:
            learner.forget_all(user or "ann")
        elif step < 0.9:
            Learner(store, another_model(0)).learn([choose.choice(MESSAGES)], Label.SPAM, user)
        else:
            learner.catch_up()
            grow_old(store)
        if choose.random() < 0.3:
            write()
        if choose.random() < 0.1:
            scorer = Scorer(starter_model, store)
        if choose.random() < 0.7:
            scorer.refresh()
            found = scores(scorer)
            assert found == expected()
            seen.add(repr(found))
    assert len(seen) > 10
    assert files(store, CORRECTIONS)


def test_what_the_files_hold_is_not_read_from_the_store(store, starter_model, filed, monkeypatch):
    monkeypatch.setattr(change_log, "read_summaries", None)
    monkeypatch.setattr(change_log, "read_tables", None)
    before = identities(store)
    scorer = Scorer(starter_model, store, patience_seconds=60)
    monkeypatch.setattr(store_file, "connect", None)
    assert "SENDER_JUNKED" in repr(scores(scorer))
    assert identities(store) == before
    assert {stat.S_IMODE(path.stat().st_mode) for path in files(store)} == {0o600}


def test_a_rescued_sender_is_found_in_the_file(store, learner, starter_model, filed, write):
    mail, findings = read_mail(flagged()), (Finding(Fact.PROTECTED_NAME, "Ann"),)
    prepared = learner.prepare(flagged(), False, "eve")
    (rescue,) = possible_rescues(mail.author, findings)
    learner.record([prepared._replace(summary=prepared.summary._replace(marks=rescue.mark))])
    (store.path / CORRECTIONS).unlink()
    write()
    own, other = Scorer(starter_model, store).score_mail(mail, findings, ["eve", "joe"])
    assert "NAMESAKE" in repr(own) and "NAMESAKE" not in repr(other)


def test_a_small_store_has_no_files(store, learner, write):
    learner.learn([missed()], Label.SPAM)
    write()
    assert [path.name for path in store.path.iterdir()] == [FILE_NAME]


def test_the_files_go_when_the_store_has_shrunk(store, learner, filed, write):
    learner.forget_all()
    write()
    assert not files(store)


def test_only_what_is_due_is_written(store, learner, filed, write):
    grow_old(store)
    before = set(identities(store))
    learner.learn([chatter(7), chatter(8)], Label.SPAM, "newcomer")
    write()
    after = set(identities(store))
    assert before < after and len(after - before) == 1


def flip(path, share=0.3):
    with path.open("r+b") as file:
        file.seek(place := int(share * (path.stat().st_size - 1)))
        byte = file.read(1)[0]
        file.seek(place)
        file.write(bytes([byte ^ 1]))


def by_link(path):
    path.symlink_to(path.rename(path.with_name(f"moved-{path.name}")))


def by_pipe(path):
    path.unlink()
    os.mkfifo(path)


def by_the_other_kind(path):
    other = TABLES if path.name == CORRECTIONS else CORRECTIONS
    shutil.copy(next(path.parent.glob(f"{other}*")), path)


HARMS = {
    "a bit": flip,
    "the last bit": lambda path: flip(path, 1),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: path.write_bytes(b""),
    "foreign": lambda path: path.write_bytes(b"\xff" * 5000),
    "deleted": lambda path: path.unlink(),
    "a link": by_link,
    "a pipe": by_pipe,
    "the other kind": by_the_other_kind,
}


@pytest.mark.parametrize("prefix", [CORRECTIONS, TABLES])
@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_file_is_ignored_and_written_anew(
    store, starter_model, filed, write, expected, monkeypatch, prefix, harm
):
    monkeypatch.setattr(follower, "MAX_UNFILED_TABLE_BYTES", 0)
    grow_old(store)  # so that the harm shows in the file's time, however coarse that is
    running = Scorer(starter_model, store)
    for path in files(store, prefix):
        HARMS[harm](path)
    running.refresh()
    assert scores(running) == scores(Scorer(starter_model, store)) == expected()
    with pytest.raises(FilesAwaited):
        Scorer(starter_model, store, patience_seconds=60)
    write()
    assert scores(Scorer(starter_model, store, patience_seconds=60)) == expected()


def test_a_file_of_another_format_is_written_anew(store, starter_model, filed, write, monkeypatch):
    monkeypatch.setattr(corrections_file, "_format", lambda: 0)
    with pytest.raises(FilesAwaited):
        Scorer(starter_model, store, patience_seconds=60)
    write()
    Scorer(starter_model, store, patience_seconds=60)


def test_damage_after_the_check_gives_no_wrong_score(store, starter_model, filed, write, expected):
    scorer, path = Scorer(starter_model, store, patience_seconds=60), store.path / CORRECTIONS
    written = path.stat().st_mtime_ns
    with path.open("r+b") as file:
        file.write(bytes(2000))
    os.utime(path, ns=(0, written))
    with pytest.raises(FileDamaged):
        scores(scorer)
    scorer.refresh()
    assert scores(scorer) == expected()
    forget_checks()
    write()
    assert scores(Scorer(starter_model, store, patience_seconds=60)) == expected()


def test_files_from_after_a_backup_do_not_outlive_its_restore(
    store, learner, starter_model, filed, write, expected
):
    shutil.copy(store.path / FILE_NAME, store.path / "backup")
    learner.learn([flagged(2, "b@x.shop.example")], Label.HAM, "eve@b.example")
    (store.path / CORRECTIONS).unlink()
    write()
    running = Scorer(starter_model, store)
    shutil.copy(store.path / "backup", store.path / FILE_NAME)
    learner.learn([missed(4), chatter(0)], Label.SPAM, "eve@b.example")  # its table gets that id
    running.refresh()
    assert scores(running) == scores(Scorer(starter_model, store)) == expected()
    write()
    assert scores(Scorer(starter_model, store, patience_seconds=60)) == expected()


def test_forgotten_mail_leaves_the_files(store, learner, starter_model, filed, write, monkeypatch):
    def held():
        return b"".join(path.read_bytes() for path in files(store))

    with store.corrections.unit_of_work() as work:
        table = work.table(starter_model.version, "bob@a.example")
    monkeypatch.setattr(
        filing, "TABLE_FILE_BYTES", sum(p.stat().st_size for p in files(store, TABLES)) // 2
    )
    for path in files(store, TABLES):
        path.unlink()
    write()
    scorer = Scorer(starter_model, store)
    learner.forget_all("bob@a.example")
    write()
    assert b"shop.example" in held() and table in held()
    grow_old(store)
    write()
    assert b"shop.example" not in held() and b"bob" not in held() and table not in held()
    scorer.refresh()
    links = [path.readlink() for path in Path("/proc/self/fd").iterdir() if path.exists()]
    assert not [link for link in links if link.parent == store.path and "deleted" in link.name]


def test_a_patient_scorer_keeps_its_snapshot_until_the_files_come(
    store, learner, starter_model, filed, write, expected, monkeypatch
):
    monkeypatch.setattr(follower, "MAX_UNFILED_CHANGES", 3)
    monkeypatch.setattr(filing, "DUE_CHANGES", 2)
    scorer = Scorer(starter_model, store, patience_seconds=60)
    for user, relief in [("eve@b.example", write), ("ann", lambda: scorer.set_patience(0))]:
        before = scores(scorer)
        learner.learn(MESSAGES[:8], Label.HAM, user)
        with pytest.raises(FilesAwaited):
            scorer.refresh()
        assert scores(scorer) == before
        relief()
        scorer.refresh()
        assert before != scores(scorer) == expected()


def test_learning_goes_on_while_the_file_is_written(
    store, learner, starter_model, filed, write, expected, monkeypatch
):
    steps = [
        lambda: learner.learn([missed(0)], Label.HAM, "ann@a.example"),
        lambda: learner.learn([chatter(3)], Label.FORGET),
    ]
    batches, plain_log = [], store.corrections.log

    @contextmanager
    def log():
        if batches and steps:
            steps.pop()()
        with plain_log() as reader:
            yield reader

    def noted(*arguments, plain=LogReader.corrections_after):
        batches.append(arguments)
        return plain(*arguments)

    (store.path / CORRECTIONS).unlink()
    monkeypatch.setattr(LogReader, "corrections_after", noted)
    monkeypatch.setattr(store.corrections, "log", log)
    write()
    assert not steps
    assert scores(Scorer(starter_model, store, patience_seconds=60)) == expected()


def test_a_full_disk_leaves_the_old_files(store, learner, filed, write, monkeypatch):
    monkeypatch.setattr(store_file, "SPARE_DISK_BYTES", 1 << 62)
    before = identities(store)
    learner.learn([chatter(7), chatter(8)], Label.SPAM, "newcomer")
    with pytest.raises(PostsiftError, match="no room"):
        write()
    assert identities(store) == before


def test_a_scorer_on_files_serves_threads_and_other_processes(
    store, starter_model, filed, expected, monkeypatch
):
    monkeypatch.setattr(corrections_file, "CACHE_BYTES", 3000)
    monkeypatch.setattr(table_files, "_recent", Cache(3000))
    scorer = Scorer(starter_model, store)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(scores, [scorer] * 3)) == [expected()] * 3
    assert scores(pickle.loads(pickle.dumps(scorer))) == expected()


def test_the_cache_keeps_what_is_used_and_stays_within_its_bound():
    cache, loads = Cache(20 * ENTRY_BYTES), []

    def get(key):
        return cache.get(key, lambda: (loads.append(key) or key, 0))

    assert [(get("often"), get(number)) for number in range(100)][-1] == ("often", 99)
    get(70)
    assert (loads.count("often"), loads.count(70)) == (1, 2)
