"""The history's SQLite file, which someone may delete, replace, damage or hold open at any time.

Our processes take turns at it, and none keeps it open between turns. SQLite removes its -wal and
-shm files with the last connection, so as a rule there is just the one file. The cure for every
ill is a new file in its place: whoever still reads the old one holds nothing back.
"""

import errno
import fcntl
import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.store.database import SQLITE_ERRORS, SqliteConnection, connect
from spam_model.store.history.schema import SCHEMA
from spam_model.store.ownership import may_write

# The file is made anew when a fifth of it is waste, so each row is copied only a few times.
MAX_WASTE_SHARE = 0.2
MIN_WASTE_BYTES = 32 << 10
USUAL_WAL_BYTES = 1 << 20
POLL_SECONDS = 0.01


class HistoryFile:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))  # SQLite keeps its files beside a link's target
        self.set_aside = self._beside(".damaged")
        self._draft = self._beside(".new")
        self._wal = self._beside("-wal")
        self._shm = self._beside("-shm")
        self._mark = self._beside("-wal-of")
        """Names the file that a log belongs to, while another program keeps that log alive."""

    @contextmanager
    def turn(self, wait_seconds: float | None = None) -> Iterator[None]:
        """A reader gives `wait_seconds`, and then goes on beside the writer whose turn it is."""
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            if _lock(folder, wait_seconds):
                self._drop_foreign_wal()
            yield
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)  # a process forked meanwhile would keep it
            os.close(folder)

    def has_content(self) -> bool:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        if not stat.S_ISREG(status.st_mode):
            raise PostsiftError(f"{self.path} is not a file: move it away")
        return status.st_size > 0

    def is_read_only(self) -> bool:
        """SQLite reads such a file only as immutable, since it cannot create a log beside it."""
        return not (may_write(self.path) or self._wal.exists())

    @contextmanager
    def reading(self, wait_seconds: float) -> Iterator[SqliteConnection | None]:
        """One consistent view, or None if there is no history."""
        with ExitStack() as turn:
            turn.enter_context(self.turn(wait_seconds))
            if not self.has_content():
                yield None
                return
            immutable = self.is_read_only()
            with connect(self.path, wait_seconds, immutable=immutable) as connection:
                connection.executescript("BEGIN; PRAGMA schema_version")
                if not immutable:
                    turn.close()  # from here on, the write-ahead log keeps the view as it is
                yield connection

    @contextmanager
    def writing(self, wait_seconds: float) -> Iterator[SqliteConnection]:
        """In a turn. Raises FileNotFoundError if the file went away under what was written."""
        before = self.path.stat()
        try:
            with connect(self.path, wait_seconds) as connection:
                # A crash of the machine may lose the last few rows, and damages nothing.
                connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
                yield connection
        finally:
            if not (self.has_content() and os.path.samestat(before, self.path.stat())):
                self._drop_wal()
                raise FileNotFoundError(errno.ENOENT, "it is being replaced again and again")
            if self._wal.exists():  # another program has the file open
                self._mark.touch(mode=0o600)
                self._mark.write_text(f"{_version(self._wal)}\n{_version(self.path)}")

    def is_wasteful(self, connection: sqlite3.Connection) -> bool:
        """Free pages, or a log that cannot be emptied because of a long reader."""
        size, free = _sizes(connection)
        wal = self._wal.stat().st_size if self._wal.exists() else 0
        waste = free + max(0, wal - USUAL_WAL_BYTES)
        return waste > max(MIN_WASTE_BYTES, size * MAX_WASTE_SHARE)

    def shrink(self, wait_seconds: float) -> None:
        """In a turn."""
        # While our connection is open, no reader's is the last one, which would remove the log.
        with connect(self.path, wait_seconds) as connection, self.renewal() as draft:
            size, free = _sizes(connection)
            if not self.has_room_for(size - free):
                raise OSError("there is too little free space for a copy")
            connection.execute("VACUUM INTO ?", (str(draft),))

    def has_room_for(self, size: int) -> bool:
        """With as much to spare: the mail queue may be on the same disk."""
        return shutil.disk_usage(self.path.parent).free > 2 * size

    @contextmanager
    def renewal(self, *, keep_old: bool = False) -> Iterator[Path]:
        """In a turn. The block fills an empty file, which then takes the history's place."""
        self._draft.unlink(missing_ok=True)
        self._draft.touch(mode=0o600)
        try:
            yield self._draft
            # With a write-ahead log, readers and writers never wait for each other. Turning it
            # on does wait for readers, so do that before there can be any.
            with suppress(*SQLITE_ERRORS), connect(self._draft) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            with self._draft.open("rb") as draft:
                os.fsync(draft.fileno())
            if keep_old:
                self.path.replace(self.set_aside)
                with suppress(PermissionError):
                    os.utime(self.set_aside)  # it expires as a row of today does
            self._drop_wal()
            self._draft.replace(self.path)
        finally:
            self._draft.unlink(missing_ok=True)

    def _drop_foreign_wal(self) -> None:
        """SQLite would apply a log to whatever file has the name now, and so ruin that file."""
        if not self.has_content():
            self._drop_wal()
        elif self._mark.exists():
            wal, _, file = self._mark.read_text(errors="replace").partition("\n")
            is_wal_unchanged = wal == _version(self._wal)
            was_replaced = is_wal_unchanged and file != _version(self.path)
            if was_replaced or (self._shm.exists() and not self._wal.exists()):
                self._drop_wal()
                # The other program may have this very file open, as after `cp`. On closing it
                # would write its old log into the file and remove ours, so move on to a copy.
                with suppress(PermissionError), self.renewal() as draft:
                    shutil.copyfile(self.path, draft)
            elif not is_wal_unchanged:
                self._mark.unlink()

    def _drop_wal(self) -> None:
        for path in (self._wal, self._shm, self._mark):
            if path.exists():
                path.unlink(missing_ok=True)

    def _beside(self, ending: str) -> Path:
        return Path(f"{self.path}{ending}")


@contextmanager
def new_history(draft: Path | None) -> Iterator[SqliteConnection]:
    """Makes an empty history of an empty file. With no file, a temporary one."""
    with connect(draft) as connection:
        connection.executescript("PRAGMA journal_mode = MEMORY; BEGIN")
        SCHEMA.migrate(connection, 0)
        connection.execute("COMMIT")
        yield connection


def _sizes(connection: sqlite3.Connection) -> tuple[int, int]:
    """The bytes in all pages, and in the free ones."""
    page, pages, free = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_size", "page_count", "freelist_count")
    )
    return pages * page, free * page


def _version(path: Path) -> str:
    try:
        status = path.stat()
    except FileNotFoundError:
        return "none"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _lock(descriptor: int, wait_seconds: float | None) -> bool:
    if wait_seconds is None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return True
    for _ in range(round(wait_seconds / POLL_SECONDS)):
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(POLL_SECONDS)
    return False
