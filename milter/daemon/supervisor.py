"""The daemon's first process. It holds the sockets and the model, and never reads mail itself.

Workers are forked from it, and so share the model's memory. Bad settings stop a start with
PostsiftError. On a reload they are logged, and the old settings, certificate and model stay.
"""

import gc
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from milter.checks import site_config
from milter.checks.gateways import WINDOW_MESSAGES, Arrivals, gateway_advice
from milter.checks.lists.site_lists import AddedEntries
from milter.config.settings import Settings
from milter.config.stores import daemon_store, site_store, with_password
from milter.daemon import privileges, process
from milter.daemon.filer import Filer, open_scorer
from milter.daemon.people import PeopleMemory
from milter.daemon.plan import LISTS_STAY, Plan, doubts, make_plan
from milter.daemon.sockets import Sockets
from milter.daemon.status_file import StatusFile, model_facts, settings_facts
from milter.daemon.systemd import notify_systemd
from milter.daemon.worker import WorkerContext
from milter.daemon.worker_pool import SUPERVISOR_ROW, WorkerPool
from milter.pipeline.condition import Condition
from milter.records.chore import Chore
from milter.records.log import LogLines
from milter.records.log_outlet import LogOutlet
from milter.records.metrics import Metrics
from spam_model.errors import PostsiftError
from spam_model.reading.documents.process import DOCUMENT_PROCESS
from spam_model.scorer import Scorer
from spam_model.store.database import StoreDamaged, StoreLocked
from spam_model.store.folder import LOCK_WAIT_SECONDS
from spam_model.store.history.schema import HistoryRow
from spam_model.store.ownership import ROOT

if TYPE_CHECKING:
    from milter.daemon.courier.process import Courier

POLL_SECONDS = 0.5
STORE_WAIT_SECONDS = 0.1
"""While the supervisor waits for a lock, it replaces no worker and heeds no signal."""
LISTS_WAIT_SECONDS = 1

log = logging.getLogger(__name__)


