"""The store that the settings name, as commands and the daemon open it."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from milter.config.database import PASSWORD_VARIABLE
from milter.config.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.store.folder import LOCK_WAIT_SECONDS, Store
from spam_model.store.opening import open_for_scoring, open_own, open_shared

if TYPE_CHECKING:
    from spam_model.store.postgres.store import SharedStore

BRIEF_WAIT_SECONDS = 2
MAX_PASSWORD_BYTES = 16 << 10


def with_password(settings: Settings) -> Settings:
    """Its `database` then holds the password, so the file need not be read again."""
    if not (address := settings.database):
        return settings
    if path := settings.database_password_file:
        address = address.with_password(_password_in(path))
    elif "password" not in dict(address.secrets) and (given := os.getenv(PASSWORD_VARIABLE)):
        address = address.with_password(given)
    return replace(settings, database=address, database_password_file=None)


def _password_in(path: Path) -> str:
    """No error names the file: the password itself may stand in that setting."""
    try:
        with path.open("rb") as file:
            password = file.read(MAX_PASSWORD_BYTES).decode("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise PostsiftError(f"cannot read the database_password_file: {error.strerror}") from None
    if not password or not password.isprintable() or "\ufffd" in password:
        raise PostsiftError("database_password_file: expected the password alone, as UTF-8 text")
    return password


def site_store(settings: Settings, wait_seconds: float = LOCK_WAIT_SECONDS) -> Store:
    """Each call on it goes to the store itself."""
    if settings.database:
        return shared_store(settings, wait_seconds)
    return open_own(settings.state_folder, wait_seconds)


def shared_store(settings: Settings, wait_seconds: float = LOCK_WAIT_SECONDS) -> "SharedStore":
    address = with_password(settings).database
    assert address
    return open_shared(settings.state_folder, address, wait_seconds)


def scoring_store(settings: Settings, warn: Callable[[str], None]) -> Store:
    """For a command that scores mail. A mirror is brought up to date first, if that can be done."""
    if not settings.database:
        return open_for_scoring(settings.state_folder)
    from spam_model.store.mirror.mirror import Mirror

    mirror = Mirror(settings.state_folder)
    try:
        mirror.follow_all(shared_store(settings, BRIEF_WAIT_SECONDS))
    except PostsiftError as error:
        if not mirror.is_complete:
            raise
        warn(f"going on with this server's mirror, which may be stale: {error}")
    return mirror


def daemon_store(settings: Settings, wait_seconds: float = LOCK_WAIT_SECONDS) -> Store:
    """For the supervisor and its workers, which must not wait for a database."""
    if not settings.database:
        return open_own(settings.state_folder, wait_seconds)
    from spam_model.store.mirror.replica import Replica

    return Replica(settings.state_folder, shared_store(settings, BRIEF_WAIT_SECONDS), wait_seconds)
