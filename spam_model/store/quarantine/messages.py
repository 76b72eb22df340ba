"""The kept messages. One that is waiting for a recipient goes only when it expires or is deleted.

A released one stays as long, to be learned from, but makes room when the quarantine is full.
"""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from threading import Lock
from typing import Any, NamedTuple

from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.store.history.schema import COLUMN_COUNTS, HistoryRow
from spam_model.store.part import NO_LIMIT, Connection, Part, placeholders
from spam_model.store.search import Search
from spam_model.store.timeline import Timeline

ROW_BYTES = 2048
"""What a message is taken to need beside its own bytes and its recipients."""
EXPIRY_BATCH_MESSAGES = 200
"""Erasing them locks the file, and a message that is arriving must wait for that."""
READ_BATCH_MESSAGES = 256
"""It waits for a reader too."""

_VERDICT_COLUMNS = HistoryRow._fields[: COLUMN_COUNTS[3]]
_BYTES = f"size + {ROW_BYTES} + 2 * length(recipients)"
_IS_UNTOLD = "NOT EXISTS (SELECT * FROM told WHERE told.id = messages.id)"
_COLUMNS = ", ".join((*_VERDICT_COLUMNS, "waiting", "size", "is_outgoing"))
_one_search = Lock()
"""Threads share SQLite's read lock, so searches that overlap would keep a writer out."""


class KeptMessage(NamedTuple):
    verdict: HistoryRow
    waiting: Sequence[str]
    """The recipients to whom it has not been released."""
    size: int
    is_outgoing: bool

    @property
    def stored_bytes(self) -> int:
        return self.size + ROW_BYTES + 2 * len(self.verdict.recipients)

    def as_dict(self) -> dict[str, Any]:
        own = {"waiting": self.waiting, "bytes": self.size, "outgoing": self.is_outgoing}
        return self.verdict.as_dict() | own


class Census(NamedTuple):
    messages: int
    waiting_bytes: int
    """Both are of those that have not been released."""
    oldest_unseen: float | None
    """The time of the oldest of those that no digest has listed."""


