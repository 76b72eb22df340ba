"""The entries of the allow and block lists that commands have added."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spam_model.store.database import Schema
from spam_model.store.part import Connection, Part, begin_generation
from spam_model.store.search import escaped
from spam_model.store.store_file import FileKind

ENDED_KEPT_SECONDS = 24 * 3600
"""A removed entry stays as one that has expired, so that followers learn of its end."""

_FORMAT_1 = """
CREATE TABLE status (
    generation INTEGER NOT NULL,  -- random, and new whenever rows have been deleted
    serial INTEGER NOT NULL       -- rises with every change
);
INSERT INTO status VALUES (random(), 0);
CREATE TABLE entries (
    name TEXT,                    -- an address, a domain, an ending or a network
    scope TEXT,
    is_own INTEGER,
    is_allowed INTEGER NOT NULL,
    expires REAL NOT NULL,
    note TEXT NOT NULL,
    changed REAL NOT NULL,
    serial INTEGER NOT NULL,
    PRIMARY KEY (name, scope, is_own)
) WITHOUT ROWID;
CREATE INDEX entries_by_serial ON entries (serial)"""

LISTS_FILE = FileKind(
    "lists.sqlite",
    Schema((_FORMAT_1,)),
    "If it is damaged, use `postsift restore`. Moving it away loses the entries that "
    "`postsift allow` and `postsift block` have added.",
)
_COLUMNS = "name, scope, is_own, is_allowed, expires, note, changed"
_SAME = "name = ? AND scope = ? AND is_own = ?"


class ListEntry(NamedTuple):
    name: str
    scope: str = ""
    """Whose mail it is for: "" for the site's, "@" and a domain, or a user."""
    is_own: bool = False
    """It is that user's own wish, and not the administrator's."""
    is_allowed: bool = False
    expires: float = math.inf
    note: str = ""
    changed: float = 0.0


Position = tuple[int, int]


class ListChanges(NamedTuple):
    position: Position
    is_whole: bool
    """These are all the entries, and not just those that have changed."""
    entries: list[ListEntry]
    """Those that have ended too."""


class StoredLists:
    def __init__(self, part: Part) -> None:
        self._part = part
        self.watch = part.watch

    def add(self, entries: Sequence[ListEntry]) -> list[ListEntry | None]:
        """Each takes the place of any for the same sender and scope, and that one is returned."""
        with self._part.writing() as connection:
            replaced = [_in_force(connection, entry) for entry in entries]
            _write(connection, entries)
        return replaced

    def remove(self, entries: Sequence[ListEntry]) -> list[bool]:
        """Whether each was there."""
        with self._part.writing() as connection:
            found = [_in_force(connection, entry) for entry in entries]
            are_there = [
                old is not None and old.is_allowed == entry.is_allowed
                for old, entry in zip(found, entries, strict=True)
            ]
            ended = (each for each, is_there in zip(entries, are_there, strict=True) if is_there)
            _write(connection, (entry._replace(expires=0, note="") for entry in ended))
        return are_there

    def get(self, entry: ListEntry) -> ListEntry | None:
        """The one in force for the same sender and scope."""
        with self._part.reading() as connection:
            return _in_force(connection, entry)

    def in_force(self, is_allowed: bool | None = None, text: str = "") -> list[ListEntry]:
        """Of both lists or of one. `text` is a part of the name, a space and the note."""
        query = f"""SELECT {_COLUMNS} FROM entries WHERE expires > ?
            AND is_allowed = coalesce(?, is_allowed) AND (name || ' ' || note) LIKE ? ESCAPE '\\'"""
        values = time.time(), is_allowed, f"%{escaped(text)}%"
        return list(map(ListEntry._make, self._part.rows(query, values)))

    def count(self) -> int:
        """Of those in force."""
        query = "SELECT count(*) FROM entries WHERE expires > ?"
        return self._part.rows(query, (time.time(),))[0][0]

    def changes(self, since: Position | None) -> ListChanges:
        with self._part.reading() as connection:
            generation, serial = connection.execute("SELECT * FROM status").fetchone()
            after = since[1] if since and since[0] == generation and since[1] <= serial else None
            query = f"SELECT {_COLUMNS} FROM entries"
            if after is None:
                rows = connection.execute(query)
            else:
                rows = connection.execute(f"{query} WHERE serial > ?", (after,))
            return ListChanges((generation, serial), after is None, [*map(ListEntry._make, rows)])


def _in_force(connection: Connection, entry: ListEntry) -> ListEntry | None:
    query = f"SELECT {_COLUMNS} FROM entries WHERE {_SAME} AND expires > ?"
    row = connection.execute(query, (*entry[:3], time.time())).fetchone()
    return row and ListEntry._make(row)


def _write(connection: Connection, entries: Iterable[ListEntry]) -> None:
    now = time.time()
    connection.execute("UPDATE status SET serial = serial + 1")
    (serial,) = connection.execute("SELECT serial FROM status").fetchone()
    connection.executemany(
        f"INSERT INTO entries ({_COLUMNS}, serial) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (name, scope, is_own) DO UPDATE SET is_allowed = excluded.is_allowed,"
        " expires = excluded.expires, note = excluded.note, changed = excluded.changed,"
        " serial = excluded.serial",
        ((*entry._replace(changed=now), serial) for entry in entries),
    )
    long_ended = "DELETE FROM entries WHERE expires < ? AND changed < ?"
    if connection.execute(long_ended, [now - ENDED_KEPT_SECONDS] * 2).rowcount:
        begin_generation(connection)
