"""One connection from Postfix to the milter. If it breaks, milter_default_action applies."""

import logging
import time

from milter.frontends import Services
from milter.frontends.connection import SessionConnection
from milter.frontends.milter.session import MilterError, MilterSession
from milter.pipeline.verdict import Verdict

# Postfix keeps back the commands that need no answer until DATA, so a connection that looks
# idle to us may be in the middle of a message. A stopping daemon gives it this long to speak.
STOP_GRACE_SECONDS = 2.0

log = logging.getLogger(__name__)


class MilterConnection(SessionConnection):
    _stopping = False

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._session = MilterSession(
            services.settings.max_message_bytes,
            services.filter.anticipate,
            services.screen if services.filter.screens_recipients else None,
        )
        self._heard_at = time.monotonic()

    def receive(self, data: bytes) -> None:
        self._session.receive(data)
        self.resume()

    def resume(self) -> None:
        session = self._session
        try:
            while message := session.next_message():
                if not self._make_room(len(message[0])):
                    session.defer()
                elif not self.filter_message(*message):
                    return
        except MilterError as error:
            log.warning("closed a milter connection: %s", error)
            self.transport.abort()
            return
        if output := session.take_output():
            self.transport.write(output)
        if session.ended:
            self.transport.close()
            return
        if not self._make_room(session.held_bytes):
            session.drop_message()
            self.hold(0)
        self._heard_at = time.monotonic()
        self.deadline = self._heard_at + self.services.settings.idle_seconds
        if session.is_between_packets:
            # Postfix says nothing while it receives a message, however slowly that arrives.
            self.deadline += self.services.settings.message_seconds

    def _make_room(self, size: int) -> bool:
        if not (fits := self.hold(size)):
            log.warning("deferring a message: max_held_bytes is reached")
        return fits

    def answer(self, verdict: Verdict) -> None:
        self._session.answer(verdict)
        self._session.ended |= self._stopping
        self.transport.write(self._session.take_output())

    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.read_on()

    def finish(self) -> None:
        self._stopping = True
        if not self._session.in_message and time.monotonic() - self._heard_at > STOP_GRACE_SECONDS:
            self.transport.close()
