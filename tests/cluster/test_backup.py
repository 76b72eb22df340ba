import json
import os
import random
import stat
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from milter.config.database import VARIABLE
from spam_model.learning.learner import Label, Learner
from spam_model.model.score import SPAM_POINTS
from spam_model.store.backup.archive import MANIFEST
from spam_model.store.backup.workshop import PREFIX
from spam_model.store.folder import Store
from spam_model.store.history.contents import Content
from spam_model.store.layout import layout
from spam_model.store.lists import ListEntry
from spam_model.store.outgoing.logins import Submission
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.quarantine.messages import KeptMessage
from tests.control.test_finding import row
from tests.learning.letters import campaign, flagged, missed
from tests.support.cluster import Server
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import added_headers, scan
from tests.support.postgres import NOBODY
from tests.support.samples import HAM, SPAM
from tests.support.sorted_mail import refusal, run
from tests.support.store import sql, store_at


@pytest.fixture
def filled(tmp_path, database, another_model):
    store, model, now = store_at(tmp_path / "state"), another_model(1), time.time()
    store.models.add(model, [b"k" * 16], "a note")
    store.models.promote(model.version)
    learner = Learner(store, model)
    for user in ("ann@a.example", "bob@a.example"):
        learner.learn([missed()], Label.SPAM, user)
    learner.learn([flagged()], Label.HAM)
    store.lists.add(
        [ListEntry("example.net", note="tab\tand \\N"), ListEntry("ö.example", expires=now + 999)]
    )
    store.secret.read_or_create()
    store.marks.add([NewMark(b"m" * 16, now, False, b"writer")])
    store.logins.add([Submission("ann", now, 3, 0)])
    store.history.add([row("A", 2, None, "Счёт"), row("B", 1, 0.1)], 14)
    store.contents.add([Content("A", now, HAM)], 0)
    store.quarantine.add([(KeptMessage(row("C", 1, 9), ["bob"], 3, False), b"\0\xff\r")], 1 << 20)
    store.quarantine.mark_told(["C"], "bob")
    return store


def everything(store):
    tables = {
        (kind.name, name): sorted(sql(store, kind, f"SELECT * FROM {name}"), key=repr)
        for kind in store.parts
        for name, table in layout(kind.schema).items()
        if "generation" not in table.columns
    }
    model = store.models.load_current()
    return tables, store.history.find(99), store.secret.read(), model.version, model.info


def done(*words):
    result = run(*words)
    assert result.exit_code == 0, result.output
    return result.stdout


def backup_of(store):
    done("backup", path := store.path.with_name("backup.zip"), "--state", store.path)
    return path


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_all_of_it_comes_back_in_either_database(tmp_path, filled, postgres, monkeypatch, target):
    path, before = backup_of(filled), everything(filled)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    monkeypatch.setenv(VARIABLE, postgres.new_database() if target == "postgres" else "off")
    assert "corrections: 3" in done("restore", path, "--state", tmp_path / "new")
    new = store_at(tmp_path / "new")
    assert everything(new) == before
    assert not [each for each in (new.path, *new.path.rglob("*")) if each.stat().st_mode & 0o077]
    assert not [*tmp_path.rglob(".*")]
    Learner(new, new.models.load_current()).learn([campaign(0)], Label.SPAM)
    assert new.corrections.newest(1)[0].id > 3


def test_a_state_in_use_is_replaced_only_with_force(filled, starter_model):
    path, before = backup_of(filled), everything(filled)
    Learner(filled, starter_model).learn([campaign(0)], Label.SPAM)
    later = everything(filled)
    assert "is in use" in refusal(run("restore", path, "--state", filled.path))
    assert "is sound" in done("restore", "--check", "--force", path, "--state", filled.path)
    assert everything(filled) == later
    done("restore", "--force", path, "--state", filled.path)
    assert everything(filled) == before


def repacked(path, change):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)


def with_manifest(**changes):
    def change(members):
        members[MANIFEST] = json.dumps(json.loads(members[MANIFEST]) | changes)
        members["../planted"] = b""

    return change


def test_a_bad_file_changes_nothing(tmp_path, filled):
    path, before = backup_of(filled), everything(filled)
    sound, chance = path.read_bytes(), random.Random(0)
    model = f"model-{filled.models.current().name}.model"

    def flip():
        at = chance.randrange(200, len(sound) - 2000)
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])

    def without_a_table(members):
        members["lists.sqlite"] = members["messages.sqlite"]

    def newer_store(members):
        members["store.sqlite"] = (
            members["store.sqlite"][:63] + b"\x7f" + members["store.sqlite"][64:]
        )

    for spoil, words in [
        (lambda: path.write_bytes(b""), "damaged"),
        (lambda: path.write_bytes(sound[:-30]), "cut short"),
        (flip, "damaged"),
        (lambda: repacked(path, lambda members: members.pop("lists.sqlite")), "damaged"),
        (lambda: repacked(path, lambda members: members.update({model: b"x"})), "damaged"),
        (
            lambda: repacked(path, lambda m: m.update({"quarantine.sqlite": b"x" * 999})),
            "quarantine",
        ),
        (lambda: repacked(path, newer_store), "Upgrade postsift"),
        (lambda: repacked(path, without_a_table), "no such table"),
        (lambda: repacked(path, with_manifest(format=2)), "Upgrade postsift"),
        (lambda: repacked(path, with_manifest(files={"../planted": 0})), "cannot restore"),
    ]:
        path.write_bytes(sound)
        spoil()
        assert words in refusal(run("restore", "--force", path, "--state", filled.path))
    assert everything(filled) == before and not [*tmp_path.rglob(".*"), *tmp_path.rglob("planted")]
    refusal(run("restore", path, "--state", tmp_path / "new"))
    assert not (tmp_path / "new").exists()


