"""The corrections in the store, and what is derived from them, within one transaction.

Sketches, vectors and weights are opaque bytes here; spam_model.learning gives them meaning. A
change to an audience's corrections drops its tables, so a stored table is never out of date.

SQLite does not notice a changed bit inside a value. So messages, readings and tables have
checksums, and one that fails its own reads as missing.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spam_model.identity import KEPT_BYTES

ADMINISTRATOR = ""


class Entry(NamedTuple):
    """One person's word on one message."""

    id: int
    key: bytes
    user: str
    trusted: bool
    audience: str
    """Whose table of weights it goes into."""
    spam: bool
    mistake: bool
    """Whether the filter had it wrong when this was said."""
    time: float
    subject_tag: str
    """The site's at that time, which the message may carry."""
    sender: str
    cover: bool
    """Spam whose text is only a cover note."""
    marks: str
    """One a line: where the message leads, or what a cover note carries."""
    sketch: bytes


class Reading(NamedTuple):
    """How one model sees a corrected message."""

    points: float
    vector: bytes


_COLUMNS = ", ".join(Entry._fields)
# A damaged row may hold any type in any column.
_SQL_TYPES = {int: "INTEGER", bool: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
_TYPED_COLUMNS = ", ".join(
    f"CAST(coalesce({name}, '') AS {_SQL_TYPES[kind]})"
    for name, kind in Entry.__annotations__.items()
)


def pack_message(raw: bytes) -> bytes:
    return zlib.compress(raw[:KEPT_BYTES], zlib.Z_BEST_SPEED)


def unpack_message(packed: bytes) -> bytes:
    """Empty if it is damaged."""
    try:
        return zlib.decompress(packed)
    except (zlib.error, TypeError):
        return b""


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self.changed: set[str] = set()
        """The audiences whose corrections this transaction has changed."""
        self.unsettled: set[int] = set()
        """The corrections that it has added, or that have lost a seconder."""

    def revision(self) -> int:
        return self._number("SELECT max(revision) FROM status")

    def quorum(self) -> int:
        """The one that the audiences were found with; 0 if a migration has left that undone."""
        return self._number("SELECT max(quorum) FROM status")

    def set_quorum(self, quorum: int) -> None:
        self._run("UPDATE status SET quorum = ?", (quorum,))

    def entries(self) -> list[Entry]:
        return self._entries("ORDER BY id")

    def entry(self, correction: int) -> Entry | None:
        return next(iter(self._entries("WHERE id = ?", correction)), None)

    def entries_after(self, correction: int, limit: int) -> list[Entry]:
        return self._entries("WHERE id > ? ORDER BY id LIMIT ?", correction, limit)

    def entries_on(self, *keys: bytes) -> list[Entry]:
        return [entry for key in keys for entry in self._entries("WHERE key = ?", key)]

    def entries_before(self, time: float) -> list[Entry]:
        return self._entries("WHERE time < ?", time)

    def entries_of(self, user: str, *, skip: int) -> list[Entry]:
        """All but the newest `skip`."""
        return self._entries("WHERE user = ? ORDER BY id DESC LIMIT -1 OFFSET ?", user, skip)

    def entries_of_users(self) -> list[Entry]:
        return self._entries("WHERE user != ? ORDER BY id", ADMINISTRATOR)

    def undescribed(self, limit: int) -> list[Entry]:
        """Those whose messages a migration wants read again."""
        return self._entries("WHERE marks IS NULL LIMIT ?", limit)

    def message(self, correction: int) -> bytes:
        """Empty if it is damaged."""
        row = self._run("SELECT raw FROM messages WHERE correction = ?", (correction,)).fetchone()
        return unpack_message(row[0]) if row else b""

    def add(self, entry: Entry, packed: bytes) -> int:
        """Store the entry under a new id, higher than any before it, and return that."""
        query = f"INSERT INTO corrections ({_COLUMNS}) VALUES (NULL{', ?' * len(entry[1:])})"
        correction = self._run(query, entry[1:]).lastrowid or 0
        self._run("INSERT INTO messages VALUES (?, ?)", (correction, packed))
        self.drop_tables(entry.audience)
        if entry.user != ADMINISTRATOR:
            self.unsettled.add(correction)
        return correction

    def describe(self, entry: Entry) -> None:
        self._run(
            "UPDATE corrections SET subject_tag = ?, sender = ?, cover = ?, marks = ?, sketch = ?"
            " WHERE id = ?",
            (entry.subject_tag, entry.sender, entry.cover, entry.marks, entry.sketch, entry.id),
        )
        self.drop_tables(entry.audience)

    def remove(self, entries: Sequence[Entry]) -> int:
        """Erase corrections with their messages. Returns how many."""
        for entry in entries:
            seconded = self._run("SELECT correction FROM seconders WHERE seconder = ?", (entry.id,))
            self.unsettled.update(correction for (correction,) in seconded)
            self._run("DELETE FROM corrections WHERE id = ?", (entry.id,))
            self.drop_tables(entry.audience)
        return len(entries)

    def set_audience(self, entry: Entry, audience: str, seconders: Iterable[Entry]) -> None:
        self._run("DELETE FROM seconders WHERE correction = ?", (entry.id,))
        for seconder in seconders:
            self._run("INSERT INTO seconders VALUES (?, ?)", (entry.id, seconder.id))
        if audience != entry.audience:
            self._run("UPDATE corrections SET audience = ? WHERE id = ?", (audience, entry.id))
            self.drop_tables(entry.audience)
            self.drop_tables(audience)

    def use_model(self, model: str, now: float, kept: int) -> None:
        """Allow readings and tables for `model`. Drop those of all but the `kept` last in use."""
        self._run(
            "INSERT INTO fitted_models VALUES (?, ?)"
            " ON CONFLICT (model) DO UPDATE SET used = excluded.used",
            (model, now),
        )
        self._run(
            "DELETE FROM fitted_models WHERE model IN (SELECT model FROM fitted_models"
            " WHERE model != ? ORDER BY used DESC LIMIT -1 OFFSET ?)",
            (model, kept - 1),
        )

    def readings(
        self, model: str, audience: str, spam: bool, newest: int
    ) -> list[tuple[int, bool, Reading | None]]:
        """(correction, whether it was a mistake, its reading if this model has one)

        Cover notes are left out, since their words say nothing of spam.
        """
        rows = self._run(
            "SELECT id, mistake, checksum, points, CAST(coalesce(vector, '') AS BLOB)"
            " FROM corrections LEFT JOIN readings ON correction = id AND model = ?"
            " WHERE audience = ? AND spam = ? AND NOT cover ORDER BY id DESC LIMIT ?",
            (model, audience, spam, newest),
        )
        found = []
        for correction, mistake, checksum, *stored in rows:
            reading = Reading(*stored)
            sound = checksum == _checksum(reading)
            found.append((correction, bool(mistake), reading if sound else None))
        return found

    def add_reading(self, correction: int, model: str, reading: Reading) -> None:
        row = (correction, model, *reading, _checksum(reading))
        self._run("REPLACE INTO readings VALUES (?, ?, ?, ?, ?)", row)

    def fitted(self, model: str) -> dict[str, int]:
        """The audiences that have a table, each with its checksum."""
        return dict(self._run("SELECT audience, checksum FROM weights WHERE model = ?", (model,)))

    def unfitted(self, model: str) -> set[str]:
        """The audiences that have corrections and no table."""
        rows = self._run("SELECT DISTINCT CAST(coalesce(audience, '') AS TEXT) FROM corrections")
        return {audience for (audience,) in rows} - self.fitted(model).keys()

    def table(self, model: str, audience: str) -> bytes | None:
        """None if it is missing or damaged."""
        row = self._run(
            "SELECT checksum, CAST(coalesce(packed, '') AS BLOB) FROM weights"
            " WHERE model = ? AND audience = ?",
            (model, audience),
        ).fetchone()
        return row[1] if row and row[0] == zlib.crc32(row[1]) else None

    def set_table(self, model: str, audience: str, packed: bytes) -> None:
        row = (audience, model, zlib.crc32(packed), packed)
        self._run("REPLACE INTO weights VALUES (?, ?, ?, ?)", row)

    def drop_tables(self, audience: str) -> None:
        self._run("DELETE FROM weights WHERE audience = ?", (audience,))
        self.changed.add(audience)

    def _entries(self, clause: str, *values: object) -> list[Entry]:
        rows = self._run(f"SELECT {_TYPED_COLUMNS} FROM corrections {clause}", values)
        return list(map(Entry._make, rows))

    def _number(self, query: str) -> int:
        return self._run(f"SELECT CAST(coalesce(({query}), 0) AS INTEGER)").fetchone()[0]


def _checksum(reading: Reading) -> int:
    return zlib.crc32(reading.vector, zlib.crc32(repr(reading.points).encode()))
