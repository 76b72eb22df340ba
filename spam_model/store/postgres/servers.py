"""The daemons that share the database, as each has last reported."""

import json
import time
from typing import Any, NamedTuple

from spam_model.days import DAY_SECONDS
from spam_model.store.postgres.database import Database, SharedPart
from spam_model.store.postgres.schema import COMMON

REPORT_SECONDS = 5
SILENT_SECONDS = 30
KEPT_SECONDS = DAY_SECONDS
NOW = "CAST(extract(epoch FROM clock_timestamp()) AS REAL)"


class Server(NamedTuple):
    name: str
    seconds_ago: float
    facts: dict[str, Any]

    @property
    def is_silent(self) -> bool:
        return self.seconds_ago > SILENT_SECONDS

    @property
    def has_stopped(self) -> bool:
        return bool(self.facts.get("stopped"))

    @property
    def is_running(self) -> bool:
        return not (self.is_silent or self.has_stopped)


class Servers:
    def __init__(self, database: Database) -> None:
        self._part = SharedPart(database, COMMON)

    def report(self, name: str, facts: dict[str, Any]) -> float:
        """Returns how far the database's clock is ahead of this server's."""
        with self._part.writing() as connection:
            query = f"DELETE FROM servers WHERE name = ? OR seen < {NOW} - ?"
            connection.execute(query, (name, KEPT_SECONDS))
            query = f"INSERT INTO servers VALUES (?, {NOW}, ?) RETURNING seen"
            (now,) = connection.execute(query, (name, json.dumps(facts))).fetchone()
            return now - time.time()

    def all(self) -> list[Server]:
        with self._part.reading() as connection:
            rows = connection.execute(f"SELECT name, {NOW} - seen, facts FROM servers ORDER BY 1")
            return [Server(name, age, json.loads(facts)) for name, age, facts in rows]