class Quarantine:
    def __init__(self, part: Part) -> None:
        self._part = part

    def add(self, batch: Sequence[tuple[KeptMessage, bytes]], max_bytes: int) -> list[bool]:
        """Whether each has found room. Those that have are on disk."""
        if not self._part.has_room_for(sum(len(raw) for _, raw in batch)):
            raise PostsiftError(f"the disk of {self._part.place} is nearly full")
        with self._part.writing() as connection:
            return [_add(connection, message, raw, max_bytes) for message, raw in batch]

    def take_over(self, batch: Sequence[tuple[KeptMessage, bytes]], max_bytes: int) -> None:
        """Messages whose senders have had their answer. They are kept with room or without."""
        with self._part.writing() as connection:
            for message, raw in batch:
                query = "SELECT 1 FROM messages WHERE id = ?"
                if not connection.execute(query, (message.verdict.id,)).fetchone():
                    _make_room(connection, message.stored_bytes, max_bytes)
                    _insert(connection, message, raw)

    def room(self, max_bytes: int) -> int:
        """How many more bytes fit, if all released messages give way."""
        query = f"SELECT coalesce(sum({_BYTES}), 0) FROM messages WHERE waiting = ''"
        with self._part.reading() as connection:
            return max_bytes - _used_bytes(connection) + connection.execute(query).fetchone()[0]

    def find(
        self, search: Search, limit: int = NO_LIMIT, *, released: bool = False
    ) -> list[KeptMessage]:
        """The newest first. With `released`, those that wait for nobody too."""
        condition, parameters = _as_sql(search, released)
        return self._select(f"{condition} ORDER BY time DESC LIMIT ?", [*parameters, limit])

    def walk(self, search: Search, *, released: bool = False) -> Iterator[KeptMessage]:
        """As `find`, but the oldest first, and with only a batch at a time in memory."""
        condition, parameters = _as_sql(search, released)
        condition += " AND time >= ? AND (time > ? OR id > ?) ORDER BY time, id LIMIT ?"
        last, id_ = -math.inf, ""
        while batch := self._select(condition, [*parameters, last, last, id_, READ_BATCH_MESSAGES]):
            yield from batch
            if len(batch) < READ_BATCH_MESSAGES:
                return
            last, id_ = batch[-1].verdict.time, batch[-1].verdict.id

    def timeline(self) -> Timeline:
        def run(query: str, values: list[Any]) -> list[Any]:
            with _one_search:
                return self._part.rows(query.format(rows="messages"), values)

        waiting = "SELECT coalesce(sum(length(waiting)), 0) FROM messages WHERE true"
        return Timeline(run, "waiting", waiting, READ_BATCH_MESSAGES)

    def get(self, id_: str) -> KeptMessage | None:
        return next(iter(self._select("id = ?", [id_])), None)

    def raw(self, id_: str) -> bytes | None:
        with self._part.reading() as connection:
            row = connection.execute("SELECT raw FROM contents WHERE id = ?", (id_,)).fetchone()
        return row[0] if row else None

    def set_waiting(self, id_: str, recipients: Sequence[str]) -> None:
        with self._part.writing() as connection:
            query = "UPDATE messages SET waiting = ? WHERE id = ?"
            connection.execute(query, ("\n".join(recipients), id_))

    def delete(self, id_: str) -> None:
        with self._part.writing() as connection:
            _erase(connection, [id_])

    def expire(self, days: int) -> int:
        """Returns how many of those that went had been neither released nor in a digest."""
        unseen, oldest = 0, time.time() - days * DAY_SECONDS
        query = (
            f"""SELECT id, waiting != '' AND {_IS_UNTOLD} FROM messages WHERE time < ? LIMIT ?"""
        )
        while self._part.exists():
            with self._part.writing() as connection:
                due = connection.execute(query, (oldest, EXPIRY_BATCH_MESSAGES)).fetchall()
                _erase(connection, [id_ for id_, _ in due])
            unseen += sum(is_unseen for _, is_unseen in due)
            if len(due) < EXPIRY_BATCH_MESSAGES:
                break
            time.sleep(0.2)  # so that a writer who knocks gets a turn
        return unseen

    def census(self) -> Census:
        query = f"""SELECT count(*), coalesce(sum({_BYTES}), 0),
            min(CASE WHEN {_IS_UNTOLD} THEN time END)
            FROM messages WHERE length(waiting) > 0"""
        with self._part.reading() as connection:
            return Census._make(connection.execute(query).fetchone())

    def told(self) -> set[tuple[str, str]]:
        """Each message's id with each reader whose digest has listed it."""
        with self._part.reading() as connection:
            return set(connection.execute("SELECT id, reader FROM told"))

    def mark_told(self, ids: Iterable[str], reader: str) -> None:
        with self._part.writing() as connection:
            connection.executemany(
                "INSERT INTO told SELECT id, ? FROM messages WHERE id = ? ON CONFLICT DO NOTHING",
                ((reader, id_) for id_ in ids),
            )

    def _select(self, condition: str, parameters: list[Any]) -> list[KeptMessage]:
        query = f"SELECT {_COLUMNS} FROM messages WHERE {condition}"
        with _one_search:
            rows = self._part.rows(query, parameters)
        return [
            KeptMessage(
                HistoryRow(*verdict), waiting.split("\n") if waiting else [], size, bool(out)
            )
            for *verdict, waiting, size, out in rows
        ]


def _as_sql(search: Search, released: bool) -> tuple[str, list[Any]]:
    condition, parameters = search.as_sql()
    return condition if released else f"{condition} AND waiting != ''", parameters


def _add(connection: Connection, message: KeptMessage, raw: bytes, max_bytes: int) -> bool:
    if fits := _make_room(connection, message.stored_bytes, max_bytes):
        _insert(connection, message, raw)
    return fits


def _used_bytes(connection: Connection) -> int:
    return connection.execute("SELECT bytes FROM status").fetchone()[0]


def _make_room(connection: Connection, needed: int, max_bytes: int) -> bool:
    released = "SELECT id FROM messages WHERE waiting = '' ORDER BY time LIMIT 1"
    while _used_bytes(connection) + needed > max_bytes:
        if needed > max_bytes or not (oldest := connection.execute(released).fetchone()):
            return False
        _erase(connection, oldest)
    return True


def _insert(connection: Connection, message: KeptMessage, raw: bytes) -> None:
    values = (*message.verdict[: len(_VERDICT_COLUMNS)], "\n".join(message.waiting), *message[2:])
    query = f"INSERT INTO messages ({_COLUMNS}) VALUES ({placeholders(len(values))})"
    connection.execute(query, values)
    connection.execute("INSERT INTO contents VALUES (?, ?)", (message.verdict.id, raw))
    connection.execute("UPDATE status SET bytes = bytes + ?", (message.stored_bytes,))


def _erase(connection: Connection, ids: Collection[str]) -> None:
    freed = f"SELECT coalesce(sum({_BYTES}), 0) FROM messages WHERE id = ?"
    for id_ in ids:
        connection.execute(f"UPDATE status SET bytes = bytes - ({freed})", (id_,))
        connection.execute("DELETE FROM messages WHERE id = ?", (id_,))
