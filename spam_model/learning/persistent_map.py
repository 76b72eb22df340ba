"""A dict that never changes, and whose changed copy costs only as much as the changes.

So a scoring thread may read one version while the next is made, with no lock.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from hashlib import blake2b
from typing import Generic, Protocol, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Asked = TypeVar("Asked", contravariant=True)
Found = TypeVar("Found", covariant=True)

SHARDS = 256
MAX_CHANGED_SHARE = 0.25


class Lookup(Protocol[Asked, Found]):
    def get(self, key: Asked, /) -> Found | None: ...


def stable_hash(text: str) -> int:
    """64 bits with a sign. Unlike `hash`, it is the same in every process."""
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


class PersistentMap(Generic[Key, Value]):
    """Versions share one large dict. Changes lie over it in small ones, until they are many.

    In place of that dict there may be a look-up in a file. Then the changes stay apart however many
    they are, and the map can be neither listed nor pickled.
    """

    def __init__(self, base: Lookup[Key, Value] | None = None) -> None:
        self._base: Lookup[Key, Value] = base or {}
        self._shards: list[dict[Key, Value | None]] = [{}] * SHARDS
        self._room = math.inf
        if isinstance(self._base, dict):
            self._room = int(MAX_CHANGED_SHARE * len(self._base))

    def __reduce__(self) -> tuple[type, tuple[dict[Key, Value]]]:
        """In another process a key has another hash, and so another shard."""
        return PersistentMap, (self._merged({}),)

    def get(self, key: Key) -> Value | None:
        shard = self._shards[hash(key) % SHARDS]
        return shard[key] if key in shard else self._base.get(key)

    def values(self) -> Iterable[Value]:
        return self._merged({}).values()

    def items(self) -> Iterable[tuple[Key, Value]]:
        return self._merged({}).items()

    def changed(self, changes: Mapping[Key, Value | None]) -> "PersistentMap[Key, Value]":
        """A value of None removes its key."""
        if len(changes) > self._room:
            return PersistentMap(self._merged(changes))
        new = PersistentMap(self._base)
        new._shards, new._room = self._shards.copy(), self._room - len(changes)
        for key, value in changes.items():
            place = hash(key) % SHARDS
            if new._shards[place] is self._shards[place]:
                new._shards[place] = self._shards[place].copy()
            new._shards[place][key] = value
        return new

    def _merged(self, changes: Mapping[Key, Value | None]) -> dict[Key, Value]:
        if not isinstance(self._base, dict):
            raise TypeError("a map over a file cannot be listed")
        merged: dict[Key, Value | None] = dict(self._base)
        for layer in (*self._shards, changes):
            merged.update(layer)
        return {key: value for key, value in merged.items() if value is not None}
