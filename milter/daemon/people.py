"""What the daemon remembers of outgoing mail, and how that is kept in step with the store.

The supervisor reads it, so that workers are forked with it and share its memory. Each worker then
writes behind and follows, in a thread. While the store fails, they go on from memory.
"""

import asyncio
import logging
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from milter.checks.people.correspondents import Correspondents, first_days
from milter.checks.people.logins import LoginWatch
from milter.checks.people.mark_table import MarkTable
from milter.checks.people.site_people import SitePeople
from milter.config.settings import Settings
from milter.config.stores import daemon_store
from milter.pipeline.tickets import Tickets
from milter.records.chore import Chore
from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.outgoing.logins import Notice
from spam_model.store.secret import KEY_IS_MISSING, SECRET_BYTES

SYNC_SECONDS = 0.25
EXPIRY_SECONDS = 3600
FIRST_WAIT_SECONDS = 2
_NOT_FOLLOWING = "replies and correspondents may go unrecognised"

log = logging.getLogger(__name__)


class PeopleMemory:
    def __init__(self) -> None:
        self._secret = os.urandom(SECRET_BYTES)
        self._marks = MarkTable()
        self._logins = LoginWatch()

    def load(self, settings: Settings) -> None:
        """Before workers are forked."""
        store = daemon_store(settings, FIRST_WAIT_SECONDS)
        self._stored_secret = store.secret
        if settings.correspondent_days or settings.delivery_socket:
            with Chore("correspondents and tickets will not outlast a restart"):
                was_missing = not store.secret.read()
                self._secret = store.secret.read_or_create()
                if was_missing and store.marks.any_added():
                    log.warning("%s. There is a new one now: seed them again.", KEY_IS_MISSING)
        self._logins.adopt(settings)
        with Chore(_NOT_FOLLOWING):
            self.catch_up(store)

    def has_other_secret(self, settings: Settings) -> bool:
        """As after a restore, or when a new server has reached the database for the first time."""
        if not (settings.correspondent_days or settings.delivery_socket):
            return False
        with suppress(PostsiftError):
            return self._stored_secret.read() not in (None, self._secret)
        return False

    def people(self, settings: Settings) -> SitePeople:
        known = None
        if days := settings.correspondent_days:
            known = Correspondents(self._secret, self._marks, days, settings.sees_all_outgoing)
        return SitePeople(settings, self._logins, known)

    def tickets(self, settings: Settings) -> Tickets | None:
        return Tickets(self._secret) if settings.delivery_socket else None

    def notices(self) -> Iterable[Notice]:
        return self._logins.notices()

    def write(self, store: Store) -> None:
        self._marks.write(store.marks)
        self._logins.write(store.logins)

    def catch_up(self, store: Store) -> None:
        self._logins.catch_up(store.logins)
        self._marks.catch_up(store.marks)


class PeopleKeeper:
    """A worker's part."""

    def __init__(self, memory: PeopleMemory, store: Store, days: int | None) -> None:
        self._memory = memory
        self._store = store
        self._days = days
        self._watch = store.watch_outgoing()
        self._thread = ThreadPoolExecutor(1, "people")
        self._writing = Chore("outgoing mail is remembered only by this worker")
        self._following = Chore(_NOT_FOLLOWING)

    def sync(self) -> None:
        self._write()
        if self._watch.has_changed():
            with self._following, self._watch.reading():
                self._memory.catch_up(self._store)

    async def follow(self) -> None:
        while True:
            await asyncio.wrap_future(self._thread.submit(self.sync))
            await asyncio.sleep(SYNC_SECONDS)

    async def keep_pruned(self) -> None:
        """One worker is enough."""
        chore = Chore("old correspondents are not being erased")
        await chore.repeat(self._expire, self._thread, EXPIRY_SECONDS)

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._write))

    def _write(self) -> None:
        with self._writing:
            self._memory.write(self._store)

    def _expire(self) -> None:
        self._store.marks.expire(*first_days(self._days))
        self._store.logins.expire()
