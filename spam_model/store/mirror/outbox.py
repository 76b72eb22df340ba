"""The outbox: what a daemon has yet to write to PostgreSQL, as a file for each piece of work.

Workers only add files and the courier only removes them, so nobody waits for a lock. A file is a
checksum, a line of JSON with the rows, and then the bytes that stood among their values.
"""

import io
import json
import os
import re
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from spam_model.atomic import sync
from spam_model.errors import PostsiftError
from spam_model.store.database import ValueRefused, guarded
from spam_model.store.ownership import create_folder
from spam_model.store.store_file import has_room

FOLDER = "outbox"
FORMAT = 1
MAX_LANE_BYTES = 512 << 20
BLOCK_BYTES = 4096
"""What even the smallest file takes."""
DRAFT_SECONDS = 3600
_NAME = re.compile(r"(\d{20})-[0-9a-f]{16}-(\d+)-(\d+)(\.refused)?")
_CHECKSUM_BYTES = 4


class Item(NamedTuple):
    name: str
    """No other server's item has it."""
    time: float
    rows: int
    size: int
    is_refused: bool


class Lane:
    """One kind of write. Each has its own order and its own limit, so none holds up another."""

    def __init__(self, state: Path, name: str, is_durable: bool) -> None:
        self.name = name
        self.folder = state / FOLDER / name
        self.is_durable = is_durable
        self._closed = self.folder / "closed"

    def put(self, rows: Sequence[Any]) -> None:
        """In a durable lane, they outlast a power cut once this returns. Raises PostsiftError."""
        pieces = _packed(rows)
        size = sum(map(len, pieces))
        with guarded(self.folder, ""):
            with suppress(FileNotFoundError):
                raise PostsiftError(self._closed.read_text())
            is_new = not self.folder.exists()
            if not has_room(self.folder, size):
                raise PostsiftError(f"the disk of {self.folder} is nearly full")
            name = f"{time.time_ns():020}-{os.urandom(8).hex()}-{len(rows)}-{size}"
            draft = self.folder / f".{name}"
            try:
                draft.touch(0o600)
                with draft.open("wb") as file:
                    file.writelines(pieces)
                self._sync(draft)
                draft.replace(self.folder / name)
            finally:
                draft.unlink(missing_ok=True)
            for folder in (self.folder, *self.folder.parents[: 2 * is_new]):
                self._sync(folder)

    def items(self) -> list[Item]:
        """Oldest first."""
        found = []
        with guarded(self.folder, ""), suppress(FileNotFoundError):
            for name in sorted(os.listdir(self.folder)):  # noqa: PTH208 (there can be very many)
                if match := _NAME.fullmatch(name.removeprefix(".")):
                    made, rows, size = map(int, match.groups()[:3])
                    if not name.startswith("."):
                        found.append(Item(name, made / 1e9, rows, size, bool(match[4])))
                    elif time.time() - made / 1e9 > DRAFT_SECONDS:  # its worker was killed
                        (self.folder / name).unlink(missing_ok=True)
        return found

    def read(self, item: Item) -> list[Any]:
        """Tuples come back as lists. Raises ValueRefused if it is damaged."""
        path = self.folder / item.name
        with guarded(path, ""):
            return _unpacked(path.read_bytes(), path)

    def remove(self, items: Sequence[Item]) -> None:
        with guarded(self.folder, ""):
            for item in items:
                (self.folder / item.name).unlink(missing_ok=True)

    def refuse(self, item: Item) -> None:
        """Out of the way of those behind it. Only what someone was told is safe is kept."""
        with guarded(self.folder, ""):
            if self.is_durable:
                (self.folder / item.name).replace(self.folder / f"{item.name}.refused")
        self.remove([item])

    def close(self, why: str) -> None:
        """From now on `put` fails with these words. With none, it is open again."""
        with guarded(self.folder, ""):
            if not why:
                self._closed.unlink(missing_ok=True)
            elif not self.is_closed:
                create_folder(self.folder)
                self._closed.touch(0o600)
                self._closed.write_text(why)

    @property
    def is_closed(self) -> bool:
        return self._closed.exists()

    def _sync(self, path: Path) -> None:
        if self.is_durable:
            sync(path)


class Outbox:
    def __init__(self, state: Path) -> None:
        self.quarantine = Lane(state, "quarantine", is_durable=True)
        self.corrections = Lane(state, "corrections", is_durable=True)
        self.correspondents = Lane(state, "correspondents", is_durable=False)
        self.counts = Lane(state, "counts", is_durable=False)
        self.notices = Lane(state, "notices", is_durable=False)
        self.history = Lane(state, "history", is_durable=False)
        self.copies = Lane(state, "copies", is_durable=False)
        self.lanes: list[Lane] = list(vars(self).values())


def disk_bytes(items: Sequence[Item]) -> int:
    return sum(max(item.size, BLOCK_BYTES) for item in items)


def _packed(rows: Sequence[Any]) -> list[bytes]:
    blobs: list[bytes] = []

    def stand_in(blob: bytes) -> dict[str, int]:
        blobs.append(blob)
        return {"bytes": len(blob)}

    pieces = [json.dumps([FORMAT, rows], default=stand_in).encode(), b"\n", *blobs]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [checksum.to_bytes(_CHECKSUM_BYTES), *pieces]


def _unpacked(content: bytes, path: Path) -> list[Any]:
    file = io.BytesIO(content)
    if file.read(_CHECKSUM_BYTES) != zlib.crc32(content[_CHECKSUM_BYTES:]).to_bytes(
        _CHECKSUM_BYTES
    ):
        raise ValueRefused(f"{path} is damaged")
    found, rows = json.loads(file.readline(), object_hook=lambda blob: file.read(blob["bytes"]))
    if found > FORMAT:
        raise PostsiftError(f"{path} is from a later release. Upgrade postsift.")
    return rows
