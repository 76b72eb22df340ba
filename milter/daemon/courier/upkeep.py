"""A server's standing among the others, and its share of expiry in the database that they use.

Nothing is erased on the word of one server that has another config, or a wrong clock.
"""

import os
import time
from importlib.metadata import version

from milter.checks.people.correspondents import first_days
from milter.config.settings import Settings
from milter.daemon.keeper import expire_quarantine
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.store.postgres.servers import Servers
from spam_model.store.postgres.store import SharedStore

AGREED_SETTINGS = (
    "correspondent_days", "history_content", "history_content_days", "history_days",
    "max_quarantine_bytes", "quarantine_days", "quorum", "subject_tags", "trusted_users",
)  # fmt: skip
"""Those that decide what is stored, and so should be the same on each server."""
MAX_CLOCK_SECONDS = 60


class Membership:
    def __init__(self, settings: Settings, servers: Servers) -> None:
        self._servers = servers
        self._name = f"{os.uname().nodename}:{settings.state_folder.absolute()}"
        self._quorum = settings.quorum
        self._facts: dict[str, object] = {
            "release": version("postsift"),
            "settings": {name: getattr(settings, name) for name in AGREED_SETTINGS},
            "days": {
                "history": settings.history_days or 0,
                "subjects": settings.subject_days,
                "copies": settings.subject_days if settings.history_content == "message" else 0,
                "quarantine": settings.quarantine_days,
                "correspondents": settings.correspondent_days or 0,
            },
        }
        self.clock_seconds: float | None = None
        """How far the database's clock is ahead of this server's, once that is known."""
        self.quorum: int | None = None
        """This server's, while no other has another. None leaves the stored one as it is."""

    def report(self) -> None:
        """Raises PostsiftError, also for a wrong clock."""
        self.clock_seconds = self._servers.report(self._name, self._facts)
        running = [each for each in self._servers.all() if each.is_running]
        is_agreed = all(each.facts["settings"]["quorum"] == self._quorum for each in running)
        self.quorum = self._quorum if is_agreed else None
        if not self.has_right_time:
            raise PostsiftError(
                f"this server's clock is over {MAX_CLOCK_SECONDS} seconds from the database's, so "
                "it leaves expiry to the others. Set both clocks."
            )

    @property
    def has_right_time(self) -> bool:
        return self.clock_seconds is not None and abs(self.clock_seconds) <= MAX_CLOCK_SECONDS

    def leave(self) -> None:
        self._facts["stopped"] = True
        self._servers.report(self._name, self._facts)

    def longest_days(self) -> dict[str, int]:
        """Among all servers that have run within a day. Raises as `report` does."""
        self.report()
        days = [each.facts["days"] for each in self._servers.all()]
        return {name: max(each.get(name, 0) for each in days) for name in set().union(*days)}


def expire_history(membership: Membership, store: SharedStore) -> None:
    """With `history_days` off, the history is left as it is."""
    days, now = membership.longest_days(), time.time()
    with store.turn("expire history") as is_ours:
        if is_ours and days["history"]:
            store.history.add([], days["history"], now - days["subjects"] * DAY_SECONDS)
            if days["copies"]:
                store.contents.add([], now - days["copies"] * DAY_SECONDS)
            else:
                store.contents.erase()


def expire_the_rest(membership: Membership, store: SharedStore) -> None:
    days = membership.longest_days()
    with store.turn("expire") as is_ours:
        if is_ours:
            expire_quarantine(store, days["quarantine"])
            store.marks.expire(*first_days(days["correspondents"]))
            store.logins.expire()
            store.expire_receipts()
