"""The one path from a message's bytes and envelope to its verdict, for every front end.

It never raises. If scoring fails or passes its deadline, the message is accepted with no score.
"""

import asyncio
import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from types import FrameType

from milter.policy import Policy
from milter.verdict import Action, Cause, Envelope, Verdict
from spam_model.reading import read_mail
from spam_model.scorer import Scorer

# A hop to a thread costs as much as scoring a small message, so only large ones take it.
MAX_ON_LOOP_BYTES = 128 << 10
SCORING_THREADS = 2

log = logging.getLogger(__name__)


class _Overdue(BaseException):
    """Not an Exception, so that the reader does not take it for a broken message."""


class Filter:
    """Belongs to a worker's main thread, and takes over its SIGALRM."""

    def __init__(self, scorer: Scorer, policy: Policy, deadline_seconds: float) -> None:
        self._scorer = scorer
        self._policy = policy
        self._deadline_seconds = deadline_seconds
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(SCORING_THREADS, "scoring")
        self._scoring_on_loop = False
        signal.signal(signal.SIGALRM, self._alarm)

    def judge(self, raw: bytes, envelope: Envelope) -> asyncio.Future[Verdict]:
        """For a small message the future is done already, which saves a turn of the loop."""
        exemption = self._policy.exemption(envelope)
        if not exemption and len(raw) > MAX_ON_LOOP_BYTES:
            return self._loop.create_task(self._in_thread(raw, envelope))
        verdict = Verdict(Action.ACCEPT, exemption) if exemption else self._on_loop(raw, envelope)
        future = self._loop.create_future()
        future.set_result(verdict)
        return future

    def _on_loop(self, raw: bytes, envelope: Envelope) -> Verdict:
        try:
            try:
                self._scoring_on_loop = True
                signal.setitimer(signal.ITIMER_REAL, self._deadline_seconds)
                return self._decide(raw, envelope)
            finally:
                self._scoring_on_loop = False
                signal.setitimer(signal.ITIMER_REAL, 0)
        except _Overdue:
            return self._overdue()

    def _alarm(self, _signal: int, _frame: FrameType | None) -> None:
        if self._scoring_on_loop:  # and not just finished
            self._scoring_on_loop = False
            raise _Overdue

    async def _in_thread(self, raw: bytes, envelope: Envelope) -> Verdict:
        try:
            async with asyncio.timeout(self._deadline_seconds):
                return await self._loop.run_in_executor(self._threads, self._decide, raw, envelope)
        except TimeoutError:
            return self._overdue()

    def _overdue(self) -> Verdict:
        return Verdict(Action.ACCEPT, Cause.DEADLINE, seconds=self._deadline_seconds)

    def _decide(self, raw: bytes, envelope: Envelope) -> Verdict:
        began = time.perf_counter()
        try:
            verdict = self._policy.decide(self._scorer, read_mail(raw), envelope)
        except Exception:
            # A bug of ours says nothing about the message, so it must not hold it back.
            log.exception("scoring failed for id=%s; the message goes on unscored", envelope.id)
            verdict = Verdict(Action.ACCEPT, Cause.SCORING_FAILED)
        verdict.seconds = time.perf_counter() - began
        return verdict
