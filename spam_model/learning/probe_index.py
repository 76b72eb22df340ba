"""For each probe, the rows of the sketches that hold it: an inverted index.

A campaign may be reported thousands of times. So of one user's rows under a probe only the first
few are searched. The rest are spare, and move up when one of those goes.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.tokens import Hashes
from spam_model.learning.persistent_map import PersistentMap

Rows = NDArray[np.uint32]

FILTER_SLOTS = 1 << 20
MAX_USER_COPIES = 64
"""How many of one user's corrections are found through any one probe."""
RELISTED_AT_ONCE = 500
"""Probes. A common one has thousands of rows, and sorting them takes ten times their memory."""

_LISTED, _RELISTED = 1, 2
_FILTER_MASK = np.array(FILTER_SLOTS - 1, np.uint32)
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_NO_ROWS = np.zeros(0, np.uint32)


class Postings(NamedTuple):
    """Pairs of a probe and a row that holds it."""

    probes: Hashes
    rows: Rows

    def where(self, chosen: np.ndarray) -> "Postings":
        return Postings(self.probes[chosen], self.rows[chosen])


class _Lists(NamedTuple):
    """The same, with the rows of each probe side by side."""

    probes: Hashes
    """In rising order, each once."""
    edges: NDArray[np.uint32]
    """Where the rows of each probe start, and where the last end."""
    rows: Rows

    @classmethod
    def of(cls, postings: Postings) -> "_Lists":
        """The pairs must be in the order of their probes."""
        probes, starts = np.unique(postings.probes, return_index=True)
        return cls(probes, np.append(starts, len(postings.rows)).astype(np.uint32), postings.rows)

    def rows_of(self, probes: Hashes) -> list[memoryview]:
        """For each of these probes."""
        places = (self.probes.searchsorted(probes, side) for side in _SIDES)
        starts, ends = (self.edges.take(each).tolist() for each in places)
        rows = self.rows.data
        return [rows[start:end] for start, end in zip(starts, ends, strict=True)]


class ProbeIndex:
    """It never changes. A changed copy shares its arrays, and lists the changed probes anew."""

    def __init__(self, postings: Postings, users: NDArray[np.int32], ranks: np.ndarray) -> None:
        """By row: the user's number, and the rank among that user's rows. Low ranks come first."""
        self._users, self._ranks = users, ranks
        self._searched, self._spare = self._divided(postings)
        self._relisted: PersistentMap[int, tuple[bytes, bytes]] = PersistentMap()
        """The searched and the spare rows of each probe that has changed since."""
        self._filter = np.zeros(FILTER_SLOTS, np.uint8)
        """Spares most pairs the search. Copies share it, since a needless mark only costs time."""
        self._filter[postings.probes & _FILTER_MASK] = _LISTED

    def arrays(self) -> list[np.ndarray]:
        """All that `from_arrays` needs of an index that has not been changed."""
        return [self._filter, *self._searched, *self._spare]

    @classmethod
    def from_arrays(
        cls, arrays: Sequence[np.ndarray], users: NDArray[np.int32], ranks: np.ndarray
    ) -> "ProbeIndex":
        index = cls(Postings(_NO_ROWS, _NO_ROWS), users, ranks)
        index._filter[:] = arrays[0]
        index._searched, index._spare = _Lists(*arrays[1:4]), _Lists(*arrays[4:])
        return index

    def hits(self, pairs: Hashes) -> Rows:
        """In rising order, each row as many times as it has probes among these pairs."""
        distinct = {*pairs.compress(self._filter.take(pairs & _FILTER_MASK)).tolist()}
        if not distinct:
            return _NO_ROWS
        probes = np.array([*distinct], np.uint32)
        rows: list[memoryview | bytes] = [*self._searched.rows_of(probes)]
        for place in (self._filter.take(probes & _FILTER_MASK) == _RELISTED).nonzero()[0].tolist():
            if relisted := self._relisted.get(probes.item(place)):
                rows[place] = relisted[0]
        hits = np.frombuffer(bytearray().join(rows), np.uint32)
        hits.sort()
        return hits

    def changed(self, left: Hashes, gone: list[int], added: Postings) -> "ProbeIndex":
        """Without the rows whose ranks are `gone`, which had the probes `left`, and with others."""
        probes = np.union1d(left, added.probes)
        relisted: dict[int, tuple[bytes, bytes]] = {}
        for start in range(0, len(probes), RELISTED_AT_ONCE):
            some = probes[start : start + RELISTED_AT_ONCE]
            own = added.where((some[0] <= added.probes) & (added.probes <= some[-1]))
            relisted.update(zip(some.tolist(), self._relist(some, gone, own), strict=True))
        index = copy(self)
        index._relisted = self._relisted.changed(relisted)
        self._filter[probes & _FILTER_MASK] = _RELISTED
        return index

    def _relist(
        self, probes: Hashes, gone: list[int], added: Postings
    ) -> Iterator[tuple[bytes, bytes]]:
        stored = zip(self._searched.rows_of(probes), self._spare.rows_of(probes), strict=True)
        lists = [
            np.frombuffer(b"".join(self._relisted.get(probe) or both), np.uint32)
            for probe, both in zip(probes.tolist(), stored, strict=True)
        ]
        old = Postings(probes.repeat([*map(len, lists)]), np.concatenate([_NO_ROWS, *lists]))
        stay = ~np.isin(self._ranks[old.rows], gone)
        joined = (np.concatenate((kept[stay], new)) for kept, new in zip(old, added, strict=True))
        searched, spare = (
            map(bytes, part.rows_of(probes)) for part in self._divided(Postings(*joined))
        )
        return zip(searched, spare, strict=True)

    def _divided(self, postings: Postings) -> tuple[_Lists, _Lists]:
        """Sorted, and parted into the searched and the spare."""
        probes, rows = postings
        users = self._users[rows]
        order = np.lexsort((self._ranks[rows], users, probes))
        probes, rows, users = probes[order], rows[order], users[order]
        spare = np.zeros(len(rows), bool)
        later, earlier = slice(MAX_USER_COPIES, None), slice(-MAX_USER_COPIES)
        spare[later] = (probes[later] == probes[earlier]) & (users[later] == users[earlier])
        ordered = Postings(probes, rows)
        return _Lists.of(ordered.where(~spare)), _Lists.of(ordered.where(spare))
