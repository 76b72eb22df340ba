"""Copying the files of a state folder's own store out of it, and into it."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from spam_model.atomic import sync
from spam_model.errors import PostsiftError
from spam_model.store.database import SQLITE_ERRORS, connect, guarded
from spam_model.store.folder import LOCK_WAIT_SECONDS, PARTS, Store
from spam_model.store.history.history_file import HistoryFile
from spam_model.store.history.in_file import VerdictsInFile
from spam_model.store.history.schema import HISTORY_FILE
from spam_model.store.history.verdicts import Warn
from spam_model.store.model_files import PATTERN, ModelFiles, name_of
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from spam_model.store.secret import Secret
from spam_model.store.store_file import MAIN_FILE, StoreFile


def check_integrity(connection: sqlite3.Connection) -> None:
    if (found := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(f"it is damaged ({' '.join(found.split())})")


def copy_out(store: Store, folder: Path, warn: Warn) -> None:
    """As they stood at one moment, and the history as it stands just after. Nothing is migrated."""
    files = {kind: StoreFile(store.folder, LOCK_WAIT_SECONDS, kind) for kind in PARTS}
    # A file's writers wait until it has been copied, and mail waits only for the quarantine's.
    kinds = sorted(
        (kind for kind, file in files.items() if file.exists()),
        key=lambda kind: (kind is not QUARANTINE_FILE, kind is MAIN_FILE),
    )
    with ExitStack() as stack:
        # Root opens the copies as itself, and then the store's files as their owner.
        copies = {kind: stack.enter_context(_new_file(folder / kind.name)) for kind in kinds}
        with ExitStack() as locks:
            views = {kind: locks.enter_context(files[kind].frozen()) for kind in kinds[::-1]}
            secret, models = store.secret.read(), _opened_models(store.folder, stack)
            for kind in kinds:
                with guarded(store.folder / kind.name, "Check the room for the backup too."):
                    views[kind].backup(copies[kind])
                    views[kind].execute("ROLLBACK")
        for kind, copy in copies.items():
            try:
                check_integrity(copy)
            except SQLITE_ERRORS as error:
                raise PostsiftError(
                    f"{store.folder / kind.name}: {error}. {kind.last_resort}"
                ) from error
        for name, file in models.items():
            ModelFiles(folder).save(name, file.read(), os.fstat(file.fileno()).st_mtime)
    if secret:
        Secret(folder).replace(secret)
    _copy_history(store.folder, folder / HISTORY_FILE.name, warn)


def copy_in(folder: Path, store: Store) -> None:
    """`folder` is within the store's, and is used up. No step leaves a version with no file."""
    with guarded(folder, ""):
        models = [path.name for path in folder.glob(PATTERN)]
        for path in folder.iterdir():
            sync(path)
        for name in models:
            (folder / name).replace(store.folder / name)
    if secret := Secret(folder).read():
        store.secret.replace(secret)
    for kind in PARTS:
        file = StoreFile(store.folder, LOCK_WAIT_SECONDS, kind)
        if (folder / kind.name).exists():
            file.replace(folder / kind.name)
        else:
            file.erase()
    history, new = HistoryFile(store.folder / HISTORY_FILE.name), folder / HISTORY_FILE.name
    with guarded(history.path, HISTORY_FILE.last_resort), history.turn():
        if new.exists():
            with history.renewal() as draft:
                shutil.move(new, draft)
        else:
            history.path.unlink(missing_ok=True)
    sync(store.folder)
    store.model_files.keep_only(map(name_of, models))


@contextmanager
def _new_file(path: Path) -> Iterator[sqlite3.Connection]:
    """With no journal, nothing more need be created beside it."""
    path.touch(0o600)
    with connect(path) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        yield connection


def _opened_models(state: Path, stack: ExitStack) -> dict[str, IO[bytes]]:
    """Once open, a file outlasts its version."""
    models: dict[str, IO[bytes]] = {}
    with guarded(state / PATTERN, ""):
        for path in state.glob(PATTERN):
            with suppress(FileNotFoundError):
                models[name_of(path.name)] = stack.enter_context(path.open("rb"))
    return models


def _copy_history(state: Path, path: Path, warn: Warn) -> None:
    def copy_sound(view: sqlite3.Connection) -> bool:
        check_integrity(view)
        view.backup(copy)
        return True

    with _new_file(path) as copy:
        if not VerdictsInFile(state).read(copy_sound, warn, None):
            path.unlink()
