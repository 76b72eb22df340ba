"""A worker's part in learning: it follows the store, and records what TELL is told.

The store can be locked for a long time, so all of this runs in threads and mail never waits.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from milter.records.chore import Chore
from spam_model.learning.learner import Label, Learner
from spam_model.scorer import Scorer
from spam_model.store.database import StoreLocked

REFRESH_SECONDS = 0.5
CATCH_UP_SECONDS = 5.0
USUAL_LOCK_SECONDS = 10.0


class Learning:
    def __init__(self, scorer: Scorer, learner: Learner) -> None:
        self._scorer = scorer
        self._learner = learner
        # The store takes one writer at a time, and a queue of them must not delay the reader.
        self._writer = ThreadPoolExecutor(1, "learning")
        self._reader = ThreadPoolExecutor(1, "following")
        self._refreshed = time.monotonic()

    async def tell(self, raw: bytes, label: str, user: str) -> bool:
        """Record a user's word, and say whether it was news. Raises PostsiftError."""
        work = self._writer.submit(self._learner.learn, [raw], Label(label), user)
        (outcome,) = await asyncio.wrap_future(work)
        await asyncio.wrap_future(self._reader.submit(self._refresh))
        return outcome.changed

    async def follow(self) -> NoReturn:
        """Pick up the corrections that any process makes."""
        chore = Chore("new corrections are not in use")
        await _repeat(self._refresh, self._reader, REFRESH_SECONDS, chore)

    async def keep_fitted(self) -> NoReturn:
        """Fit the corrections to the model in use, and expire old ones. One worker is enough."""
        chore = Chore("corrections are not fitted to the model in use")
        await _repeat(self._learner.catch_up, self._writer, CATCH_UP_SECONDS, chore)

    def _refresh(self) -> None:
        """Every commit locks the store for a moment, so only a long lock is trouble."""
        try:
            self._scorer.refresh()
            self._refreshed = time.monotonic()
        except StoreLocked:
            if time.monotonic() - self._refreshed > USUAL_LOCK_SECONDS:
                raise


async def _repeat(
    work: Callable[[], None], thread: ThreadPoolExecutor, seconds: float, chore: Chore
) -> NoReturn:
    while True:
        with chore:
            await asyncio.wrap_future(thread.submit(work))
        await asyncio.sleep(seconds)
