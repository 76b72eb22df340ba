"""The verdicts in PostgreSQL. All servers add to them at once."""

from collections.abc import Sequence
from typing import Any

from spam_model.store.history.retention import Retention, expire_slice
from spam_model.store.history.schema import HistoryRow
from spam_model.store.history.verdicts import Warn
from spam_model.store.part import Part

_ROWS = f"(SELECT CAST(ctid AS TEXT), {', '.join(HistoryRow._fields)} FROM verdicts) AS verdicts"


class SharedVerdicts:
    def __init__(self, part: Part) -> None:
        self._part = part
        self.place = part.place

    def write(self, rows: Sequence[HistoryRow], retention: Retention) -> None:
        if rows:
            with self._part.writing() as connection:
                connection.insert("verdicts", HistoryRow._fields, rows)
        are_due = retention != Retention()
        while are_due:
            with self._part.writing() as connection:
                are_due = expire_slice(connection, retention)

    def query(self, query: str, values: list[Any], warn: Warn) -> list[Any]:
        return self._part.rows(query.format(rows=_ROWS), values)
