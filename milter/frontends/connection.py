"""The socket side of the milter and spamd: limits, time-outs and the wait for a verdict.

A peer that breaks its protocol loses its own connection, and nothing else happens.
"""

import asyncio
import logging
import math
import time
from abc import ABC, abstractmethod
from typing import cast

from milter.frontends import Services
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict

FAIR_READ_BYTES = 128 << 10

log = logging.getLogger(__name__)


class SessionConnection(asyncio.Protocol, ABC):
    transport: asyncio.Transport
    deadline = math.inf
    _held_bytes = 0
    _judging = False

    def __init__(self, services: Services) -> None:
        self.services = services

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.deadline = time.monotonic() + self.services.settings.idle_seconds
        if not self.services.connections.admit(self):
            log.warning("refused a connection: max_connections is reached")
            self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.services.connections.release(self)
        self.hold(0)

    def data_received(self, data: bytes) -> None:
        if len(data) >= FAIR_READ_BYTES:
            # The loop would read megabytes more from this peer before it looked at the others.
            self.transport.pause_reading()
            asyncio.get_running_loop().call_soon(self.read_on)
        self.receive(data)

    def read_on(self) -> None:
        if not self._judging and not self.transport.is_closing():
            self.transport.resume_reading()

    @abstractmethod
    def receive(self, data: bytes) -> None: ...

    def expire(self) -> None:
        self.transport.abort()

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def answer(self, verdict: Verdict) -> None:
        """Put the verdict on the wire."""

    def record(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> None:
        self.services.recorder.record(envelope, verdict, raw=raw)

    def hold(self, size: int) -> bool:
        """Make this connection's share of the byte budget `size`. False if that does not fit."""
        held = self._held_bytes
        if size < held:
            self.services.budget.give_back(held - size)
        elif size > held and not self.services.budget.take(size - held, held):
            return False
        self._held_bytes = size
        return True

    def filter_message(self, raw: bytes, envelope: Envelope) -> bool:
        """Answer the message. False if that must wait: `resume` is called when it is done."""

        def conclude(future: asyncio.Future[Verdict]) -> None:
            self.answer(future.result())
            self.record(raw, envelope, future.result())

        def conclude_later(future: asyncio.Future[Verdict]) -> None:
            self._judging = False
            self.read_on()
            if not self.transport.is_closing():
                conclude(future)
                self.resume()

        future = self.services.filter.judge(raw, envelope)
        if future.done():
            conclude(future)
            return True
        self._judging = True
        self.deadline = math.inf  # the filter has its own
        self.transport.pause_reading()
        future.add_done_callback(conclude_later)
        return False

    def resume(self) -> None:
        """Go on with any input that came in behind the message."""
        return
