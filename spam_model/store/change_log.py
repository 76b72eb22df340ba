"""The log of changes to corrections and tables of weights, by which a reader keeps its copy fresh.

A line names only the id of what was added, changed or erased, so nothing of forgotten mail stays
in it. Each line also has a random stamp. A reader that no longer finds its last line, stamp and
all, has fallen too far behind or is looking at another store, and is given everything.
"""

import secrets
from collections.abc import Iterable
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


class Lag(NamedTuple):
    """What the log holds after a position."""

    lines: int
    corrections: int
    """How many of those lines are about one."""
    oldest_correction: int
    """The lowest id among those, or 0."""


class TableHead(NamedTuple):
    """What can be known of a table of weights without reading it."""

    id: int
    audience: str
    checksum: int
    size: int

    @property
    def key(self) -> tuple[int, int]:
        """After a restore, an id may be given to another table."""
        return self.id, self.checksum


class LogReader:
    """The reader's end, within one transaction.

    Each `since` is a position that has a lag, or else None, which asks for everything.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._run = connection.execute
        self.position = self._line("ORDER BY id DESC LIMIT 1")
        self.quorum = read_quorum(connection)

    def lag(self, position: Position | None) -> Lag | None:
        """None if the log does not hold that position."""
        if position == self.position:
            return Lag(0, 0, 0)
        if not position or position == _EMPTY_LOG:
            return None
        if self._line("WHERE id = ?", position.id) != position:
            return None
        query = (
            "SELECT count(*), CAST(coalesce(min(correction), 0) AS INTEGER) FROM changes"
            " WHERE id > ? AND correction > 0"
        )
        return Lag(self.position.id - position.id, *self._run(query, (position.id,)).fetchone())

    def count(self) -> int:
        """Of all corrections."""
        return self._run("SELECT count(*) FROM corrections").fetchone()[0]

    def corrections(self, since: Position | None) -> tuple[set[int], list[CorrectionSummary]]:
        """The ids that are outdated, and the corrections to add, oldest first."""
        if since is None:
            return set(), read_summaries(self._connection, "ORDER BY id")
        touched = self._touched("correction", since)
        return touched, read_summaries_by_id(self._connection, touched)

    def corrections_after(self, last_id: int, limit: int) -> list[CorrectionSummary]:
        return read_summaries(self._connection, "WHERE id > ? ORDER BY id LIMIT ?", last_id, limit)

    def table_heads(self, model: str, since: Position | None) -> tuple[set[int], list[TableHead]]:
        """The ids that are outdated, and this model's tables to add."""
        if since is None:
            return set(), self._heads("WHERE model = ?", model)
        touched = self._touched("weights", since)
        clause = "WHERE id IN (SELECT weights FROM changes WHERE id > ?) AND model = ?"
        return touched, self._heads(clause, since.id, model) if touched else []

    def all_table_heads(self) -> list[TableHead]:
        """Of every model."""
        return self._heads("")

    def tables(self, heads: Iterable[TableHead]) -> list[WeightTable]:
        """Those that exist."""
        found = (read_tables(self._connection, "WHERE id = ?", head.id) for head in heads)
        return [table for tables in found for table in tables]

    def _line(self, clause: str, *values: object) -> Position:
        row = self._run(f"SELECT id, stamp FROM changes {clause}", values).fetchone()
        return Position(*row) if row else _EMPTY_LOG

    def _touched(self, column: str, since: Position) -> set[int]:
        if since == self.position:
            return set()
        query = f"SELECT CAST({column} AS INTEGER) FROM changes WHERE id > ? AND {column} > 0"
        return {number for (number,) in self._run(query, (since.id,))}

    def _heads(self, clause: str, *values: object) -> list[TableHead]:
        columns = "id, CAST(coalesce(audience, '') AS TEXT), checksum, coalesce(length(packed), 0)"
        rows = self._run(f"SELECT {columns} FROM weights {clause}", values)
        return list(map(TableHead._make, rows))
