"""A client's connection: who may have one, how long it may last, and how it ends.

aiosmtpd reads the commands, and speaks STARTTLS and the PROXY protocol. Every use of its private
names is in this module, which is why pyproject.toml pins its minor version. Left alone it would
answer our own failures with a permanent 500; here each of them is a 4xx.
"""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, cast

import aiosmtpd.smtp
from aiosmtpd.proxy_protocol import AF, V2_CMD, get_proxy
from aiosmtpd.smtp import SMTP, TLSSetupException

from milter.config.networks import in_networks
from milter.frontends import Services
from milter.frontends.smtp.client_info import ClientInfo, plain_address
from milter.frontends.smtp.wire import BLOCK_BYTES, CRLF, Reply

MAX_COMMAND_BYTES = 2048  # as in Postfix
PROXY_HEADER_SECONDS = 10.0
LAST_REPLY_SECONDS = 1.0
REPLIES_IN_ONE_TURN = 64
THIS_HOST = ("127.0.0.1", "::1")

Commands = dict[str, Callable[[Any], Awaitable[None]]]
"""For each verb, what takes the rest of the line, or None, and replies."""

log = logging.getLogger(__name__)


class _Unused:
    """Stands in for aiosmtpd's hooks, log and timer. The worker watches `deadline` instead."""

    def __dir__(self) -> list[str]:
        return []

    def _ignore(self, *_: object) -> None:
        pass

    debug = info = warning = exception = cancel = _ignore


_UNUSED: Any = _Unused()
# aiosmtpd prepares two log lines for every command, even when its logger is turned off.
aiosmtpd.smtp.log = _UNUSED
aiosmtpd.smtp.sanitized_log = _UNUSED.debug


class _CommandLimits(dict[str, int]):
    """Postfix's XFORWARD holds its client's whole HELO, three times as long once it is xtext."""

    def __missing__(self, verb: str) -> int:
        return BLOCK_BYTES if verb == "XFORWARD" else MAX_COMMAND_BYTES


