"""A milter that takes the whole message and adds one header: what the kernel and uvloop cost.

python -m benchmarks.empty_milter PORT
"""

import asyncio
import sys
from typing import cast

import uvloop

from milter.frontends.milter.session import CONTINUE, MilterSession, packet
from tests.support.milter_client import offer

_ANSWERS = {
    packet(b"T"): CONTINUE,
    packet(b"E"): packet(b"i", b"\0\0\0\0X-Spam-Score\0 0.0\0") + CONTINUE,
}


def _negotiation() -> bytes:
    """The same as postsift's."""
    session = MilterSession(0)
    session.receive(offer())
    session.next_message()
    return session.take_output()


class EmptyMilter(asyncio.Protocol):
    """Its peer waits after each command that needs an answer, so that one ends a read."""

    _negotiation = _negotiation()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._end = b""

    def data_received(self, data: bytes) -> None:
        is_first, self._end = not self._end, (self._end + data[-5:])[-5:]
        if answer := self._negotiation if is_first else _ANSWERS.get(self._end):
            self._transport.write(answer)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(EmptyMilter, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
