"""What each login has sent within the last hour, and the notices that name one."""

import time
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from spam_model.store.store_file import StoreFile

PERIOD_SECONDS = 300
PERIODS = 13
"""Those that the last hour touches."""

_ADD = """INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (login, period) DO UPDATE
    SET messages = messages + excluded.messages, recipients = recipients + excluded.recipients,
        spam_messages = spam_messages + excluded.spam_messages,
        spam_recipients = spam_recipients + excluded.spam_recipients"""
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


def period_of(seconds: float) -> int:
    return int(seconds // PERIOD_SECONDS)


class Logins:
    """What dates from before a login was last cleared is not taken."""

    def __init__(self, file: StoreFile) -> None:
        self._file = file

    def add(self, submissions: Sequence[Submission]) -> list[Tally]:
        """Returns the tallies of those logins that have sent spam just now."""
        with self._file.writing() as connection:
            query = "SELECT login, time FROM notices WHERE kind = ?"
            cleared = dict(connection.execute(query, (Kind.CLEARED,)))
            kept = [each for each in submissions if each.time > cleared.get(each.login, 0)]
            connection.executemany(
                _ADD,
                [(login, period_of(t), 1, count, spam > 0, spam) for login, t, count, spam in kept],
            )
            query = f"{_TALLIES} AND login = ? GROUP BY login"
            return [
                Tally(*row)
                for login in {each.login for each in kept if each.spam_recipients}
                for row in connection.execute(query, (_hour_ago(), login))
            ]

    def tallies(self) -> list[Tally]:
        with self._file.reading() as connection:
            rows = connection.execute(f"{_TALLIES} GROUP BY login", (_hour_ago(),))
            return [Tally(*row) for row in rows]

    def recipients_by_period(self) -> list[tuple[str, int, int]]:
        """(login, period, recipients)"""
        query = "SELECT login, period, recipients FROM submissions WHERE period > ?"
        with self._file.reading() as connection:
            return connection.execute(query, (_hour_ago(),)).fetchall()

    def notify(self, notices: Sequence[Notice]) -> list[Notice]:
        """Returns those that were not in force already."""
        news = []
        with self._file.writing() as connection:
            for notice in notices:
                query = "SELECT kind, time FROM notices WHERE login = ?"
                times = dict(connection.execute(query, (notice.login,)))
                if notice.time > times.get(Kind.CLEARED, 0):
                    connection.execute("REPLACE INTO notices VALUES (?, ?, ?, ?)", notice)
                    if not notice._replace(time=times.get(notice.kind, 0)).is_in_force:
                        news.append(notice)
        return news

    def notices(self) -> list[Notice]:
        """Those in force, by login."""
        with self._file.reading() as connection:
            rows = connection.execute("SELECT * FROM notices ORDER BY login, kind").fetchall()
        return [each for each in map(Notice._make, rows) if each.is_in_force]

    def clear(self, login: str) -> None:
        with self._file.writing() as connection:
            for table in ("submissions", "notices"):
                connection.execute(f"DELETE FROM {table} WHERE login = ?", (login,))
            notice = Notice(login, Kind.CLEARED, time.time())
            connection.execute("INSERT INTO notices VALUES (?, ?, ?, ?)", notice)

    def expire(self) -> None:
        if not self._file.exists():
            return
        with self._file.writing() as connection:
            connection.execute("DELETE FROM submissions WHERE period <= ?", (_hour_ago(),))
            oldest = time.time() - max(NOTICE_SECONDS.values())
            connection.execute("DELETE FROM notices WHERE time < ?", (oldest,))


def _hour_ago() -> int:
    return period_of(time.time()) - PERIODS
