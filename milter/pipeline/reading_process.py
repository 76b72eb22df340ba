"""A worker's child process that reads large or costly messages, so that others do not wait.

A thread would not do: a parser holds the interpreter while it runs, and cannot be stopped. The
reader bounds its own work. Should that fail, hard limits end the child, and the next one reads
the message roughly. Documents are opened in a process of the child's, which has its own limits.
"""

import asyncio
import gc
import logging
import os
import pickle
import resource
import signal
import socket
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from spam_model.reading import read_mail, read_roughly
from spam_model.reading.mail import Mail

MAX_CPU_SECONDS = 1.0
"""CPU time, so that a busy machine holds nothing against a message."""
MAX_MEMORY_BYTES = 200 << 20
"""Beyond the message itself."""
DOCUMENTS_SHARE = 0.5
"""Of a message's deadline, so that one whose documents stall is still scored without them."""
REQUEST = struct.Struct(">?dQ")
"""Whether to read roughly, how long to wait for documents, and the message's length."""
LENGTH_BYTES = 8
STANDARD_STREAMS = 3
OUT_OF_MEMORY = 3
"""The child's exit status when it has reached that limit."""

log = logging.getLogger(__name__)


class _OverMemory(Exception):
    pass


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

    def stop(self) -> int:
        """Returns how the child ended: its exit status, or its signal negated."""
        if not (child := self._child):
            return 0
        self._child = None
        child.requests.transport.abort()
        os.kill(child.pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])

    async def read(self, raw: bytes, seconds: float) -> Mail:
        """Raises TimeoutError. Waiting for a turn does not count, or a flood would skip scoring."""
        async with self._turn, asyncio.timeout(seconds):
            try:
                try:
                    return await self._ask(raw, wait_seconds=DOCUMENTS_SHARE * seconds)
                except (EOFError, ConnectionError):
                    at_limit = self.stop() in (-signal.SIGPROF, OUT_OF_MEMORY)
                why = "took too much time or memory" if at_limit else "ended the reading process"
                log.warning("a message %s, so it is read roughly", why)
                mail = await self._ask(raw, roughly=True)
            except BaseException:
                self.stop()  # or the next message would get this one's answer
                raise
        if at_limit:
            mail.limits.add("cost")
        return mail

    async def _ask(self, raw: bytes, roughly: bool = False, wait_seconds: float = 0) -> Mail:
        _, answers, requests = await self.start()
        requests.writelines((REQUEST.pack(roughly, wait_seconds, len(raw)), raw))
        length = int.from_bytes(await answers.readexactly(LENGTH_BYTES))
        return pickle.loads(await answers.readexactly(length))


def _serve(channel: socket.socket) -> NoReturn:
    """The child. It ends when the worker does, and at no signal that the group may get."""
    status = 0
    try:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGPROF})
        gc.freeze()
        # A copy of a client's socket would keep that connection open after the worker closed it.
        os.closerange(STANDARD_STREAMS, channel.fileno())
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        requests = channel.makefile("rb")
        while head := requests.read(REQUEST.size):
            roughly, wait_seconds, length = REQUEST.unpack(head)
            read = read_roughly if roughly else partial(read_mail, wait_seconds=wait_seconds)
            answer = pickle.dumps(_within_limits(read, requests.read(length)))
            channel.sendall(len(answer).to_bytes(LENGTH_BYTES) + answer)
    except _OverMemory:
        status = OUT_OF_MEMORY
    except ConnectionError:
        pass
    except Exception:
        log.exception("reading a message failed")
    finally:
        os._exit(status)


def _within_limits(read: Callable[[bytes], Mail], raw: bytes) -> Mail:
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    data_pages = int(Path("/proc/self/statm").read_bytes().split()[5])
    cap = data_pages * resource.getpagesize() + MAX_MEMORY_BYTES
    # Under a lower limit of the administrator's, running out says nothing of the message.
    is_ours = soft == resource.RLIM_INFINITY or cap < soft
    resource.setrlimit(resource.RLIMIT_DATA, (cap if is_ours else soft, hard))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        return read(raw)
    except MemoryError as error:
        raise _OverMemory if is_ours else error from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
