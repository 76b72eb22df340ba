"""Recent verdicts: adding them, and searching them.

A history that cannot be used raises PostsiftError.
"""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from spam_model.store.database import StoreDamaged
from spam_model.store.history.retention import Retention
from spam_model.store.history.schema import HistoryRow
from spam_model.store.part import NO_LIMIT
from spam_model.store.search import Search
from spam_model.store.timeline import Timeline

Warn = Callable[[str], None]

log = logging.getLogger(__name__)


class VerdictTable(Protocol):
    place: str

    def write(self, rows: Sequence[HistoryRow], retention: Retention) -> None: ...

    def query(self, query: str, values: list[Any], warn: Warn) -> list[Any]:
        """In the query, {rows} stands for each row's place and then all of its columns."""


class History:
    def __init__(self, table: VerdictTable) -> None:
        self._table = table

    def add(
        self, rows: Sequence[HistoryRow], keep_days: int | None, subjects_since: float = 0
    ) -> None:
        """Also drops old subjects, and rows that are too old or many. After StoreLocked, retry."""
        self._table.write(rows, Retention(keep_days or math.inf, subjects_since))

    def find(self, limit: int, *, warn: Warn = log.warning, **search: Any) -> list[HistoryRow]:
        """The newest rows that match. The other keywords are the fields of a `Search`."""
        condition, parameters = Search(**search).as_sql()
        query = f"SELECT * FROM {{rows}} WHERE {condition} ORDER BY time DESC LIMIT ?"
        rows: dict[object, list[Any]] = {}
        for place, *values in self._table.query(query, [*parameters, limit], warn):
            rows.setdefault(place, values)  # after damage, the index can lead to one row twice
        sound = [row for values in rows.values() if (row := HistoryRow(*values)).is_sound()]
        if len(sound) < len(rows):
            warn(f"left out damaged rows of {self._table.place}: {len(rows) - len(sound)}")
        return sound

    def timeline(self) -> Timeline:
        """Its many queries cannot each wait for a salvage, so damage raises StoreDamaged."""

        def refuse(fault: str) -> None:
            raise StoreDamaged(fault)

        subjects = "SELECT count(*) FROM {rows} WHERE subject != ''"
        return Timeline(partial(self._table.query, warn=refuse), "''", subjects, NO_LIMIT)

    def count(self) -> int:
        return sum(
            count
            for (count,) in self._table.query("SELECT count(*) FROM verdicts", [], log.warning)
        )

    def count_since(self, since: float, warn: Warn = log.warning) -> list[tuple[str, str, int]]:
        """(action, cause, number of messages). A row of a delivery or a release is no message."""
        query = """SELECT action, cause, count(*) FROM verdicts WHERE time >= ?
            AND coalesce(via, '') != 'delivery' AND cause != 'released' GROUP BY 1, 2"""
        rows = self._table.query(query, [since], warn)
        return [row for row in rows if isinstance(row[0], str) and isinstance(row[1], str)]
