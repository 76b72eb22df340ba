"""The store's SQLite file: transactions on it.

Each transaction has a connection of its own, so callers may use threads and fork. A store that
is damaged, unreadable or from a newer release raises PostsiftError. An older one is migrated.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.store.ownership import as_owner
from spam_model.store.schema import FORMAT, migrate

FILE_NAME = "store.sqlite"
LOCK_WAIT_SECONDS = 120
KNOCK_SECONDS = 0.05

# The journal is SQLite's default one, deleted at each commit. A write-ahead log would keep
# forgotten mail on disk, and would make every reader create files.
PRAGMAS = """
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
PRAGMA synchronous = EXTRA;
PRAGMA cache_spill = OFF;
PRAGMA trusted_schema = OFF;
"""


class StoreLocked(PostsiftError):
    """Another process kept the store for longer than we would wait."""


@contextmanager
def reading(folder: Path, wait_seconds: float) -> Iterator[sqlite3.Connection]:
    """One consistent view. A store that does not exist reads as an empty one."""
    with _guarded(folder):
        if _exists(folder):
            with closing(_connect(folder, wait_seconds)) as connection:
                if _format(connection, folder):
                    _bring_up_to_date(connection, folder, wait_seconds)
                    connection.execute("BEGIN")
                    yield connection
                    return
        with closing(sqlite3.connect(":memory:")) as connection:
            migrate(connection, 0)
            yield connection


@contextmanager
def writing(folder: Path, wait_seconds: float) -> Iterator[sqlite3.Connection]:
    """All of the block's changes are on disk when it ends, or none of them are."""
    with _guarded(folder):
        if not _exists(folder):
            create_folder(folder)
            with suppress(FileExistsError):
                (folder / FILE_NAME).touch(mode=0o600, exist_ok=False)
        with closing(_connect(folder, wait_seconds)) as connection:
            _bring_up_to_date(connection, folder, wait_seconds)
            changes = connection.total_changes
            _begin_writing(connection, wait_seconds)
            yield connection
            if connection.total_changes > changes:
                connection.execute("UPDATE status SET revision = revision + 1")
            connection.execute("COMMIT")


def create_folder(folder: Path) -> None:
    with as_owner(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def _guarded(folder: Path) -> Iterator[None]:
    try:
        with as_owner(folder):
            yield
    except OSError as error:
        raise PostsiftError(
            f"cannot use the state folder {folder}: {error.strerror}. "
            "Run as its owner, or choose another with --state."
        ) from error
    except (sqlite3.Error, UnicodeDecodeError) as error:  # the second, of a damaged schema
        if _is_busy(error):
            raise StoreLocked(
                f"{folder / FILE_NAME} is locked. Let the backup or command that holds it end."
            ) from error
        raise PostsiftError(
            f"cannot use {folder / FILE_NAME}: {error}. "
            "Check its owner and the free space, or restore it from a backup. With none, move it "
            "away: that loses the corrections, and the starter serves until you train again."
        ) from error


def _exists(folder: Path) -> bool:
    path = folder / FILE_NAME
    if path.is_symlink():
        raise PostsiftError(f"{path} is a symbolic link: put the store itself there")
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _connect(folder: Path, wait_seconds: float) -> sqlite3.Connection:
    # Even a reader asks to write, since it may have to roll back a killed writer's journal.
    uri = f"{(folder / FILE_NAME).absolute().as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, timeout=wait_seconds, isolation_level=None, uri=True)
    connection.text_factory = lambda text: text.decode(errors="replace")  # it may be damaged
    try:
        connection.executescript(PRAGMAS)
    except BaseException:
        connection.close()
        raise
    return connection


def _format(connection: sqlite3.Connection, folder: Path) -> int:
    """0 for a file that is not set up yet."""
    (found,) = connection.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise PostsiftError(
            f"{folder / FILE_NAME} has format {found}, but this release reads up to {FORMAT}. "
            "Upgrade postsift."
        )
    return found


def _bring_up_to_date(connection: sqlite3.Connection, folder: Path, wait_seconds: float) -> None:
    if _format(connection, folder) < FORMAT:
        connection.execute("PRAGMA foreign_keys = OFF")
        _begin_writing(connection, wait_seconds)
        migrate(connection, _format(connection, folder))  # another process may have come first
        connection.execute("COMMIT")
        connection.execute("PRAGMA foreign_keys = ON")


def _begin_writing(connection: sqlite3.Connection, wait_seconds: float) -> None:
    """Begin once no long reader, such as a backup, is left.

    A commit that waits for a reader shuts out all new ones. So knock briefly, and let go between.
    """
    give_up = time.monotonic() + wait_seconds
    connection.execute(f"PRAGMA busy_timeout = {KNOCK_SECONDS * 1000:.0f}")
    while True:
        try:
            connection.execute("BEGIN EXCLUSIVE")
            break
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > give_up:
                raise
            time.sleep(2 * KNOCK_SECONDS)
    connection.execute("ROLLBACK")
    connection.execute(f"PRAGMA busy_timeout = {wait_seconds * 1000:.0f}")
    connection.execute("BEGIN IMMEDIATE")


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
