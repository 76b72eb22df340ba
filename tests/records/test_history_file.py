"""The history's file, when it is deleted, replaced, damaged, held open or mostly empty."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from milter.cli import postsift
from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.history import history_file, writer
from spam_model.store.history.schema import HISTORY_FILE, SCHEMA, HistoryRow
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import scan
from tests.support.samples import HAM

PAGE = 4096
READER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], timeout=60)
connection.execute("BEGIN")
for _ in range(2):
    print(*connection.execute("SELECT count(*) FROM verdicts").fetchone(), flush=True)
    sys.stdin.read()
connection.close()
"""


def rows(name, count, days_ago=0):
    start = time.time() - days_ago * 86400 - 1
    rest = ("4AB", "milter", "192.0.2.1", "ann@example.net", "", f"{name}@example.org", 1.5)
    rest += ("accept", "score", "9f3c1a7b", "", "TEXT 1.50 some words\n" * 8)
    return [HistoryRow(start + n / 1e6, f"{name}{n}", *rest) for n in range(count)]


def write(state, batch, days=14):
    Store(state).history.add(batch, days)


def count(state, name=""):
    return len(Store(state).history.find(10**6, recipient=name))


def size(state):
    return sum(path.stat().st_size for path in state.glob(f"{HISTORY_FILE.name}*"))


