"""Adds rows to the history, and keeps its file migrated, sound and no larger than it need be."""

import logging
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from spam_model.store.database import SQLITE_ERRORS, is_damage
from spam_model.store.history.history_file import HistoryFile, new_history
from spam_model.store.history.retention import Retention, expire_slice
from spam_model.store.history.salvage import salvage
from spam_model.store.history.schema import SCHEMA, HistoryRow, history_format
from spam_model.store.ownership import create_folder
from spam_model.store.part import Connection

MAX_ROWS = 1_000_000  # about 700 MB
WAIT_SECONDS = 2
SHRINK_RETRY_SECONDS = 600
MAX_PAGE_ROWS = 64

log = logging.getLogger(__name__)


class HistoryWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._shrink_after = 0.0

    def write(self, rows: Sequence[HistoryRow], retention: Retention) -> None:
        file = HistoryFile(self._path)
        if not (rows or file.has_content()):
            return
        create_folder(self._path.parent)
        with file.turn():
            try:
                wasteful = _update(file, rows, retention)
            except FileNotFoundError:
                wasteful = _update(file, rows, retention)
            except SQLITE_ERRORS as error:
                # As when root has put back a copy, and left it root's.
                is_anothers = not os.access(file.path, os.R_OK | os.W_OK)
                if not (is_damage(error) or is_anothers):
                    raise
                _mend(file, error)
                wasteful = _update(file, rows, retention)
            if wasteful and time.monotonic() > self._shrink_after:
                self._shrink(file)

    def _shrink(self, file: HistoryFile) -> None:
        try:
            try:
                file.shrink(WAIT_SECONDS)
            except SQLITE_ERRORS as error:
                if not is_damage(error):
                    raise
                _mend(file, error)
        except (OSError, *SQLITE_ERRORS) as error:
            self._shrink_after = time.monotonic() + SHRINK_RETRY_SECONDS
            log.warning("cannot shrink %s for now: %s", file.path, error)


def _update(file: HistoryFile, rows: Sequence[HistoryRow], retention: Retention) -> bool:
    """Returns whether the file should shrink."""
    with suppress(OSError):
        if file.set_aside.stat().st_mtime < retention.rows_since:
            file.set_aside.unlink()
    if not file.has_content():
        with file.renewal() as draft, new_history(draft):
            pass
    with file.writing(WAIT_SECONDS) as connection:
        connection.execute("BEGIN IMMEDIATE")
        SCHEMA.migrate(connection, history_format(connection))
        _insert(connection, rows)
        while expire_slice(connection, retention):
            pass
        connection.execute(
            "DELETE FROM verdicts WHERE rowid <= (SELECT max(rowid) FROM verdicts) - ?", (MAX_ROWS,)
        )
        connection.execute("COMMIT")
        # The rows are safe, so nothing from here on is a reason to write them again.
        with suppress(*SQLITE_ERRORS):
            connection.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
            return file.is_wasteful(connection)
    return False


def _insert(connection: Connection, rows: Sequence[HistoryRow]) -> None:
    """SQLite writes over other rows, with no error, if the last page's header is damaged."""
    newest = "SELECT rowid FROM verdicts ORDER BY rowid DESC LIMIT ?"
    before = connection.execute(newest, (MAX_PAGE_ROWS,)).fetchall()
    connection.insert("verdicts", HistoryRow._fields, rows)
    if connection.execute(f"{newest} OFFSET ?", (MAX_PAGE_ROWS, len(rows))).fetchall() != before:
        raise sqlite3.DatabaseError("new rows have overwritten older ones")


def _mend(file: HistoryFile, error: Exception) -> None:
    with file.renewal(keep_old=True) as draft, new_history(draft) as connection:
        if file.has_room_for(file.path.stat().st_size):
            salvage(connection, file)
        (kept,) = connection.execute("SELECT count(*) FROM verdicts").fetchone()
    log.warning(
        "%s was damaged or not ours to write (%s). It is now %s, and a new one has %d of its rows.",
        file.path,
        error,
        file.set_aside.name,
        kept,
    )
