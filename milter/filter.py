"""The one path from a message's bytes and envelope to its verdict, for every front end.

It never raises. If scoring fails or passes its deadline, the message is accepted with no score.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import TypeVar

from milter.policy import Policy
from milter.reading_process import ReadingProcess
from milter.verdict import Action, Cause, Envelope, Verdict
from spam_model.reading import read_mail
from spam_model.reading.mail import Mail
from spam_model.scorer import Scorer

# The trip to another process costs as much as reading a small message, so only large ones take
# it. What comes back is bounded, and is scored on the loop like the rest.
MAX_ON_LOOP_BYTES = 64 << 10
MAX_ON_LOOP_SECONDS = 0.008
"""A small message that takes longer to read makes the trip too, and is read the same there."""

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class _Overdue(BaseException):
    """Not an Exception, so that the reader does not take it for a broken message."""


class Filter:
    """Belongs to a worker's main thread, and takes over its SIGALRM."""

    def __init__(
        self, scorer: Scorer, policy: Policy, reader: ReadingProcess, deadline_seconds: float
    ) -> None:
        self._scorer = scorer
        self._policy = policy
        self._reader = reader
        self._deadline_seconds = deadline_seconds
        self._loop = asyncio.get_running_loop()
        self._timed = False
        signal.signal(signal.SIGALRM, self._alarm)

    def judge(self, raw: bytes, envelope: Envelope) -> asyncio.Future[Verdict]:
        """For a small message the future is done already, which saves a turn of the loop."""
        if exemption := self._policy.exemption(envelope):
            verdict = Verdict(Action.ACCEPT, exemption)
        else:
            began = time.perf_counter()
            if (mail := self._read_quickly(raw)) is None:
                return self._loop.create_task(self._judge_apart(raw, envelope, began))
            verdict = self._decide(lambda: mail, envelope, began)
        future = self._loop.create_future()
        future.set_result(verdict)
        return future

    def _read_quickly(self, raw: bytes) -> Mail | None:
        """None leaves the message to the reading process, which also deals with any fault."""
        if len(raw) <= MAX_ON_LOOP_BYTES:
            with suppress(_Overdue, Exception):
                return self._within(MAX_ON_LOOP_SECONDS, lambda: read_mail(raw))
        return None

    async def _judge_apart(self, raw: bytes, envelope: Envelope, began: float) -> Verdict:
        reading = self._loop.create_task(self._reader.read(raw, self._deadline_seconds))
        await asyncio.wait([reading])
        return self._decide(reading.result, envelope, began)

    def _decide(self, read: Callable[[], Mail], envelope: Envelope, began: float) -> Verdict:
        try:
            verdict = self._within(
                self._deadline_seconds, lambda: self._policy.decide(self._scorer, read(), envelope)
            )
        except (_Overdue, TimeoutError):
            verdict = Verdict(Action.ACCEPT, Cause.DEADLINE)
        except Exception:
            # A bug of ours says nothing about the message, so it must not hold it back.
            log.exception("scoring failed for id=%s; the message goes on unscored", envelope.id)
            verdict = Verdict(Action.ACCEPT, Cause.SCORING_FAILED)
        verdict.seconds = time.perf_counter() - began
        return verdict

    def _within(self, seconds: float, work: Callable[[], Result]) -> Result:
        """Raises _Overdue."""
        try:
            self._timed = True
            signal.setitimer(signal.ITIMER_REAL, seconds)
            return work()
        finally:
            self._timed = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _alarm(self, _signal: int, _frame: FrameType | None) -> None:
        if self._timed:  # and not just finished
            self._timed = False
            raise _Overdue
