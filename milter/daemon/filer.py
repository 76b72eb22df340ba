"""The supervisor's part in learning: it has a large store's snapshot files written.

That takes much memory for some seconds, so a child process does it, and decides what is due. The
workers find the new files by themselves. A small store never has such a child.
"""

import gc
import logging
import math
import os
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from milter.daemon.child import Child
from milter.records.chore import Chore
from spam_model.errors import PostsiftError
from spam_model.learning.filing import is_large, write_snapshot_files
from spam_model.learning.follower import FilesAwaited
from spam_model.learning.site_config import SiteConfig
from spam_model.scorer import Scorer
from spam_model.store.change_log import Position
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store
from spam_model.store.snapshot_files import Entry, forget_checks

LOOK_EVERY_LINES = 100
"""Of the store's log."""
CHECK_SECONDS = 15 * 60
"""So often the child runs in any case, and checks every byte of the files."""
RETRY_SECONDS = 60
PATIENCE_SECONDS = 120
"""If the files take longer, a worker takes the store into memory rather than stay behind."""
CHILD_WAIT_SECONDS = 10
ORPHAN_SECONDS = 0.2
NICENESS = 10

_TROUBLE = "the snapshot files are not written, so workers may need far more memory"

log = logging.getLogger(__name__)


def open_scorer(store: Store, model: Path | None, config: SiteConfig) -> Scorer:
    """As `Scorer.open`, but waits for a child to write the files first if they are needed."""
    try:
        return Scorer.open(model, store, config, patience_seconds=PATIENCE_SECONDS)
    except FilesAwaited as awaited:
        version = awaited.model
    log.info("writing the snapshot files of a large store")
    with Chore(_TROUBLE):
        writer = Child()
        writer.fork(partial(_write, store.folder, version, niceness=0, checks_all=False))
        writer.reap(wait=True)
    scorer = Scorer.open(model, store, config)
    scorer.set_patience(PATIENCE_SECONDS)
    return scorer


class Filer(Child):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._chore = Chore(_TROUBLE)
        self._check_at = time.monotonic() + CHECK_SECONDS
        self._rest_until = -math.inf
        # How things stood at the last look.
        self._model = ""
        self._position: Position | None = None
        self._entries: list[Entry] = []

    def tend(self, scorer: Scorer) -> None:
        """For the supervisor to call often."""
        with self._chore, suppress(PostsiftError):  # the workers say what is wrong with the store
            if (status := self.reap()) is not None:
                self._follow_end(status, scorer)
            if not self.pid and time.monotonic() >= self._rest_until:
                self._look(scorer.model.version)

    def stop(self) -> None:
        self.kill()

    def _follow_end(self, status: int, scorer: Scorer) -> None:
        if status:
            self._position, self._rest_until = None, time.monotonic() + RETRY_SECONDS
        if status < 0:
            log.warning("%s: their writer ended with signal %d", _TROUBLE, -status)
        try:
            scorer.refresh()  # or the old files would stay open, and new workers start from them
        except StoreLocked:
            self._position = None

    def _look(self, model: str) -> None:
        entries = self._store.snapshot_files.entries()
        checks_all = time.monotonic() >= self._check_at
        with self._store.corrections.log() as reader:
            lag = reader.lag(self._position)
        is_calm = lag is not None and lag.lines < LOOK_EVERY_LINES
        if is_calm and not checks_all and (model, entries) == (self._model, self._entries):
            return
        if entries or is_large(self._store):
            self.fork(
                partial(_write, self._store.folder, model, niceness=NICENESS, checks_all=checks_all)
            )
        self._model, self._position, self._entries = model, reader.position, entries
        if checks_all:
            self._check_at = time.monotonic() + CHECK_SECONDS


def _write(state: Path, model: str, supervisor: int, niceness: int, checks_all: bool) -> NoReturn:
    status = 1
    try:
        with Chore(_TROUBLE):
            gc.disable()  # it would only find live objects, again and again
            os.nice(niceness)
            threading.Thread(target=_end_with, args=[supervisor], daemon=True).start()
            if checks_all:
                forget_checks()
            write_snapshot_files(Store(state, CHILD_WAIT_SECONDS), model)
            status = 0
    finally:
        os._exit(status)


def _end_with(supervisor: int) -> NoReturn:
    while os.getppid() == supervisor:
        time.sleep(ORPHAN_SECONDS)
    os._exit(1)
