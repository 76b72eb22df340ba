"""The daemons that share the database, as each has last reported."""

import json
from typing import Any, NamedTuple

from spam_model.days import DAY_SECONDS
from spam_model.store.postgres.database import Database, SharedPart
from spam_model.store.postgres.schema import COMMON

REPORT_SECONDS = 5
SILENT_SECONDS = 30
KEPT_SECONDS = DAY_SECONDS
"""One that ended without a word is listed for so long."""
NOW = "CAST(extract(epoch FROM now()) AS REAL)"


class Server(NamedTuple):
    name: str
    seconds_ago: float
    facts: dict[str, Any]

    @property
    def is_silent(self) -> bool:
        return self.seconds_ago > SILENT_SECONDS


class Servers:
    def __init__(self, database: Database) -> None:
        self._part = SharedPart(database, COMMON)

    def report(self, name: str, facts: dict[str, Any]) -> None:
        with self._part.writing() as connection:
            query = f"DELETE FROM servers WHERE name = ? OR seen < {NOW} - ?"
            connection.execute(query, (name, KEPT_SECONDS))
            connection.execute(
                f"INSERT INTO servers VALUES (?, {NOW}, ?)", (name, json.dumps(facts))
            )

    def leave(self, name: str) -> None:
        with self._part.writing() as connection:
            connection.execute("DELETE FROM servers WHERE name = ?", (name,))

    def all(self) -> list[Server]:
        with self._part.reading() as connection:
            rows = connection.execute(f"SELECT name, {NOW} - seen, facts FROM servers ORDER BY 1")
            return [Server(name, age, json.loads(facts)) for name, age, facts in rows]
