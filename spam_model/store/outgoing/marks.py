"""Marks: keyed hashes that say who wrote to whom, each with its day. Their meaning is the caller's.

They are read as packed records, which the database joins: row by row, a million would take seconds.
"""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spam_model.days import DAY_SECONDS
from spam_model.store.part import Connection, Part, begin_generation

MARK_BYTES, DAY_BYTES = 16, 2
RECORD_BYTES = MARK_BYTES + DAY_BYTES
SHARDS = 1 << 12
"""A mark's first twelve bits name its shard."""
MAX_MARKS = 5_000_000
MAX_FOLLOWED_MARKS = 50_000
"""It is quicker to read all than to take in more than this one by one."""
SHARDS_AT_ONCE = 128
"""Writers wait for so many to be read."""

# A damaged row of another length would shift all that follow.
_SHARD = f"""SELECT coalesce(group_concat(hex(mark) || printf('%04x', day), ''), '') FROM marks
    WHERE mark BETWEEN ? AND ? AND length(mark) = {MARK_BYTES} AND day >> 16 = 0"""
ADD_MARK = """INSERT INTO marks VALUES (?, ?, ?, ?) ON CONFLICT (mark) DO UPDATE
    SET day = excluded.day, writers = excluded.writers WHERE excluded.day > marks.day"""


class NewMark(NamedTuple):
    mark: bytes
    time: float
    is_brief: bool
    writers: bytes

    @property
    def record(self) -> bytes:
        return self.mark + day_of(self.time).to_bytes(DAY_BYTES)


class Position(NamedTuple):
    generation: int
    serial: int


def day_of(seconds: float) -> int:
    return int(seconds // DAY_SECONDS)


def shard_of(mark: bytes) -> int:
    return mark[0] << 4 | mark[1] >> 4


class Marks:
    def __init__(self, part: Part) -> None:
        self._part = part

    def add(self, marks: Sequence[NewMark]) -> int:
        """Returns how many were news. What a writer sent before an erasure stays erased."""
        with self._part.writing() as connection:
            oldest = min(each.time for each in marks)
            query = "SELECT writer, time FROM erasures WHERE time >= ?"
            for writer, erased in connection.execute(query, (oldest,)).fetchall():
                marks = [m for m in marks if m.time > erased or writer not in m.writers]
            serial = marks_position(connection).serial + len(marks)
            connection.execute("UPDATE status SET serial = ?", (serial,))
            records = b"".join([each.record for each in marks])
            connection.execute(
                "INSERT INTO latest VALUES (?, ?) ON CONFLICT DO NOTHING", (serial, records)
            )
            trim_latest(connection)
            rows = [(m.mark, day_of(m.time), m.is_brief, m.writers) for m in sorted(marks)]
            return connection.executemany(ADD_MARK, rows).rowcount

    def added_since(self, position: Position | None) -> tuple[Position, bytes | None]:
        """The position now, and the records since. None means: read the `shards` again."""
        with self._part.reading() as connection:
            now = marks_position(connection)
            return now, records_between(connection, position, now)

    def any_added(self) -> bool:
        with self._part.reading() as connection:
            return marks_position(connection).serial > 0

    def shards(self) -> Iterator[bytes]:
        """The records of each, in turn. Marks that are added meanwhile may be missing."""
        for first in range(0, SHARDS, SHARDS_AT_ONCE):
            with self._part.reading() as connection:
                some = [_shard(connection, first + offset) for offset in range(SHARDS_AT_ONCE)]
            yield from some

    def shard(self, number: int) -> bytes:
        with self._part.reading() as connection:
            return _shard(connection, number)

    def erase(self, writer: bytes) -> int:
        """Returns how many marks had these bytes among their writers."""
        with self._part.writing() as connection:
            connection.execute("DELETE FROM erasures WHERE writer = ?", (writer,))
            connection.execute("INSERT INTO erasures VALUES (?, ?)", (writer, time.time()))
            return _remove(connection, "instr(writers, ?) > 0", writer)

    def expire(self, first_day: int, first_brief_day: int) -> None:
        """Past MAX_MARKS, the brief ones go first, and then the oldest."""
        is_old, days = "day < CASE WHEN brief = 1 THEN ? ELSE ? END", (first_brief_day, first_day)
        with self._part.reading() as connection:
            query = f"SELECT count(*), count(CASE WHEN {is_old} THEN 1 END) FROM marks"
            count, old = connection.execute(query, days).fetchone()
        if old or count > MAX_MARKS:
            with self._part.writing() as connection:
                if (excess := count - _remove(connection, is_old, *days) - MAX_MARKS) > 0:
                    least = "SELECT mark FROM marks ORDER BY brief DESC, day LIMIT ?"
                    _remove(connection, f"mark IN ({least})", excess)


def records_between(connection: Connection, since: Position | None, now: Position) -> bytes | None:
    """None if they are not all at hand."""
    if since and now.serial == since.serial == 0:
        return b""
    if not since or since.generation != now.generation:
        return None
    if not 0 <= now.serial - since.serial <= MAX_FOLLOWED_MARKS:
        return None
    query = "SELECT CAST(records AS BLOB) FROM latest WHERE serial > ?"
    records = b"".join(row[0] for row in connection.execute(query, (since.serial,)))
    return records if len(records) == (now.serial - since.serial) * RECORD_BYTES else None


def trim_latest(connection: Connection) -> None:
    query = "DELETE FROM latest WHERE serial < (SELECT serial FROM status) - ?"
    connection.execute(query, (MAX_FOLLOWED_MARKS,))


def marks_position(connection: Connection) -> Position:
    return Position(*connection.execute("SELECT generation, serial FROM status").fetchone())


def _shard(connection: Connection, number: int) -> bytes:
    low, high = (number << 4).to_bytes(2), (number << 4 | 15).to_bytes(2) + b"\xff" * MARK_BYTES
    return bytes.fromhex(connection.execute(_SHARD, (low, high)).fetchone()[0])


def _remove(connection: Connection, condition: str, *values: object) -> int:
    if count := connection.execute(f"DELETE FROM marks WHERE {condition}", values).rowcount:
        begin_generation(connection)
        connection.execute("DELETE FROM latest")
    return count
