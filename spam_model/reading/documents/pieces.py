"""What is found in a file, and its form on the way out of the sandbox.

A hostile file may have taken over the sender, so pieces are plain bytes and never pickles.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

MAX_DOCUMENT_CHARS = 16_000
"""The text that is read of one file, from its start: about five full pages."""
MAX_DOCUMENT_LINKS = 40
MAX_FILE_BYTES = 24 << 20
"""A larger file stays closed. So does one in another file that would unpack to more."""

_HEAD = struct.Struct(">BHI")
_MAX_NAME_CHARS = 200


class Role(IntEnum):
    TEXT = 1
    LINK = 2
    CODE = 3
    """What a QR code says."""
    NAME = 4
    """Of a file in an archive."""
    FILE = 5
    """One within the file, to be opened in its turn."""
    ENTITY = 6
    """A MIME entity, with its headers."""


class Piece(NamedTuple):
    role: int
    data: bytes
    name: str = ""

    @classmethod
    def of(cls, role: Role, text: str) -> "Piece":
        return cls(role, text.encode(errors="replace"))

    @property
    def text(self) -> str:
        return self.data[: 4 * MAX_DOCUMENT_CHARS].decode(errors="replace")

    def packed(self) -> bytes:
        name = self.name[-_MAX_NAME_CHARS:].encode(errors="replace")
        return _HEAD.pack(self.role, len(name), len(self.data)) + name + self.data


SEARCHED = Piece(Role.TEXT, b"")
"""A picture's last piece, unless a fault or a limit has ended the search."""


def unpacked(data: bytes) -> Iterator[Piece]:
    """A piece that was cut off is left out."""
    end = 0
    while end + _HEAD.size <= len(data):
        role, name_bytes, data_bytes = _HEAD.unpack_from(data, end)
        start = end + _HEAD.size + name_bytes
        if (end := start + data_bytes) <= len(data):
            name = data[start - name_bytes : start].decode(errors="replace")
            yield Piece(role, data[start:end], name)
