"""A file of numbered records that never changes, and is read one record at a time.

    the records | where each starts, and the last ends | a checksum of each | the trailer

Reading takes no lock and moves no file position, so threads and forked processes may share an open
file. It is not mapped: mapped pages count as the process's memory, and a cut file would kill it.
"""

import os
import struct
import weakref
import zlib
from array import array
from typing import BinaryIO

from spam_model.errors import PostsiftError

BLOCK_BYTES = 1 << 20

# Numbers are in the machine's byte order, so a file from another kind of machine has another mark.
_MARK = 0x7073_6966_7400_0001
_TRAILER = struct.Struct("=QQI")  # the mark, the number of records, a checksum of all before it


class FileDamaged(PostsiftError):
    pass


class RecordWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._edges, self._checksums = array("Q", [0]), array("I")
        self._checksum = 0

    def __len__(self) -> int:
        return len(self._checksums)

    def add(self, record: bytes) -> int:
        """Returns its number."""
        self._write(record)
        self._edges.append(self._edges[-1] + len(record))
        self._checksums.append(zlib.crc32(record))
        return len(self) - 1

    def finish(self) -> None:
        self._write(self._edges.tobytes() + self._checksums.tobytes())
        self._file.write(_TRAILER.pack(_MARK, len(self), self._checksum))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum = zlib.crc32(data, self._checksum)


class RecordFile:
    """It stays readable when its name is removed, and is closed when nothing refers to it."""

    def __init__(self, descriptor: int, name: str) -> None:
        """Takes the descriptor over. Raises FileDamaged or OSError."""
        weakref.finalize(self, os.close, descriptor)
        self._descriptor, self.name = descriptor, name
        self.token = object()
        """Stands for it in a cache, without keeping it open."""
        self.has_failed = self._is_checked = False
        status = os.fstat(descriptor)
        self.written, self._end = status.st_mtime, status.st_size - _TRAILER.size
        mark, count, self._checksum = _TRAILER.unpack(self._read(self._end, _TRAILER.size))
        if mark != _MARK:
            raise self._damaged()
        self._edges = array("Q", self._read(self._end - 12 * count - 8, 8 * count + 8))
        self._checksums = array("I", self._read(self._end - 4 * count, 4 * count))

    def __len__(self) -> int:
        return len(self._checksums)

    def check(self) -> None:
        """Read all of it once, so that damage shows before any message depends on it."""
        if not self._is_checked:
            checksum = 0
            for start in range(0, self._end, BLOCK_BYTES):
                block = self._read(start, min(BLOCK_BYTES, self._end - start))
                checksum = zlib.crc32(block, checksum)
            if checksum != self._checksum:
                raise self._damaged()
            self._is_checked = True

    def record(self, number: int) -> bytes:
        """Raises FileDamaged, and never gives other bytes than were written."""
        if not 0 <= number < len(self._checksums):
            raise self._damaged()
        start = self._edges[number]
        record = self._read(start, self._edges[number + 1] - start)
        if zlib.crc32(record) != self._checksums[number]:
            raise self._damaged()
        return record

    def _read(self, start: int, size: int) -> bytes:
        if not 0 <= start <= start + size <= self._end + _TRAILER.size:
            raise self._damaged()
        try:
            data = os.pread(self._descriptor, size, start)
        except OSError as error:
            raise self._damaged() from error
        if len(data) != size:
            raise self._damaged()
        return data

    def _damaged(self) -> FileDamaged:
        self.has_failed = True
        return FileDamaged(
            f"{self.name} in the state folder is damaged. Nothing is lost: the store holds all "
            "that was in it, and the daemon writes it anew."
        )
