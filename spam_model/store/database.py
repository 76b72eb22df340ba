"""What the store's SQLite files share: connections, the wording of faults, and migrations.

No connection outlives one piece of work, so callers may use threads and fork.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from spam_model.errors import PostsiftError
from spam_model.store.ownership import as_owner
from spam_model.store.part import Row, placeholders

SQLITE_ERRORS = (sqlite3.Error, UnicodeDecodeError, MemoryError)
"""The sqlite3 module raises the last two for damage too: to a name, and to a length."""
_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_NOT_THE_FILES_FAULT = (
    *_LOCKED,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
)


class StoreLocked(PostsiftError):
    """Another process held a lock for longer than we would wait. Nothing was written."""


class StoreDamaged(PostsiftError):
    """A file is damaged, or is a later release's."""


class ValueRefused(PostsiftError):
    """The database is well, but will never take this value."""


class SqliteConnection(sqlite3.Connection):
    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders(len(columns))})"
        self.executemany(query, rows)

    def stream(self, query: str, values: Row = ()) -> Iterator[Row]:
        return self.execute(query, values)

    def rows(self, query: str, values: Row = ()) -> list[Any]:
        """For many. Strict decoding calls no Python, and fails only on damaged text."""
        lenient, self.text_factory = self.text_factory, str
        try:
            return self.execute(query, values).fetchall()
        except sqlite3.OperationalError as error:
            if _primary_code(error):  # the decoder's errors have none
                raise
        finally:
            self.text_factory = lenient
        return self.execute(query, values).fetchall()


class Schema(NamedTuple):
    """Numbered steps of SQL. A part's format is the number of the last step that it has taken.

    An old part takes the steps that it lacks, in either database. So a step never changes: add
    another. A new file takes them all, and a new PostgreSQL database gets the `layout` they leave.
    """

    steps: Sequence[str]
    functions: Sequence[Callable[[Any], Any]] = ()
    """What the steps call, by its own name. Only for formats that PostgreSQL has never held."""

    @property
    def format(self) -> int:
        return len(self.steps)

    def statements(self, found: int) -> list[str]:
        """Those that lead on from format `found`."""
        return [statement for step in self.steps[found:] for statement in step.split(";")]

    def migrate(self, connection: sqlite3.Connection, found: int) -> None:
        """From format `found`, within the caller's transaction. Foreign keys must be off."""
        if found < self.format:
            for function in self.functions:
                connection.create_function(function.__name__.lstrip("_"), 1, function)
            for statement in self.statements(found):  # executescript would commit first
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {self.format}")


def stored_format(connection: sqlite3.Connection) -> int:
    """0 if the file has none."""
    return max(0, connection.execute("PRAGMA user_version").fetchone()[0])


def connect(
    path: Path | None, wait_seconds: float = 0, *, immutable: bool = False
) -> closing[SqliteConnection]:
    """To a file that exists, or with no path to a temporary one. It begins no transaction."""
    connection = sqlite3.connect(
        uri(path, immutable) if path else "",
        timeout=wait_seconds,
        isolation_level=None,
        uri=True,
        factory=SqliteConnection,
    )
    connection.text_factory = lambda text: text.decode(errors="replace")  # it may be damaged
    # Neither reads the file, so neither fails.
    connection.executescript("PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF")
    return closing(connection)


def uri(path: Path, immutable: bool = False) -> str:
    # Even a reader asks to write, since it may have to roll back a killed writer's journal.
    return f"{path.absolute().as_uri()}?{'immutable=1' if immutable else 'mode=rw'}"


@contextmanager
def guarded(path: Path, last_resort: str) -> Iterator[None]:
    """Work on `path` as its folder's owner. Each fault becomes a PostsiftError with its fix."""
    try:
        with as_owner(path.parent):
            yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise PostsiftError(
            f"cannot use {error.filename or path}: {error.strerror}. Run as root or as the owner "
            "of the state folder, or choose another with --state."
        ) from error
    except (OSError, *SQLITE_ERRORS) as error:
        if is_locked(error):
            raise StoreLocked(
                f"{path} is locked. Let the backup or program that holds it end."
            ) from error
        raise (StoreDamaged if is_damage(error) else PostsiftError)(
            f"cannot use {getattr(error, 'filename', None) or path}: "
            f"{getattr(error, 'strerror', None) or error}. Check the free space, and that the file "
            f"and its folder belong to the daemon's user. {last_resort}"
        ) from error


def is_locked(error: BaseException) -> bool:
    return _primary_code(error) in _LOCKED


def is_damage(error: BaseException) -> bool:
    """Damage goes by many codes: in the header, say, it can read as "readonly database"."""
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_IOERR_SHORT_READ:
        return True
    return isinstance(error, SQLITE_ERRORS) and _primary_code(error) not in _NOT_THE_FILES_FAULT


def _primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
