"""Opening the store that a site has chosen."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from spam_model.errors import PostsiftError, missing_extra
from spam_model.store.folder import (
    ALL_PARTS,
    FRESHNESS_FILE,
    LOCK_WAIT_SECONDS,
    MIRROR_FOLDER,
    Store,
)
from spam_model.store.secret import Secret

if TYPE_CHECKING:
    from spam_model.store.postgres.address import DatabaseAddress
    from spam_model.store.postgres.store import SharedStore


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


def left_behind(state: Path) -> str:
    """For a site that has set `database`: advice about the folder's own store, if it has one."""
    if not any(os.path.lexists(state / kind.name) for kind in ALL_PARTS):
        return ""
    advice = (
        "are not in use, and the private mail in them does not expire. Once all is well, delete "
        "them, and model-*, snapshot* and secret.key beside them."
    )
    with suppress(PostsiftError):
        if (secret := Secret(state).read()) and secret == Secret(state / MIRROR_FOLDER).read():
            return f"{state}/*.sqlite have been moved to the database. They {advice}"
    return (
        f"{state}/*.sqlite may not have been moved to the database. `postsift backup --database "
        f"off FILE` and `restore --force FILE` replace all that it holds with them. "
        f"They {advice}"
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
