"""An SMTP server as the next hop. Its replies to MAIL, RCPT and the message go back unchanged.

So does a refusal of the client itself by the site's own checks. All else that goes wrong, a
refused identity above all, raises NextHopError.

A link is opened at MAIL, not before, so that idle clients tie up none of Postfix's processes.
"""

import asyncio
import re
import time
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache

from milter.config.endpoints import TcpAddress
from milter.frontends.smtp import host_names
from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.forwarding import (
    DECIDING_IDENTITIES,
    XFORWARD_NAMES,
    helo_name,
    proxy_header,
    xclient_command,
    xforward_commands,
)
from milter.frontends.smtp.host_names import UNAVAILABLE
from milter.frontends.smtp.link import Link
from milter.frontends.smtp.next_hop import Extensions, NextHopError
from milter.frontends.smtp.wire import MailPath, Message, Reply, is_positive, one_line

SPARE_LINK_SECONDS = 1.0
EXTENSIONS_SECONDS = 60.0
DNS_THREADS = 32

# With smtpd_delay_reject = no, the site's checks answer the greeting and EHLO instead of RCPT.
_CLIENT_REJECTED = re.compile(rb"554[ -]5\.7\.")
_HELO_REJECTED = re.compile(rb"5(?!00|02)")  # those two mean that EHLO itself is unknown
_UNKNOWN_CLIENT = ClientInfo(forwarded=dict.fromkeys(XFORWARD_NAMES.split(), UNAVAILABLE))


class _ClientRejectedError(NextHopError):
    def __init__(self, reply: Reply) -> None:
        super().__init__(f"it rejected the client with: {one_line(reply)}")
        self.reply = reply


class Relay:
    """What one worker's sessions share: what the next hop offers, and spare links to it."""

    def __init__(self, address: TcpAddress, identity: str | None, hostname: str) -> None:
        self.identity = identity
        self.shares_links = identity not in DECIDING_IDENTITIES
        self._extensions = Extensions()
        self._extensions_expire = 0.0
        self._address = address
        self._hostname = hostname.encode()
        self._spare: list[Link] = []
        self._unused_spares = 0
        """How many, from the start of the list, no session has needed since the last sweep."""
        self._sweeping = False
        self._dns = ThreadPoolExecutor(DNS_THREADS, "dns")

    def delivery(self) -> "RelayDelivery":
        return RelayDelivery(self)

    async def extensions(self, client: ClientInfo) -> Extensions:
        """As of the newest link, since a client says EHLO before it has one of its own."""
        if time.monotonic() >= self._extensions_expire:  # the size limit may have been raised
            with suppress(_ClientRejectedError):  # which the client learns at MAIL
                (await self.open_link(client)).close()
        return self._extensions

    async def open_link(self, client: ClientInfo) -> Link:
        """A link that is ready for MAIL, on which Postfix knows who the client is."""
        link = await Link.open(self._address)
        try:
            if self.identity == "proxy":
                greeting = await link.greeting(proxy_header(client))
                _expect(b"220", greeting, "the connection", _CLIENT_REJECTED)
            else:
                _expect(b"220", await link.greeting(b""), "the connection")
                await _say_hello(link, self._hostname)
            if self.identity == "xclient":
                await self._send_xclient(link, client)
            if not self.shares_links:
                await _say_hello(link, helo_name(client), _HELO_REJECTED)
        except BaseException:
            link.close()
            raise
        self._extensions = link.extensions
        self._extensions_expire = time.monotonic() + EXTENSIONS_SECONDS
        return link

    async def _send_xclient(self, link: Link, client: ClientInfo) -> None:
        # Postfix looks up no names after XCLIENT, but its checks need them.
        names = self._dns.submit(host_names.look_up, client.address)
        client.name, reverse_name = await asyncio.wrap_future(names)
        command = xclient_command(client, reverse_name, link.extensions.xclient)
        # After a refusal the link would still work, with our own right to relay.
        reply = await link.command(command)
        _expect(b"220", reply, "XCLIENT (smtpd_authorized_xclient_hosts)", _CLIENT_REJECTED)

    def keep_spare(self, link: Link) -> None:
        self._spare.append(link)
        if not self._sweeping:
            self._sweep()

    def take_spare(self) -> Link | None:
        link = self._spare.pop() if self._spare else None
        self._unused_spares = min(self._unused_spares, len(self._spare))
        return link

    def _sweep(self) -> None:
        for link in self._spare[: self._unused_spares]:
            link.close()
        del self._spare[: self._unused_spares]
        self._unused_spares = len(self._spare)
        self._sweeping = bool(self._spare)
        if self._sweeping:
            asyncio.get_running_loop().call_later(SPARE_LINK_SECONDS, self._sweep)


