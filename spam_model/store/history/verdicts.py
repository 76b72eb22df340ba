"""Recent verdicts: adding them, and searching them.

A history that cannot be used raises PostsiftError. Damage does not: the writer moves what can be
read to a new file, and a reader shows it and warns.
"""

import logging
import math
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spam_model.store.database import SQLITE_ERRORS, guarded, is_damage
from spam_model.store.history.history_file import HistoryFile, new_history
from spam_model.store.history.salvage import salvage
from spam_model.store.history.schema import COLUMN_COUNTS, HistoryRow, history_format
from spam_model.store.history.writer import HistoryWriter, Retention
from spam_model.store.search import Search

FILE_NAME = "history.sqlite"
READER_WAIT_SECONDS = 2
READER_SALVAGE_SECONDS = 4
_LAST_RESORT = "Deleting it loses nothing but the history."

Warn = Callable[[str], None]

log = logging.getLogger(__name__)


class History:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._writer = HistoryWriter(self._path)

    def add(
        self, rows: Sequence[HistoryRow], keep_days: int | None, subjects_since: float = 0
    ) -> None:
        """Also drops old subjects, and rows that are too old or many. After StoreLocked, retry."""
        with guarded(self._path, _LAST_RESORT):
            self._writer.write(rows, Retention(keep_days or math.inf, subjects_since))

    def find(self, limit: int, *, warn: Warn = log.warning, **search: Any) -> list[HistoryRow]:
        """The newest rows that match. The other keywords are the fields of a `Search`."""
        condition, parameters = Search(**search).as_sql()
        query = f"SELECT * FROM {{rows}} WHERE {condition} ORDER BY time DESC LIMIT ?"
        rows: dict[int, list[Any]] = {}
        for place, *values in self._query(query, [*parameters, limit], warn):
            rows.setdefault(place, values)  # after damage, the index can lead to one row twice
        sound = [row for values in rows.values() if (row := HistoryRow(*values)).is_sound()]
        if len(sound) < len(rows):
            warn(f"left out damaged rows of {self._path}: {len(rows) - len(sound)}")
        return sound

    def count_since(self, since: float, warn: Warn = log.warning) -> list[tuple[str, str, int]]:
        """(action, cause, number of messages). A row of a delivery or a release is no message."""
        query = """SELECT action, cause, count(*) FROM verdicts WHERE time >= ?
            AND via IS NOT 'delivery' AND cause != 'released'
            AND typeof(action) = 'text' AND typeof(cause) = 'text'
            GROUP BY 1, 2"""
        return self._query(query, [since], warn)

    def _query(self, query: str, parameters: list[Any], warn: Warn) -> list[Any]:
        """In the query, {rows} stands for the rowid and all columns, whatever the format."""

        def run(connection: sqlite3.Connection) -> list[Any]:
            count, names = COLUMN_COUNTS[history_format(connection)], HistoryRow._fields
            columns = ", ".join([*names[:count], *(f"'' AS {name}" for name in names[count:])])
            rows = f"(SELECT rowid AS place, {columns} FROM verdicts)"
            return connection.execute(query.format(rows=rows), parameters).fetchall()

        with guarded(self._path, _LAST_RESORT):
            file = HistoryFile(self._path)
            if not file.path.parent.exists():
                return []
            try:
                with file.reading(READER_WAIT_SECONDS) as connection:
                    return run(connection) if connection else []
            except SQLITE_ERRORS as error:
                if not is_damage(error):
                    raise
                warn(
                    f"{self._path} is damaged ({error}), so verdicts may be missing. To start "
                    "afresh, delete it. The daemon can keep running."
                )
            with new_history(None) as connection:
                salvage(connection, file, READER_SALVAGE_SECONDS)
                return run(connection)
