"""Starts the document process when a file first needs it, and hands files to it.

It is a new interpreter and no fork, so it is small, holds none of the caller's mail, and can be
started from any thread. It ends when its caller does. Trouble with it is logged, never raised.
"""

import atexit
import logging
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import NamedTuple

from spam_model.reading.documents.kinds import Kind
from spam_model.reading.documents.sandbox import ANSWER, REQUEST

WAIT_SECONDS = 30.0
"""By the clock. The limit on CPU ends any file long before, unless the process is stopped."""

_PROGRAM = """import sys
sys.path[:] = sys.argv[1:]
from spam_model.reading.documents.sandbox import serve
serve()  # postsift's document process"""

log = logging.getLogger(__name__)

_SECRET = re.compile("PASSWORD|^POSTSIFT_DATABASE")
"""Variables that a reader of hostile files has no use for."""


class Answer(NamedTuple):
    pieces: bytes = b""
    cpu_seconds: float = 0
    memory_bytes: int = 0


class DocumentProcess:
    def __init__(self) -> None:
        self._turn = Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def open(self, kind: Kind, data: bytes, cpu_seconds: float) -> Answer | None:
        """None if the process gives none."""
        with self._turn:
            try:
                return self._ask(kind, data, cpu_seconds)
            except (OSError, EOFError) as error:
                self.stop()
                log.warning("attached files were not read: the document process: %s", error)
                return None
            except BaseException:
                self.stop()  # or the next file would get this one's answer
                raise

    def stop(self) -> None:
        if running := self._running:
            self._running = None
            process, channel = running
            channel.close()
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def disown(self) -> None:
        """After a fork: the process is the parent's, and so is any thread that had its turn."""
        self._turn = Lock()
        if running := self._running:
            self._running = None
            running[0].returncode = 0
            running[1].close()

    def _ask(self, kind: Kind, data: bytes, cpu_seconds: float) -> Answer:
        channel = self._channel()
        channel.sendall(REQUEST.pack(kind.encode(), cpu_seconds, len(data)))
        channel.sendall(data)
        loaded, seconds, kib, length = ANSWER.unpack(_receive(channel, ANSWER.size))
        found = _receive(channel, length)
        if not loaded:
            _warn_once(kind, found.decode(errors="replace"))
            return Answer()
        return Answer(found, seconds, kib << 10)

    def _channel(self) -> socket.socket:
        if self._running is None or self._running[0].poll() is not None:
            self.stop()
            ours, theirs = socket.socketpair()
            with ours, theirs:
                process = subprocess.Popen(
                    document_command(),
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.DEVNULL,
                    env={k: v for k, v in os.environ.items() if not _SECRET.search(k)},
                    process_group=0,  # Ctrl-C and SIGHUP are the caller's
                )
                self._running = process, ours.dup()
            self._running[1].settimeout(WAIT_SECONDS)
        return self._running[1]


def document_command() -> list[str]:
    return [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)]


def _receive(channel: socket.socket, length: int) -> bytes:
    chunks = []
    while length:
        chunks.append(channel.recv(min(length, 1 << 20)))
        if not chunks[-1]:
            raise EOFError("it has ended")
        length -= len(chunks[-1])
    return b"".join(chunks)


@cache
def _warn_once(kind: Kind, why: str) -> None:
    log.warning("%s files are not read: %s; install postsift again", kind.name, why)


DOCUMENT_PROCESS = DocumentProcess()
os.register_at_fork(after_in_child=DOCUMENT_PROCESS.disown)
atexit.register(DOCUMENT_PROCESS.stop)
