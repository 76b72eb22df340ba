"""The corrections in the store, and what is derived from them, within one transaction.

Sketches, vectors and weights are opaque bytes here; spam_model.learning gives them meaning. A
change to an audience's corrections drops its tables, so a stored table is never out of date.
"""

import sqlite3
import zlib
from collections.abc import Sequence
from typing import NamedTuple

# Enough for the text of nearly any message. What lies beyond is attachments.
MAX_STORED_BYTES = 256 * 1024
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
    sender: str
    sketch: bytes


class Reading(NamedTuple):
    """How one model sees a corrected message."""

    points: float
    vector: bytes


_COLUMNS = ", ".join(Entry._fields)


def pack_message(raw: bytes) -> bytes:
    return zlib.compress(raw[:MAX_STORED_BYTES], zlib.Z_BEST_SPEED)


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self.changed: set[str] = set()
        """The audiences whose corrections this transaction has changed."""

    def revision(self) -> int:
        return self._run("SELECT revision FROM status").fetchone()[0]

    def entries(self) -> list[Entry]:
        return self._entries("ORDER BY id")

    def entries_after(self, correction: int, limit: int) -> list[Entry]:
        return self._entries("WHERE id > ? ORDER BY id LIMIT ?", correction, limit)

    def entries_on(self, key: bytes) -> list[Entry]:
        return self._entries("WHERE key = ?", key)

    def entries_before(self, time: float) -> list[Entry]:
        return self._entries("WHERE time < ?", time)

    def entries_of(self, user: str, *, skip: int = 0, limit: int = -1) -> list[Entry]:
        """Newest first."""
        return self._entries("WHERE user = ? ORDER BY id DESC LIMIT ? OFFSET ?", user, limit, skip)

    def no_longer_seconded(self) -> list[Entry]:
        return self._entries("WHERE seconder > 0 AND seconder NOT IN (SELECT id FROM corrections)")

    def message(self, correction: int) -> bytes:
        row = self._run("SELECT raw FROM messages WHERE correction = ?", (correction,)).fetchone()
        return zlib.decompress(row[0])

    def add(self, entry: Entry, packed: bytes) -> int:
        """Store the entry under a new id, higher than any before it, and return that."""
        query = f"INSERT INTO corrections ({_COLUMNS}) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        correction = self._run(query, entry[1:]).lastrowid or 0
        self._run("INSERT INTO messages VALUES (?, ?)", (correction, packed))
        self.drop_tables(entry.audience)
        return correction

    def remove(self, entries: Sequence[Entry]) -> int:
        """Erase corrections with their messages. Returns how many."""
        for entry in entries:
            self._run("DELETE FROM corrections WHERE id = ?", (entry.id,))
            self.drop_tables(entry.audience)
        return len(entries)

    def set_audience(self, entry: Entry, audience: str, seconder: Entry | None) -> None:
        query = "UPDATE corrections SET audience = ?, seconder = ? WHERE id = ?"
        self._run(query, (audience, seconder.id if seconder else None, entry.id))
        if audience != entry.audience:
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
        """(correction, whether it was a mistake, its reading if this model has one)"""
        rows = self._run(
            "SELECT id, mistake, points, vector FROM corrections"
            " LEFT JOIN readings ON correction = id AND model = ?"
            " WHERE audience = ? AND spam = ? ORDER BY id DESC LIMIT ?",
            (model, audience, spam, newest),
        )
        return [(row[0], bool(row[1]), Reading(*row[2:]) if row[3] else None) for row in rows]

    def add_reading(self, correction: int, model: str, reading: Reading) -> None:
        self._run("INSERT INTO readings VALUES (?, ?, ?, ?)", (correction, model, *reading))

    def fitted(self, model: str) -> set[str]:
        """The audiences that have a table."""
        rows = self._run("SELECT audience FROM weights WHERE model = ?", (model,))
        return {audience for (audience,) in rows}

    def unfitted(self, model: str) -> set[str]:
        """The audiences that have corrections and no table."""
        rows = self._run("SELECT DISTINCT audience FROM corrections")
        return {audience for (audience,) in rows} - self.fitted(model)

    def table(self, model: str, audience: str) -> bytes:
        query = "SELECT packed FROM weights WHERE model = ? AND audience = ?"
        row = self._run(query, (model, audience)).fetchone()
        return row[0] if row else b""

    def set_table(self, model: str, audience: str, packed: bytes) -> None:
        self._run("INSERT INTO weights VALUES (?, ?, ?)", (audience, model, packed))

    def drop_tables(self, audience: str) -> None:
        self._run("DELETE FROM weights WHERE audience = ?", (audience,))
        self.changed.add(audience)

    def _entries(self, clause: str, *values: object) -> list[Entry]:
        rows = self._run(f"SELECT {_COLUMNS} FROM corrections {clause}", values)
        return list(map(Entry._make, rows))
