"""One SMTP connection to the next hop: a command out, a reply back, both as raw bytes.

A lost connection, a malformed reply or one that nobody asked for closes the link, and raises
NextHopError in whoever uses it.
"""

import asyncio
import os
import re
from typing import Self, cast

from milter.config.endpoints import TcpAddress
from milter.frontends.smtp.next_hop import Extensions, NextHopError
from milter.frontends.smtp.wire import CRLF, Message, Reply, encode_data, one_line

MAX_REPLY_BYTES = 64 * 1024

_REPLY = re.compile(rb"(?:\d\d\d-.*\n|(?!))*+[2-5]\d\d(?: .*|\r?)\n")
_PART_OF_A_REPLY = re.compile(rb"(?:\d\d\d-.*\n|(?!))*+.*")


class Link(asyncio.Protocol):
    def __init__(self) -> None:
        self.extensions = Extensions()
        self._loop = asyncio.get_running_loop()
        self._received = b""
        self._reply: asyncio.Future[Reply] = self._loop.create_future()
        self._writable: asyncio.Future[None] | None = None
        self._between_commands = False
        self._trouble = "it closed the connection"

    @classmethod
    async def open(cls, address: TcpAddress) -> Self:
        loop = asyncio.get_running_loop()
        try:
            return (await loop.create_connection(cls, address.host, address.port))[1]
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise NextHopError(f"cannot connect: {cause}") from error

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def greeting(self, proxy_header: bytes) -> asyncio.Future[Reply]:
        self._write(proxy_header)
        return self._reply

    def command(self, line: bytes) -> asyncio.Future[Reply]:
        return self._ask(line + CRLF)

    async def send_message(self, message: Message) -> Reply:
        """Send what follows the 354, in blocks, so that other sessions run in between."""
        blocks = encode_data(message)
        last = next(blocks)
        for block in blocks:
            self._write(last)
            await (self._writable or asyncio.sleep(0))
            last = block
        return await self._ask(last)

    def close(self) -> None:
        if self.is_open and self._between_commands:
            self._transport.write(b"QUIT\r\n")
            self._transport.close()
        else:
            self._transport.abort()  # so that an abandoned message never gets its final dot

    def _ask(self, data: bytes) -> asyncio.Future[Reply]:
        self._between_commands = False
        self._write(data)
        self._reply = self._loop.create_future()
        return self._reply

    def _write(self, data: bytes) -> None:
        if self._transport.is_closing():
            raise NextHopError(self._trouble)
        self._transport.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._reply.done() and (match := _REPLY.match(self._received)):
            self._reply.set_result(reply := match[0])
            self._between_commands = not reply.startswith(b"3")
            self._received = self._received[match.end() :]
        if self._received and (
            self._reply.done()
            or len(self._received) > MAX_REPLY_BYTES
            or not _PART_OF_A_REPLY.fullmatch(self._received)
        ):
            self._trouble = f"it broke off with: {one_line(self._received[:200])}"
            self._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        if not self._reply.done():
            self._reply.set_exception(NextHopError(self._trouble))
            self._reply.exception()  # or asyncio would complain if the session has gone
        self.resume_writing()

    def pause_writing(self) -> None:
        self._writable = self._loop.create_future()

    def resume_writing(self) -> None:
        if self._writable and not self._writable.done():
            self._writable.set_result(None)
        self._writable = None