@contextmanager
def long_reader(state):
    """Another program, in the middle of a read. It must see the same rows to the end."""
    command = [sys.executable, "-c", READER, state / HISTORY_FILE.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        seen = reader.stdout.readline()
        yield lambda: reader.communicate()[0] == seen
        if reader.returncode is None:
            reader.communicate()


def overwrite(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(content)


def another_database(path, _):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE verdicts (other)")


MISHAPS = {
    "deleted": lambda path, _: path.unlink(),
    "deleted with its log": lambda path, _: [p.unlink() for p in path.parent.glob("history*")],
    "only its log deleted": lambda path, _: Path(f"{path}-wal").unlink(missing_ok=True),
    "emptied": lambda path, _: os.truncate(path, 0),
    "cut short": lambda path, _: os.truncate(path, 2 * PAGE + 100),
    "header overwritten": lambda path, _: overwrite(path, 0, b"x" * 100),
    "pages overwritten": lambda path, _: overwrite(path, PAGE, b"x" * 3 * PAGE),
    "another database": another_database,
    "backup moved over it": lambda path, backup: backup.replace(path),
    "backup copied over it": lambda path, backup: shutil.copyfile(backup, path),
}


@pytest.fixture
def backup(tmp_path):
    write(tmp_path / "backup", rows("restored", 300))
    return tmp_path / "backup" / HISTORY_FILE.name


def test_old_and_surplus_rows_are_dropped(tmp_path, monkeypatch):
    write(tmp_path, rows("a", 1, days_ago=15) + rows("b", 1, days_ago=13) + rows("c", 1))
    assert [row.id for row in Store(tmp_path).history.find(10)] == ["c0", "b0"]
    monkeypatch.setattr(writer, "MAX_ROWS", 1)
    write(tmp_path, [])
    assert [row.id for row in Store(tmp_path).history.find(10)] == ["c0"]


@pytest.mark.parametrize("held_open", [False, True], ids=["alone", "beside a reader"])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_no_later_row_is_lost(tmp_path, backup, mishap, held_open):
    state = tmp_path / "state"
    write(state, rows("early", 100))
    with ExitStack() as stack:
        if held_open:
            stack.enter_context(long_reader(state))
        write(state, rows("early", 20))
        MISHAPS[mishap](state / HISTORY_FILE.name, backup)
        for _ in range(3):
            write(state, rows("later", 10))
        assert count(state, "later") == 30
    write(state, rows("later", 10))
    assert count(state, "later") == 40
    assert count(state, "restored") == (300 if "backup" in mishap else 0)


@pytest.mark.parametrize("mishap", ["deleted", "backup moved over it"])
def test_a_batch_under_way_goes_to_the_new_file(tmp_path, backup, mishap, monkeypatch):
    def interfere(file, _connection):
        monkeypatch.undo()
        MISHAPS[mishap](file.path, backup)

    write(tmp_path, rows("early", 100))
    monkeypatch.setattr(history_file.HistoryFile, "is_wasteful", interfere)
    write(tmp_path, rows("later", 10))
    assert (count(tmp_path, "early"), count(tmp_path, "later")) == (0, 10)


def test_two_workers_lose_no_later_verdict(tmp_path, backup):
    port = free_port()
    with Daemon(tmp_path, "--milter", port, "--workers", 2) as daemon:
        for number, mishap in enumerate(["", *list(MISHAPS)[:-1]]):
            if mishap:
                MISHAPS[mishap](daemon.state / HISTORY_FILE.name, backup)
            recipient = f"round{number}@example.org"
            for _ in range(30):
                scan(port, HAM, recipient)
            wait_until(lambda to=recipient: count(daemon.state, to) == 30, mishap)
    assert "not being kept" not in daemon.log()


def test_a_copy_of_the_folder_keeps_the_rows_in_its_log(tmp_path):
    state = tmp_path / "state"
    write(state, rows("early", 10))
    with long_reader(state):
        write(state, rows("logged", 10))
        shutil.copytree(state, tmp_path / "copy")
    assert count(tmp_path / "copy", "logged") == 10


def test_damage_costs_only_the_rows_that_it_hit(tmp_path, caplog):
    write(tmp_path, rows("old", 100, days_ago=10) + rows("kept", 900))
    path = tmp_path / HISTORY_FILE.name
    overwrite(path, path.read_bytes().index(b"old50") // PAGE * PAGE, bytes(PAGE))
    warnings = []
    assert len(Store(tmp_path).history.find(1000, warn=warnings.append)) > 980
    assert "delete it" in warnings[0]
    write(tmp_path, rows("later", 1), days=5)
    assert "history.sqlite.damaged" in caplog.text
    assert len(Store(tmp_path).history.find(1000, warn=pytest.fail)) == 901
    os.utime(tmp_path / "history.sqlite.damaged", (0, 0))
    write(tmp_path, [])
    assert [path.name for path in tmp_path.iterdir()] == [HISTORY_FILE.name]


def test_a_flipped_bit_gives_no_traceback_and_hides_no_later_row(tmp_path):
    write(tmp_path / "sound", rows("early", 25))
    sound = (tmp_path / "sound" / HISTORY_FILE.name).read_bytes()
    chance = random.Random(1)
    used = [at for at, byte in enumerate(sound) if byte or at % PAGE < 100]
    structure = [at for at in used if at % PAGE < 100 or at < 3 * PAGE]
    for trial in range(40):
        state = tmp_path / str(trial)
        state.mkdir()
        at, bit = chance.choice(structure if trial % 2 else used), chance.randrange(8)
        damaged = sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :]
        (state / HISTORY_FILE.name).write_bytes(damaged)
        for command in (["history"], ["history", "--json"], ["status"]):
            arguments = [*command, "--state", str(state), "--config", os.devnull]
            result = CliRunner().invoke(postsift, arguments, catch_exceptions=False)
            assert result.exit_code == 0, (at, bit, result.output)
            for line in result.stdout.splitlines() if "--json" in command else ():
                json.loads(line, parse_constant=pytest.fail)
        for _ in range(2):
            write(state, rows("later", 15))
        assert count(state, "later") == 30, (at, bit)


@pytest.mark.parametrize("bit", range(16))
def test_no_later_row_is_lost_to_a_page_that_misstates_its_free_space(tmp_path, bit):
    write(tmp_path, rows("early", 25))
    path = tmp_path / HISTORY_FILE.name
    at = path.stat().st_size - PAGE + 5  # where the last page says that its rows begin
    overwrite(path, at, (int.from_bytes(path.read_bytes()[at : at + 2]) ^ 1 << bit).to_bytes(2))
    for _ in range(2):
        write(tmp_path, rows("later", 15))
    assert count(tmp_path, "later") == 30


@pytest.mark.parametrize("number", [0, 1, SCHEMA.format + 1, -1])
def test_a_wrong_format_number_loses_no_row(tmp_path, number):
    write(tmp_path, [row._replace(helo="mx.example") for row in rows("early", 10)])
    with closing(sqlite3.connect(tmp_path / HISTORY_FILE.name)) as connection:
        connection.execute(f"PRAGMA user_version = {number}")
    assert count(tmp_path) == 10
    write(tmp_path, rows("later", 10))
    assert [row.helo for row in Store(tmp_path).history.find(99)].count("mx.example") == 10
    assert count(tmp_path) == 20


def test_a_later_releases_file_is_used_as_it_is(tmp_path):
    write(tmp_path, rows("early", 10))
    later = SCHEMA._replace(steps=(*SCHEMA.steps, "ALTER TABLE verdicts ADD later DEFAULT ''"))
    with closing(sqlite3.connect(tmp_path / HISTORY_FILE.name)) as connection:
        later.migrate(connection, SCHEMA.format)
        write(tmp_path, rows("later", 10))
        assert connection.execute("PRAGMA user_version").fetchone() == (later.format,)
    assert count(tmp_path) == 20


def test_the_file_shrinks_when_rows_expire(tmp_path):
    write(tmp_path, rows("old", 3000, days_ago=10) + rows("kept", 100))
    before = size(tmp_path)
    write(tmp_path, [], days=5)
    assert size(tmp_path) < before / 10 and count(tmp_path) == 100


def test_it_shrinks_beside_a_long_reader_whose_log_stays_small(tmp_path):
    write(tmp_path, rows("old", 3000, days_ago=10) + rows("kept", 100))
    before = size(tmp_path)
    with long_reader(tmp_path) as was_undisturbed:
        write(tmp_path, [], days=5)
        assert size(tmp_path) < before / 10
        with long_reader(tmp_path):
            for _ in range(150):
                write(tmp_path, rows("later", 1))
                assert size(tmp_path) < history_file.USUAL_WAL_BYTES * 1.3
        assert was_undisturbed()
    assert count(tmp_path) == 250


def test_it_does_not_fill_a_disk_in_order_to_shrink(tmp_path, monkeypatch, caplog):
    write(tmp_path, rows("old", 1000, days_ago=10))
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    history = Store(tmp_path).history
    for _ in range(2):
        history.add(rows("later", 1), 5)
    assert count(tmp_path) == 2 and caplog.text.count("too little free space") == 1
    assert [path.name for path in tmp_path.iterdir()] == [HISTORY_FILE.name]


def test_a_link_to_another_disk_stays_a_link(tmp_path):
    write(tmp_path / "disk", rows("old", 1000, days_ago=10))
    link = tmp_path / HISTORY_FILE.name
    link.symlink_to(tmp_path / "disk" / HISTORY_FILE.name)
    write(tmp_path, rows("later", 1), days=5)
    assert link.is_symlink() and size(tmp_path / "disk") < 5 * PAGE and count(tmp_path) == 1


def test_what_is_not_a_file_is_left_alone(tmp_path):
    os.mkfifo(tmp_path / HISTORY_FILE.name)
    with pytest.raises(PostsiftError, match="is not a file"):
        write(tmp_path, rows("later", 1))
    assert (tmp_path / HISTORY_FILE.name).is_fifo()
