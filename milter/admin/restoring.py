"""Restoring a backup into the store that the settings name."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from milter.admin.kept_mail import model_in_use
from milter.checks import site_config
from milter.config.settings import Settings
from milter.config.stores import shared_store
from milter.daemon import privileges
from milter.daemon.status_file import running_daemons
from spam_model.errors import PostsiftError
from spam_model.learning.filing import write_snapshot_files
from spam_model.learning.learner import Learner
from spam_model.store.backup.whole_state import Inventory, opened, restore
from spam_model.store.database import StoreDamaged
from spam_model.store.folder import MIRROR_FOLDER, Store
from spam_model.store.history.verdicts import Warn
from spam_model.store.mirror.mirror import Mirror
from spam_model.store.opening import has_mirror
from spam_model.store.ownership import as_owner


class Restored(NamedTuple):
    time: float
    inventory: Inventory


def described(inventory: Inventory) -> str:
    models, corrections, entries, kept, verdicts, has_correspondents, accounts = inventory
    return (
        f"models: {models:,}, corrections: {corrections:,}, list entries: {entries:,}, "
        f"in the quarantine: {kept:,}, verdicts: {verdicts:,}"
        + (f", console accounts: {accounts:,}" if accounts else "")
    ) + ", and correspondents" * has_correspondents


def check_backup(path: Path, settings: Settings, warn: Warn) -> Restored:
    with (
        path.open("rb") as file,
        _workplace(settings) as state,
        opened(file, state, warn) as backup,
    ):
        return Restored(backup.time, Inventory.of(backup.store))


def restore_backup(path: Path, settings: Settings, force: bool, warn: Warn) -> Restored:
    with path.open("rb") as file, _workplace(settings) as state:
        store = shared_store(settings) if settings.database else Store(state)
        if store.database:
            store.database.mirror = None
        is_leaving_database = has_mirror(state) and not settings.database
        if is_leaving_database and running_daemons(state):
            raise PostsiftError(f"the daemon on {state} still uses PostgreSQL. Stop it first.")
        if not force and (use := _use_of(store)):
            raise PostsiftError(
                f"{store.place} is in use ({use}), so nothing has changed. To replace all that it "
                "holds, add --force."
            )
        with opened(file, state, warn) as backup:
            held = backup.store.history.count()
            restore(backup, store)
    if is_leaving_database:
        _leave_database(settings, store)
    _make_ready(settings, store)
    inventory = Inventory.of(store)
    if inventory.verdicts < held:
        warn(f"the history keeps {inventory.verdicts:,} of the backup's {held:,} verdicts")
    return Restored(backup.time, inventory)


@contextmanager
def _workplace(settings: Settings) -> Iterator[Path]:
    """The state folder. A new one is the daemon's, and goes again if it stays empty."""
    state = settings.state_folder
    is_new = not state.exists()
    if is_new and (account := privileges.serving_account(settings.user, state)):
        privileges.create_for(account, state)
    try:
        yield state
    finally:
        if is_new:
            with suppress(OSError):
                state.rmdir()


def _use_of(store: Store) -> str:
    if store.database:
        from spam_model.store.postgres.servers import Servers

        if names := [each.name for each in Servers(store.database).all() if each.is_running]:
            return f"by {', '.join(names)}"
    elif running_daemons(store.folder):
        return "a daemon runs on it"
    try:
        return f"it holds {described(inventory)}" if any(inventory := Inventory.of(store)) else ""
    except StoreDamaged:
        return "it has files that cannot be read"


def _leave_database(settings: Settings, store: Store) -> None:
    """What the outbox still holds was acknowledged, and no backup has it."""
    from milter.daemon.courier.delivery import Delivery

    delivery = Delivery(settings, store, store.models)
    for lane in delivery.outbox.lanes:
        delivery.empty(lane)
    with as_owner(store.folder):
        shutil.rmtree(store.folder / MIRROR_FOLDER)


def _make_ready(settings: Settings, store: Store) -> None:
    """Do now what would hold up the next start."""
    model = model_in_use(settings, store)
    config = site_config(settings)._replace(quorum=None)
    learner = Learner(store, model, config, checks_tables=False)
    learner.catch_up(expire=False)
    learner.take_backlog()
    if not settings.database:
        write_snapshot_files(store, model.version)
    elif not running_daemons(settings.state_folder):  # whose database may be another
        mirror = Mirror(settings.state_folder)
        mirror.follow_all(store)
        write_snapshot_files(mirror, model.version)
