"""The history's table, as numbered steps, and a row of it.

A step only adds columns at the end, each with a default. So a reader needs no migration, which is
the writer's job, and a release can use the file of a later one.
"""

import math
import sqlite3
from contextlib import suppress
from typing import Any, NamedTuple, get_type_hints

from spam_model.findings import unpack_findings
from spam_model.store.database import Schema, stored_format
from spam_model.store.store_file import FileKind

# Only damage gives a row a time beyond this, in the year 2106, or a score.
MAX_NUMBER = 2**32

_FORMAT_1 = """
CREATE TABLE verdicts (
    time REAL, id TEXT, queue_id TEXT, via TEXT, client TEXT, sender TEXT, author TEXT,
    recipients TEXT, score REAL, action TEXT, cause TEXT, model TEXT, outcome TEXT, reasons TEXT
);
CREATE INDEX verdicts_by_time ON verdicts (time)"""

_FORMAT_2 = """
ALTER TABLE verdicts ADD helo TEXT DEFAULT '';
ALTER TABLE verdicts ADD client_name TEXT DEFAULT '';
ALTER TABLE verdicts ADD login TEXT DEFAULT '';
ALTER TABLE verdicts ADD findings TEXT DEFAULT ''"""

# The index finds the subjects that have expired, and stays empty where none are kept.
_FORMAT_3 = """
ALTER TABLE verdicts ADD message_id TEXT DEFAULT '';
ALTER TABLE verdicts ADD subject TEXT DEFAULT '';
ALTER TABLE verdicts ADD folded_subject TEXT DEFAULT '';
CREATE INDEX subjects_by_time ON verdicts (time) WHERE subject != ''
"""

SCHEMA = Schema((_FORMAT_1, _FORMAT_2, _FORMAT_3))
HISTORY_FILE = FileKind("history.sqlite", SCHEMA, "Deleting it loses nothing but the history.")
COLUMN_COUNTS = {1: 14, 2: 18, 3: 21}
"""By format."""


class HistoryRow(NamedTuple):
    """The fields are the table's columns, in their order."""

    time: float
    id: str
    queue_id: str
    via: str
    client: str
    sender: str
    """From the envelope."""
    author: str
    """The address in From, if the message was scored."""
    recipients: str
    """One a line."""
    score: float | None
    action: str
    cause: str
    model: str
    outcome: str
    reasons: str
    """One a line: its name, its points and its detail, with spaces between."""
    helo: str = ""
    client_name: str = ""
    login: str = ""
    findings: str = ""
    """From `pack_findings`."""
    message_id: str = ""
    subject: str = ""
    folded_subject: str = ""
    """For searches, if the subject is not ASCII."""

    def as_dict(self) -> dict[str, Any]:
        reasons = []
        for line in self.reasons.split("\n"):
            with suppress(ValueError):  # a damaged reason does not hide its verdict
                name, points, detail = line.split(" ", 2)
                if math.isfinite(float(points)):
                    reasons.append({"name": name, "points": float(points), "detail": detail})
        findings = unpack_findings(self.findings)
        shown = {name: value for name, value in self._asdict().items() if name != "folded_subject"}
        return shown | {
            "recipients": self.recipients.splitlines(),
            "reasons": reasons,
            "findings": [{"name": fact.value, "detail": detail} for fact, detail in findings],
        }

    def is_sound(self) -> bool:
        """SQLite has no checksums, so damage can change a value, and even its type."""
        return all(map(isinstance, self, _TYPES)) and (
            0 <= self.time < MAX_NUMBER and abs(self.score or 0) < MAX_NUMBER
        )


_NUMBERS = {"time": int | float, "score": int | float | None}
_TYPES = tuple((get_type_hints(HistoryRow) | _NUMBERS).values())


def history_format(connection: sqlite3.Connection) -> int:
    """The format to use a file as. The first files carry no number."""
    return min(max(stored_format(connection), 1), SCHEMA.format)
