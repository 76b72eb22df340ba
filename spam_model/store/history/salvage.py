"""Copying the rows that can still be read out of a damaged history, into an empty one."""

import math
import sqlite3
import time
from collections.abc import Sequence

from spam_model.store.database import SQLITE_ERRORS, is_damage, uri
from spam_model.store.history.history_file import HistoryFile
from spam_model.store.history.schema import COLUMN_COUNTS, HistoryRow

MAX_STEP_ROWS = 4096
MAX_ROWID = 2**62


def salvage(into: sqlite3.Connection, damaged: HistoryFile, seconds: float | None = None) -> None:
    """Given `seconds`, it begins with the newest rows and stops after that long."""
    # With writable_schema, SQLite opens a file that was cut short, or whose index is ill-defined.
    into.executescript(
        "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA writable_schema = ON"
    )
    try:
        into.execute("ATTACH ? AS damaged", (uri(damaged.path, damaged.is_read_only()),))
        # The columns are taken by their places, since their names or the format may be damaged.
        query = "SELECT count(*) FROM pragma_table_info('verdicts', 'damaged')"
        (count,) = into.execute(query).fetchone()
    except SQLITE_ERRORS:
        return
    if count not in COLUMN_COUNTS.values():
        return
    deadline = time.monotonic() + (seconds or math.inf)
    # From both ends, since a leap over damage lands some way beyond it. Rows added in rising
    # order fill their pages, and in falling order only half.
    for direction in (-1, 1) if seconds else (1, -1):
        _sweep(into, HistoryRow._fields[:count], direction, deadline)
    into.execute("DETACH damaged")


def _sweep(
    into: sqlite3.Connection, columns: Sequence[str], direction: int, deadline: float
) -> None:
    """Go through the table by rowid. At damage take smaller steps, then leap ever further."""
    beyond, order, furthest = (">", "ASC", "max") if direction > 0 else ("<", "DESC", "min")
    rows = f"FROM damaged.verdicts WHERE rowid {beyond} ? ORDER BY rowid {order} LIMIT ?"
    find_end = f"SELECT {furthest}(place) FROM (SELECT rowid AS place {rows})"
    copy = (
        f"INSERT OR IGNORE INTO main.verdicts (rowid, {', '.join(columns)}) SELECT rowid, * {rows}"
    )
    place, step, leap = 0 if direction > 0 else MAX_ROWID, MAX_STEP_ROWS, 1
    while 0 <= place <= MAX_ROWID and time.monotonic() < deadline:
        try:
            (end,) = into.execute(find_end, (place, step)).fetchone()
            if end is None:
                return
            into.execute(copy, (place, step))
        except SQLITE_ERRORS as error:
            if not is_damage(error):
                raise
            end = place
        if (end - place) * direction > 0 and 0 <= end <= MAX_ROWID:
            place, step, leap = end, min(2 * step, MAX_STEP_ROWS), 1
        elif step > 1:
            step //= 2
        else:
            place, leap = place + leap * direction, 2 * leap
