"""Recent verdicts, in their own SQLite file in the state folder. It holds no text of any message.

A file that cannot be used raises PostsiftError. Damage does not: the writer moves what can be
read to a new file, and a reader shows it and warns.
"""

import logging
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from spam_model.errors import PostsiftError
from spam_model.store.database import create_folder
from spam_model.store.history.file import (
    SQLITE_ERRORS,
    HistoryFile,
    is_damage,
    is_locked,
    lenient_text,
)
from spam_model.store.history.salvage import salvage
from spam_model.store.ownership import as_owner

FILE_NAME = "history.sqlite"
MAX_ROWS = 1_000_000  # about 700 MB
WRITER_WAIT_SECONDS = 2
READER_WAIT_SECONDS = 2
READER_SALVAGE_SECONDS = 4
SHRINK_RETRY_SECONDS = 600
DAY_SECONDS = 24 * 3600
# Only damage gives a row a time beyond this, in the year 2106, or a score.
MAX_NUMBER = 2**32

Warn = Callable[[str], None]

log = logging.getLogger(__name__)


class HistoryLockedError(PostsiftError):
    """Nothing was written, and a later try may succeed."""


class Row(NamedTuple):
    time: float
    id: str
    queue_id: str
    via: str
    client: str
    sender: str
    author: str
    """The address in From, if the message was scored."""
    recipients: str
    """One a line."""
    score: float | None
    action: str
    cause: str
    model: str
    outcome: str
    reasons: str
    """One a line: its name, its points and its detail, with spaces between."""

    def as_dict(self) -> dict[str, Any]:
        reasons = []
        for line in self.reasons.split("\n"):
            with suppress(ValueError):  # a damaged reason does not hide its verdict
                name, points, detail = line.split(" ", 2)
                if math.isfinite(float(points)):
                    reasons.append({"name": name, "points": float(points), "detail": detail})
        return self._asdict() | {"recipients": self.recipients.splitlines(), "reasons": reasons}

    def is_sound(self) -> bool:
        """SQLite has no checksums, so damage can change a value, and even its type."""
        return all(map(isinstance, self, _TYPES)) and (
            0 <= self.time < MAX_NUMBER and abs(self.score or 0) < MAX_NUMBER
        )


_TYPES = tuple((get_type_hints(Row) | {"time": int | float, "score": int | float | None}).values())
_COLUMNS = ", ".join(Row._fields)
_SCHEMA = f"""
PRAGMA journal_mode = MEMORY;
CREATE TABLE verdicts ({_COLUMNS});
CREATE INDEX verdicts_by_time ON verdicts (time);
"""
_INSERT = f"INSERT INTO verdicts ({_COLUMNS}) VALUES ({', '.join('?' * len(Row._fields))})"


class HistoryWriter:
    def __init__(self, state: Path, days: int) -> None:
        self._path = state / FILE_NAME
        self._days = days
        self._shrink_after = 0.0

    def write(self, rows: Sequence[Row]) -> None:
        """Add `rows`, drop those that are too old or too many, and give their space back."""
        with _guarded(self._path):
            file = HistoryFile(self._path)
            if not (rows or file.has_content()):
                return
            create_folder(self._path.parent)
            with file.turn():
                try:
                    wasteful = self._update(file, rows)
                except FileNotFoundError:
                    wasteful = self._update(file, rows)
                except SQLITE_ERRORS as error:
                    # As when root has put back a copy, and left it root's.
                    is_anothers = not os.access(file.path, os.R_OK | os.W_OK)
                    if not (is_damage(error) or is_anothers):
                        raise
                    _mend(file, error)
                    wasteful = self._update(file, rows)
                if wasteful and time.monotonic() > self._shrink_after:
                    self._shrink(file)

    def _update(self, file: HistoryFile, rows: Sequence[Row]) -> bool:
        """Returns whether the file should shrink."""
        oldest = time.time() - self._days * DAY_SECONDS
        with suppress(OSError):
            if file.set_aside.stat().st_mtime < oldest:
                file.set_aside.unlink()
        if not file.has_content():
            with file.renewal() as draft:
                _create(draft).close()
        with file.writing(WRITER_WAIT_SECONDS) as connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany(_INSERT, rows)
            connection.execute("DELETE FROM verdicts WHERE time < ?", (oldest,))
            connection.execute("DELETE FROM verdicts WHERE time >= ?", (MAX_NUMBER,))
            connection.execute(
                "DELETE FROM verdicts WHERE rowid <= (SELECT max(rowid) FROM verdicts) - ?",
                (MAX_ROWS,),
            )
            connection.execute("COMMIT")
            # The rows are safe, so nothing from here on is a reason to write them again.
            with suppress(*SQLITE_ERRORS):
                connection.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
                return file.is_wasteful(connection)
        return False

    def _shrink(self, file: HistoryFile) -> None:
        try:
            try:
                file.shrink(WRITER_WAIT_SECONDS)
            except SQLITE_ERRORS as error:
                if not is_damage(error):
                    raise
                _mend(file, error)
        except (OSError, *SQLITE_ERRORS) as error:
            self._shrink_after = time.monotonic() + SHRINK_RETRY_SECONDS
            log.warning("cannot shrink %s for now: %s", file.path, error)


