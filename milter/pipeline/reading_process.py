"""A worker's child process that reads large or costly messages, so that others do not wait.

A thread would not do: a parser holds the interpreter while it runs, and cannot be stopped. The
reader bounds its own work. Should that fail, hard limits end the child, and the next one reads
the message roughly.

A message with files to open is answered twice: without them, and then with them. So whatever
opening them comes to, the first answer stands and nothing is held against the message.
"""

import asyncio
import gc
import logging
import os
import pickle
import resource
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, NoReturn

from milter.pipeline.descriptors import close_inherited
from spam_model.reading import Reading, read_roughly
from spam_model.reading.mail import Mail

MAX_CPU_SECONDS = 1.0
"""CPU time, so that a busy machine holds nothing against a message."""
MAX_MEMORY_BYTES = 200 << 20
"""Beyond the message itself."""
DOCUMENTS_SHARE = 0.5
"""Of the time that is left, so that a message whose files stall is still scored without them."""
LENGTH_BYTES = 8
OUT_OF_MEMORY = 3
"""The child's exit status when it has reached that limit."""

log = logging.getLogger(__name__)


class _OverMemory(Exception):
    pass


class _Way(IntEnum):
    WHOLE = 0
    UNOPENED = 1
    ROUGH = 2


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
        """Raises TimeoutError. Waiting for a turn does not count, or a flood would skip scoring.

        After a wait of `seconds` its files stay closed, so that a flood of them delays no further.
        """
        overdue = time.monotonic() + seconds
        async with self._turn, asyncio.timeout(seconds):
            deadline = time.monotonic() + seconds
            way = _Way.WHOLE if time.monotonic() < overdue else _Way.UNOPENED
            try:
                try:
                    mail = await self._ask(raw, way)
                    if not mail.has_files_to_open:
                        return mail
                    if way is _Way.WHOLE:
                        return await self._opened(mail, deadline)
                    log.warning("a message has waited long, so it is scored without its files")
                    return mail
                except (EOFError, ConnectionError):
                    at_limit = self.stop() in (-signal.SIGPROF, OUT_OF_MEMORY)
                why = "took too much time or memory" if at_limit else "ended the reading process"
                log.warning("a message %s, so it is read roughly", why)
                mail = await self._ask(raw, _Way.ROUGH)
            except BaseException:
                self.stop()  # or the next message would get this one's answer
                raise
        if at_limit:
            mail.limits.add("cost")
        return mail

    async def _ask(self, raw: bytes, way: _Way) -> Mail:
        _, answers, requests = await self.start()
        requests.writelines((bytes([way]), len(raw).to_bytes(LENGTH_BYTES), raw))
        return await _answer(answers)

    async def _opened(self, unopened: Mail, deadline: float) -> Mail:
        if not self._child:  # the worker is stopping
            return unopened
        try:
            async with asyncio.timeout(DOCUMENTS_SHARE * (deadline - time.monotonic())):
                return await _answer(self._child.answers)
        except (EOFError, ConnectionError, TimeoutError):
            self.stop()
        log.warning("a message's files could not be opened, so it is scored without them")
        return unopened


async def _answer(answers: asyncio.StreamReader) -> Mail:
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
        close_inherited(channel.fileno())
        requests = channel.makefile("rb")
        while head := requests.read(1 + LENGTH_BYTES):
            _read(channel, requests.read(int.from_bytes(head[1:])), _Way(head[0]))
    except _OverMemory:
        status = OUT_OF_MEMORY
    except ConnectionError:
        pass
    except Exception:
        log.exception("reading a message failed")
    finally:
        os._exit(status)


def _read(channel: socket.socket, raw: bytes, way: _Way) -> None:
    with _limited():
        reading = None if way is _Way.ROUGH else Reading(raw)
        mail = reading.mail() if reading else read_roughly(raw)
    _send(channel, mail)
    if reading and way is _Way.WHOLE and mail.has_files_to_open:
        with _limited():
            mail = reading.opened()
        _send(channel, mail)


def _send(channel: socket.socket, mail: Mail) -> None:
    answer = pickle.dumps(mail)
    channel.sendall(len(answer).to_bytes(LENGTH_BYTES) + answer)


@contextmanager
def _limited() -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    data_pages = int(Path("/proc/self/statm").read_bytes().split()[5])
    cap = data_pages * resource.getpagesize() + MAX_MEMORY_BYTES
    # Under a lower limit of the administrator's, running out says nothing of the message.
    is_ours = soft == resource.RLIM_INFINITY or cap < soft
    resource.setrlimit(resource.RLIMIT_DATA, (cap if is_ours else soft, hard))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        yield
    except MemoryError as error:
        raise _OverMemory if is_ours else error from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
