"""Recent verdicts, in their own SQLite file in the state folder. It holds no text of any message.

A file that cannot be used raises PostsiftError. Deleting it loses nothing but the history.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from spam_model.errors import PostsiftError
from spam_model.state.database import create_folder
from spam_model.state.ownership import as_owner

FILE_NAME = "history.sqlite"
MAX_ROWS = 1_000_000  # about 700 MB
LOCK_WAIT_SECONDS = 10
DAY_SECONDS = 24 * 3600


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
        reasons = [
            {"name": name, "points": float(points), "detail": detail}
            for name, points, detail in (line.split(" ", 2) for line in self.reasons.splitlines())
        ]
        return self._asdict() | {"recipients": self.recipients.splitlines(), "reasons": reasons}


# With a write-ahead log, readers and writers never wait for each other. A crash of the machine
# may lose the last few rows, and damages nothing.
_SET_UP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS verdicts ({", ".join(Row._fields)});
CREATE INDEX IF NOT EXISTS verdicts_by_time ON verdicts (time);
"""
_INSERT = f"INSERT INTO verdicts VALUES ({', '.join('?' * len(Row._fields))})"


class HistoryWriter:
    """Belongs to one thread, which keeps the file open."""

    def __init__(self, state: Path, days: int) -> None:
        self._path = state / FILE_NAME
        self._days = days
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def write(self, rows: Sequence[Row]) -> None:
        """Add `rows`, and drop those that are too old or too many."""
        with _guarded(self._path):
            if not self._path.exists():
                if not rows:
                    return
                self.close()
                create_folder(self._path.parent)
                with suppress(FileExistsError):
                    self._path.touch(mode=0o600, exist_ok=False)
            inode = self._path.stat().st_ino
            if self._connection is None or inode != self._inode:  # deleted, and made anew
                self.close()
                self._connection, self._inode = _connect(self._path), inode
            with self._connection as connection:
                connection.executemany(_INSERT, rows)
                oldest = time.time() - self._days * DAY_SECONDS
                connection.execute("DELETE FROM verdicts WHERE time < ?", (oldest,))
                connection.execute(
                    "DELETE FROM verdicts WHERE rowid <= (SELECT max(rowid) FROM verdicts) - ?",
                    (MAX_ROWS,),
                )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def find(
    state: Path,
    limit: int,
    *,
    term: str = "",
    sender: str = "",
    recipient: str = "",
    action: str = "",
    cause: str = "",
) -> list[Row]:
    """The newest rows that match all that is given. `term` is an id, or part of any address."""
    rows = _query(
        state,
        """SELECT * FROM verdicts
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
    )
    return list(map(Row._make, rows))


def count_since(state: Path, since: float) -> list[tuple[str, str, int]]:
    """(action, cause, number of messages)"""
    query = "SELECT action, cause, count(*) FROM verdicts WHERE time >= :since GROUP BY 1, 2"
    return _query(state, query, {"since": since})


def _query(state: Path, query: str, parameters: dict[str, Any]) -> list[Any]:
    path = state / FILE_NAME
    with _guarded(path):
        if not path.exists():
            return []
        with closing(_connect(path)) as connection:
            return connection.execute(query, parameters).fetchall()


def _connect(path: Path) -> sqlite3.Connection:
    # SQLite does not wait when two processes turn on a new file's log at once, so take turns.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        connection = sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS)
        return connection.executescript(_SET_UP).connection
    finally:
        os.close(folder)


@contextmanager
def _guarded(path: Path) -> Iterator[None]:
    try:
        with as_owner(path.parent):
            yield
    except PermissionError as error:
        raise PostsiftError(
            f"cannot use {path}: {error.strerror}. Run this as root, or as the folder's owner."
        ) from error
    except (OSError, sqlite3.Error) as error:
        raise PostsiftError(
            f"cannot use {path}: {getattr(error, 'strerror', error)}. Check the folder's owner "
            "and the free space. If the file is damaged, delete it."
        ) from error
