"""A worker's part in learning: it follows the store, and records what TELL is told.

The store can be locked for a long time, so all of this runs in threads and mail never waits.

A TELL is in full effect when it is answered. In a burst, as when a user moves a folder of mail, it
is only safe in the store's backlog by then, and all of them are learned together afterwards.
"""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from milter.checks import site_config
from milter.config.settings import Settings
from milter.config.stores import daemon_store
from milter.records.chore import Chore
from spam_model.learning.learner import Label, Learner
from spam_model.scorer import Scorer
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store

if TYPE_CHECKING:
    from spam_model.store.mirror.outbox import Lane

REFRESH_SECONDS = 0.5
CATCH_UP_SECONDS = 5.0
FITTING_SECONDS = 2.0
"""A long refit pauses so often, for new corrections and for a change of model."""
USUAL_LOCK_SECONDS = 10.0
BURST_GAP_SECONDS = 1.0
"""A TELL that comes so soon after the same user's last is part of a burst."""
BURST_START_CPU_SECONDS = 0.1
"""A burst is learned one by one until it has cost so much. In a large store, its first one has."""
PAUSE_SECONDS = 0.2
MAX_BACKLOG_SECONDS = 5.0
MIRROR_WAIT_SECONDS = 0.1


class Learning:
    def __init__(self, scorer: Scorer, learner: Learner) -> None:
        self._scorer = scorer
        self._learner = learner
        # The store takes one writer at a time, and a queue of them must not delay the reader.
        self._writer = ThreadPoolExecutor(1, "learning")
        self._reader = ThreadPoolExecutor(1, "following")
        self._refreshed = time.monotonic()
        self._last_told = -math.inf
        self._last_took = 0.0
        """A correction's time is that of its start, so its client's next comes that much later."""
        self._burst_cpu_seconds = 0.0

    async def tell(self, raw: bytes, label: str, user: str) -> bool:
        """Record a user's word, and say whether it was news. Raises PostsiftError."""
        work = self._writer.submit(self._record, raw, Label(label), user)
        is_news, is_learned = await asyncio.wrap_future(work)
        if is_learned:
            await asyncio.wrap_future(self._reader.submit(self._refresh))
        return is_news

    async def follow(self) -> NoReturn:
        """Pick up the corrections that any process makes."""
        chore = Chore("new corrections are not in use")
        await chore.repeat(self._refresh, self._reader, REFRESH_SECONDS)

    async def keep_fitted(self) -> None:
        """Learn the backlog, fit to the model in use, and expire. One worker is enough."""
        fitting = Chore("corrections are not fitted to the model in use")
        taking = Chore("a burst of corrections is not learned yet")
        take_backlog = partial(self._learner.take_backlog, PAUSE_SECONDS, MAX_BACKLOG_SECONDS)
        catch_up = partial(self._learner.catch_up, seconds=FITTING_SECONDS)
        await asyncio.gather(
            fitting.repeat(catch_up, self._writer, CATCH_UP_SECONDS),
            taking.repeat(take_backlog, self._writer, PAUSE_SECONDS),
        )

    def _record(self, raw: bytes, label: Label, user: str) -> tuple[bool, bool]:
        """Whether it was news, and whether it has been learned already."""
        began = time.monotonic()
        if began - self._last_told >= BURST_GAP_SECONDS:
            self._burst_cpu_seconds = 0.0
        is_news = None
        if label is not Label.FORGET:
            # The store tells whose burst it is, since a client's messages go to all workers.
            is_dear = self._burst_cpu_seconds > BURST_START_CPU_SECONDS
            gap = BURST_GAP_SECONDS + self._last_took if is_dear else 0
            is_news = self._learner.postpone(raw, label is Label.SPAM, user, gap)
        if is_learned := is_news is None:
            start = time.thread_time()
            is_news = self._learner.learn([raw], label, user)[0].changed
            self._burst_cpu_seconds += time.thread_time() - start
        self._last_told = time.monotonic()
        self._last_took = self._last_told - began
        return bool(is_news), is_learned

    def _refresh(self) -> None:
        """Every commit locks the store for a moment, so only a long lock is trouble."""
        try:
            self._scorer.refresh()
            self._refreshed = time.monotonic()
        except StoreLocked:
            if time.monotonic() - self._refreshed > USUAL_LOCK_SECONDS:
                raise


class SharedLearning(Learning):
    """With PostgreSQL, a TELL is safe in the outbox when it is answered. The courier learns it."""

    def __init__(self, scorer: Scorer, learner: Learner, lane: "Lane") -> None:
        super().__init__(scorer, learner)
        self._lane = lane

    def _record(self, raw: bytes, label: Label, user: str) -> tuple[bool, bool]:
        is_news = True
        with suppress(StoreLocked):
            is_news = self._learner.is_news(raw, label, user)
        self._lane.put([(raw, label.value, user, time.time())])
        return is_news, False


def worker_learning(settings: Settings, scorer: Scorer, store: Store) -> Learning:
    if not settings.database:
        return Learning(scorer, Learner(store, scorer.model, site_config(settings)))
    from spam_model.store.mirror.outbox import Outbox

    learner = Learner(
        daemon_store(settings, MIRROR_WAIT_SECONDS), scorer.model, site_config(settings)
    )
    return SharedLearning(scorer, learner, Outbox(settings.state_folder).corrections)
