"""What the daemon sets for its whole process, and so for the workers that it forks."""

import ctypes
import os
import resource
import signal
from collections.abc import Container
from contextlib import suppress

STOP = (signal.SIGTERM, signal.SIGINT)
RELOAD = signal.SIGHUP
RETIRE = signal.SIGUSR1
"""From the supervisor to a worker, after a reload."""
_SIGNALS = (*STOP, RELOAD, RETIRE, signal.SIGCHLD)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # <malloc.h>
LARGE_BLOCK_BYTES = 2 << 20


def block_signals() -> None:
    """They are waited for instead, so that none interrupts work half done.

    Call this before importing a library that may start a thread, which would receive them.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


def wait_for_signal(seconds: float) -> int | None:
    arrived = signal.sigtimedwait(_SIGNALS, seconds)
    return arrived.si_signo if arrived else None


def reap_orphans(own: Container[int]) -> None:
    """As a container's first process, this one inherits the processes that workers leave behind.

    An ended child in `own` is left to its keeper, and any behind it to the next call.
    """
    with suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid in own:
                return
            os.waitpid(ended.si_pid, 0)


def allow_many_files() -> None:
    """The usual soft limit of 1,024 is below max_connections."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def map_large_blocks() -> None:
    """Keep a large message from holding up the event loop. musl needs no such setting.

    Once glibc has freed one large block, it takes the next ones from its heap. There a message
    that grows is now and then copied whole, which stops all sessions for tens of milliseconds. A
    block with a mapping of its own grows with no copy, and goes back to the system when freed.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES)  # as glibc would pair them
