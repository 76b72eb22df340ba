"""A worker's part in the quarantine: the only place where mail waits for the store.

The writing is done in a thread, and messages that arrive meanwhile share the next commit. One that
is not on disk in time is delivered, and may then be in the quarantine as well.
"""

import asyncio
import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from milter.config.networks import parse_ip
from milter.config.settings import Settings
from milter.config.stores import daemon_store
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import unjudged
from milter.pipeline.keeping import Keeper
from milter.pipeline.received import received_header
from milter.pipeline.verdict import Verdict
from milter.records.chore import Chore
from milter.records.rows import verdict_row
from spam_model.addressing.addresses import is_plain_address
from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.quarantine.messages import KeptMessage

LOCK_WAIT_SECONDS = 3
MAX_WAIT_SECONDS = 8
"""Postfix gives the milter 15 for outgoing mail."""
BATCH_BYTES = 8 << 20
EXPIRY_SECONDS = 3600
QUARANTINE_IS_FULL = "it is full. Delete some, or raise max_quarantine_bytes."

log = logging.getLogger(__name__)


class _Arrival(NamedTuple):
    raw: bytes
    envelope: Envelope
    verdict: Verdict
    is_kept: Future[bool]


class QuarantineKeeper(Keeper):
    def __init__(self, settings: Settings, model: str) -> None:
        self._settings = settings
        self._model = model
        self._store = daemon_store(settings, LOCK_WAIT_SECONDS)
        self._arrivals: deque[_Arrival] = deque()
        self._writer = ThreadPoolExecutor(1, "quarantine")
        self._reader = ThreadPoolExecutor(1, "passes")
        self._keeping = Chore("mail for the quarantine is delivered instead")
        self._checking = Chore("released mail may be filtered again")

    async def keep(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> bool:
        if not _can_be_sent_again(envelope):
            log.warning("id=%s is not kept, since its envelope could not be repeated", envelope.id)
            return False
        self._arrivals.append(arrival := _Arrival(raw, envelope, verdict, Future()))
        self._writer.submit(self._write)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(arrival.is_kept), MAX_WAIT_SECONDS)
        except TimeoutError:
            log.warning("id=%s is delivered, since the quarantine's disk is slow", envelope.id)
            with suppress(ValueError):
                self._arrivals.remove(arrival)
            return False

    async def honours(self, id_: str, token: str, envelope: Envelope) -> bool:
        with self._checking:
            asked = self._reader.submit(self._store.passes.holds, id_, token, envelope.recipients)
            return await asyncio.wait_for(asyncio.wrap_future(asked), MAX_WAIT_SECONDS)
        return False

    async def keep_pruned(self) -> None:
        """One worker is enough. It goes on when the quarantine has been turned off."""
        chore = Chore("old mail is not being erased from the quarantine")
        expire = partial(expire_quarantine, self._store, self._settings.quarantine_days)
        await chore.repeat(expire, ThreadPoolExecutor(1, "expiry"), EXPIRY_SECONDS)

    def _write(self) -> None:
        if not (batch := self._next_batch()):
            return
        results = [False] * len(batch)
        with self._keeping:
            most = self._settings.max_quarantine_bytes
            results = self._store.quarantine.add(list(map(self._kept, batch)), most)
            if not all(results):
                raise PostsiftError(QUARANTINE_IS_FULL)
        for arrival, is_kept in zip(batch, results, strict=True):
            arrival.is_kept.set_result(is_kept)

    def _next_batch(self) -> list[_Arrival]:
        batch, size = [], 0
        with suppress(IndexError):
            while size < BATCH_BYTES:
                arrival = self._arrivals.popleft()
                if arrival.is_kept.set_running_or_notify_cancel():
                    batch.append(arrival)
                    size += len(arrival.raw)
        return batch

    def _kept(self, arrival: _Arrival) -> tuple[KeptMessage, bytes]:
        raw, envelope, verdict, _ = arrival
        received = b""
        # Postfix does not show a milter its own header, and a release comes from loopback.
        if parse_ip(envelope.client) and not envelope.outgoing:  # a user's client stays private
            helo, name = envelope.helo.encode(errors="replace"), self._settings.own_name
            received = received_header(envelope.client, helo, name, "SMTP", envelope.id)
        raw = unjudged(raw, verdict, received)
        recipients = list(dict.fromkeys(envelope.recipients))
        row = verdict_row(time.time(), envelope, verdict, "", self._model, with_subject=True)
        row = row._replace(sender=envelope.sender, recipients="\n".join(recipients))
        return KeptMessage(row, recipients, len(raw), envelope.outgoing), raw


def expire_quarantine(store: Store, days: int) -> None:
    if unseen := store.quarantine.expire(days):
        log.warning(
            "%d kept messages have expired that no digest had listed. "
            "Run `postsift quarantine digest` daily.",
            unseen,
        )


def _can_be_sent_again(envelope: Envelope) -> bool:
    """Of an address that was not UTF-8, some bytes have been lost."""
    addresses = (envelope.sender, *envelope.recipients)
    are_sound = all(is_plain_address(each) and "\ufffd" not in each for each in addresses)
    return are_sound and bool(envelope.recipients) and all(envelope.recipients)
