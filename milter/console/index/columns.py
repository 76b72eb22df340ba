"""One field of a block's rows, packed so that NumPy can search it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, count
from typing import Self

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Hashes = NDArray[np.int64]

EDGE = b"\n"
"""Stands before and after each value, so a term that has it must match there."""

_NOWHERE = np.empty(0, np.intp)


def searchable(text: str) -> bytes:
    return text.casefold().encode(errors="replace").replace(EDGE, b" ")


def hashes(texts: Sequence[str]) -> Hashes:
    """For a field that is only ever looked up whole. They hold within this process."""
    return np.fromiter(map(hash, texts), np.int64, len(texts))


class Column:
    """A text for each entry. Each distinct text is stored once, with its case folded."""

    def __init__(self, values: Sequence[str]) -> None:
        numbers = dict(zip(dict.fromkeys(values), count()))
        self._codes = _packed(map(numbers.__getitem__, values), len(numbers))
        self._text = _joined(numbers)
        self._bytes = np.frombuffer(self._text, np.uint8)
        self._frequencies = np.bincount(self._bytes, minlength=256).astype(np.uint32)
        self._edges = np.flatnonzero(self._bytes == EDGE[0]).astype(np.uint32)

    def matching(self, *terms: bytes) -> Mask:
        """The entries that contain any of the terms."""
        if not (places := [starts for starts in map(self._starts, terms) if len(starts)]):
            return np.zeros(len(self._codes), bool)
        is_found = np.zeros(len(self._edges), bool)
        for starts in places:
            is_found[self._edges.searchsorted(starts.astype(np.uint32), "right") - 1] = True
        return is_found.take(self._codes)

    def value(self, entry: int) -> str:
        return self._decoded(int(self._codes[entry]))

    def counts(self, entries: Mask) -> Counter[str]:
        found: Counter[str] = Counter()
        totals = np.bincount(self._codes[entries])
        for code in np.flatnonzero(totals).tolist():
            found[self._decoded(code)] += int(totals[code])
        return found

    def _decoded(self, code: int) -> str:
        return self._text[int(self._edges[code]) + 1 : self._edges[code + 1]].decode()

    def _starts(self, term: bytes) -> NDArray[np.intp]:
        """Where the term's two rarest bytes are in place, and of those where the others are."""
        frequencies = self._frequencies.take(np.frombuffer(term, np.uint8))
        first, *others = frequencies.argsort().tolist()
        text, room = self._bytes, len(self._bytes) - len(term) + 1
        if room <= 0 or not frequencies[first]:
            return _NOWHERE
        is_start = text[first : first + room] == term[first]
        for second in others[:1]:
            is_start &= text[second : second + room] == term[second]
        starts = is_start.nonzero()[0]
        for offset in others[1:]:
            if not len(starts):
                break
            starts = starts[text[offset:].take(starts) == term[offset]]
        return starts


class ListColumn(Column):
    """For a field of which a row has any number."""

    def __init__(self, values: Sequence[str], rows: NDArray[np.unsignedinteger], size: int) -> None:
        super().__init__(values)
        self.rows = rows
        """That of each entry."""
        self.size = size

    @classmethod
    def of(cls, lists: Sequence[Sequence[str]]) -> Self:
        rows = _packed(range(len(lists)), len(lists)).repeat(list(map(len, lists)))
        return cls(list(chain.from_iterable(lists)), rows, len(lists))

    def rows_of(self, entries: Mask) -> Mask:
        found = np.zeros(self.size, bool)
        found[self.rows[entries]] = True
        return found

    def rows_matching(self, *terms: bytes) -> Mask:
        return self.rows_of(self.matching(*terms))

    def counts_in(self, rows: Mask) -> Counter[str]:
        return self.counts(rows.take(self.rows))


def _joined(texts: Collection[str]) -> bytes:
    """Each as `searchable` gives it, between edges. As a rule, they can be folded all at once."""
    whole = "\n".join(["", *texts, ""]).casefold().encode(errors="replace")
    if whole.count(EDGE) == len(texts) + 1:
        return whole
    return EDGE.join([b"", *map(searchable, texts), b""])


def _packed(numbers: Iterable[int], highest: int) -> NDArray[np.unsignedinteger]:
    return np.fromiter(numbers, np.min_scalar_type(highest))
