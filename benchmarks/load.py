"""A load generator: holds prepared conversations with a port on loopback, on one thread."""

import random
import select
import socket
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import click

from benchmarks.conversations import Conversation
from tests.support.daemon import PATIENCE_SECONDS
from tests.support.milter_client import open_socket

READ_BYTES = 1 << 16
# select() takes no more than 1,024. It is used because epoll waits only whole milliseconds.
MAX_CONNECTIONS = 500


class Played(NamedTuple):
    seconds: float
    delays: list[float]
    """Of each conversation, in seconds."""


class _Call:
    def __init__(self, port: int, conversation: Conversation, began: float) -> None:
        self.began = began
        self.socket = open_socket(port)
        self.socket.settimeout(None)  # with one, Python polls before each call
        self._steps = iter(conversation)
        self._reply = bytearray()
        self._send_next()

    def hear(self) -> bool:
        """Read what has come, and go on if that is the whole answer. False once all is said."""
        if not (data := self.socket.recv(READ_BYTES)):
            raise click.ClickException(f"the server hung up after {bytes(self._reply[:200])!r}")
        self._reply += data
        return not self._is_answer(self._reply) or self._send_next()

    def _send_next(self) -> bool:
        self._reply.clear()
        for data, is_answer in self._steps:
            self.socket.sendall(data)
            if is_answer:
                self._is_answer = is_answer
                return True
        self.socket.close()
        return False


def play(port: int, conversations: Sequence[Conversation], at_once: int = 1) -> Played:
    """As fast as the server answers."""
    return _play(port, conversations, at_once, None)


def play_at_rate(port: int, conversations: Sequence[Conversation], per_second: float) -> Played:
    """At random moments, whether the server keeps up or not. A delay counts from that moment."""
    chance = random.Random(0)
    moments = list(accumulate(chance.expovariate(per_second) for _ in conversations))
    return _play(port, conversations, MAX_CONNECTIONS, moments)


def _play(
    port: int, conversations: Sequence[Conversation], at_once: int, moments: list[float] | None
) -> Played:
    calls: dict[socket.socket, _Call] = {}
    delays: list[float] = []
    began = time.perf_counter()
    while len(delays) < len(conversations):
        wait: float = PATIENCE_SECONDS
        if (started := len(delays) + len(calls)) < len(conversations) and len(calls) < at_once:
            now = time.perf_counter()
            due = began + moments[started] if moments else now
            wait = max(0, due - now)
            if not wait:
                call = _Call(port, conversations[started], due)
                calls[call.socket] = call
        ready, _, _ = select.select(calls, (), (), wait)
        if not ready and wait == PATIENCE_SECONDS:
            raise click.ClickException(f"port {port} has not answered for {wait} seconds")
        for link in ready:
            if not calls[link].hear():
                delays.append(time.perf_counter() - calls.pop(link).began)
    return Played(time.perf_counter() - began, delays)
