"""One connection from spamc or Exim. It carries one request, and closes after the reply."""

import asyncio
import logging
import math
import time

from milter.frontends import Services
from milter.frontends.connection import SessionConnection
from milter.frontends.spamd import session as spamd
from milter.frontends.spamd.session import Request, SpamdError
from milter.pipeline import headers
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict
from milter.records.log import quoted
from spam_model.errors import PostsiftError

# A stopping daemon gives a client that has just connected this long to begin its request.
STOP_GRACE_SECONDS = 2.0

log = logging.getLogger(__name__)


class SpamdConnection(SessionConnection):
    _request: Request
    _replying: asyncio.Task[None]
    """Held here, since the loop keeps only a weak reference."""
    _begun = False
    _reading = True

    def __init__(self, services: Services, may_tell: bool = False) -> None:
        super().__init__(services)
        self._may_tell = may_tell
        self._session = spamd.SpamdSession(services.settings.max_message_bytes)
        self._opened_at = time.monotonic()

    def receive(self, data: bytes) -> None:
        if not self._reading:
            return
        settings = self.services.settings
        self._begun = True
        self.deadline = min(
            time.monotonic() + settings.idle_seconds, self._opened_at + settings.message_seconds
        )
        try:
            if request := self._session.receive(data):
                self._serve(request)
            else:
                self._hold_or_defer(self._session.held_bytes)
        except SpamdError as error:
            self._refuse(error)

    def eof_received(self) -> bool:
        try:
            if self._reading and (request := self._session.receive_end()):
                self._serve(request)
        except SpamdError as error:
            self._refuse(error)
        return self.deadline == math.inf  # stay open while the reply is being worked out

    def answer(self, verdict: Verdict) -> None:
        if headers.is_slow_to_rewrite(self._request.message):
            self.deadline = math.inf
            self._replying = asyncio.create_task(self._answer_from_thread(verdict))
        else:
            self._reply(spamd.verdict_reply(self._request, verdict))

    async def _answer_from_thread(self, verdict: Verdict) -> None:
        reply = await asyncio.to_thread(spamd.verdict_reply, self._request, verdict)
        if not self.transport.is_closing():
            self._reply(reply)

    def finish(self) -> None:
        if not self._begun and time.monotonic() - self._opened_at > STOP_GRACE_SECONDS:
            self.transport.close()

    def _hold_or_defer(self, size: int) -> None:
        if not self.hold(size):
            raise SpamdError(spamd.EX_TEMPFAIL, "Too much mail at once, try again later")

    def _serve(self, request: Request) -> None:
        self._request, self._reading = request, False
        self._hold_or_defer(len(request.message))
        if request.verb == "PING":
            self._reply(spamd.PONG)
        elif request.verb == "SKIP":
            self._reply(b"")
        else:
            start = request.message[: self.services.settings.max_message_bytes]
            self.serve_message(request, start, request.fields.get("user", ""))

    def serve_message(self, request: Request, start: bytes, user: str) -> None:
        """`start` is as much of the message as is read. Raises SpamdError."""
        if request.verb != "TELL":
            envelope = Envelope(
                "spamd",
                recipients=[user] if user else [],
                knows_sender=False,
                is_from_headers=True,
                is_cut=len(start) >= self.services.settings.max_message_bytes,
                may_reject=False,
                may_keep=False,
            )
            self.filter_message(start, envelope)
        elif not self._may_tell:
            raise SpamdError(spamd.EX_UNAVAILABLE, "TELL is off: see allow_tell and learn_socket")
        elif not user:
            # With no user, a correction would count as the administrator's.
            raise SpamdError(spamd.EX_PROTOCOL, "TELL needs a User header")
        elif label := spamd.correction_asked(request):
            self.deadline = math.inf
            self._replying = asyncio.create_task(self._tell(start, label, user))
        else:
            self._reply(spamd.tell_reply(None, changed=False))

    async def _tell(self, raw: bytes, label: str, user: str) -> None:
        try:
            changed = await self.services.learning.tell(raw, label, user)
        except Exception as error:
            expected = isinstance(error, PostsiftError)
            log.warning("TELL failed: %s", error, exc_info=not expected)
            reply = SpamdError(spamd.EX_TEMPFAIL, "Could not learn it: see the daemon's log").reply
        else:
            log.info("tell=%s user=%s changed=%s", label, quoted(user), str(changed).lower())
            reply = spamd.tell_reply(label, changed)
        if not self.transport.is_closing():
            self._reply(reply)

    def _reply(self, reply: bytes) -> None:
        self.deadline = time.monotonic() + self.services.settings.idle_seconds
        self.transport.write(reply)
        self.transport.close()

    def _refuse(self, error: SpamdError) -> None:
        log.warning("refused a spamd request: %s", error)
        self._reading = False
        self._session = spamd.SpamdSession(0)
        self.hold(0)
        # The client may still be sending. Closing now would reset the connection under the reply.
        self.transport.write(error.reply)
        self.transport.write_eof()
