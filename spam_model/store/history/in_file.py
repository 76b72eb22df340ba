"""The verdicts in the state folder.

Damage to the file is no error: the writer moves what can be read to a new file, and a reader shows
it and warns.
"""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from spam_model.store.database import SQLITE_ERRORS, SqliteConnection, guarded, is_damage
from spam_model.store.history.history_file import HistoryFile, new_history
from spam_model.store.history.retention import Retention
from spam_model.store.history.salvage import salvage
from spam_model.store.history.schema import COLUMN_COUNTS, HISTORY_FILE, HistoryRow, history_format
from spam_model.store.history.verdicts import Warn
from spam_model.store.history.writer import HistoryWriter

READER_WAIT_SECONDS = 2
READER_SALVAGE_SECONDS = 4

Result = TypeVar("Result")


def all_columns(connection: sqlite3.Connection) -> str:
    """To select those of a HistoryRow, whatever the file's format."""
    count, names = COLUMN_COUNTS[history_format(connection)], HistoryRow._fields
    return ", ".join([*names[:count], *(f"'' AS {name}" for name in names[count:])])


class VerdictsInFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / HISTORY_FILE.name
        self._writer = HistoryWriter(self._path)
        self.place = str(self._path)

    def write(self, rows: Sequence[HistoryRow], retention: Retention) -> None:
        with guarded(self._path, HISTORY_FILE.last_resort):
            self._writer.write(rows, retention)

    def query(self, query: str, values: list[Any], warn: Warn) -> list[Any]:
        def run(connection: SqliteConnection) -> list[Any]:
            rows = f"(SELECT rowid AS place, {all_columns(connection)} FROM verdicts)"
            return connection.rows(query.format(rows=rows), values)

        return self.read(run, warn, READER_SALVAGE_SECONDS) or []

    def read(
        self, run: Callable[[SqliteConnection], Result], warn: Warn, salvage_seconds: float | None
    ) -> Result | None:
        """None if there is no history. If `run` meets damage, it runs again on what is sound."""
        with guarded(self._path, HISTORY_FILE.last_resort):
            file = HistoryFile(self._path)
            if not file.path.parent.exists():
                return None
            try:
                with file.reading(READER_WAIT_SECONDS) as connection:
                    return run(connection) if connection else None
            except SQLITE_ERRORS as error:
                if not is_damage(error):
                    raise
                warn(
                    f"{self._path} is damaged ({error}), so verdicts may be missing. To start "
                    "afresh, delete it. The daemon can keep running."
                )
            with new_history(None) as connection:
                salvage(connection, file, salvage_seconds)
                return run(connection)
