"""Turns a stream into blocks of bytes, unpacking it if it is compressed.

Damage raises UnreadableError after the blocks that came before it.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from io import BufferedIOBase, RawIOBase
from typing import Any

BLOCK_BYTES = 256 << 10
# Dovecot writes chunks of 64 KiB and itself refuses any over this size.
MAX_LZ4_CHUNK_BYTES = 1 << 20

_DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
# Each of these modules has the same `open`. Only the one in use is imported.
_MODULES = {
    b"\x1f\x8b\x08": "gzip",
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
    b"\xfd7zXZ\x00": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
_MAGICS = (_DOVECOT_LZ4, *_MODULES)


class UnreadableError(Exception):
    """A file cannot be read as mail. The text says why, and what to do, without the path."""


def explain(error: OSError | UnreadableError) -> str:
    """Why a file could not be read, without its path."""
    return getattr(error, "strerror", None) or str(error)


def read_blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    """The content in order. The first block is a full one, unless the content is shorter."""
    block = stream.read(BLOCK_BYTES)
    if block.startswith(_MAGICS):
        yield from _unpacked(block, stream)
        return
    while block:
        yield block
        block = stream.read(BLOCK_BYTES)


def _unpacked(head: bytes, stream: BufferedIOBase) -> Iterator[bytes]:
    whole = _Rewound(head, stream)
    block = b""
    try:
        for piece in _lz4_pieces(whole) if head.startswith(_DOVECOT_LZ4) else _pieces(head, whole):
            block += piece
            if len(block) >= BLOCK_BYTES:
                yield block
                block = b""
    except Exception as error:  # Each library has its own errors, with no common base.
        if block:
            yield block
        raise UnreadableError(f"damaged compressed data ({error}); copy it again") from error
    if block:
        yield block


def _pieces(head: bytes, stream: RawIOBase) -> Iterator[bytes]:
    module = next(name for magic, name in _MODULES.items() if head.startswith(magic))
    with import_module(module).open(stream) as unpacked:
        # Unlike read, read1 hands over what it has before it meets damage.
        while piece := unpacked.read1(BLOCK_BYTES):
            yield piece


def _lz4_pieces(stream: RawIOBase) -> Iterator[bytes]:
    """Dovecot's own framing: the magic, the chunk size, then raw LZ4 blocks behind their sizes."""
    from lz4.block import decompress

    def read_size() -> int:
        return min(int.from_bytes(stream.read(4) or b""), MAX_LZ4_CHUNK_BYTES)

    stream.read(len(_DOVECOT_LZ4))
    chunk_bytes = read_size()
    while size := read_size():
        yield decompress(stream.read(size), uncompressed_size=chunk_bytes)


class _Rewound(RawIOBase):
    """A stream with its first block put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, stream: BufferedIOBase) -> None:
        self._head = memoryview(head)
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), len(self._head))
        buffer[:size], self._head = self._head[:size], self._head[size:]
        return size + self._stream.readinto(memoryview(buffer)[size:])
