"""The worker processes, as the supervisor sees them: forked, replaced, retired and stopped."""

import logging
import os
import signal
import time
from collections.abc import Callable
from itertools import count
from typing import NamedTuple, NoReturn

import uvloop

from milter.daemon.process import RETIRE
from milter.daemon.worker import LAST_WRITE_SECONDS, Worker, WorkerContext
from milter.records import metrics

SUPERVISOR_ROW = 0
# A worker that dies as it starts is not forked again in a tight loop.
MIN_LIFE_SECONDS = 0.5

log = logging.getLogger(__name__)


class _Child(NamedTuple):
    row: int
    """In the metrics."""
    place: int | None
    """Among the serving workers; None once it has been told to end."""


class WorkerPool:
    def __init__(self, table: metrics.Metrics) -> None:
        self._metrics = table
        self._children: dict[int, _Child] = {}
        self._forked_at: dict[int, float] = {}
        self._lifeline, self._our_end = os.pipe()

    @property
    def pids(self) -> list[int]:
        return list(self._children)

    def fill(self, size: int, make_context: Callable[..., WorkerContext]) -> None:
        """Fork a worker for each empty place. A fork that fails raises OSError."""
        taken = {child.place for child in self._children.values()}
        for place in range(size):
            rested = time.monotonic() - self._forked_at.get(place, 0) > MIN_LIFE_SECONDS
            if place not in taken and rested:
                row = self._free_row()
                context = make_context(
                    counters=self._metrics.row(row), lifeline=self._lifeline, is_first=place == 0
                )
                self._children[os.fork() or self._be_worker(context)] = _Child(row, place)
                self._forked_at[place] = time.monotonic()

    def reap(self) -> None:
        for pid, child in list(self._children.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if not ended:
                continue
            del self._children[pid]
            self._metrics.row(child.row).set_load(0, 0)
            if child.place is not None:
                self._metrics.row(SUPERVISOR_ROW).count_event("worker_deaths")
                code = os.waitstatus_to_exitcode(status)
                how = f"signal {-code}" if code < 0 else f"status {code}"
                log.error("worker %d ended with %s; starting another", pid, how)

    def retire(self) -> None:
        """Let every worker end in its own time, and leave its place to a new one."""
        self._dismiss(RETIRE)
        self._forked_at.clear()

    def stop(self, seconds: float) -> None:
        """Wait for the messages under way. Kill a worker that overstays `seconds`."""
        self._dismiss(signal.SIGTERM)
        deadline = time.monotonic() + seconds + LAST_WRITE_SECONDS + 1
        while self._children:
            if time.monotonic() > deadline:
                self._dismiss(signal.SIGKILL)
            signal.sigtimedwait([signal.SIGCHLD], 1)
            self.reap()

    def _dismiss(self, how: signal.Signals) -> None:
        for pid, child in self._children.items():
            os.kill(pid, how)
            self._children[pid] = child._replace(place=None)

    def _free_row(self) -> int:
        used = {child.row for child in self._children.values()}
        return next(row for row in count(SUPERVISOR_ROW + 1) if row not in used) % metrics.ROWS

    def _be_worker(self, context: WorkerContext) -> NoReturn:
        async def serve() -> None:
            await Worker(context).run()
            os._exit(0)  # without waiting for a thread that is stuck on a lock

        try:
            context.lines.outlet.counters = context.counters
            os.close(self._our_end)
            uvloop.run(serve())
        except BaseException:
            log.exception("a worker failed")
        os._exit(1)
