"""The SMTP commands, and a message's way from the client through the filter to the next hop.

Each of MAIL, RCPT and DATA is answered with the next hop's own reply. The only 5xx of ours for
a well-formed message are for spam and for size, and neither is given after Postfix's queue.
"""

import io
import logging
import math
import re
import ssl
from collections.abc import Awaitable
from typing import TypeVar

from milter import headers
from milter.frontends import Services
from milter.frontends.smtp import trace
from milter.frontends.smtp.client import DECIDING_IDENTITIES, XFORWARD_NAMES, parse_xforward
from milter.frontends.smtp.connection import ClientConnection
from milter.frontends.smtp.next_hop import Delivery, NextHopError
from milter.frontends.smtp.wire import (
    BLOCK_BYTES,
    DataDecoder,
    Reply,
    has_controls,
    is_positive,
    one_line,
    parse_path,
)
from milter.verdict import Action, Envelope

MAX_RECIPIENTS = 5000
OFFERED_IF_THE_NEXT_HOP_DOES = (b"8BITMIME", b"SMTPUTF8", b"DSN", b"ENHANCEDSTATUSCODES")

OK = b"250 2.0.0 Ok\r\n"
NO_ROOM = b"452 4.3.1 Too much mail at once, try again later\r\n"
NEXT_HOP_FAILED = b"421 4.4.0 Cannot deliver just now, try again later\r\n"

Result = TypeVar("Result")
log = logging.getLogger(__name__)
_QUEUE_ID = re.compile(rb"queued as (\w+)")


