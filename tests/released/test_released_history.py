"""The history that an earlier release made is read as it is, and migrated by the first writer."""

import json
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.history.schema import HISTORY_FILE, HistoryRow
from tests.support.sorted_mail import run

NOBODY = 65534
PAGE = 4096
UNRECORDED = {"helo": "", "client_name": "", "login": "", "findings": []}
UNRECORDED |= {"message_id": "", "subject": ""}


def shown(state):
    result = run("history", "--json", "--limit", 1000, "--state", state)
    assert (result.exit_code, result.stderr) == (0, "")
    return list(map(json.loads, result.stdout.splitlines()))


def recorded(release):
    return [row | UNRECORDED for row in release.history]


def new_row():
    old = (time.time(), "NEW", *[""] * 6, 1.0, "accept", "score", "", "", "")
    return HistoryRow(*old, "mx.example", "mx.example", "ann", "DKIM_PASS example.org")


def test_a_reader_sees_it_all_and_changes_nothing(release):
    before = (release.state / HISTORY_FILE.name).read_bytes()
    assert shown(release.state) == recorded(release)
    assert (release.state / HISTORY_FILE.name).read_bytes() == before


def test_the_first_writer_migrates_it(release):
    row = new_row()
    Store(release.state).history.add([row], 14)
    assert shown(release.state) == [*recorded(release), row.as_dict()]


def test_the_releases_daemon_goes_on_writing_beside_a_reader(release):
    """It keeps its connection, and names no columns."""
    with closing(
        sqlite3.connect(release.state / HISTORY_FILE.name, isolation_level=None)
    ) as daemon:
        for count in (1, 2):
            daemon.execute(f"INSERT INTO verdicts VALUES ({', '.join('?' * 14)})", new_row()[:14])
            assert len(shown(release.state)) == len(release.history) + count


def test_a_damaged_one_is_read_and_then_mended(release, caplog):
    path, history = release.state / HISTORY_FILE.name, Store(release.state).history
    content = path.read_bytes()
    place = content.index(release.history[0]["id"].encode()) // PAGE * PAGE
    path.write_bytes(content[:place] + bytes(PAGE) + content[place + PAGE :])
    warnings = []
    left = [row.as_dict() for row in history.find(1000, warn=warnings.append)][::-1]
    assert "is damaged" in warnings[0]
    assert 0 < len(left) < len(release.history) and left == recorded(release)[-len(left) :]
    history.add([row := new_row()._replace(time=left[-1]["time"] + 1)], 14)
    history.add([row._replace(time=0)], 14)  # its expiry meets the damage, if nothing did before
    assert row in history.find(1000, warn=warnings.append)
    assert [each.as_dict() for each in history.find(1000)][:0:-1] == left


@pytest.fixture
def read_only(release, require):
    """A copy that its owner cannot write to. Root works there with that owner's rights."""
    require(root=True)
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        state = shutil.copytree(release.state, Path(top, "state"))
        for path in (state, *state.iterdir()):
            os.chown(path, NOBODY, NOBODY)
            path.chmod(0o500 if path.is_dir() else 0o400)
        yield state


def test_a_reader_needs_no_write_access(release, read_only):
    assert shown(read_only) == recorded(release)


def test_a_store_that_cannot_be_migrated_says_why(read_only):
    with pytest.raises(PostsiftError, match="cannot be migrated since it is read-only"):
        Store(read_only).corrections.count()


def test_the_file_shrinks_and_keeps_its_rows(release):
    path = release.state / HISTORY_FILE.name
    before = path.stat().st_size
    with closing(sqlite3.connect(path)) as connection, connection:
        columns = ", ".join(list(release.history[0])[1:])
        for _ in range(6):
            connection.execute(f"INSERT INTO verdicts SELECT 0, {columns} FROM verdicts")
    assert path.stat().st_size > 10 * before
    Store(release.state).history.add([], 14)
    assert path.stat().st_size <= before + PAGE  # for the index of subjects
    assert shown(release.state) == recorded(release)
