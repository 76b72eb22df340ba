"""Corrections that are safe in the store, and whose messages have not been read yet.

Reading and fitting take many times longer than storing, and a client that moves a folder of mail
waits for each message. They stay here for seconds, or after a crash until the next writer comes.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from spam_model.store.part import Connection
from spam_model.store.rows import unpack_message


class Waiting(NamedTuple):
    user: str
    spam: bool
    time: float
    raw: bytes
    """Whole, since its attached files are still to be opened. Empty if it is damaged."""


class Backlog:
    """Within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._run = connection.execute

    def add(self, key: bytes, waiting: Waiting) -> None:
        self._run(
            "INSERT INTO backlog (key, user, spam, time, raw) VALUES (?, ?, ?, ?, ?)",
            (key, *waiting[:-1], zlib.compress(waiting.raw, zlib.Z_NO_COMPRESSION)),  # checksummed
        )

    def has(self, user: str) -> bool:
        return bool(self._run("SELECT 1 FROM backlog WHERE user = ? LIMIT 1", (user,)).fetchone())

    def last_word(self, user: str, key: bytes) -> bool | None:
        """Whether the user called that message spam. None if it is not here."""
        query = "SELECT spam FROM backlog WHERE user = ? AND key = ? ORDER BY id DESC LIMIT 1"
        row = self._run(query, (user, key)).fetchone()
        return row and bool(row[0])

    def span(self) -> tuple[float, float] | None:
        """The times of the first and the last. None if it is empty."""
        query = "SELECT min(CAST(time AS REAL)), max(CAST(time AS REAL)) FROM backlog"
        first, last = self._run(query).fetchone()
        return None if first is None else (first, last)

    def take(self) -> Iterator[Waiting]:
        """Oldest first. Each is erased."""
        while row := self._run(
            "SELECT id, CAST(coalesce(user, '') AS TEXT), spam, CAST(coalesce(time, 0) AS REAL),"
            " raw FROM backlog ORDER BY id LIMIT 1"
        ).fetchone():
            number, user, spam, time, packed = row
            self._run("DELETE FROM backlog WHERE id = ?", (number,))
            yield Waiting(user, bool(spam), time, unpack_message(packed))
