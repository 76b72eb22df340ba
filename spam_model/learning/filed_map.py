"""Values that stay in a file until they are asked for, and a cache of those last used."""

import json
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

from spam_model.learning.persistent_map import stable_hash
from spam_model.store.record_file import RecordFile, RecordWriter

Value = TypeVar("Value")

KEYS_A_RECORD = 4
ENTRY_BYTES = 300
OBJECT_BYTES_A_BYTE = 12
"""Roughly what the objects take that are made of a byte of JSON."""


class Cache:
    """Bounded in bytes. It takes no lock, and an exception at any point leaves it sound.

    What is used goes into the young half. When that is full it becomes the old half, whose former
    content is dropped. Threads that race can only misjudge the size until then.
    """

    def __init__(self, most_bytes: int) -> None:
        self._half_bytes, self._young_bytes = most_bytes // 2, 0
        self._young: dict[Hashable, tuple[Any, int]] = {}
        self._old: dict[Hashable, tuple[Any, int]] = {}

    def get(self, key: Hashable, load: Callable[..., tuple[Value, int]], *asked: Any) -> Value:
        """`load(*asked)` gives the value and its size, if that is not here."""
        if (entry := self._young.get(key)) is None:
            entry = self._old.get(key) or load(*asked)
            if self._young_bytes > self._half_bytes:
                self._old, self._young, self._young_bytes = self._young, {}, 0
            self._young_bytes += entry[1] + ENTRY_BYTES
            self._young[key] = entry
        return entry[0]


def write_map(writer: RecordWriter, items: Iterable[tuple[str, Any]]) -> tuple[int, int]:
    """Each record is a JSON object of the keys that hash to it. Returns the records' range."""
    listed, first = list(items), len(writer)
    records: list[dict[str, Any]] = [{} for _ in range(1 + len(listed) // KEYS_A_RECORD)]
    for key, value in listed:
        records[stable_hash(key) % len(records)][key] = value
    for record in records:
        writer.add(json.dumps(record).encode())
    return first, len(writer)


class FiledMap(Generic[Value]):
    """What `write_map` wrote."""

    def __init__(
        self, file: RecordFile, records: range, cache: Cache, decode: Callable[[Any], Value]
    ) -> None:
        self._file, self._records, self._cache, self._decode = file, records, cache, decode

    def get(self, key: str) -> Value | None:
        stored = self._cache.get((self._records.start, key), self._load, key)
        return None if stored is None else self._decode(stored)

    def _load(self, key: str) -> tuple[Any, int]:
        record = self._file.record(self._records[stable_hash(key) % len(self._records)])
        stored = json.loads(record.decode()).get(key)
        return stored, len(key) + (0 if stored is None else OBJECT_BYTES_A_BYTE * len(record))
