"""The daemon's signals. They are blocked and waited for, so none interrupts work half done."""

import signal

STOP = (signal.SIGTERM, signal.SIGINT)
RELOAD = signal.SIGHUP
RETIRE = signal.SIGUSR1
"""From the supervisor to a worker, after a reload."""
_ALL = (*STOP, RELOAD, RETIRE, signal.SIGCHLD)


def block() -> None:
    """Call this before importing a library that may start a thread, which would receive them."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL)


def wait(seconds: float) -> int | None:
    arrived = signal.sigtimedwait(_ALL, seconds)
    return arrived.si_signo if arrived else None