class ClientConnection(SMTP):
    """A limits.Connection. The subclass adds the mail transaction."""

    command_size_limits = _CommandLimits()
    line_length_limit = BLOCK_BYTES  # sizes the read buffer; lines of a message have no limit

    def __init__(
        self, services: Services, hostname: str, tls: ssl.SSLContext | None, commands: Commands
    ) -> None:
        super().__init__(
            _UNUSED,
            hostname=hostname,
            ident="ESMTP postsift",
            tls_context=tls,
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
        )
        self.services = services
        self.settings = services.settings
        self.client = ClientInfo()
        self.deadline = math.inf
        self.from_postfix = False
        """The client is this host or a listed one, and so may speak for other clients."""
        self.waiting_for_next_hop = False
        self._smtp_methods = commands
        self._timeout_handle = _UNUSED
        self._replies = 0
        self.restart_message_clock()

    def __dir__(self) -> list[str]:
        """aiosmtpd would search all attributes for commands, anew for each connection."""
        return []

    def _create_session(self) -> aiosmtpd.smtp.Session:
        session = super()._create_session()
        session.extended_smtp = True  # or aiosmtpd would not look at command_size_limits
        return session

    @property
    def encrypted(self) -> bool:
        return self._tls_protocol is not None

    # Admission

    async def _handle_client(self) -> None:
        try:
            await self._admit()
            await super()._handle_client()
        except (OSError, EOFError):
            pass  # the client has left
        finally:
            self.start_afresh()
            self.services.connections.release(self)
            self._close_socket()

    async def _admit(self) -> None:
        if not self.services.connections.admit(self):
            log.warning("refused a connection: max_connections is reached")
            await self.reply(b"421 4.3.2 Too many connections, try again later\r\n")
        ends = [self._writer.get_extra_info(name) for name in ("peername", "sockname")]
        if None in ends:
            raise ConnectionResetError
        self.client = _client(*ends)
        if in_networks(self.client.address, self.settings.trusted_proxies):
            self.client = await self._read_proxy_header()
        address, hosts = self.client.address, self.settings.postfix_hosts
        self.from_postfix = in_networks(address, hosts) if hosts else address in THIS_HOST
        if self.from_postfix or not address:
            return
        if hosts:
            log.warning("refused %s, which is not in postfix_hosts", address)
            await self.reply(b"421 4.7.0 This port is not for you\r\n")
        if not self.services.connections.admit_client(self, address):
            log.warning("refused %s, which has reached max_client_connections", address)
            await self.reply(b"421 4.7.0 Too many connections from your address\r\n")

    async def _read_proxy_header(self) -> ClientInfo:
        self.allow(PROXY_HEADER_SECONDS)
        header = await get_proxy(cast(Any, self._reader))
        if not header.valid:
            log.warning("%s is in trusted_proxies but sent no PROXY header", self.client.address)
            await self.reply(b"421 4.7.0 A PROXY header must come first\r\n")
        if header.command == V2_CMD.LOCAL or header.family not in (AF.INET, AF.INET6):
            return ClientInfo()  # a health check, which may do anything but send mail
        return _client((header.src_addr, header.src_port), (header.dst_addr, header.dst_port))

    # Time

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def wait_for_client(self) -> None:
        self.deadline = min(time.monotonic() + self.settings.idle_seconds, self._message_due)

    def wait_for_next_hop(self) -> None:
        """Until the next reply to the client."""
        self.waiting_for_next_hop = True
        self.allow(self.settings.relay_seconds)

    def restart_message_clock(self) -> None:
        """No trickle of bytes or of NOOPs keeps a connection open past this."""
        self._message_due = time.monotonic() + self.settings.message_seconds

    _reset_timeout = _UNUSED.cancel  # each reply sets the deadline

    def expire(self) -> None:
        self.hang_up(b"421 4.4.2 Timed out, try again later\r\n")

    def finish(self) -> None:
        self.hang_up(b"421 4.3.2 Shutting down, try again later\r\n")

    # Reading and writing

    async def read_block(self) -> bytes:
        self.wait_for_client()
        if not (block := await self._reader.read(BLOCK_BYTES)):
            raise ConnectionResetError
        if len(block) == BLOCK_BYTES:
            await asyncio.sleep(0)
        return block

    def unread(self, rest: bytes) -> None:
        """Put back the end of the block just read, where a pipelining client's commands are."""
        self._reader._buffer[:0] = rest  # type: ignore[attr-defined]

    async def reply(self, reply: Reply) -> None:
        """A 421 ends the session (RFC 5321, 3.8), so then this does not return."""
        self.waiting_for_next_hop = False
        self.wait_for_client()
        transport = cast(asyncio.Transport, self.transport)
        if transport.is_closing():
            raise asyncio.CancelledError
        transport.write(reply)
        if reply.startswith(b"421"):
            raise asyncio.CancelledError  # the one exception that ends aiosmtpd's loop quietly
        self._replies += 1
        if self._replies % REPLIES_IN_ONE_TURN == 0:
            # A flood of commands must neither pile up replies nor hold up other clients.
            await self._writer.drain()
            await asyncio.sleep(0)

    async def push(self, status: Any) -> None:
        await self.reply(status.encode(errors="replace") + CRLF)

    # The end

    async def smtp_QUIT(self, arg: str | None) -> None:
        await self.reply(b"221 2.0.0 Bye\r\n")
        self.transport = None  # which ends aiosmtpd's loop

    def hang_up(self, reply: Reply) -> None:
        """End the connection from outside, whatever it is waiting for."""
        in_handshake = self.transport is not self._writer.transport
        if not self._writer.is_closing() and not in_handshake:
            self._writer.write(reply)
        if self._handler_coroutine:
            self._handler_coroutine.cancel()

    def _close_socket(self) -> None:
        below_tls = cast(asyncio.Transport, self._original_transport or self._writer.transport)
        self._writer.close()
        below_tls.close()
        if below_tls.get_write_buffer_size():
            # A client that reads nothing would keep a politely closed socket open for ever.
            self.loop.call_later(LAST_REPLY_SECONDS, below_tls.abort)

    def eof_received(self) -> bool:
        super().eof_received()
        return False  # nothing more will be answered, so the socket need not stay half open

    async def handle_exception(self, error: Exception) -> str:
        if not isinstance(error, TLSSetupException | OSError):
            log.error("the SMTP session with %s failed", self.client.address, exc_info=error)
        return "421 4.3.0 Internal error, try again later"

    def start_afresh(self) -> None:
        """The subclass lets go of all that it holds."""


def _client(peer: tuple[Any, ...], server: tuple[Any, ...]) -> ClientInfo:
    return ClientInfo(
        plain_address(str(peer[0])), peer[1], plain_address(str(server[0])), server[1]
    )
