"""The document process. It imports a format's libraries, and forks a child for each file.

Only that child looks at the file. The kernel ends it at its limits, and lets it do nothing but
compute and answer. So a bomb or a crash costs one fork, a file that takes its reader over reaches
nothing outside it, and no file leaves anything behind for the next.
"""

import gc
import os
import resource
import signal
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from spam_model.reading.documents.pieces import MAX_FILE_BYTES, Piece

MAX_MEMORY_BYTES = 200 << 20
"""Beyond the file itself and the libraries."""
MAX_ANSWER_BYTES = 2 * MAX_FILE_BYTES
MAX_CLOCK_SECONDS = 20.0
"""For a child that waits and uses no CPU. It would keep this process alive after its caller."""
NOBODY = 65534

REQUEST = struct.Struct(">16pfI")
"""The kind, the seconds of CPU that it may take, and the length of the file that follows."""
ANSWER = struct.Struct(">?fII")
"""Whether the libraries loaded, the seconds of CPU and the KiB of memory that the child took, and
the length of what follows: its pieces, or else the error."""

Reader = Callable[[bytes], Iterator[Piece]]


def serve() -> None:
    """Answer on standard output, until standard input ends."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (
        signal.SIGPROF,
        signal.SIGALRM,
        signal.SIGCHLD,
    ):  # the caller may have ignored them
        signal.signal(number, signal.SIG_DFL)
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while head := requests.read(REQUEST.size):
        kind, seconds, length = REQUEST.unpack(head)
        answers.writelines(_answer(kind.decode(), requests.read(length), seconds))
        answers.flush()


def _answer(kind: str, data: bytes, seconds: float) -> tuple[bytes, bytes]:
    try:
        read = import_module(f"spam_model.reading.documents.formats.{kind}").read
    except (ImportError, OSError) as error:
        why = str(error).encode(errors="replace")
        return ANSWER.pack(False, 0, 0, len(why)), why
    _confinement()  # once, and not in each child
    gc.freeze()  # or a collection in the child would copy every page
    ours, theirs = os.pipe()
    pid = os.fork() or _read_confined(read, data, seconds, theirs)
    os.close(theirs)
    with os.fdopen(ours, "rb") as pipe:
        found = pipe.read(MAX_ANSWER_BYTES)
    os.kill(pid, signal.SIGKILL)
    usage = os.wait4(pid, 0)[2]
    return ANSWER.pack(True, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, len(found)), found


@cache
def _confinement() -> Callable[[], bool]:
    from spam_model.reading.documents.system_calls import confine  # callers have no use for ctypes

    return confine


def _read_confined(read: Reader, data: bytes, seconds: float, pipe: int) -> NoReturn:
    """The child. However it ends, what it has written counts."""
    try:
        confine = _confinement()
        os.closerange(0, pipe)
        pages = int(Path("/proc/self/statm").read_bytes().split()[0])
        memory = pages * resource.getpagesize() + MAX_MEMORY_BYTES
        if (inherited := resource.getrlimit(resource.RLIMIT_AS)[1]) != resource.RLIM_INFINITY:
            memory = min(memory, inherited)
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        if os.geteuid() == 0:  # root could lift its limits
            with suppress(OSError):  # a container may have no other user
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
        for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
            resource.setrlimit(limit, (0, 0))
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, MAX_CLOCK_SECONDS)
        with os.fdopen(pipe, "wb") as out:
            confine()
            for piece in read(data):
                out.write(piece.packed())
                out.flush()
    finally:
        os._exit(0)
