"""The daemon's standard error, on which no write waits. A line that finds no room is counted.

A file is written directly. A pipe, a socket or a terminal has a reader, who may stop reading. It
cannot be made non-blocking, since the shell or the service manager shares that flag with us. So a
non-blocking pipe of our own takes its place, for tracebacks and libraries too, and the log process
empties that.
"""

import atexit
import fcntl
import logging
import os
import select
import stat
import sys
import time
from contextlib import suppress

from milter.records import log_process
from milter.records.metrics import Metrics

STDERR = 2
LAST_LINES_SECONDS = 5

log = logging.getLogger(__name__)


class LogOutlet:
    """The supervisor makes one, before it opens anything else, and its children inherit it."""

    def __init__(self, metrics: Metrics, row: int) -> None:
        self._metrics = metrics
        self.counters = metrics.row(row)
        self._told_drops = 0
        self._telling = self._failed = self._torn = False
        self.pid = 0
        if sys.stderr is None:  # it was closed, and the next file to be opened would become it
            _discard_stderr()
        status = os.fstat(STDERR)
        # The test that systemd.exec(5) gives under $JOURNAL_STREAM.
        self.is_journald = os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
        has_reader = (
            stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or os.isatty(STDERR)
        )
        self._target = os.dup(STDERR)
        self._pipe = _put_pipe_on_stderr() if has_reader else None
        atexit.register(self._finish)  # which is after the error that ends a bad start

    def write(self, line: bytes) -> None:
        try:
            if self._pipe is None:
                self._append(line)
            elif len(line) <= select.PIPE_BUF:
                os.write(STDERR, line)
            else:
                for piece in log_process.pieces(line):
                    os.write(STDERR, piece)
        except OSError:
            self._failed = True
            if not self._telling:
                self.counters.count_event("log_dropped")

    def tend(self) -> None:
        """For the supervisor to call often, and first when it has given up root."""
        if self._pipe is not None and not self._process_runs():
            with suppress(OSError):  # lines wait in the pipe for the next try
                self.pid = os.fork() or log_process.copy(self._pipe, self._target, self.counters)
        if log_process.poll(self._target, select.POLLOUT, 0) == select.POLLOUT:
            self._tell_drops()

    def _append(self, line: bytes) -> None:
        """In one write, so that workers do not mix."""
        if self._torn:
            line = b"\n" + line
        self._torn = os.write(STDERR, line) < len(line)
        if self._torn:
            raise OSError("the disk filled up in the middle of a line")

    def _tell_drops(self) -> None:
        drops = int(self._metrics.total("log_dropped"))
        if drops > self._told_drops:
            self._telling, self._failed = True, False
            log.warning("lines dropped while the log took none: %d", drops - self._told_drops)
            self._telling = False
            if not self._failed:
                self._told_drops = drops

    def _process_runs(self) -> bool:
        if self.pid and os.waitpid(self.pid, os.WNOHANG)[0]:
            self.pid = 0
        return bool(self.pid)

    def _finish(self) -> None:
        self._tell_drops()
        _discard_stderr()  # which ends the pipe
        if self._pipe is not None and not self.pid:
            # No process could be forked, and that may be just what these lines say.
            with suppress(OSError):
                if log_process.poll(self._pipe, select.POLLIN, 0):
                    os.write(self._target, os.read(self._pipe, select.PIPE_BUF))
        deadline = time.monotonic() + LAST_LINES_SECONDS
        while self._process_runs() and time.monotonic() < deadline:
            time.sleep(0.01)


def _put_pipe_on_stderr() -> int:
    """Returns the end to read."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(PermissionError):  # over the user's allowance for pipes, it stays small
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, log_process.PIPE_BYTES)
    os.dup2(writing, STDERR)
    os.close(writing)
    return reading


def _discard_stderr() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)
