"""The site as the console holds it between requests: its settings, its indexes and its scorer.

Each follows the config and the store when it is asked for. Any thread may ask.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from milter.admin.correspondents import stored_correspondents
from milter.admin.lists import AllEntries, Listed
from milter.checks import site_checks, site_config
from milter.checks.lists.site_lists import AddedEntries
from milter.config.loader import DEFAULT_CONFIG, load_settings
from milter.config.rule_files import rule_file_paths
from milter.config.stores import scoring_store, site_store, with_password
from milter.console.doctor import Doctor
from milter.console.index.blocks import Blocks
from milter.console.uploads import Uploads
from milter.pipeline.checking import Checks
from milter.pipeline.policy import Policy
from milter.pipeline.reading_process import ReadingProcess
from milter.pipeline.stages import Pipeline
from spam_model.errors import PostsiftError
from spam_model.learning.learner import Learner
from spam_model.model.file import file_stamp
from spam_model.reading.mail import Mail
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from spam_model.store.opening import has_mirror

STORE_WAIT_SECONDS = 5

log = logging.getLogger(__name__)


class Site:
    _scorer: Scorer | None
    _scoring_store: Store
    _checks: Checks | None

    def __init__(self, config: Path | None, **flags: Any) -> None:
        """Raises PostsiftError for a faulty config."""
        self._config = config
        self.settings = first = with_password(load_settings(config, **flags))
        # The index and the accounts are this store's, so another one needs a restart.
        self._flags = flags | {"state": first.state_folder}
        self._stamp = self._config_stamp()
        self.store = site_store(first, STORE_WAIT_SECONDS)
        self.history = Blocks(self.store.history.timeline())
        self.quarantine = Blocks(self.store.quarantine.timeline())
        self.doctor = Doctor(config, first.state_folder)
        self.uploads = Uploads()
        self._reader = ReadingProcess()
        self._lock = Lock()
        self._forget()

    async def start_reader(self) -> None:
        """Before there is any thread, or any mail in memory."""
        self._loop = asyncio.get_running_loop()
        await self._reader.start()

    def stop(self) -> None:
        self._reader.stop()
        self.doctor.stop()

    def host_names(self) -> tuple[str, ...]:
        self.follow_config()
        return self.settings.console_hosts

    def follow_config(self) -> None:
        """A faulty one leaves the settings as they were, and `doctor` names the fault."""
        if (stamp := self._config_stamp()) == self._stamp:
            return
        with self._lock:
            self._stamp = stamp
            try:
                new = with_password(load_settings(self._config, **self._flags))
                if new.store_place != self.settings.store_place:
                    raise PostsiftError("`database` has changed, which needs a restart")
            except PostsiftError as error:
                log.warning("the old settings stay in use: %s", error)
                return
            self.settings, self.store = new, site_store(new, STORE_WAIT_SECONDS)
            self._forget()

    def refuse_if_moved(self) -> None:
        """Without `database` it cannot start beside a mirror, so one that is there came since."""
        if not self.settings.database and has_mirror(self.settings.state_folder):
            raise PostsiftError(
                "this server has moved to PostgreSQL since the console started. "
                "Restart the console: `systemctl restart postsift-console`"
            )

    def catch_up(self) -> None:
        self.history.catch_up()
        self.quarantine.catch_up()

    def read(self, raw: bytes) -> Mail:
        """In the reading process, under its limits."""
        reading = self._reader.read(raw, self.settings.scoring_seconds)
        try:
            return asyncio.run_coroutine_threadsafe(reading, self._loop).result()
        except (TimeoutError, EOFError, ConnectionError):
            raise PostsiftError("this message could not be read within the limits") from None

    def list_entries(self, warn: Callable[[str], None]) -> list[Listed]:
        with self._lock:
            return self._entries.read(warn)

    def scorer(self) -> Scorer:
        with self._lock:
            store = self._scoring_store = scoring_store(self.settings, log.warning)
            if not self._scorer or self._scorer.model_changed():
                self._scorer = Scorer.open(self.settings.model, store, site_config(self.settings))
            self._scorer.refresh()
            return self._scorer

    def learner(self) -> Learner:
        scorer = self.scorer()
        return Learner(site_store(self.settings), scorer.model, scorer.config, checks_tables=False)

    def pipeline(self, scorer: Scorer) -> Pipeline:
        """As `postsift check` has it, with no DNS. `scorer` has brought any mirror up to date."""
        with self._lock:
            store = self._scoring_store
            checks = self._checks = self._checks or site_checks(
                self.settings, use_dns=False, added=AddedEntries(store.lists)
            )
            checks.orders.refresh()
        people = stored_correspondents(self.settings, store) or checks.people
        return Pipeline(checks._replace(people=people), scorer, Policy(self.settings))

    def _forget(self) -> None:
        self._entries = AllEntries(self.settings)
        self._scorer = self._checks = None

    def _config_stamp(self) -> Hashable:
        with suppress(PostsiftError, OSError):
            paths = [self._config or DEFAULT_CONFIG, *rule_file_paths(self.settings.rule_files)]
            return tuple(map(file_stamp, paths))
        return None
