"""The SMTP commands, and a message's way from the client through the filter to the next hop.

Each of MAIL, RCPT and DATA is answered with the next hop's own reply. The only 5xx of ours for
a well-formed message are for spam, a blocked sender and size. None is given after Postfix's queue.
"""

import asyncio
import io
import logging
import math
import re
import ssl
from functools import lru_cache
from typing import assert_never

from milter.frontends import Services
from milter.frontends.smtp import trace
from milter.frontends.smtp.connection import ClientConnection, Commands
from milter.frontends.smtp.forwarding import DECIDING_IDENTITIES, XFORWARD_NAMES, parse_xforward
from milter.frontends.smtp.next_hop import Delivery, Extensions, NextHopError
from milter.frontends.smtp.wire import (
    BLOCK_BYTES,
    DataDecoder,
    Message,
    Reply,
    has_controls,
    is_positive,
    one_line,
    parse_path,
)
from milter.pipeline import headers
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Verdict

MAX_RECIPIENTS = 5000
OFFERED_IF_THE_NEXT_HOP_DOES = (b"8BITMIME", b"SMTPUTF8", b"DSN", b"ENHANCEDSTATUSCODES")

OK = b"250 2.0.0 Ok\r\n"
NO_ROOM = b"452 4.3.1 Too much mail at once, try again later\r\n"
NEXT_HOP_FAILED = b"421 4.4.0 Cannot deliver just now, try again later\r\n"

log = logging.getLogger(__name__)
_QUEUE_ID = re.compile(rb"queued as (\w+)")


