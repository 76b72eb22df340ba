"""The courier as the supervisor sees it, and the first look at the database that a start takes."""

import fcntl
import gc
import logging
import os
import signal
import time
from contextlib import suppress
from functools import partial
from typing import NoReturn

from milter.checks.gateways import WINDOW_MESSAGES
from milter.config.settings import Settings
from milter.config.stores import BRIEF_WAIT_SECONDS, shared_store
from milter.daemon.child import Child
from milter.daemon.courier.rounds import Rounds
from milter.pipeline.descriptors import close_inherited
from milter.records.chore import Chore
from milter.records.freshness import Freshness
from spam_model.errors import PostsiftError
from spam_model.store.database import StoreDamaged
from spam_model.store.folder import MIRROR_FOLDER
from spam_model.store.history.schema import HistoryRow
from spam_model.store.mirror.following import FOLLOWERS
from spam_model.store.mirror.mirror import Mirror
from spam_model.store.opening import left_behind
from spam_model.store.ownership import create_folder

FIRST_LOOK_SECONDS = 3
"""A server that has a mirror waits no longer for the database before it serves."""
STOCK_SECONDS = 0.5
MAX_STOCK_SHARE = 0.05
"""Of the time. Listing a long outbox takes a while."""
LAST_DELIVERY_SECONDS = 3
MIN_LIFE_SECONDS = 1

log = logging.getLogger(__name__)


def first_look(settings: Settings, afresh: bool = False) -> list[HistoryRow]:
    """Bring the mirror up to date if that can be done, and return the site's latest verdicts."""
    state, began = settings.state_folder, time.time()
    store, mirror = shared_store(settings, BRIEF_WAIT_SECONDS), Mirror(state)
    for name in FOLLOWERS if afresh else ():
        mirror.forget(name)
    if has_copy := mirror.is_complete:
        store.database.give_up = time.monotonic() + FIRST_LOOK_SECONDS
    followed, verdicts = Freshness.read(state).followed if has_copy else {}, []
    try:
        mirror.drop_damaged_model()
        mirror.follow_all(store)
        followed = dict.fromkeys(FOLLOWERS, began)
        verdicts = store.history.find(WINDOW_MESSAGES)
    except PostsiftError as error:
        if isinstance(error, StoreDamaged) and not afresh:
            return first_look(settings, afresh=True)
        what = "this server's mirror" if has_copy else "the starter, and with nothing learned"
        log.warning("starting from %s: %s", what, error)
    finally:
        store.database.hang_up()
    with suppress(OSError):  # the courier says so
        Freshness(followed, {}, []).write(state)
    if advice := left_behind(state):
        log.warning("%s", advice)
    return verdicts


class Courier(Child):
    def __init__(self) -> None:
        self._forked_at = 0.0

    def tend(self, settings: Settings) -> None:
        """Fork one if none runs. That may raise OSError."""
        if (status := self.reap()) is not None:
            log.error("the courier ended with status %d; starting another", status)
        if not self.pid and time.monotonic() - self._forked_at > MIN_LIFE_SECONDS:
            self._forked_at = time.monotonic()
            self.fork(partial(_be_courier, settings))

    def stop(self) -> None:
        """After the workers, so that their last writes go out too."""
        if self.pid:
            os.kill(self.pid, signal.SIGTERM)
            deadline = time.monotonic() + LAST_DELIVERY_SECONDS + 1
            while time.monotonic() < deadline and self.reap() is None:
                time.sleep(0.02)
        self.dismiss()

    def dismiss(self) -> None:
        """It may be killed at any time: the next one begins where it ended."""
        if self.pid:
            self.kill()
            self._forked_at = 0.0


def _be_courier(settings: Settings, supervisor: int) -> NoReturn:
    def goes_on(seconds: float) -> bool:
        return not signal.sigtimedwait([signal.SIGTERM], seconds) and os.getppid() == supervisor

    try:
        gc.freeze()
        # Copies would keep the daemon's ports bound, and its workers from noticing its end.
        close_inherited()
        create_folder(folder := settings.state_folder / MIRROR_FOLDER)
        lock = os.open(folder, os.O_RDONLY)
        while not _lock(lock):  # two daemons on one state folder need one courier
            if not goes_on(STOCK_SECONDS / 5):
                os._exit(0)
        rounds, taking_stock, took = Rounds(settings), Chore("`status` is out of date"), 0.0
        rounds.start()
        while goes_on(max(STOCK_SECONDS, took / MAX_STOCK_SHARE)):
            began = time.thread_time()
            with taking_stock:
                rounds.take_stock()
            took = time.thread_time() - began
        deadline = time.monotonic() + LAST_DELIVERY_SECONDS
        with taking_stock:
            while rounds.take_stock() and time.monotonic() < deadline:
                time.sleep(0.05)
        rounds.leave()
        os._exit(0)
    except BaseException:
        log.exception("the courier failed")
    os._exit(1)


def _lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
