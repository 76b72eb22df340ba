"""A worker's child process that reads large messages, so that small ones do not wait for them.

A thread would not do: a parser holds the interpreter for tens of milliseconds at a time, and
cannot be stopped. A child that dies or passes its deadline costs one error, and is replaced.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
from typing import NamedTuple, NoReturn

from milter.logs import STDERR
from spam_model.reading import read_mail
from spam_model.reading.mail import Mail

LENGTH_BYTES = 8

log = logging.getLogger(__name__)


class _Child(NamedTuple):
    pid: int
    answers: asyncio.StreamReader
    requests: asyncio.StreamWriter


class ReadingProcess:
    def __init__(self) -> None:
        self._child: _Child | None = None
        self._turn = asyncio.Lock()

    async def start(self) -> _Child:
        """Best called early: a child keeps alive whatever mail was in memory when it was forked."""
        if self._child is None or self._child.answers.at_eof():
            self.stop()
            ours, theirs = socket.socketpair()
            with theirs:
                pid = os.fork() or _serve(theirs)
            self._child = _Child(pid, *await asyncio.open_unix_connection(sock=ours))
        return self._child

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            child.requests.transport.abort()
            os.kill(child.pid, signal.SIGKILL)
            os.waitpid(child.pid, 0)

    async def read(self, raw: bytes, seconds: float) -> Mail:
        """Raises TimeoutError. Waiting for a turn does not count, or a flood would skip scoring."""
        async with self._turn:
            _, answers, requests = await self.start()
            try:
                async with asyncio.timeout(seconds):
                    requests.writelines((len(raw).to_bytes(LENGTH_BYTES), raw))
                    length = int.from_bytes(await answers.readexactly(LENGTH_BYTES))
                    return pickle.loads(await answers.readexactly(length))
            except BaseException:
                self.stop()  # or the next message would get this one's answer
                raise


def _serve(channel: socket.socket) -> NoReturn:
    """The child. It ends when the worker does, and at no signal that the group may get."""
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        gc.freeze()
        # A copy of a client's socket would keep that connection open after the worker closed it.
        os.closerange(STDERR + 1, channel.fileno())
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        requests = channel.makefile("rb")
        while length := requests.read(LENGTH_BYTES):
            answer = pickle.dumps(read_mail(requests.read(int.from_bytes(length))))
            channel.sendall(len(answer).to_bytes(LENGTH_BYTES) + answer)
    except ConnectionError:
        pass
    except Exception:
        log.exception("reading a large message failed")
    finally:
        os._exit(0)