class Session(ClientConnection):
    def __init__(
        self, services: Services, delivery: Delivery, hostname: str, tls: ssl.SSLContext | None
    ) -> None:
        commands: Commands = {
            "HELO": self.smtp_HELO, "EHLO": self.smtp_EHLO, "STARTTLS": self.smtp_STARTTLS,
            "XFORWARD": self.smtp_XFORWARD, "MAIL": self.smtp_MAIL, "RCPT": self.smtp_RCPT,
            "DATA": self.smtp_DATA, "RSET": self.smtp_RSET, "VRFY": self.smtp_VRFY,
            "NOOP": self.smtp_NOOP, "QUIT": self.smtp_QUIT,
        }  # fmt: skip
        super().__init__(services, hostname, tls, commands)
        self._delivery = delivery
        self._sender: str | None = None
        self._recipients: list[str] = []
        self._head_start: object = None
        self._held_bytes = 0
        self._size_limit = self.settings.max_message_bytes
        self._finishing = False

    # Greetings

    async def smtp_HELO(self, hostname: str | None) -> None:
        refusal = self._greet(_raw(hostname), extended=False)
        await self.reply(refusal or b"250 %b\r\n" % self.hostname.encode())

    async def smtp_EHLO(self, hostname: str | None) -> None:
        await self.reply(self._greet(_raw(hostname), extended=True) or await self._offer())

    def _greet(self, name: bytes, extended: bool) -> Reply | None:
        """Returns the refusal, if there is one."""
        if not name or has_controls(name):
            return b"501 5.5.4 Give your host name\r\n"
        self.start_afresh()
        self.client.helo, self.client.extended = name, extended
        return None

    async def _offer(self) -> Reply:
        theirs = Extensions()
        if self.client.address:
            self.wait_for_next_hop()
            theirs = await self._delivery.extensions(self.client)
        if theirs.size_limit:
            self._size_limit = min(self.settings.max_message_bytes, theirs.size_limit)
        # After the queue, Postfix would bounce a message that is larger than we offer.
        size = 0 if self.settings.after_queue else self._size_limit
        starttls = bool(self.tls_context) and not self.encrypted
        return _ehlo_reply(self.hostname, theirs.keywords, size, starttls, self._may_forward)

    async def smtp_STARTTLS(self, arg: str) -> None:
        if self.encrypted or self._sender is not None:
            return await self.reply(b"503 5.5.1 Not now\r\n")
        await super().smtp_STARTTLS(arg)
        if self.encrypted:  # RFC 3207, 4.2: forget what was said in the clear
            self.start_afresh()
            self.client.helo = b""
        return None

    @property
    def _may_forward(self) -> bool:
        # In front of Postfix, no client is Postfix.
        return self.from_postfix and self.settings.relay_identity not in DECIDING_IDENTITIES

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if not self._may_forward:
            await self.reply(b"550 5.7.0 Not allowed\r\n")
        elif self._sender is not None:
            await self.reply(b"503 5.5.1 A message is under way\r\n")
        elif attributes := parse_xforward(_raw(arg)):
            self.client.forwarded |= attributes
            await self.reply(OK)
        else:
            await self.reply(b"501 5.5.4 Syntax: XFORWARD name=value ...\r\n")

    # The transaction

    async def smtp_MAIL(self, arg: str | None) -> None:
        await self.reply(await self._mail(_raw(arg)))

    async def smtp_RCPT(self, arg: str | None) -> None:
        await self.reply(await self._rcpt(_raw(arg)))

    async def smtp_DATA(self, arg: str | None) -> None:
        if not self._recipients:
            return await self.reply(b"503 5.5.1 No valid recipients\r\n")
        await self.reply(b"354 End data with <CR><LF>.<CR><LF>\r\n")
        self.restart_message_clock()
        message = io.BytesIO()
        reply = await self._receive(message) or await self._filter_and_deliver(message)
        self._let_go()
        self.restart_message_clock()
        await self.reply(reply)
        return self._end_transaction()  # only now, or a shutdown could come before the reply

    async def smtp_RSET(self, arg: str | None) -> None:
        self._end_transaction()
        await self.reply(OK)

    async def smtp_VRFY(self, arg: str | None) -> None:
        await self.reply(b"252 2.0.0 Send some mail and see\r\n")

    async def _mail(self, argument: bytes) -> Reply:
        if self._finishing or not self.client.address:
            return b"421 4.3.2 Not taking mail, try again later\r\n"
        if not self.client.helo:
            return b"503 5.5.1 Say EHLO first\r\n"
        if self._sender is not None:
            return b"503 5.5.1 A message is under way\r\n"
        if not (sender := parse_path(b"FROM", argument, accepted=bool(self.client.forwarded))):
            return b"501 5.5.4 Syntax: MAIL FROM:<address>\r\n"
        if sender.size > self._size_limit:
            return self._too_large()
        self.wait_for_next_hop()
        reply = await self._delivery.mail(self.client, sender)
        if is_positive(reply):
            self._sender = sender.address
        return reply

    async def _rcpt(self, argument: bytes) -> Reply:
        if self._sender is None:
            return b"503 5.5.1 Say MAIL first\r\n"
        recipient = parse_path(b"TO", argument, accepted=bool(self.client.forwarded))
        if not recipient or not recipient.address:
            return b"501 5.5.4 Syntax: RCPT TO:<address>\r\n"
        if len(self._recipients) >= MAX_RECIPIENTS:
            return b"452 4.5.3 Too many recipients\r\n"
        if refusal := self._screen(recipient.address):
            return f"{refusal}\r\n".encode()
        if not self._hold(len(argument)):
            return NO_ROOM
        self.wait_for_next_hop()
        reply = await self._delivery.rcpt(recipient)
        if is_positive(reply):
            self._recipients.append(recipient.address)
            # From Postfix the message follows at once, and only then shows whether it is outgoing.
            if len(self._recipients) == 1 and not self.client.forwarded:
                self.services.filter.anticipate(early := self._envelope(b""))
                self._head_start = early.head_start
        return reply

    def _screen(self, recipient: str) -> str:
        # Behind Postfix it may be outgoing mail, and speed_adjust takes all recipients or none.
        if self.client.forwarded or not self.services.filter.screens_recipients:
            return ""
        return self.services.screen(self._envelope(b""), recipient)

    async def _receive(self, message: io.BytesIO) -> Reply | None:
        """Read to the final dot. Returns the refusal, if the message could not be kept."""
        decoder, size, kept = DataDecoder(), 0, True
        while decoder.rest is None:
            piece = decoder.feed(await self.read_block())
            size += len(piece)
            if kept := kept and size <= self._size_limit and self._hold(len(piece)):
                message.write(piece)
            else:
                message.close()
                self._let_go()
        self.unread(decoder.rest)
        if size > self._size_limit:
            return self._too_large()
        if not kept:
            log.warning("deferred a message from %s: max_held_bytes is used up", self.client.origin)
            return NO_ROOM
        return None

    async def _filter_and_deliver(self, message: io.BytesIO) -> Reply:
        raw = message.getvalue()  # shares the buffer
        message.close()
        envelope = self._envelope(raw)
        self.allow(math.inf)  # the filter has a deadline of its own
        verdict = await self.services.filter.judge(raw, envelope)
        reply = NEXT_HOP_FAILED
        try:
            match verdict.action:
                case Action.REJECT:
                    reply = f"{envelope.rejection}\r\n".encode()
                case Action.DEFER:
                    reply = f"{envelope.deferral}\r\n".encode()
                case Action.QUARANTINE:
                    reply = f"250 2.0.0 Ok: id {envelope.id}\r\n".encode()
                case Action.ACCEPT | Action.TAG:
                    reply = await self._deliver(raw, envelope, verdict)
                case _:
                    assert_never(verdict.action)
        finally:
            self.services.recorder.record(envelope, verdict, one_line(reply), raw)
        return reply

    async def _deliver(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> Reply:
        received = trace.received(self.client, self.hostname, self.encrypted, envelope.id)
        if headers.is_slow_to_rewrite(raw):
            edited = await asyncio.to_thread(_edit, raw, verdict, received)
        else:
            edited = _edit(raw, verdict, received)
        self.wait_for_next_hop()
        reply = await self._delivery.data(edited)
        if queued := _QUEUE_ID.search(reply):
            envelope.queue_id = queued[1].decode()
        return reply

    def _envelope(self, raw: bytes) -> Envelope:
        client = self.client
        outgoing = trace.is_outgoing(raw, client, self._after_queue)
        return Envelope(
            "smtp",
            client.origin,
            self._sender or "",
            self._recipients,
            helo=client.origin_helo,
            client_name=client.origin_name,
            login=trace.login(raw, client) if outgoing else "",
            outgoing=outgoing,
            may_reject=not self._after_queue,
            queue_id=client.queue_id,
            head_start=self._head_start,
        )

    @property
    def _after_queue(self) -> bool:
        return self.settings.after_queue or bool(self.client.queue_id)

    def _too_large(self) -> Reply:
        log.warning("a message from %s is over %d bytes", self.client.origin, self._size_limit)
        # A 5xx would bounce it. It waits in the queue until the limit has been raised.
        code = b"452 4.3.4" if self._after_queue else b"552 5.3.4"
        return b"%b Message is larger than %d bytes\r\n" % (code, self._size_limit)

    def _end_transaction(self) -> None:
        self._delivery.reset()
        self._sender, self._recipients, self._head_start = None, [], None
        self.client.forwarded = {}
        self._let_go()

    # The next hop

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, NextHopError):
            self._log_next_hop(str(error))
            return one_line(NEXT_HOP_FAILED)
        return await super().handle_exception(error)

    def _log_next_hop(self, trouble: str) -> None:
        log.warning("next hop %s: %s", self.settings.relay or self.settings.deliver_to, trouble)

    # Limits, and the end

    def _hold(self, size: int) -> bool:
        if taken := self.services.budget.take(size, self._held_bytes):
            self._held_bytes += size
        return taken

    def _let_go(self) -> None:
        self.services.budget.give_back(self._held_bytes)
        self._held_bytes = 0

    def expire(self) -> None:
        if self.waiting_for_next_hop:
            self._log_next_hop(f"no reply in {self.settings.relay_seconds:g} seconds")
            self.waiting_for_next_hop = False
        super().expire()

    def finish(self) -> None:
        self._finishing = True
        if self._sender is None and not self.waiting_for_next_hop:
            super().finish()

    def start_afresh(self) -> None:
        if self.waiting_for_next_hop:  # most clients wait less long than relay_seconds
            self._log_next_hop(f"no reply yet when the session with {self.client.address} ended")
        self._delivery.close()
        self._end_transaction()


def _edit(raw: bytes, verdict: Verdict, received: bytes) -> Message:
    cut = headers.body_start(raw) + BLOCK_BYTES
    return headers.rewrite(raw[:cut], verdict, received), memoryview(raw)[cut:]


@lru_cache(maxsize=16)
def _ehlo_reply(
    hostname: str, theirs: frozenset[bytes], size: int, starttls: bool, xforward: bool
) -> Reply:
    lines = [hostname.encode(), b"PIPELINING"]
    lines += [keyword for keyword in OFFERED_IF_THE_NEXT_HOP_DOES if keyword in theirs]
    if size and b"SIZE" in theirs:
        lines.append(b"SIZE %d" % size)
    if starttls:
        lines.append(b"STARTTLS")
    if xforward:
        lines.append(b"XFORWARD " + XFORWARD_NAMES)
    return b"250-%b\r\n250 %b\r\n" % (b"\r\n250-".join(lines[:-1]), lines[-1])


def _raw(argument: str | None) -> bytes:
    """Undo aiosmtpd's decoding."""
    return (argument or "").encode(errors="surrogateescape")