class RelayDelivery:
    """See next_hop.Delivery."""

    _client: ClientInfo

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._link: Link | None = None
        self._accepted: list[bytes] = []
        """The MAIL and RCPT commands of the message under way."""

    def extensions(self, client: ClientInfo) -> Awaitable[Extensions]:
        return self._relay.extensions(client)

    async def mail(self, client: ClientInfo, sender: MailPath) -> Reply:
        self._client = client
        command = b"MAIL " + sender.raw
        self._link = self._link or self._relay.take_spare()
        if self._link:
            # The next hop may have tired of a link that has been used before.
            try:
                reply = await self._begin(self._link, command)
                if not reply.startswith(b"421"):
                    return reply
            except NextHopError:
                pass
        try:
            return await self._begin(await self._new_link(), command)
        except _ClientRejectedError as rejection:
            return rejection.reply

    def rcpt(self, recipient: MailPath) -> Awaitable[Reply]:
        assert self._link
        return self._add(self._link, b"RCPT " + recipient.raw)

    async def data(self, message: Message) -> Reply:
        link = self._link if self._link and self._link.is_open else await self._start_over()
        reply = await link.command(b"DATA")
        if reply.startswith((b"4", b"5")):
            return reply
        _expect(b"354", reply, "DATA")
        reply = _final(await link.send_message(message))
        self._accepted.clear()
        if self._relay.shares_links and is_positive(reply):
            self._relay.keep_spare(link)
            self._link = None
        return reply

    def reset(self) -> None:
        if self._accepted:
            self.close()

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._link = None
        self._accepted = []

    async def _new_link(self) -> Link:
        self.close()
        self._link = await self._relay.open_link(self._client)
        return self._link

    async def _begin(self, link: Link, mail_command: bytes) -> Reply:
        if self._relay.identity == "xforward":
            reply = await _send_xforward(link, self._client)
            if reply.startswith(b"501"):
                # Such as an IPv6 address, where inet_protocols = ipv4. It was only for the log.
                reply = await _send_xforward(link, _UNKNOWN_CLIENT)
            setting = "smtpd_authorized_xforward_hosts"
            _expect(b"250", reply, f"XFORWARD ({setting})")
        return await self._add(link, mail_command)

    async def _add(self, link: Link, command: bytes) -> Reply:
        reply = _final(await link.command(command))
        if is_positive(reply):
            self._accepted.append(command)
        return reply

    async def _start_over(self) -> Link:
        """Repeat the envelope on a new link.

        The next hop hears nothing while a message arrives, and Postfix under stress hangs up
        after 10 seconds. Without this, a slow sender would fail on every attempt.
        """
        mail_command, *rcpt_commands = self._accepted
        link = await self._new_link()
        _expect(b"2", await self._begin(link, mail_command), "a sender that it had accepted")
        for command in rcpt_commands:
            _expect(b"2", await self._add(link, command), "a recipient that it had accepted")
        return link


async def _send_xforward(link: Link, client: ClientInfo) -> Reply:
    """Returns the first refusal, or else the last reply."""
    for command in xforward_commands(client, link.extensions.xforward):
        if not is_positive(reply := await link.command(command)):
            break
    return reply


async def _say_hello(link: Link, name: bytes, rejected: re.Pattern[bytes] | None = None) -> None:
    reply = await link.command(b"EHLO " + name)
    _expect(b"250", reply, "EHLO", rejected)
    link.extensions = _read_extensions(reply)


@lru_cache(maxsize=4)
def _read_extensions(reply: Reply) -> Extensions:
    lines = [line[4:].split() for line in reply.upper().splitlines()[1:]]
    offered = {words[0]: tuple(words[1:]) for words in lines if words}
    size = b"".join(offered.get(b"SIZE", ()))
    return Extensions(
        frozenset(offered),
        int(size) if size.isdigit() else 0,
        offered.get(b"XCLIENT", ()),
        offered.get(b"XFORWARD", ()),
    )


def _expect(
    code: bytes, reply: Reply, what: str, rejected: re.Pattern[bytes] | None = None
) -> None:
    """`rejected` matches the replies that are about the client, and not about us."""
    if rejected and rejected.match(reply):
        raise _ClientRejectedError(reply)
    if not reply.startswith(code):
        raise NextHopError(f"it answered {what} with: {one_line(reply)}")


def _final(reply: Reply) -> Reply:
    if reply.startswith(b"3"):
        raise NextHopError(f"it is out of step: {one_line(reply)}")
    return reply
