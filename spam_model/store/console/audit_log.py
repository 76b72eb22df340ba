"""Each change that was made in the console, with who made it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from spam_model.days import DAY_SECONDS
from spam_model.store.part import Part, among, placeholders
from spam_model.store.search import escaped

KEPT_DAYS = 400
"""Longer than a correction lasts."""
DELETED = "deleted"
"""A label."""


class Change(NamedTuple):
    """The fields are the table's columns, in their order."""

    id: int
    time: float
    account: str
    domains: str
    client: str
    summary: str
    message: str = ""
    label: str = ""
    correction: str = ""
    undo: str = ""
    is_undone: bool = False


_COLUMNS = ", ".join(Change._fields[1:])
_VALUES = placeholders(len(Change._fields) - 1)


class AuditLog:
    def __init__(self, part: Part) -> None:
        self._part = part

    def add(self, change: Change) -> Change:
        """Returns it with its id. Old ones go."""
        with self._part.writing() as connection:
            oldest = change.time - KEPT_DAYS * DAY_SECONDS
            connection.execute("DELETE FROM changes WHERE time < ?", (oldest,))
            connection.execute(f"INSERT INTO changes ({_COLUMNS}) VALUES ({_VALUES})", change[1:])
            (number,) = connection.execute("SELECT max(id) FROM changes").fetchone()
        return change._replace(id=number)

    def amend(self, change: Change) -> None:
        query = f"UPDATE changes SET ({_COLUMNS}) = ({_VALUES}) WHERE id = ?"
        with self._part.writing() as connection:
            connection.execute(query, (*change[1:], change.id))

    def withdraw(self, change: Change) -> None:
        """For one that could not be made."""
        with self._part.writing() as connection:
            connection.execute("DELETE FROM changes WHERE id = ?", (change.id,))

    def get(self, number: int) -> Change | None:
        return next(iter(self._select("WHERE id = ?", number)), None)

    def newest(
        self, limit: int, offset: int, domains: Collection[str] | None, term: str = ""
    ) -> list[Change]:
        """`domains` are values of that column, and None stands for all. `term` is any part."""
        clause = "WHERE (account || ' ' || summary) LIKE ? ESCAPE '\\'"
        if domains is not None:
            clause += f" AND domains IN ({placeholders(len(domains)) or 'NULL'})"
        values = f"%{escaped(term)}%", *(domains or ()), limit, offset
        return self._select(f"{clause} ORDER BY id DESC LIMIT ? OFFSET ?", *values)

    def domains(self) -> list[str]:
        """Each value that this column has."""
        with self._part.reading() as connection:
            return [each for (each,) in connection.execute("SELECT DISTINCT domains FROM changes")]

    def labels_since(self, time: float) -> list[tuple[str, str, str]]:
        """(message, label, domains) of each that has taught the filter and stands, in order."""
        query = """SELECT message, label, domains FROM changes
            WHERE time >= ? AND correction != '' AND is_undone = 0 ORDER BY time"""
        with self._part.reading() as connection:
            return connection.execute(query, (time,)).fetchall()

    def about_messages(self, ids: Iterable[str]) -> list[Change]:
        """Of each message the oldest first, as in `about_corrections`."""
        return self._with("message", ids)

    def about_corrections(self, keys: Iterable[str]) -> list[Change]:
        return self._with("correction", keys)

    def _with(self, column: str, values: Iterable[str]) -> list[Change]:
        return [
            change
            for is_one, some in among(set(values))
            for change in self._select(f"WHERE {column} {is_one} ORDER BY id", *some)
        ]

    def _select(self, clause: str, *values: object) -> list[Change]:
        with self._part.reading() as connection:
            rows = connection.execute(f"SELECT id, {_COLUMNS} FROM changes {clause}", values)
            return list(map(Change._make, rows))