def _mend(file: HistoryFile, error: Exception) -> None:
    with file.renewal(keep_old=True) as draft, closing(_create(draft)) as connection:
        if file.has_room_for(file.path.stat().st_size):
            salvage(connection, file.uri, Row._fields)
        (kept,) = connection.execute("SELECT count(*) FROM verdicts").fetchone()
    log.warning(
        "%s was damaged or not ours to write (%s). It is now %s, and a new one has %d of its rows.",
        file.path,
        error,
        file.set_aside.name,
        kept,
    )


def _create(path: Path | None) -> sqlite3.Connection:
    """An empty history. With no path, a temporary one."""
    uri = path.as_uri() if path else ""
    return sqlite3.connect(uri, isolation_level=None, uri=True).executescript(_SCHEMA).connection


def find(
    state: Path,
    limit: int,
    *,
    term: str = "",
    sender: str = "",
    recipient: str = "",
    action: str = "",
    cause: str = "",
    warn: Warn = log.warning,
) -> list[Row]:
    """The newest rows that match all that is given. `term` is an id, or part of any address."""
    rows = _query(
        state,
        f"""SELECT {_COLUMNS} FROM verdicts
        WHERE (id = upper(:term) OR upper(queue_id) = upper(:term) OR client = :term
               OR instr(lower(printf('%s\n%s\n%s', sender, author, recipients)), lower(:term)))
          AND instr(lower(printf('%s\n%s', sender, author)), lower(:sender))
          AND instr(lower(recipients), lower(:recipient))
          AND :action IN ('', action) AND :cause IN ('', cause)
        ORDER BY time DESC LIMIT :limit""",
        {
            "term": term,
            "sender": sender,
            "recipient": recipient,
            "action": action,
            "cause": cause,
            "limit": limit,
        },
        warn,
    )
    sound = list(filter(Row.is_sound, map(Row._make, rows)))
    if len(sound) < len(rows):
        warn(f"left out damaged rows of {state / FILE_NAME}: {len(rows) - len(sound)}")
    return sound


def count_since(state: Path, since: float, warn: Warn) -> list[tuple[str, str, int]]:
    """(action, cause, number of messages)"""
    query = """SELECT action, cause, count(*) FROM verdicts
        WHERE time >= :since AND typeof(action) = 'text' AND typeof(cause) = 'text' GROUP BY 1, 2"""
    return _query(state, query, {"since": since}, warn)


def _query(state: Path, query: str, parameters: dict[str, Any], warn: Warn) -> list[Any]:
    path = state / FILE_NAME
    with _guarded(path):
        file = HistoryFile(path)
        if not file.path.parent.exists():
            return []
        try:
            with file.reading(READER_WAIT_SECONDS) as connection:
                return connection.execute(query, parameters).fetchall() if connection else []
        except SQLITE_ERRORS as error:
            if not is_damage(error):
                raise
            warn(
                f"{path} is damaged ({error}), so verdicts may be missing. To start afresh, "
                "delete it. The daemon can keep running."
            )
        with closing(_create(None)) as connection:
            salvage(connection, file.uri, Row._fields, READER_SALVAGE_SECONDS)
            connection.text_factory = lenient_text
            return connection.execute(query, parameters).fetchall()


@contextmanager
def _guarded(path: Path) -> Iterator[None]:
    try:
        with as_owner(path.parent):
            yield
    except PermissionError as error:
        raise PostsiftError(
            f"cannot use {path}: {error.strerror}. Run this as root, or as the folder's owner."
        ) from error
    except (OSError, *SQLITE_ERRORS) as error:
        if is_locked(error):
            raise HistoryLockedError(
                f"{path} is locked: close the program that has it open."
            ) from error
        raise PostsiftError(
            f"cannot use {path}: {getattr(error, 'strerror', error)}. Check the free space, and "
            "that the file and its folder belong to the daemon's user."
        ) from error
