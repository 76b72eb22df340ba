"""Runs the pipeline in a worker, for every front end, so that no message holds up the others.

It never raises. If a stage fails or passes its deadline, the message is accepted with no score.
A stage that computes is ended by SIGALRM, and one that waits by the event loop's clock.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from types import FrameType
from typing import TypeVar

from milter.config.networks import in_networks
from milter.pipeline.checking import LookedUp, Pending
from milter.pipeline.envelope import Envelope, new_id
from milter.pipeline.headers import first_value, is_piped_on, is_redirected
from milter.pipeline.keeping import Keeper, claimed_pass
from milter.pipeline.reading_process import ReadingProcess
from milter.pipeline.received import trace_back
from milter.pipeline.stages import Pipeline
from milter.pipeline.tickets import Tickets
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.reading import read_unopened
from spam_model.reading.mail import Mail

# The trip to another process costs as much as reading a small message, so only large ones take
# it. What comes back is bounded, and is scored on the loop like the rest.
MAX_ON_LOOP_BYTES = 160 << 10
MAX_ON_LOOP_SECONDS = 0.008
"""A small message that takes longer to read makes the trip too, and is read the same there.
So does one with a document or a picture, since opening that means waiting."""
MAX_OUTGOING_SECONDS = 1.0
"""How long outgoing mail waits for that process, its turn included. Nothing rests on its score."""
DURING_SMTP = ("smtp", "milter")
"""spamd needs no ticket: it is asked for one user, and its caller may not add our headers."""

Result = TypeVar("Result")
Outcome = Verdict | Awaitable[Verdict]

log = logging.getLogger(__name__)


class _Overdue(BaseException):
    """Not an Exception, so that the reader does not take it for a broken message."""


class Filter:
    """Belongs to a worker's main thread, and takes over its SIGALRM."""

    def __init__(
        self,
        pipeline: Pipeline,
        reader: ReadingProcess,
        deadline_seconds: float,
        tickets: Tickets | None = None,
        keeper: Keeper | None = None,
    ) -> None:
        """With `tickets`, mail that is scored during SMTP gets one."""
        self._tickets = tickets
        self._keeper = keeper or Keeper()
        self._pipeline = pipeline
        self._reader = reader
        self._deadline_seconds = deadline_seconds
        self._loop = asyncio.get_running_loop()
        self._timed = False
        signal.signal(signal.SIGALRM, self._alarm)

    def anticipate(self, envelope: Envelope) -> None:
        """A front end calls this when it has the envelope, and the message is yet to come."""
        if self._is_direct(envelope):
            with suppress(Exception):  # `judge` meets it again, and logs it
                self._pipeline.checks.lookups.anticipate(envelope)

    @property
    def screens_recipients(self) -> bool:
        """Whether `screen` could refuse any just now."""
        return self._pipeline.policy.refuses_blocked and self._pipeline.checks.orders.has_blocks()

    def screen(self, envelope: Envelope, recipient: str) -> tuple[Envelope, Verdict] | None:
        """At RCPT: the refusal of a blocked sender, with an envelope of its own for the records."""
        with suppress(Exception):  # as above
            if self._is_direct(envelope):
                block = self._pipeline.checks.orders.block_of(envelope, recipient)
                if verdict := block and self._pipeline.policy.refusal(envelope, recipient, block):
                    return replace(envelope, recipients=[recipient], id=new_id()), verdict
        return None

    def _is_direct(self, envelope: Envelope) -> bool:
        """Whether the message is to be filtered, as one from the envelope's own client."""
        is_relayed = in_networks(envelope.client, self._pipeline.checks.relays)
        return not (envelope.outgoing or is_relayed or self._pipeline.policy.exemption(envelope))

    def judge(self, raw: bytes, envelope: Envelope) -> asyncio.Future[Verdict]:
        """With nothing to wait for, the future is done already, which saves a turn of the loop."""
        began = time.perf_counter()
        try:
            claim = claimed_pass(raw) if envelope.front_end in DURING_SMTP else None
            outcome = self._let_by(raw, envelope, *claim) if claim else self._read(raw, envelope)
        except (_Overdue, Exception) as error:
            outcome = _unscored(error, envelope)
        if not isinstance(outcome, Verdict) or outcome.action is Action.QUARANTINE:
            return self._loop.create_task(self._finish(outcome, raw, envelope, began))
        future = self._loop.create_future()
        future.set_result(self._completed(outcome, raw, envelope, began))
        return future

    async def _finish(
        self, outcome: Outcome, raw: bytes, envelope: Envelope, began: float
    ) -> Verdict:
        try:
            verdict = await _settled(outcome)
        except (_Overdue, Exception) as error:
            verdict = _unscored(error, envelope)
        is_to_keep = verdict.action is Action.QUARANTINE
        if is_to_keep and not await self._keeper.keep(raw, envelope, verdict):
            verdict.deliver_instead(Cause.QUARANTINE_FAILED)
        return self._completed(verdict, raw, envelope, began)

    def _completed(self, verdict: Verdict, raw: bytes, envelope: Envelope, began: float) -> Verdict:
        checks = self._pipeline.checks
        if envelope.findings is None:
            verdict.stamp = verdict.stamp or checks.lookups.blank_stamp
        try:
            if verdict.score is None:
                verdict.subject = first_value(raw, b"subject")
                verdict.message_id = first_value(raw, b"message-id")
            if envelope.outgoing and verdict.cause is not Cause.RELEASED:
                verdict.keeps_headers = _has_been_delivered(raw, envelope)
                checks.people.note_outgoing(raw, envelope, verdict)
            elif envelope.has_header_flood and not verdict.keeps_headers:
                self._pipeline.policy.tag_flood(envelope, verdict)  # with no ticket to undo that
            elif self._tickets and envelope.front_end in DURING_SMTP and verdict.score is not None:
                verdict.ticket = self._tickets.issue(raw, envelope, verdict)
        except Exception:
            log.exception("a step after scoring failed for id=%s; its verdict stands", envelope.id)
        verdict.seconds = time.perf_counter() - began
        return verdict

    async def _let_by(self, raw: bytes, envelope: Envelope, id_: str, token: str) -> Verdict:
        if not await self._keeper.honours(id_, token, envelope):
            return await _settled(self._read(raw, envelope))
        envelope.id = id_
        return Verdict(Action.ACCEPT, Cause.RELEASED, keeps_headers=True)

    def _read(self, raw: bytes, envelope: Envelope) -> Outcome:
        if not envelope.outgoing:
            trace_back(raw, envelope, self._pipeline.checks.relays)
        elif not self._pipeline.checks.people.may_send(envelope):
            return Verdict(Action.DEFER, Cause.OUTGOING_LIMIT)
        elif _is_from_sendmail(envelope) and is_redirected(raw):
            envelope.may_keep = False
        if exemption := self._pipeline.policy.exemption(envelope):
            return Verdict(Action.ACCEPT, exemption)
        mail = None
        if len(raw) <= MAX_ON_LOOP_BYTES:
            with suppress(_Overdue, Exception):  # the reading process also deals with any fault
                mail = self._within(MAX_ON_LOOP_SECONDS, read_unopened, raw)
        if mail is None or mail.has_files_to_open:
            return self._read_apart(raw, envelope)
        return self._within(self._deadline_seconds, self._check, raw, mail, envelope)

    async def _read_apart(self, raw: bytes, envelope: Envelope) -> Verdict:
        reading = self._reader.read(raw, self._deadline_seconds)
        if envelope.outgoing:
            mail = await asyncio.wait_for(reading, MAX_OUTGOING_SECONDS)
        else:  # shielded, or each client that hangs up would cost a new reading process
            mail = await asyncio.shield(reading)
        return await _settled(
            self._within(self._deadline_seconds, self._check, raw, mail, envelope)
        )

    def _check(self, raw: bytes, mail: Mail, envelope: Envelope) -> Outcome:
        if envelope.findings is not None:
            return self._pipeline.decide(mail, envelope, LookedUp())
        found = self._pipeline.checks.lookups.look_up(raw, mail, envelope)
        if isinstance(found, LookedUp):
            return self._pipeline.decide(mail, envelope, found)
        return self._decide_later(mail, envelope, found)

    async def _decide_later(self, mail: Mail, envelope: Envelope, pending: Pending) -> Verdict:
        found = await pending
        return self._within(self._deadline_seconds, self._pipeline.decide, mail, envelope, found)

    def _within(self, seconds: float, work: Callable[..., Result], *arguments: object) -> Result:
        """Raises _Overdue."""
        try:
            self._timed = True
            signal.setitimer(signal.ITIMER_REAL, seconds)
            return work(*arguments)
        finally:
            self._timed = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _alarm(self, _signal: int, _frame: FrameType | None) -> None:
        if self._timed:  # and not just finished
            self._timed = False
            raise _Overdue


async def _settled(outcome: Outcome) -> Verdict:
    return outcome if isinstance(outcome, Verdict) else await outcome


def _is_from_sendmail(envelope: Envelope) -> bool:
    """Of outgoing mail."""
    return envelope.front_end == "milter" and not envelope.login


def _has_been_delivered(raw: bytes, envelope: Envelope) -> bool:
    """Whether outgoing mail is inbound mail that a user's Sieve script or program sends on."""
    return _is_from_sendmail(envelope) and (is_redirected(raw) or is_piped_on(raw))


def _unscored(error: BaseException, envelope: Envelope) -> Verdict:
    cause = Cause.DEADLINE
    if not isinstance(error, _Overdue | TimeoutError):
        # A bug of ours says nothing about the message, so it must not hold it back.
        cause = Cause.SCORING_FAILED
        log.error(
            "scoring failed for id=%s; the message goes on unscored", envelope.id, exc_info=error
        )
    return Verdict(Action.ACCEPT, Cause.OUTGOING if envelope.outgoing else cause)
