"""The tables that a schema's steps leave behind, and copying their rows between databases."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from spam_model.store.database import Schema, connect
from spam_model.store.part import Connection, Row


class Table(NamedTuple):
    name: str
    columns: Sequence[str]
    definition: str
    indexes: Sequence[str]
    first_rows: Sequence[Row]
    """Those of a new store."""

    def copy(
        self, source: Connection, target: Connection, clause: str = "", *values: object
    ) -> None:
        query = f"SELECT {', '.join(self.columns)} FROM {self.name} {clause}"
        target.insert(self.name, self.columns, source.stream(query, values))

    def replace(
        self, source: Connection, target: Connection, clause: str = "", *values: object
    ) -> None:
        """The rows that the clause selects become the same in both."""
        target.execute(f"DELETE FROM {self.name} {clause}", values)
        self.copy(source, target, clause, *values)


@cache
def layout(schema: Schema) -> dict[str, Table]:
    """By name. A table comes after any that it refers to."""
    with connect(None) as connection:
        schema.migrate(connection, 0)
        tables = connection.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            " ORDER BY instr(sql, 'REFERENCES') > 0"
        )
        indexes = "SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ?"
        return {
            name: Table(
                name,
                [column[1] for column in connection.execute(f"PRAGMA table_info({name})")],
                definition,
                [sql for (sql,) in connection.execute(indexes, (name,)) if sql],
                connection.execute(f"SELECT * FROM {name}").fetchall(),
            )
            for name, definition in tables.fetchall()
        }