class Supervisor:
    """The caller calls `process.block_signals` first."""

    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        self._read_settings = read_settings
        self._started = self._settings_read = time.time()
        self._reloads = 0
        self._reload_error: str | None = None
        self._sockets = Sockets()
        self._metrics = Metrics()
        self._arrivals = Arrivals()
        self._people = PeopleMemory()
        self._metrics.notices = self._people.notices
        self._condition = Condition()
        self._outlet = LogOutlet(self._metrics, SUPERVISOR_ROW)
        self._pool = WorkerPool(self._metrics)
        self._following_model = Chore("the old model stays in use")
        self._following_lists = Chore(LISTS_STAY)
        self._list_faults: list[str] = []
        self._forking = Chore("cannot start a worker")
        self._courier: Courier | None = None
        self._forking_courier = Chore("cannot start the courier")
        self._writing_status = Chore("`postsift status` will not see this daemon")

    def run(self) -> None:
        """Serve until SIGTERM or Ctrl-C."""
        try:
            self._start()
            self._outlet.tend()
            while (arrived := process.wait_for_signal(POLL_SECONDS)) not in process.STOP:
                self._pool.reap()
                courier = self._courier.pid if self._courier else 0
                process.reap_orphans([*self._pool.pids, self._outlet.pid, self._filer.pid, courier])
                if arrived == process.RELOAD:
                    self._reload()
                else:
                    self._follow_model()
                self._filer.tend(self._scorer)
                self._follow_condition()
                self._follow_lists()
                self._fill_pool()
                self._tend_courier()
                self._outlet.tend()
        finally:
            self._sockets.close()
            self._outlet.tend()
        notify_systemd("STOPPING=1")
        self._filer.stop()
        log.info("stopping after the messages under way")
        self._pool.stop(self._plan.settings.stop_seconds)
        if self._courier:
            self._courier.stop()
        self._status_file.remove()
        log.info("stopped")

    def _start(self) -> None:
        settings = with_password(self._read_settings())
        self._user = settings.user
        self._lines = LogLines(settings.log_format, self._outlet).install()
        account = privileges.serving_account(settings.user, settings.state_folder)
        self._added = AddedEntries(daemon_store(settings, LISTS_WAIT_SECONDS).lists)
        served = replace(settings, user=account.name if account else None)
        plan = make_plan(served, self._arrivals, self._added)
        verdicts = self._meet_database(settings, account) if settings.database else None
        try:
            scorer = _first_scorer(plan)
        except StoreDamaged:
            if not settings.database:
                raise
            verdicts = self._meet_database(settings, account, afresh=True)
            scorer = _first_scorer(plan)
        self._sockets.bind(plan, account.gid if account else os.getegid())
        process.allow_many_files()
        process.map_large_blocks()
        if account:
            privileges.create_for(account, plan.state)
            for address in self._sockets.by_address:
                if isinstance(address, Path):
                    os.chown(address, account.uid, -1, follow_symlinks=False)
            privileges.become(account)
            if not (os.access(sys.executable, os.X_OK) and os.access(__file__, os.R_OK)):
                log.warning("%s", privileges.python_advice())
            if settings.database:
                privileges.move_home(account)
            with suppress(StoreLocked):
                scorer.refresh()  # which fails now, if the account cannot read the state
        elif os.geteuid() == ROOT:
            log.warning("serving as root. Set `user`, or give the state folder to another user.")
        self._status_file = StatusFile(plan.state)
        self._filer = Filer(daemon_store(settings, STORE_WAIT_SECONDS))
        if settings.dns is not None and settings.history_days:
            with suppress(PostsiftError):  # the workers say what is wrong with the history
                if verdicts is None:
                    verdicts = site_store(settings).history.find(WINDOW_MESSAGES)
                self._arrivals.recall(verdicts[::-1])
        self._adopt(plan, scorer)
        self._tend_courier()
        _log_doubts(settings)
        notify_systemd("READY=1")
        log.info("postsift is ready: %s", self._summary())

    def _meet_database(
        self, settings: Settings, account: privileges.Account | None, afresh: bool = False
    ) -> list[HistoryRow]:
        from milter.daemon.courier.process import Courier, first_look
        from milter.records.freshness import Freshness

        self._courier = Courier()
        self._metrics.database_gauges = lambda: Freshness.read(settings.state_folder).gauges()
        if account:
            privileges.create_for(account, settings.state_folder)
        return first_look(settings, afresh)

    def _tend_courier(self) -> None:
        if self._courier:
            with self._forking_courier:
                self._courier.tend(self._plan.settings)

    def _reload(self) -> None:
        began = time.time()
        self._reloads += 1
        try:
            settings = with_password(self._read_settings())
            before = (self._plan.state, self._user, self._plan.settings.store_place)
            if (settings.state_folder, settings.user, settings.store_place) != before:
                raise PostsiftError("a change of `state`, `database` or `user` needs a restart")
            plan = make_plan(settings, self._arrivals, self._added)
            scorer = self._reloaded_scorer(plan)
            self._sockets.bind(plan, os.getegid())
        except Exception as error:
            self._metrics.row(SUPERVISOR_ROW).count_event("reload_failures")
            expected = isinstance(error, PostsiftError | OSError)
            self._reload_error = str(error)
            self._write_status()
            log.error("reload failed, so nothing has changed: %s", error, exc_info=not expected)
            return
        self._lines = LogLines(plan.settings.log_format, self._outlet).install()
        self._settings_read, self._reload_error = began, None
        self._adopt(plan, scorer)
        if self._courier:
            self._courier.dismiss()
        _log_doubts(settings)
        log.info("reload done: %s", self._summary())

    def _reloaded_scorer(self, plan: Plan) -> Scorer:
        try:
            return _ready_scorer(plan)
        except StoreLocked:
            if plan.settings.model != self._plan.settings.model:
                raise
            return self._scorer  # the model and the corrections follow once the lock is gone

    def _follow_model(self) -> None:
        with self._following_model, suppress(StoreLocked):
            if self._scorer.model_changed():
                self._adopt(self._plan, _ready_scorer(self._plan))
                log.info("now using model %s", self._scorer.model.version)
            elif self._people.has_other_secret(self._plan.settings):
                self._adopt(self._plan, self._scorer)

    def _follow_condition(self) -> None:
        before, self._condition = self._condition, self._plan.checks.lookups.condition()
        if set(self._condition.gateways).difference(before.gateways):
            log.warning("%s", gateway_advice(self._condition.gateways))
        if self._condition != before:
            self._write_status()

    def _follow_lists(self) -> None:
        """The workers follow them too. This is for those yet to be forked, and for the log."""
        with self._following_lists:
            self._plan.checks.orders.refresh()
        before, self._list_faults = self._list_faults, self._plan.checks.orders.faults()
        for fault in self._list_faults:
            if fault not in before:
                log.warning("%s", fault)
        if self._list_faults != before:
            self._write_status()

    def _adopt(self, plan: Plan, scorer: Scorer) -> None:
        """Move to new workers. Connections that come meanwhile wait in the sockets' queues."""
        self._plan, self._scorer = plan, scorer
        scorer.config = site_config(plan.settings)
        self._metrics.model_version = scorer.model.version
        self._metrics.condition = plan.checks.lookups.condition
        self._metrics.list_faults = plan.checks.orders.faults
        self._metrics.adopt_rules([rule.name for rule in plan.settings.rules])
        self._people.load(plan.settings)
        self._follow_lists()
        # The collector writes to each object that it visits, which would unshare its page.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        self._pool.retire()
        self._fill_pool()
        self._write_status()

    def _write_status(self) -> None:
        with self._writing_status:
            self._status_file.write(
                {
                    "pid": os.getpid(),
                    "started": self._started,
                    "settings_read": self._settings_read,
                    "reloads": self._reloads,
                    "reload_error": self._reload_error,
                    "listeners": self._listeners(),
                    "model": model_facts(self._scorer.model),
                    "list_faults": self._list_faults,
                    **settings_facts(self._plan.settings),
                    **self._plan.checks.lookups.condition()._asdict(),
                }
            )

    def _fill_pool(self) -> None:
        make_context = partial(
            WorkerContext,
            self._plan,
            self._scorer,
            self._people,
            self._sockets.by_address,
            self._lines,
            self._metrics,
        )
        with self._forking:
            self._pool.fill(self._plan.settings.workers, make_context)

    def _listeners(self) -> dict[str, str]:
        names = {listener.address: listener.name for listener in self._plan.listeners}
        return {names.get(address, "metrics"): str(address) for address in self._sockets.by_address}

    def _summary(self) -> str:
        served = " ".join(f"{name}={address}" for name, address in self._listeners().items())
        return f"{served} model={self._scorer.model.version} workers={self._plan.settings.workers}"


def _ready_scorer(plan: Plan) -> Scorer:
    """Loaded in full, so that a bad model fails here and the workers share a good one."""
    store = daemon_store(plan.settings, STORE_WAIT_SECONDS)
    scorer = open_scorer(store, plan.settings.model, site_config(plan.settings))
    DOCUMENT_PROCESS.stop()  # migrating a store may have started it, perhaps as root
    if not plan.settings.model and (fault := store.models.fault()):
        log.warning("%s", fault)
    scorer.warm_up()
    return scorer


def _first_scorer(plan: Plan) -> Scorer:
    """Only the store knows the model, so a start waits for it. No socket is open yet."""
    give_up = time.monotonic() + LOCK_WAIT_SECONDS
    with suppress(StoreLocked):
        return _ready_scorer(plan)
    log.warning("waiting for the store, which another process has locked")
    while time.monotonic() < give_up and process.wait_for_signal(POLL_SECONDS) not in process.STOP:
        with suppress(StoreLocked):
            return _ready_scorer(plan)
    return _ready_scorer(plan)


def _log_doubts(settings: Settings) -> None:
    for doubt in doubts(settings):
        log.warning("%s", doubt)
