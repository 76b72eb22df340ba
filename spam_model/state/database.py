"""The store's SQLite file: its format, and transactions on it.

Each transaction has a connection of its own, so callers may use threads and fork. A store that
is damaged, unreadable or from a newer release raises PostsiftError.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.state.ownership import as_owner

FORMAT = 1
FILE_NAME = "store.sqlite"
LOCK_WAIT_SECONDS = 120

SCHEMA = """
CREATE TABLE status (
    revision INTEGER NOT NULL,  -- rises with every write
    held INTEGER NOT NULL       -- a rollback holds off promotion
);
INSERT INTO status VALUES (0, 0);
CREATE TABLE versions (
    name TEXT PRIMARY KEY,
    added REAL NOT NULL,
    promotion INTEGER,          -- the highest is current, NULL is refused or rolled back
    note TEXT NOT NULL,
    info TEXT NOT NULL,         -- JSON
    trained_on BLOB NOT NULL    -- message keys
);
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB NOT NULL,
    user TEXT NOT NULL,         -- '' is the administrator
    trusted INTEGER NOT NULL,
    audience TEXT NOT NULL,
    seconder INTEGER,           -- the other user's correction that makes this one everyone's
    spam INTEGER NOT NULL,
    mistake INTEGER NOT NULL,   -- the filter had it wrong
    time REAL NOT NULL,
    sender TEXT NOT NULL,
    sketch BLOB NOT NULL,
    UNIQUE (key, user)
);
CREATE INDEX corrections_by_time ON corrections (time);
CREATE INDEX corrections_by_user ON corrections (user);
CREATE INDEX corrections_by_audience ON corrections (audience, spam);
CREATE INDEX corrections_by_seconder ON corrections (seconder);
CREATE TABLE messages (
    correction INTEGER PRIMARY KEY REFERENCES corrections ON DELETE CASCADE,
    raw BLOB NOT NULL           -- zlib
);
-- The rest is derived from the messages.
CREATE TABLE fitted_models (
    model TEXT PRIMARY KEY,
    used REAL NOT NULL
);
CREATE TABLE readings (
    correction INTEGER REFERENCES corrections ON DELETE CASCADE,
    model TEXT REFERENCES fitted_models ON DELETE CASCADE,
    points REAL NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (correction, model)
);
CREATE TABLE weights (
    audience TEXT,
    model TEXT REFERENCES fitted_models ON DELETE CASCADE,
    packed BLOB NOT NULL,
    PRIMARY KEY (audience, model)
)"""

# The journal is SQLite's default one, deleted at each commit. A write-ahead log would keep
# forgotten mail on disk, and would make every reader create files.
PRAGMAS = """
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
PRAGMA synchronous = EXTRA;
PRAGMA cache_spill = OFF;
PRAGMA trusted_schema = OFF;
"""


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view. A store that does not exist reads as an empty one."""
    with _guarded(folder):
        if _exists(folder):
            with closing(_connect(folder)) as connection:
                connection.execute("BEGIN")
                if _is_set_up(connection, folder):
                    yield connection
                    return
        with closing(sqlite3.connect(":memory:")) as connection:
            _set_up(connection)
            yield connection


@contextmanager
def writing(folder: Path) -> Iterator[sqlite3.Connection]:
    """All of the block's changes are on disk when it ends, or none of them are."""
    with _guarded(folder):
        if not _exists(folder):
            create_folder(folder)
            with suppress(FileExistsError):
                (folder / FILE_NAME).touch(mode=0o600, exist_ok=False)
        with closing(_connect(folder)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            if not _is_set_up(connection, folder):
                _set_up(connection)
            yield connection
            if connection.total_changes:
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
    except sqlite3.Error as error:
        raise PostsiftError(
            f"cannot use {folder / FILE_NAME}: {error}. "
            "Check its owner and the free space, or restore it from a backup."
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


def _connect(folder: Path) -> sqlite3.Connection:
    # Even a reader asks to write, since it may have to roll back a killed writer's journal.
    uri = f"{(folder / FILE_NAME).absolute().as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, timeout=LOCK_WAIT_SECONDS, isolation_level=None, uri=True)
    try:
        connection.executescript(PRAGMAS)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _is_set_up(connection: sqlite3.Connection, folder: Path) -> bool:
    (found,) = connection.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise PostsiftError(
            f"{folder / FILE_NAME} has format {found}, but this release reads up to {FORMAT}. "
            "Upgrade postsift."
        )
    return bool(found)


def _set_up(connection: sqlite3.Connection) -> None:
    # executescript would commit the open transaction first.
    for statement in SCHEMA.split(";"):
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT}")
