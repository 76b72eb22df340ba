"""One worker process: an event loop that serves the supervisor's sockets until it is told to stop.

SIGTERM, or the supervisor's death, ends it after the messages under way. RETIRE, after a reload,
ends it when its connections have closed by themselves.
"""

import asyncio
import gc
import logging
import math
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from milter.config.endpoints import Address
from milter.config.stores import daemon_store
from milter.daemon.keeper import QuarantineKeeper
from milter.daemon.learning import worker_learning
from milter.daemon.listeners import BACKLOG
from milter.daemon.people import PeopleKeeper, PeopleMemory
from milter.daemon.plan import LISTS_STAY, Plan
from milter.daemon.process import RETIRE
from milter.frontends import Services
from milter.frontends.limits import ByteBudget, Connections
from milter.frontends.monitoring import MonitoringConnection
from milter.pipeline.filter import Filter
from milter.pipeline.policy import Policy
from milter.pipeline.reading_process import ReadingProcess
from milter.pipeline.stages import Pipeline
from milter.records.chore import Chore
from milter.records.log import LogLines
from milter.records.metrics import Counters, Metrics
from milter.records.recorder import Recorder
from spam_model.scorer import Scorer

MAX_RETIREMENT_SECONDS = 3600
TICK_SECONDS = 0.25
LISTS_SECONDS = 0.4
HISTORY_WAIT_SECONDS = 2
LAST_WRITE_SECONDS = 5
# How long a thread that learns or writes history keeps the interpreter while the loop waits for it.
SWITCH_SECONDS = 0.001
# Mail leaves next to no cycles behind, so frequent collections would only find live objects.
COLLECT_EVERY_OBJECTS = 20_000

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """What a worker gets from the supervisor."""

    plan: Plan
    scorer: Scorer
    people: PeopleMemory
    sockets: Mapping[Address, socket.socket]
    lines: LogLines
    metrics: Metrics
    counters: Counters
    lifeline: int
    """A pipe that ends when the supervisor does."""
    is_first: bool


class Worker:
    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._servers: list[asyncio.Server] = []
        self._chores: list[asyncio.Task[None]] = []
        self._stop_at = math.inf
        self._reader = ReadingProcess()
        settings, model = context.plan.settings, context.scorer.model
        store = daemon_store(settings)
        records = daemon_store(settings, HISTORY_WAIT_SECONDS)
        self._learning = worker_learning(settings, context.scorer, store)
        self._people = PeopleKeeper(context.people, store, settings.correspondent_days)
        checks = context.plan.checks._replace(people=context.people.people(settings))
        tickets = context.people.tickets(settings)
        pipeline = Pipeline(checks, context.scorer, Policy(settings))
        self._keeper = QuarantineKeeper(settings, model.version)
        self._services = Services(
            settings,
            Filter(pipeline, self._reader, settings.scoring_seconds, tickets, self._keeper),
            Recorder(context.lines, context.counters, records, settings, model.version),
            Connections(settings.max_connections, settings.max_client_connections),
            ByteBudget(settings.max_held_bytes, settings.max_message_bytes),
            self._learning,
            tickets,
        )

    async def run(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.set_threshold(COLLECT_EVERY_OBJECTS)
        services = self._services
        await self._reader.start()
        await self._listen()
        self._heed_supervisor()
        background = [
            self._learning.follow(),
            self._people.follow(),
            self._follow_lists(),
            services.recorder.keep_history(),
        ]
        tasks = [asyncio.create_task(work) for work in background]
        lookups = self._context.plan.checks.lookups
        if self._context.is_first:
            self._chores.append(asyncio.create_task(lookups.watch()))
        if self._context.is_first and not services.settings.database:  # or the courier does these
            chores = (
                self._learning.keep_fitted(),
                self._people.keep_pruned(),
                self._keeper.keep_pruned(),
            )
            self._chores += map(asyncio.create_task, chores)
        await self._watch_connections()
        self._reader.stop()
        for task in tasks:
            task.cancel()
        await lookups.close()
        with suppress(TimeoutError):
            last_writes = asyncio.gather(services.recorder.close(), self._people.close())
            await asyncio.wait_for(last_writes, LAST_WRITE_SECONDS)

    async def _follow_lists(self) -> None:
        refresh, thread = self._context.plan.checks.orders.refresh, ThreadPoolExecutor(1, "lists")
        await Chore(LISTS_STAY).repeat(refresh, thread, LISTS_SECONDS)

    async def _listen(self) -> None:
        context, loop = self._context, asyncio.get_running_loop()
        factories: dict[Address, Callable[[], asyncio.BaseProtocol]] = {
            listener.address: partial(listener.front_end, self._services)
            for listener in context.plan.listeners
        }
        for address, sock in context.sockets.items():
            factory = factories.get(address) or partial(MonitoringConnection, context.metrics)
            create: Callable[..., Awaitable[asyncio.Server]] = loop.create_server
            if sock.family == socket.AF_UNIX:
                # The socket's file must outlive this worker.
                create = partial(loop.create_unix_server, cleanup_socket=False)  # type: ignore[call-arg]
            self._servers.append(await create(factory, sock=sock, backlog=BACKLOG))

    def _heed_supervisor(self) -> None:
        loop = asyncio.get_running_loop()

        def orphaned() -> None:
            loop.remove_reader(self._context.lifeline)
            self._stop_in(0)

        loop.add_reader(self._context.lifeline, orphaned)
        loop.add_signal_handler(signal.SIGTERM, self._stop_in, 0)
        loop.add_signal_handler(RETIRE, self._stop_in, MAX_RETIREMENT_SECONDS)
        # The others stay blocked: Ctrl-C and SIGHUP reach the whole group, and are not for us.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM, RETIRE))

    def _stop_in(self, seconds: float) -> None:
        self._stop_at = min(self._stop_at, time.monotonic() + seconds)
        # Its model's snapshot files may go, and are not written again.
        self._context.scorer.set_patience(math.inf)
        for server in self._servers:
            server.close()
        for chore in self._chores:
            chore.cancel()

    async def _watch_connections(self) -> None:
        """Time connections out. Return when the worker is to end."""
        services = self._services
        connections = services.connections
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._context.counters.set_load(len(connections), services.budget.held)
            connections.expire_overdue()
            if self._stop_at < math.inf and not connections:
                return
            stopping_for = time.monotonic() - self._stop_at
            if stopping_for > services.settings.stop_seconds:
                log.warning("stop_seconds has passed: cutting %d connections", len(connections))
                return
            if stopping_for >= 0:
                connections.finish_all()
