"""Making a backup, checking one, and putting it in a store's place. Faults raise PostsiftError."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from spam_model.errors import PostsiftError
from spam_model.model.file import load_model
from spam_model.store.backup import archive, own_files
from spam_model.store.backup.workshop import workshop
from spam_model.store.database import connect, guarded
from spam_model.store.folder import ALL_PARTS, Store
from spam_model.store.history.schema import HISTORY_FILE, SCHEMA, history_format
from spam_model.store.history.verdicts import Warn
from spam_model.store.layout import layout
from spam_model.store.lists import LISTS_FILE
from spam_model.store.model_files import PATTERN, name_of
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.ownership import as_owner, create_folder
from spam_model.store.part import begin_generation
from spam_model.store.quarantine.schema import QUARANTINE_FILE


class Inventory(NamedTuple):
    models: int
    corrections: int
    list_entries: int
    quarantined: int
    verdicts: int
    has_correspondents: bool
    accounts: int

    @classmethod
    def of(cls, store: Store) -> "Inventory":
        return cls(
            len(store.models.versions()),
            sum(store.corrections.count()),
            store.lists.count(),
            store.quarantine.census().messages,
            store.history.count(),
            store.marks.any_added(),
            len(store.accounts.all()),
        )


class Backup(NamedTuple):
    """One that has been unpacked and checked."""

    store: Store
    time: float


def back_up(store: Store, path: Path, warn: Warn) -> Inventory:
    """An earlier backup at `path` stays until the new one is whole."""
    if path.exists() and not (
        path.is_file() and (not path.stat().st_size or archive.is_backup(path))
    ):
        raise PostsiftError(f"{path} exists, and is no backup of postsift's. Name a new file.")
    path = Path(os.path.realpath(path))
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise PostsiftError(f"{path.parent} is no folder that you may write to")
    if archive.MEMBER.fullmatch(path.name):
        raise PostsiftError(f"{path.name} is a name of the store's own. Give the backup another.")
    with workshop(path.parent) as folder:
        copy = Store(folder)
        if store.database:
            from spam_model.store.backup import shared_rows

            shared_rows.copy_out(store.database, copy.folder)
        else:
            own_files.copy_out(store, copy.folder, warn)
        if not any(copy.folder.iterdir()):
            raise PostsiftError(f"{store.place} holds nothing to back up. Name one with --state.")
        _check_models(copy, store.place, warn)
        inventory = Inventory.of(copy)
        if not any(inventory) and path.exists() and path.stat().st_size:
            raise PostsiftError(f"{store.place} is empty, so the backup in {path} stays.")
        archive.pack(copy.folder, path)
    return inventory


@contextmanager
def opened(file: IO[bytes], state: Path, warn: Warn) -> Iterator[Backup]:
    """It lies in the state folder while the block runs, in today's formats."""
    create_folder(state)
    with workshop(state, partial(as_owner, state)) as folder:
        try:
            backup = Backup(Store(folder), archive.unpack(file, folder))
            _prepare(backup.store, warn)
            Inventory.of(backup.store)
        except PostsiftError as error:
            why = str(error).replace(f"{folder}/", "its ")
            raise PostsiftError(
                f"cannot restore {file.name}, so nothing has changed: {why}"
            ) from error
        yield backup


def restore(backup: Backup, store: Store) -> None:
    if store.database:
        from spam_model.store.backup import shared_rows

        shared_rows.copy_in(backup.store.folder, store.database)
    else:
        backup.store.history.add([], None)  # which leaves as many rows as a file may hold
        own_files.copy_in(backup.store.folder, store)


def _prepare(copy: Store, warn: Warn) -> None:
    for kind in ALL_PARTS:
        if (path := copy.folder / kind.name).exists():
            with guarded(path, ""), connect(path) as connection:
                own_files.check_integrity(connection)
                if kind is HISTORY_FILE:
                    SCHEMA.migrate(connection, history_format(connection))
    copy.secret.read()
    _check_models(copy, "the backup", warn)
    for kind, part in copy.parts.items():
        if part.exists():
            with part.writing() as connection:
                for table in layout(kind.schema).values():
                    connection.execute(
                        f"SELECT {', '.join(table.columns)} FROM {table.name} LIMIT 0"
                    )
                if kind in (LISTS_FILE, OUTGOING_FILE):
                    begin_generation(connection)
                elif kind is QUARANTINE_FILE:
                    connection.execute("DELETE FROM passes")


def _check_models(copy: Store, place: str, warn: Warn) -> None:
    """One that is not in use may be damaged or missing. It is then left out."""
    current = copy.models.standing().current
    for name in [name_of(path.name) for path in copy.folder.glob(PATTERN)]:
        try:
            load_model(copy.model_files.path(name))
        except PostsiftError as error:
            if name == current:
                why = str(error).partition(": ")[2]
                raise PostsiftError(f"model {name} in {place}: {why}") from error
            warn(f"model {name} in {place} cannot be read, and is left out")
            copy.model_files.drop([name])
    if fault := copy.models.fault():
        warn(fault.replace(copy.place, place))
