"""Dropping the rows and the subjects that are too old."""

import math
import time
from typing import NamedTuple

from spam_model.days import DAY_SECONDS
from spam_model.store.history.schema import MAX_NUMBER
from spam_model.store.part import Connection

SLICE_ROWS = 50_000
_DROP = "DELETE FROM verdicts"
_ERASE_SUBJECTS = "UPDATE verdicts SET subject = '', folded_subject = ''"


class Retention(NamedTuple):
    days: float = math.inf
    subjects_since: float = 0

    @property
    def rows_since(self) -> float:
        return time.time() - self.days * DAY_SECONDS


def expire_slice(connection: Connection, retention: Retention) -> bool:
    """The oldest of them, so that no statement takes long. Returns whether more are due."""
    connection.execute(f"{_DROP} WHERE time >= ?", (float(MAX_NUMBER),))
    are_more = False
    for change, condition, since in (
        (_DROP, "time < ?", retention.rows_since),
        (_ERASE_SUBJECTS, "subject != '' AND time < ?", retention.subjects_since),
    ):
        query = f"SELECT time FROM verdicts WHERE {condition} ORDER BY time LIMIT 1 OFFSET ?"
        if last := connection.execute(query, (since, SLICE_ROWS)).fetchone():
            since = min(since, math.nextafter(last[0], math.inf))
        changed = connection.execute(f"{change} WHERE {condition}", (since,)).rowcount
        are_more |= changed >= SLICE_ROWS
    return are_more
