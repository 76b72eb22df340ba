"""The corrections in the store, and what each has added to a model, within one transaction.

Sketches and weights are opaque bytes here; spam_model.learning gives them their meaning.
"""

import sqlite3
import zlib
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
    spam: bool
    time: float
    sender: str
    sketch: bytes


class Step(NamedTuple):
    """What one correction added to the weights that one audience sees with one model."""

    correction: int
    model: str
    audience: str
    seconded: int | None
    weights: bytes


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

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

    def entries_beyond(self, user: str, newest: int) -> list[Entry]:
        return self._entries("WHERE user = ? ORDER BY id DESC LIMIT -1 OFFSET ?", user, newest)

    def _entries(self, clause: str, *values: object) -> list[Entry]:
        return list(map(Entry._make, self._run(f"SELECT * FROM corrections {clause}", values)))

    def add(self, entry: Entry, raw: bytes) -> Entry:
        """Store the entry under a new id, higher than any before it."""
        added = self._run("INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", entry[1:])
        packed = zlib.compress(raw[:MAX_STORED_BYTES], zlib.Z_BEST_SPEED)
        self._run("INSERT INTO messages VALUES (?, ?)", (added.lastrowid, packed))
        return entry._replace(id=added.lastrowid or 0)

    def message(self, correction: int) -> bytes:
        row = self._run("SELECT raw FROM messages WHERE correction = ?", (correction,)).fetchone()
        return zlib.decompress(row[0])

    def remove(self, correction: int) -> list[Step]:
        """Erase a correction and its message. The caller takes its steps out of the sums."""
        rows = self._run("SELECT * FROM steps WHERE correction = ?", (correction,)).fetchall()
        self._run("DELETE FROM corrections WHERE id = ?", (correction,))
        return list(map(Step._make, rows))

    def add_step(self, step: Step) -> None:
        self._run("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", step)

    def seconders(self) -> list[Entry]:
        """The corrections that act for everyone on the strength of one that is gone."""
        return self._entries(
            "WHERE id IN (SELECT correction FROM steps"
            " WHERE seconded IS NOT NULL AND seconded NOT IN (SELECT id FROM corrections))"
        )

    def audiences(self, model: str) -> set[str]:
        return {row[0] for row in self._run("SELECT audience FROM sums WHERE model = ?", (model,))}

    def sum(self, model: str, audience: str) -> bytes:
        query = "SELECT weights FROM sums WHERE model = ? AND audience = ?"
        row = self._run(query, (model, audience)).fetchone()
        return row[0] if row else b""

    def set_sum(self, model: str, audience: str, weights: bytes) -> None:
        self._run("DELETE FROM sums WHERE model = ? AND audience = ?", (model, audience))
        if weights:
            self._run("INSERT INTO sums VALUES (?, ?, ?)", (model, audience, weights))

    def unseen_by(self, model: str, newest: int) -> list[Entry]:
        """The `newest` corrections that `model` is not yet fitted to, oldest first."""
        reached = "coalesce((SELECT reached FROM fits WHERE model = ?), 0)"
        return self._entries(f"WHERE id > {reached} ORDER BY id DESC LIMIT ?", model, newest)[::-1]

    def set_reached(self, model: str, correction: int, now: float, kept_models: int) -> None:
        """Also drops the steps and sums of all but the `kept_models` last in use."""
        self._run(
            "INSERT INTO fits VALUES (:model, :now, :correction)"
            " ON CONFLICT (model) DO UPDATE SET used = :now, reached = :correction",
            {"model": model, "now": now, "correction": correction},
        )
        self._run(
            "DELETE FROM fits WHERE model IN"
            " (SELECT model FROM fits WHERE model != ? ORDER BY used DESC LIMIT -1 OFFSET ?)",
            (model, kept_models - 1),
        )
