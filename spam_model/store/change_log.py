"""The log of changes to corrections and tables of weights, by which a reader keeps its copy fresh.

A line names only the id of what was added, changed or erased, so nothing of forgotten mail stays
in it. Each line also has a random stamp. A reader that no longer finds its last line, stamp and
all, has fallen too far behind or is looking at another store, and is given everything.
"""

import secrets
from typing import NamedTuple

from spam_model.store.part import Connection
from spam_model.store.rows import (
    CorrectionSummary,
    WeightTable,
    read_quorum,
    read_summaries,
    read_summaries_by_id,
    read_tables,
)

KEPT_CHANGES = 20_000


class Position(NamedTuple):
    """A line of the log."""

    id: int
    stamp: int


_EMPTY_LOG = Position(0, 0)


class Changes(NamedTuple):
    """To apply them, drop what is outdated and then add the rest."""

    position: Position
    quorum: int
    from_scratch: bool
    """All that the reader has is outdated."""
    outdated_corrections: set[int]
    outdated_tables: set[int]
    corrections: list[CorrectionSummary]
    tables: list[WeightTable]


class ChangeLog:
    """The writer's end, within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._run = connection.execute
        self._stamp = secrets.randbits(63)

    def note_correction(self, correction: int) -> None:
        query = "INSERT INTO changes (stamp, correction) VALUES (?, ?)"
        self._run(query, (self._stamp, correction))

    def note_tables(self, clause: str, *values: object) -> None:
        query = f"INSERT INTO changes (stamp, weights) SELECT ?, id FROM weights {clause}"
        self._run(query, (self._stamp, *values))

    def trim(self) -> None:
        query = "DELETE FROM changes WHERE id <= (SELECT max(id) FROM changes) - ?"
        self._run(query, (KEPT_CHANGES,))


def last_line(connection: Connection) -> Position:
    row = connection.execute("SELECT id, stamp FROM changes ORDER BY id DESC LIMIT 1").fetchone()
    return Position(*row) if row else _EMPTY_LOG


def has_line(connection: Connection, line: Position) -> bool:
    query = "SELECT 1 FROM changes WHERE id = ? AND stamp = ?"
    return bool(connection.execute(query, line).fetchone())


def read_changes(connection: Connection, model: str, since: Position | None) -> Changes:
    position, quorum = last_line(connection), read_quorum(connection)
    if since == position:
        return Changes(position, quorum, False, set(), set(), [], [])
    if since is None or not has_line(connection, since):
        everything = read_summaries(connection, "ORDER BY id")
        tables = list(read_tables(connection, "WHERE model = ?", model))
        return Changes(position, quorum, True, set(), set(), everything, tables)

    def touched(column: str) -> set[int]:
        query = f"SELECT CAST({column} AS INTEGER) FROM changes WHERE id > ? AND {column} > 0"
        return {number for (number,) in connection.execute(query, (since.id,))}

    correction_ids, table_ids = touched("correction"), touched("weights")
    corrections = read_summaries_by_id(connection, correction_ids)
    clause = "WHERE id IN (SELECT weights FROM changes WHERE id > ?) AND model = ?"
    tables = list(read_tables(connection, clause, since.id, model))
    return Changes(position, quorum, False, correction_ids, table_ids, corrections, tables)
