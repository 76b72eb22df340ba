"""Opening the store that a site has chosen."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from spam_model.errors import PostsiftError, missing_extra
from spam_model.store.folder import FRESHNESS_FILE, LOCK_WAIT_SECONDS, MIRROR_FOLDER, Store
from spam_model.store.lists import LISTS_FILE
from spam_model.store.store_file import MAIN_FILE, StoreFile

if TYPE_CHECKING:
    from spam_model.store.postgres.address import DatabaseAddress
    from spam_model.store.postgres.store import SharedStore

_LEARNED = (MAIN_FILE, LISTS_FILE)


def has_mirror(state: Path) -> bool:
    """Whether the last daemon on this folder used PostgreSQL."""
    return os.path.lexists(state / FRESHNESS_FILE)


def open_own(state: Path, wait_seconds: float = LOCK_WAIT_SECONDS) -> Store:
    """A change to the files that such a server has left behind would be lost without a word."""
    if has_mirror(state):
        raise PostsiftError(
            f"{state} is the state folder of a server whose store is in PostgreSQL, but `database` "
            "is not set. Name that server's config with --config. To leave PostgreSQL, use "
            f"`postsift backup` and `restore`, or delete {state / MIRROR_FOLDER} to go on without "
            "what it holds."
        )
    return Store(state, wait_seconds)


def left_behind(state: Path, shared: Store) -> str:
    """Advice for a site that has set `database`, and has not moved what it had learned. Else ""."""
    files = [kind.name for kind in _LEARNED if StoreFile(state, 0, kind).exists()]
    if not files or shared.models.versions() or any(shared.corrections.count()):
        return ""
    if shared.lists.in_force():
        return ""
    return (
        f"the database has learned nothing, and {state / files[0]} is not in use. To move that in, "
        "run `postsift backup --database off FILE`, and then `postsift restore --force FILE`."
    )


def open_shared(
    state: Path,
    address: "DatabaseAddress",
    wait_seconds: float = LOCK_WAIT_SECONDS,
) -> "SharedStore":
    try:
        from spam_model.store.postgres.store import SharedStore
    except ImportError as error:
        raise missing_extra("`database`", "postgres", error) from error
    return SharedStore(state, address, wait_seconds)


def open_for_scoring(state: Path) -> Store:
    """With no config at hand: the folder's own store, or its mirror as the daemon last left it."""
    if not has_mirror(state):
        return Store(state)
    from spam_model.store.mirror.mirror import Mirror

    return Mirror(state)
