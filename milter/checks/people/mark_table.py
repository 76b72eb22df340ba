"""The store's marks in memory, at 18 bytes each.

They lie packed in shards of a few kilobytes, which are searched as bytes. Marks are random, so a
match never straddles two records. One thread may use the store while another searches and adds.
"""

from collections import deque

from spam_model.store.outgoing.marks import (
    DAY_BYTES,
    MARK_BYTES,
    RECORD_BYTES,
    Marks,
    NewMark,
    Position,
    shard_of,
)

MAX_UNWRITTEN_MARKS = 200_000
"""While the store takes none, further ones are not remembered."""


class MarkTable:
    def __init__(self) -> None:
        self._shards: dict[int, bytearray] = {}
        self._position: Position | None = None
        self._unwritten: deque[NewMark] = deque()

    def has(self, start: bytes, first_day: int, end: bytes = b"") -> bool:
        """Whether a mark of that day or later has this start and this end."""
        shard = self._shard(shard_of(start))
        at = shard.find(start)
        while at >= 0:
            stop = at + MARK_BYTES
            day = int.from_bytes(shard[stop : stop + DAY_BYTES])
            if day >= first_day and shard.endswith(end, at, stop):
                return True
            at = shard.find(start, stop)
        return False

    def add(self, new: NewMark) -> None:
        """It is found at once here, and by other processes after `write`."""
        if len(self._unwritten) < MAX_UNWRITTEN_MARKS and self._put(new.record):
            self._unwritten.append(new)

    def write(self, store: Marks) -> None:
        if batch := list(self._unwritten.copy()):
            store.add(batch)
            for _ in batch:
                self._unwritten.popleft()

    def catch_up(self, store: Marks) -> None:
        position, records = store.added_since(self._position)
        if records is not None:
            for at in range(0, len(records), RECORD_BYTES):
                self._put(records[at : at + RECORD_BYTES])
        elif position.serial:
            # One by one and in place, so that there are never two whole tables.
            for number, shard in enumerate(store.shards()):
                self._shard(number)[:] = shard
        else:
            self._shards.clear()
        self._position = position

    def _shard(self, number: int) -> bytearray:
        shard = self._shards.get(number)
        return self._shards.setdefault(number, self._first_read(number)) if shard is None else shard

    def _first_read(self, number: int) -> bytearray:
        return bytearray()

    def _put(self, record: bytes) -> bool:
        """Whether it was news."""
        shard = self._shard(shard_of(record))
        if (at := shard.find(record[:MARK_BYTES])) < 0:
            shard += record
        elif shard[at : at + RECORD_BYTES] < record:
            shard[at : at + RECORD_BYTES] = record
        else:
            return False
        return True


class StoredMarks(MarkTable):
    """For a command, which looks up a few. It reads each shard when that is first searched."""

    def __init__(self, store: Marks) -> None:
        super().__init__()
        self._store = store

    def _first_read(self, number: int) -> bytearray:
        return bytearray(self._store.shard(number))
