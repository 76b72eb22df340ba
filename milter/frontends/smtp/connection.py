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
from typing import Any, NoReturn, cast

from aiosmtpd.proxy_protocol import AF, V2_CMD, get_proxy
from aiosmtpd.smtp import SMTP, TLSSetupException

from milter.addresses import in_networks
from milter.frontends import Services
from milter.frontends.smtp.client import Client, plain_address
from milter.frontends.smtp.wire import BLOCK_BYTES, CRLF, Reply

COMMANDS = "HELO EHLO STARTTLS XFORWARD MAIL RCPT DATA RSET VRFY NOOP QUIT"
MAX_COMMAND_BYTES = 2048  # as in Postfix
PROXY_HEADER_SECONDS = 10.0
LAST_REPLY_SECONDS = 1.0
REPLIES_IN_ONE_TURN = 64
THIS_HOST = ("127.0.0.1", "::1")

log = logging.getLogger(__name__)
logging.getLogger("mail.log").disabled = True  # aiosmtpd's, with a line for every command
_METHODS = [f"smtp_{command}" for command in COMMANDS.split()]


class _NoTimer:
    def cancel(self) -> None:
        """aiosmtpd expects to cancel a timer of its own. The worker watches `deadline` instead."""


class ClientConnection(SMTP):
    """A milter.limits.Connection. The subclass adds the mail transaction."""

    command_size_limit = MAX_COMMAND_BYTES
    line_length_limit = BLOCK_BYTES  # sizes the read buffer; lines of a message have no limit

    def __init__(self, services: Services, hostname: str, tls: ssl.SSLContext | None) -> None:
        super().__init__(
            self,
            hostname=hostname,
            ident="ESMTP postsift",
            tls_context=tls,
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
        )
        self.services = services
        self.settings = services.settings
        self.client = Client()
        self.deadline = math.inf
        self.from_postfix = False
        """The client is this host or a listed one, and so may speak for other clients."""
        self._timeout_handle = cast(asyncio.TimerHandle, _NoTimer())
        self._replies = 0
        self.restart_message_clock()

    def __dir__(self) -> list[str]:
        # aiosmtpd inspects every attribute to find the commands, anew for each connection.
        # Naming them takes AUTH away, and saves as much time as half of the scoring takes.
        return _METHODS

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
            await self.leave(b"421 4.3.2 Too many connections, try again later\r\n")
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
            await self.leave(b"421 4.7.0 This port is not for you\r\n")
        if not self.services.connections.admit_client(self, address):
            await self.leave(b"421 4.7.0 Too many connections from your address\r\n")

    async def _read_proxy_header(self) -> Client:
        self.allow(PROXY_HEADER_SECONDS)
        header = await get_proxy(cast(Any, self._reader))
        if not header.valid:
            log.warning("%s is in trusted_proxies but sent no PROXY header", self.client.address)
            await self.leave(b"421 4.7.0 A PROXY header must come first\r\n")
        self.wait_for_client()
        if header.command == V2_CMD.LOCAL or header.family not in (AF.INET, AF.INET6):
            return Client()  # a health check, which may do anything but send mail
        return _client((header.src_addr, header.src_port), (header.dst_addr, header.dst_port))

    # Time

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def wait_for_client(self) -> None:
        self.deadline = min(time.monotonic() + self.settings.idle_seconds, self._message_due)

    def restart_message_clock(self) -> None:
        """No trickle of bytes or of NOOPs keeps a connection open past this."""
        self._message_due = time.monotonic() + self.settings.message_seconds

    def _reset_timeout(self, duration: float | None = None) -> None:
        self.wait_for_client()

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
        self._replies += 1
        if self._replies % REPLIES_IN_ONE_TURN == 0:
            await asyncio.sleep(0)  # a flood of buffered commands must not hold up other clients
        if self._writer.is_closing():
            raise asyncio.CancelledError
        self._writer.write(reply)
        await self._writer.drain()

    async def push(self, status: Any) -> None:
        await self.reply(status.encode(errors="replace") + CRLF)

    # The end

    async def leave(self, reply: Reply) -> NoReturn:
        """End the connection from within a command."""
        await self.reply(reply)
        raise asyncio.CancelledError  # the one exception that ends aiosmtpd's loop quietly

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

    async def handle_exception(self, error: Exception) -> NoReturn:
        if not isinstance(error, TLSSetupException | OSError):
            log.error("the SMTP session with %s failed", self.client.address, exc_info=error)
            await self.leave(b"421 4.3.0 Internal error, try again later\r\n")
        raise asyncio.CancelledError

    def start_afresh(self) -> None:
        """The subclass lets go of all that it holds."""


def _client(peer: tuple[Any, ...], server: tuple[Any, ...]) -> Client:
    return Client(plain_address(str(peer[0])), peer[1], plain_address(str(server[0])), server[1])