class Session(ClientConnection):
    def __init__(
        self, services: Services, delivery: Delivery, hostname: str, tls: ssl.SSLContext | None
    ) -> None:
        super().__init__(services, hostname, tls)
        self._delivery = delivery
        self._sender: str | None = None
        self._recipients: list[str] = []
        self._held_bytes = 0
        self._size_limit = self.settings.max_message_bytes
        self._waiting_for_next_hop = False
        self._finishing = False

    # Greetings

    async def smtp_HELO(self, hostname: str | None) -> None:
        if await self._greet(hostname, extended=False):
            await self.reply(b"250 %b\r\n" % self.hostname.encode())

    async def smtp_EHLO(self, hostname: str | None) -> None:
        if await self._greet(hostname, extended=True):
            *lines, last = [self.hostname.encode(), *await self._extensions()]
            await self.reply(b"250-%b\r\n250 %b\r\n" % (b"\r\n250-".join(lines), last))

    async def _greet(self, hostname: str | None, extended: bool) -> bool:
        name = _raw(hostname)
        if not name or has_controls(name):
            await self.reply(b"501 5.5.4 Give your host name\r\n")
            return False
        self.start_afresh()
        self.client.helo, self.client.extended = name, extended
        return True

    async def _extensions(self) -> list[bytes]:
        if not self.client.address:
            return [b"PIPELINING"]
        theirs = await self._ask(self._delivery.extensions(self.client))
        their_size = b"".join(theirs.get(b"SIZE", []))
        if their_size.isdigit() and int(their_size):
            self._size_limit = min(self.settings.max_message_bytes, int(their_size))
        offers = [b"PIPELINING", *[k for k in OFFERED_IF_THE_NEXT_HOP_DOES if k in theirs]]
        # After the queue, Postfix would bounce a message that is larger than we offer.
        if b"SIZE" in theirs and not self.settings.after_queue:
            offers.append(b"SIZE %d" % self._size_limit)
        if self.tls_context and not self.encrypted:
            offers.append(b"STARTTLS")
        if self._may_forward:
            offers.append(b"XFORWARD " + XFORWARD_NAMES)
        return offers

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
        await self._answer(await self._mail(_raw(arg)))

    async def smtp_RCPT(self, arg: str | None) -> None:
        await self._answer(await self._rcpt(_raw(arg)))

    async def smtp_DATA(self, arg: str | None) -> None:
        if not self._recipients:
            return await self.reply(b"503 5.5.1 No valid recipients\r\n")
        await self.reply(b"354 End data with <CR><LF>.<CR><LF>\r\n")
        self.restart_message_clock()
        message = io.BytesIO()
        reply = await self._receive(message) or await self._filter_and_deliver(message)
        self._let_go()
        self.restart_message_clock()
        await self._answer(reply)
        return self._end_transaction()  # only now, or a shutdown could come before the reply

    async def smtp_RSET(self, arg: str | None) -> None:
        self._end_transaction()
        await self.reply(OK)

    async def smtp_VRFY(self, arg: str | None) -> None:
        await self.reply(b"252 2.0.0 Send some mail and see\r\n")

    async def smtp_QUIT(self, arg: str | None) -> None:
        await self.leave(b"221 2.0.0 Bye\r\n")

    async def _mail(self, argument: bytes) -> Reply:
        if self._finishing or not self.client.address:
            return b"421 4.3.2 Not taking mail, try again later\r\n"
        if not self.client.helo:
            return b"503 5.5.1 Say EHLO first\r\n"
        if self._sender is not None:
            return b"503 5.5.1 A message is under way\r\n"
        if not (sender := parse_path(b"FROM", argument)):
            return b"501 5.5.4 Syntax: MAIL FROM:<address>\r\n"
        if sender.size > self._size_limit:
            return self._too_large()
        reply = await self._ask(self._delivery.mail(self.client, sender))
        if is_positive(reply):
            self._sender = sender.address
        return reply

    async def _rcpt(self, argument: bytes) -> Reply:
        if self._sender is None:
            return b"503 5.5.1 Say MAIL first\r\n"
        recipient = parse_path(b"TO", argument)
        if not recipient or not recipient.address:
            return b"501 5.5.4 Syntax: RCPT TO:<address>\r\n"
        if len(self._recipients) >= MAX_RECIPIENTS:
            return b"452 4.5.3 Too many recipients\r\n"
        if not self._hold(len(argument)):
            return NO_ROOM
        reply = await self._ask(self._delivery.rcpt(recipient))
        if is_positive(reply):
            self._recipients.append(recipient.address)
        return reply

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
            if verdict.action is Action.REJECT:
                reply = f"{envelope.rejection}\r\n".encode()
            else:
                received = trace.received(self.client, self.hostname, self.encrypted, envelope.id)
                cut = headers.body_start(raw) + BLOCK_BYTES
                edited = headers.rewrite(raw[:cut], verdict, received), memoryview(raw)[cut:]
                reply = await self._ask(self._delivery.data(edited))
                if queued := _QUEUE_ID.search(reply):
                    envelope.queue_id = queued[1].decode()
        finally:
            self.services.journal.record(envelope, verdict, outcome=one_line(reply))
        return reply

    def _envelope(self, raw: bytes) -> Envelope:
        client = self.client
        outgoing = bool(client.forwarded) and (
            client.submitted_locally or trace.sender_logged_in(raw, client.queue_id)
        )
        return Envelope(
            "smtp",
            client.origin,
            self._sender or "",
            self._recipients,
            outgoing=outgoing,
            may_reject=not self._after_queue,
            queue_id=client.queue_id,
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
        self._sender, self._recipients = None, []
        self.client.forwarded = {}
        self._let_go()

    # The next hop

    async def _ask(self, step: Awaitable[Result]) -> Result:
        self.allow(self.settings.relay_seconds)
        self._waiting_for_next_hop = True
        try:
            return await step
        except NextHopError as error:
            self._log_next_hop(str(error))
            await self.leave(NEXT_HOP_FAILED)
        finally:
            self._waiting_for_next_hop = False
            self.wait_for_client()

    async def _answer(self, reply: Reply) -> None:
        self.wait_for_client()
        # RFC 5321, 3.8: a 421 closes the connection.
        await (self.leave if reply.startswith(b"421") else self.reply)(reply)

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
        if self._waiting_for_next_hop:
            self._log_next_hop(f"no reply in {self.settings.relay_seconds:g} seconds")
        super().expire()

    def finish(self) -> None:
        self._finishing = True
        if self._sender is None and not self._waiting_for_next_hop:
            super().finish()

    def start_afresh(self) -> None:
        self._delivery.close()
        self._end_transaction()


def _raw(argument: str | None) -> bytes:
    """Undo aiosmtpd's decoding."""
    return (argument or "").encode(errors="surrogateescape")
