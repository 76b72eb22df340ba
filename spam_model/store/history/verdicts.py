"""Recent verdicts: adding them, and searching them. They hold no text of any message.

A history that cannot be used raises PostsiftError. Damage does not: the writer moves what can be
read to a new file, and a reader shows it and warns.
"""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spam_model.store.database import SQLITE_ERRORS, guarded, is_damage
from spam_model.store.history.history_file import HistoryFile, new_history
from spam_model.store.history.salvage import salvage
from spam_model.store.history.schema import COLUMN_COUNTS, HistoryRow, history_format
from spam_model.store.history.writer import HistoryWriter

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

    def add(self, rows: Sequence[HistoryRow], keep_days: int) -> None:
        """Also drops the rows that are too old or too many. After StoreLocked, try again."""
        with guarded(self._path, _LAST_RESORT):
            self._writer.write(rows, keep_days)

    def find(
        self,
        limit: int,
        *,
        term: str = "",
        sender: str = "",
        recipient: str = "",
        action: str = "",
        cause: str = "",
        warn: Warn = log.warning,
    ) -> list[HistoryRow]:
        """The newest rows that match all that is given. `term` is an id, or part of any address."""
        rows = self._query(
            """SELECT {columns} FROM verdicts
            WHERE (id = upper(:term) OR upper(queue_id) = upper(:term) OR client = :term
                OR instr(lower(printf('%s\n%s\n%s', sender, author, recipients)), lower(:term)))
              AND instr(lower(printf('%s\n%s', sender, author)), lower(:sender))
              AND instr(lower(recipients), lower(:recipient))
              AND :action IN ('', action) AND :cause IN ('', cause)
            ORDER BY time DESC LIMIT :limit""",
            {
                "term": term,
                "sender": sender,
                "recipient": recipient,
                "action": action,
                "cause": cause,
                "limit": limit,
            },
            warn,
        )
        sound = [row for values in rows if (row := HistoryRow(*values)).is_sound()]
        if len(sound) < len(rows):
            warn(f"left out damaged rows of {self._path}: {len(rows) - len(sound)}")
        return sound

    def count_since(self, since: float, warn: Warn = log.warning) -> list[tuple[str, str, int]]:
        """(action, cause, number of messages). A row from delivery is no further message."""
        query = """SELECT action, cause, count(*) FROM verdicts WHERE time >= :since
            AND via IS NOT 'delivery' AND typeof(action) = 'text' AND typeof(cause) = 'text'
            GROUP BY 1, 2"""
        return self._query(query, {"since": since}, warn)

    def _query(self, query: str, parameters: dict[str, Any], warn: Warn) -> list[Any]:
        """In the query, {columns} stands for those that the file's format has."""

        def run(connection: sqlite3.Connection) -> list[Any]:
            columns = ", ".join(HistoryRow._fields[: COLUMN_COUNTS[history_format(connection)]])
            return connection.execute(query.format(columns=columns), parameters).fetchall()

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
