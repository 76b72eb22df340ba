"""The files from which a large store's corrections and tables are scored, as the folder holds them.

All that is in them comes from the store, so any may be deleted, and none needs a backup. One that
cannot be read counts as missing. spam_model.learning gives their records meaning.
"""

import fcntl
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from spam_model.errors import PostsiftError
from spam_model.store.database import guarded
from spam_model.store.ownership import as_owner
from spam_model.store.record_file import FileDamaged, RecordFile, RecordWriter
from spam_model.store.store_file import has_room

PREFIX = "snapshot-"
CORRECTIONS, TABLES = f"{PREFIX}corrections", f"{PREFIX}tables-"
_DRAFT, _LOCK = f"{PREFIX}draft", "snapshot.lock"
_LAST_RESORT = f"The files {PREFIX}* may be deleted."
# Opening must neither follow a link nor wait for a pipe.
_PLAINLY = os.O_NOFOLLOW | os.O_NONBLOCK


class Entry(NamedTuple):
    """A name in the folder, and what tells one content of it from the next."""

    name: str
    device: int
    inode: int
    size: int
    written: int


_open_files: WeakValueDictionary[Entry, RecordFile] = WeakValueDictionary()
"""So that this process, and those forked from it, check each file only once."""


def forget_checks() -> None:
    _open_files.clear()


def tables_prefix(model: str) -> str:
    return f"{TABLES}{model}-"


def new_tables_name(model: str) -> str:
    return tables_prefix(model) + secrets.token_hex(8)


class SnapshotFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def entries(self, prefix: str | tuple[str, ...] = PREFIX) -> list[Entry]:
        entries = []
        with suppress(OSError), as_owner(self._folder):
            for path in sorted(self._folder.iterdir(), key=str):
                if path.name.startswith(prefix):
                    with suppress(FileNotFoundError):
                        found = path.lstat()
                        place = found.st_dev, found.st_ino
                        entries.append(Entry(path.name, *place, found.st_size, found.st_mtime_ns))
        return entries

    def open(self, entry: Entry, *, check: bool = True) -> RecordFile | None:
        """None if it is gone, unreadable or damaged."""
        with suppress(OSError, FileDamaged):
            if (file := _open_files.get(entry)) is None:
                with as_owner(self._folder):
                    descriptor = os.open(self._folder / entry.name, os.O_RDONLY | _PLAINLY)
                file = _open_files[entry] = RecordFile(descriptor, entry.name)
            if not file.has_failed:
                if check:
                    file.check()
                return file
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For `writing`: one process at a time. Readers take no notice."""
        path = self._folder / _LOCK
        with guarded(path, _LAST_RESORT):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | _PLAINLY, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def writing(self, name: str, expected_bytes: int) -> Iterator[RecordWriter]:
        """The file appears whole when the block ends, or not at all."""
        path, draft = self._folder / name, self._folder / _DRAFT
        with guarded(path, _LAST_RESORT):
            if not has_room(self._folder, expected_bytes):
                raise PostsiftError(f"no room for {path}: free some space on that disk")
            draft.unlink(missing_ok=True)
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield (writer := RecordWriter(file))
                writer.finish()
                file.flush()
                os.fsync(descriptor)
            with guarded(path, _LAST_RESORT):
                draft.replace(path)
        finally:
            self.remove([_DRAFT])

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            with guarded(self._folder / name, _LAST_RESORT):
                (self._folder / name).unlink(missing_ok=True)
