"""What each login has sent within the last hour, and the notices that name one."""

import time
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from spam_model.store.part import Connection, Part

PERIOD_SECONDS = 300
PERIODS = 13
"""Those that the last hour touches."""

_COUNTS = ("messages", "recipients", "spam_messages", "spam_recipients")
_ADD = (
    "INSERT INTO submissions SELECT ?, ?, ?, ?, ?, ?, counted FROM status WHERE true"
    " ON CONFLICT (login, period) DO UPDATE SET counted = excluded.counted, "
) + ", ".join(f"{name} = submissions.{name} + excluded.{name}" for name in _COUNTS)
_NOTIFY = """INSERT INTO notices VALUES (?, ?, ?, ?) ON CONFLICT (login, kind) DO UPDATE
    SET time = excluded.time, detail = excluded.detail"""
_TALLIES = """SELECT login, sum(messages), sum(recipients), sum(spam_messages), sum(spam_recipients)
    FROM submissions WHERE period > ?"""


class Kind(StrEnum):
    SPAM = "spam"
    BLOCKED = "blocked"
    CLEARED = "cleared"


NOTICE_SECONDS: dict[str, int] = {Kind.SPAM: 24 * 3600, Kind.BLOCKED: 3600, Kind.CLEARED: 2 * 3600}


class Submission(NamedTuple):
    login: str
    time: float
    recipients: int
    spam_recipients: int
    """0 if it is no spam."""


class Tally(NamedTuple):
    login: str
    messages: int = 0
    recipients: int = 0
    spam_messages: int = 0
    spam_recipients: int = 0


class Notice(NamedTuple):
    login: str
    kind: str
    time: float
    detail: str = ""

    @property
    def is_in_force(self) -> bool:
        return time.time() - self.time < NOTICE_SECONDS.get(self.kind, 0)


Position = tuple[int, int]


class LoginChanges(NamedTuple):
    position: Position
    counts: list[tuple[str, int, int]]
    """(login, period, recipients), for those that have changed."""
    notices: list[Notice]
    """All that are in force."""


def period_of(seconds: float) -> int:
    return int(seconds // PERIOD_SECONDS)


class Logins:
    """What dates from before a login was last cleared is not taken."""

    def __init__(self, part: Part) -> None:
        self._part = part

    def add(self, submissions: Sequence[Submission]) -> list[Tally]:
        """Returns the tallies of those logins that have sent spam just now."""
        with self._part.writing() as connection:
            query = "SELECT login, time FROM notices WHERE kind = ?"
            cleared = dict(connection.execute(query, (Kind.CLEARED,)))
            kept = [each for each in submissions if each.time > cleared.get(each.login, 0)]
            connection.execute("UPDATE status SET counted = counted + 1")
            connection.executemany(
                _ADD,
                [(login, period_of(t), 1, count, spam > 0, spam) for login, t, count, spam in kept],
            )
            query = f"{_TALLIES} AND login = ? GROUP BY login"
            return [
                Tally(*row)
                for login in {each.login for each in kept if each.spam_recipients}
                for row in connection.execute(query, (hour_ago(), login))
            ]

    def tallies(self) -> list[Tally]:
        with self._part.reading() as connection:
            rows = connection.execute(f"{_TALLIES} GROUP BY login", (hour_ago(),))
            return [Tally(*row) for row in rows]

    def changes(self, since: Position | None) -> LoginChanges:
        with self._part.reading() as connection:
            now = counts_position(connection)
            query = """SELECT login, period, recipients FROM submissions
                WHERE counted > ? AND period > ?"""
            counts = connection.execute(query, (counted_before(since, now), hour_ago()))
            return LoginChanges(now, counts.fetchall(), _notices(connection))

    def notify(self, notices: Sequence[Notice]) -> list[Notice]:
        """Returns those that were not in force already."""
        news = []
        with self._part.writing() as connection:
            for notice in notices:
                query = "SELECT kind, time FROM notices WHERE login = ?"
                times = dict(connection.execute(query, (notice.login,)))
                if notice.time > times.get(Kind.CLEARED, 0):
                    connection.execute(_NOTIFY, notice)
                    if not notice._replace(time=times.get(notice.kind, 0)).is_in_force:
                        news.append(notice)
        return news

    def notices(self) -> list[Notice]:
        """Those in force, by login."""
        with self._part.reading() as connection:
            return _notices(connection)

    def clear(self, login: str) -> None:
        with self._part.writing() as connection:
            for table in ("submissions", "notices"):
                connection.execute(f"DELETE FROM {table} WHERE login = ?", (login,))
            connection.execute(_NOTIFY, Notice(login, Kind.CLEARED, time.time()))

    def expire(self) -> None:
        if not self._part.exists():
            return
        with self._part.writing() as connection:
            connection.execute("DELETE FROM submissions WHERE period <= ?", (hour_ago(),))
            oldest = time.time() - max(NOTICE_SECONDS.values())
            connection.execute("DELETE FROM notices WHERE time < ?", (oldest,))


def counts_position(connection: Connection) -> Position:
    return tuple(connection.execute("SELECT generation, counted FROM status").fetchone())


def counted_before(since: Position | None, now: Position) -> int:
    """What a follower has had already. -1 if it must begin again."""
    return since[1] if since and since[0] == now[0] and since[1] <= now[1] else -1


def _notices(connection: Connection) -> list[Notice]:
    rows = connection.execute("SELECT * FROM notices ORDER BY login, kind")
    return [each for each in map(Notice._make, rows) if each.is_in_force]


def hour_ago() -> int:
    return period_of(time.time()) - PERIODS
