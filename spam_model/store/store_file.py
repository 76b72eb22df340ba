"""One of the state folder's SQLite files, other than the history: transactions on it.

One that is damaged, unreadable or from a newer release raises PostsiftError. An older one is
migrated by whoever opens it first.
"""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from spam_model.errors import PostsiftError
from spam_model.store.database import (
    SQLITE_ERRORS,
    Schema,
    SqliteConnection,
    StoreDamaged,
    connect,
    guarded,
    is_locked,
    stored_format,
)
from spam_model.store.ownership import create_folder, may_write
from spam_model.store.part import Part, Row
from spam_model.store.schema import SCHEMA
from spam_model.store.watch import Watch

FILE_NAME = "store.sqlite"
KNOCK_SECONDS = 0.05
SPARE_DISK_BYTES = 100 << 20
"""Copies of mail leave so much free, since the mail queue may be on the same disk."""

# The journal is SQLite's default one, deleted at each commit. A write-ahead log would keep
# forgotten mail on disk, and would make every reader create files.
_PRAGMAS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA; PRAGMA cache_spill = OFF"
_EMPTY_STORES: dict[str, str] = {}


class FileKind(NamedTuple):
    name: str
    schema: Schema
    last_resort: str
    pragmas: str = ""


MAIN_FILE = FileKind(
    FILE_NAME,
    SCHEMA,
    "If it is damaged, use `postsift restore`. With no backup, move it away: that loses the "
    "corrections, and the starter serves until you train again.",
)


def has_room(folder: Path, size: int) -> bool:
    create_folder(folder)
    return shutil.disk_usage(folder).free > size + SPARE_DISK_BYTES


class StoreFile(Part):
    def __init__(self, folder: Path, wait_seconds: float, kind: FileKind = MAIN_FILE) -> None:
        self.folder = folder
        self._path = folder / kind.name
        self.place = str(folder)
        _, self._schema, self._last_resort, self._pragmas = kind
        self._wait_seconds = wait_seconds

    @contextmanager
    def reading(self) -> Iterator[SqliteConnection]:
        """A store that does not exist reads as an empty one."""
        with guarded(self._path, self._last_resort):
            if self._is_there():
                with connect(self._path, self._wait_seconds) as connection:
                    if self._format(connection):
                        self._set_up(connection)
                        connection.execute("BEGIN")
                        yield connection
                        return
            with connect(None) as connection:
                connection.executescript(self._empty_store())
                yield connection

    def rows(self, query: str, values: Row = ()) -> list[Any]:
        """SQLite copies them aside, and frees the file, before Python takes the first.

        Python asks for the interpreter at each row, and in a busy process waits long for it.
        """
        with self.reading() as connection:
            connection.commit()
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute(f"CREATE TEMP TABLE found AS {query}", values)
            return connection.rows("SELECT * FROM found ORDER BY rowid")

    @contextmanager
    def writing(self) -> Iterator[SqliteConnection]:
        with guarded(self._path, self._last_resort):
            if not self._is_there():
                create_folder(self.folder)
                with suppress(FileExistsError):
                    self._path.touch(mode=0o600, exist_ok=False)
            with connect(self._path, self._wait_seconds) as connection:
                self._set_up(connection)
                self._begin_writing(connection)
                self._format(connection)  # a newer release may have migrated it while we waited
                yield connection
                connection.execute("COMMIT")

    @contextmanager
    def frozen(self) -> Iterator[SqliteConnection]:
        """A view of a file that exists, in whatever format it has."""
        with (
            guarded(self._path, self._last_resort),
            connect(self._path, self._wait_seconds) as view,
        ):
            view.executescript("BEGIN; PRAGMA schema_version")
            yield view

    def replace(self, new: Path) -> None:
        """Put another file in its place, between two writers' transactions."""
        with guarded(self._path, self._last_resort), ExitStack() as held:
            try:
                if self._is_there():
                    self._begin_writing(held.enter_context(connect(self._path, self._wait_seconds)))
            except SQLITE_ERRORS as error:
                if is_locked(error):  # any other fault is a reason to replace it
                    raise
            Path(f"{self._path}-journal").unlink(missing_ok=True)
            new.replace(self._path)

    def watch(self) -> Watch:
        return Watch(self._path)

    def has_room_for(self, size: int) -> bool:
        with guarded(self._path, self._last_resort):
            return has_room(self.folder, size)

    def exists(self) -> bool:
        with guarded(self._path, self._last_resort):
            return self._is_there()

    def erase(self) -> None:
        with guarded(self._path, self._last_resort):
            if self._is_there():
                for path in (self._path, Path(f"{self._path}-journal")):
                    path.unlink(missing_ok=True)

    def _is_there(self) -> bool:
        if self._path.is_symlink():
            raise PostsiftError(f"{self._path} is a symbolic link: put the store itself there")
        try:
            self._path.stat()
        except FileNotFoundError:
            return False
        return True

    def _format(self, connection: sqlite3.Connection) -> int:
        """0 for a file that is not set up yet."""
        if (found := stored_format(connection)) > self._schema.format:
            raise StoreDamaged(
                f"{self._path} has format {found}, but this release reads up to "
                f"{self._schema.format}. Upgrade postsift."
            )
        return found

    def _set_up(self, connection: sqlite3.Connection) -> None:
        connection.executescript(f"{_PRAGMAS}; {self._pragmas}")
        if (found := self._format(connection)) == self._schema.format:
            return
        if found and not may_write(self._path):
            raise PostsiftError(
                f"{self._path} is an earlier release's, and cannot be migrated since it is "
                "read-only. Run as its owner, or use a copy of the state folder with --state."
            )
        connection.execute("PRAGMA foreign_keys = OFF")
        self._begin_writing(connection)
        # Another process may have come first.
        self._schema.migrate(connection, self._format(connection))
        connection.execute("COMMIT")
        connection.execute("PRAGMA foreign_keys = ON")

    def _begin_writing(self, connection: sqlite3.Connection) -> None:
        """Begin once no long reader, such as a backup, is left.

        A commit that waits for a reader shuts out all new ones. So knock briefly, and let go
        between.
        """
        give_up = time.monotonic() + self._wait_seconds
        connection.execute(f"PRAGMA busy_timeout = {KNOCK_SECONDS * 1000:.0f}")
        while True:
            try:
                connection.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if not is_locked(error) or time.monotonic() > give_up:
                    raise
                time.sleep(2 * KNOCK_SECONDS)
        connection.execute("ROLLBACK")
        connection.execute(f"PRAGMA busy_timeout = {self._wait_seconds * 1000:.0f}")
        connection.execute("BEGIN IMMEDIATE")

    def _empty_store(self) -> str:
        """As SQL. A daemon with no store asks several times a second, and the steps are slow."""
        if self._path.name not in _EMPTY_STORES:
            with connect(None) as connection:
                self._schema.migrate(connection, 0)
                _EMPTY_STORES[self._path.name] = "\n".join(connection.iterdump())
        return _EMPTY_STORES[self._path.name]
