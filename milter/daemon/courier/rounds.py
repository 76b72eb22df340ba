"""The courier's jobs. Each has a thread, so that a long one holds up no other."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from milter.config.settings import Settings
from milter.config.stores import shared_store
from milter.daemon.courier.delivery import Delivery, waiting_in
from milter.daemon.courier.upkeep import Membership, expire_history, expire_the_rest
from milter.daemon.keeper import QUARANTINE_IS_FULL
from milter.daemon.learning import CATCH_UP_SECONDS, FITTING_SECONDS
from milter.records.freshness import Freshness
from spam_model.errors import PostsiftError
from spam_model.store.database import StoreDamaged
from spam_model.store.mirror.following import FOLLOWERS
from spam_model.store.mirror.mirror import Mirror
from spam_model.store.mirror.outbox import MAX_LANE_BYTES, Lane
from spam_model.store.postgres.servers import REPORT_SECONDS

FOLLOW_SECONDS = 0.25
DELIVER_SECONDS = 0.1
HISTORY_SECONDS = 0.5
RETRY_SECONDS = 1.5
"""Each try of each job may be a line in the database's log."""
HISTORY_EXPIRY_SECONDS = 60
EXPIRY_SECONDS = 3600
QUICK_WAIT_SECONDS = 2
"""For jobs that wait for nobody, and so should notice soon that the database does not answer."""
WAIT_SECONDS = 30
LOW_WATER = 0.9
"""A lane that was full opens again at this share of its limit."""

log = logging.getLogger(__name__)


class Rounds:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._quick = shared_store(settings, QUICK_WAIT_SECONDS)
        self._store = shared_store(settings, WAIT_SECONDS)
        self._mirror = Mirror(settings.state_folder, WAIT_SECONDS)
        self._membership = Membership(settings, self._quick.servers)
        self._delivery = Delivery(settings, self._store, self._mirror.models, self._membership)
        self._outbox = self._delivery.outbox
        before = Freshness.read(settings.state_folder).followed
        self._followed = {name: before.get(name, 0.0) for name in FOLLOWERS}
        self._faults: dict[object, str] = {}
        """By job."""
        self._logged: set[str] = set()
        self._quarantine_room = settings.max_quarantine_bytes

    def start(self) -> None:
        membership, store, outbox = self._membership, self._store, self._outbox
        jobs: list[tuple[Callable[[], None], float]] = [
            *((partial(self._follow, name), FOLLOW_SECONDS) for name in FOLLOWERS),
            *(
                (partial(self._delivery.empty, lane), DELIVER_SECONDS)
                for lane in outbox.lanes
                if lane not in (outbox.history, outbox.copies)
            ),
            (partial(self._delivery.empty, outbox.history), HISTORY_SECONDS),
            (partial(self._delivery.empty, outbox.copies), HISTORY_SECONDS),
            (self._fit, CATCH_UP_SECONDS),
            (self._measure_quarantine, 1),
            (membership.report, REPORT_SECONDS),
            (partial(expire_history, membership, store), HISTORY_EXPIRY_SECONDS),
            (partial(expire_the_rest, membership, store), EXPIRY_SECONDS),
        ]
        for job in jobs:
            threading.Thread(target=self._repeat, args=job, daemon=True).start()

    def take_stock(self) -> bool:
        """Close full lanes, and say how things stand. Returns whether more can be delivered now."""
        waiting = {}
        for lane in self._outbox.lanes:
            found = waiting_in(lane)
            lane.close(why := self._why_closed(lane, found.size))
            waiting[lane.name] = found._replace(is_closed=bool(why))
        faults = list(dict.fromkeys(self._faults.copy().values()))
        for fault in faults:
            if fault not in self._logged:
                log.warning("filtering goes on, out of step with the database: %s", fault)
        if self._logged and not faults:
            log.info("in step with the database again")
        self._logged = self._logged.union(faults) if faults else set()
        Freshness(self._followed.copy(), waiting, faults).write(self._settings.state_folder)
        return not faults and any(each.rows for each in waiting.values())

    def leave(self) -> None:
        self._quick.database.give_up = time.monotonic() + 1
        with suppress(PostsiftError):
            self._membership.leave()

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        while True:
            try:
                job()
            except Exception as error:
                is_expected = isinstance(error, PostsiftError | OSError)
                if not is_expected and job not in self._faults:
                    log.exception("a job of the courier failed")
                self._faults[job] = str(error) if is_expected else repr(error)
                time.sleep(RETRY_SECONDS)
            else:
                self._faults.pop(job, None)
                time.sleep(seconds)

    def _follow(self, name: str) -> None:
        began = time.time()
        try:
            self._mirror.follow(self._quick, name)
        except StoreDamaged:
            self._mirror.forget(name)
            raise
        self._followed[name] = began

    def _fit(self) -> None:
        if not (self._followed["corrections"] and self._membership.has_right_time):
            return  # without the first, the model in use is not known
        while self._delivery.learner().catch_up(seconds=FITTING_SECONDS):
            pass

    def _measure_quarantine(self) -> None:
        if self._settings.has_quarantine:
            self._quarantine_room = self._store.quarantine.room(self._settings.max_quarantine_bytes)

    def _why_closed(self, lane: Lane, size: int) -> str:
        if size >= MAX_LANE_BYTES * (LOW_WATER if lane.is_closed else 1):
            return f"{lane.folder} is full, since the database takes nothing: see `postsift status`"
        if lane is self._outbox.quarantine and size >= self._quarantine_room:
            return QUARANTINE_IS_FULL
        return ""