def test_a_backup_replaces_only_a_backup(tmp_path, filled):
    (left_by_a_kill := tmp_path / f"{PREFIX}x").mkdir()
    path = backup_of(filled)
    assert not left_by_a_kill.exists()
    path.chmod(0o644)
    assert stat.S_IMODE(backup_of(filled).stat().st_mode) == 0o600
    (tmp_path / "mail").write_bytes(HAM)
    assert "is no backup" in refusal(run("backup", tmp_path / "mail", "--state", filled.path))


@pytest.mark.sqlite
def test_a_damaged_store_replaces_no_backup_and_is_mended_by_one(filled):
    path, before = backup_of(filled), everything(filled)
    sound = path.read_bytes()
    with (filled.path / "store.sqlite").open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"damage" * 5000)
    assert "store.sqlite" in refusal(run("backup", path, "--state", filled.path))
    assert path.read_bytes() == sound
    done("restore", "--force", path, "--state", filled.path)
    assert everything(filled) == before


def test_one_that_is_made_amid_changes_is_consistent(tmp_path, filled, starter_model, monkeypatch):
    learner, ended = Learner(filled, filled.models.load_current()), []

    def change():
        for number in range(10**6):
            learner.learn([campaign(number)], Label.SPAM, "ann")
            filled.lists.add([ListEntry(f"{number}.example")])
            if ended:
                return

    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        wait_until(lambda: filled.corrections.count()[1] > 4)
        path = backup_of(filled)
        ended.append(True)
        changing.result()
    done("restore", path, "--state", tmp_path / "new", "--database", "off")
    new = Store(tmp_path / "new")
    assert new.corrections.count()[1] - len(new.lists.in_force()) in (0, 1)


def test_a_running_daemon_follows_a_restore(tmp_path, filled):
    def score(raw):
        return float(added_headers(scan(port, raw, sender=""))["X-Spam-Score"])

    with Daemon(tmp_path, "--milter", port := free_port()) as daemon:
        wait_until(lambda: not (daemon.state / "messages.sqlite").exists())  # it keeps no copies
        path = backup_of(filled)
        done("learn", "--forget", "--since", "2020-01-01", "--state", daemon.state)
        done("block", "remove", "example.net", "--state", daemon.state)
        wait_until(lambda: score(HAM) < SPAM_POINTS < score(flagged()))
        assert "is in use" in refusal(run("restore", path, "--state", daemon.state))
        done("restore", "--force", path, "--state", daemon.state)
        wait_until(lambda: score(flagged()) < SPAM_POINTS < score(HAM))


def test_leaving_a_dead_database_keeps_what_the_outbox_holds(tmp_path, own_postgres):
    with Server(tmp_path / "mx", own_postgres.url, "quarantine_at = 50") as server:
        server.done("backup", path := tmp_path / "backup.zip")
        own_postgres.kill()
        assert server.scan(SPAM) == [b"d"] and b"DidSet" in server.tell(missed(), "spam", "bob")
        assert "Stop it first" in refusal(server.run("restore", path, "--database", "off"))
        server.stop()
    server.done("restore", path, "--database", "off")
    own = Store(server.state)
    assert (own.quarantine.census().messages, own.corrections.count()) == (1, (0, 1))
    assert "No entries" in run("block", "list", "--state", server.state).stderr


@pytest.mark.sqlite
def test_root_restores_for_the_folders_owner_and_keeps_the_backup_to_itself(filled, require):
    require(root=True)
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        (state := Path(top, "state")).mkdir(0o700)
        os.chown(state, NOBODY, NOBODY)
        done("restore", backup_of(filled), "--state", state)
        assert {each.stat().st_uid for each in state.iterdir()} == {NOBODY}
        done("backup", path := filled.path / "again.zip", "--state", state)
        assert path.stat().st_uid == 0


@pytest.mark.sqlite
def test_a_move_that_was_forgotten_is_named_and_costs_no_backup(filled, database_url, monkeypatch):
    path = backup_of(filled)
    monkeypatch.setenv(VARIABLE, database_url)
    assert "is empty, so the backup" in run("backup", path, "--state", filled.path).stderr
    assert "may not have been moved" in done("status", "--state", filled.path)
    assert "corrections: 3" in done("restore", path, "--state", filled.path)
    assert "have been moved to the database. They" in done("status", "--state", filled.path)
