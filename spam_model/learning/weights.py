"""What corrections add to the wide part: a table of weights, fitted to all of them at once.

The fits are ridge regressions. They depend only on the corrections that stand, so one that is
forgotten leaves nothing behind.

The first half of a table weighs all features. But what spam shares with other spam is mostly what
it shares with all mail, so corrections of one class move scores only as far as reported mistakes
of the other class hold the rest in place. The second half needs no such help: it measures how much
of a message is made of the spam's word pairs, and counts only where that is a lot.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model import wide
from spam_model.features import RANGES, Vector
from spam_model.reasons import SPAM_POINTS

Table = NDArray[np.float32]

SLOTS = 1 << 18  # in each half
SOLVER_STEPS = 20

EVIDENCE_GAIN = 0.45
# How far past the threshold a correction aims. Far, since unseen mail gets only a part of it.
SPAM_MARGIN_POINTS = 14.0
HAM_MARGIN_POINTS = 16.0
UNOPPOSED_HAM_POINTS = 0.8
"""The most that ham aims to move while there is no spam. Spam alone would tag wanted mail."""
OPPOSITION_RATIO = 0.04
"""With one mistake of the other class for every 25, a class aims half of the way."""
CONFIRMATION_WEIGHT = 0.02
"""In mistakes. Mail that was judged rightly does not show that anyone would report a wrong tag."""
RIDGE = 0.1
SHIFT_SHARE = 0.1

# Likeness is fitted to be 1 for corrected spam, and 0 for wanted mail.
LIKENESS_RIDGE = 2.0
COMMON_LIKENESS = 0.56
POINTS_PER_LIKENESS = 30.0

_EVIDENCE_SLOTS = RANGES["evidence"].stop
_PAIRS = np.array([RANGES["pairs"].start, RANGES["pairs"].stop], np.uint32)
_SLOT_MASK = np.array(SLOTS - 1, np.uint32)
_STORED = np.dtype([("slot", "<u4"), ("value", "<f2")])


class Folded(NamedTuple):
    """The features that tables weigh, by their slots in either half."""

    slots: NDArray[np.intp]
    values: NDArray[np.float32]
    first_pair: int
    """The word pairs come last."""


class Lesson(NamedTuple):
    features: Folded
    spam: bool
    mistake: bool
    points: float
    """The model's own score."""
    moved: float
    """What the tables beneath this one add already."""
    anchor: bool
    """Wanted mail from a table beneath, which is only to stay where it is."""


def fold(vector: Vector) -> Folded:
    """The 4-grams, which follow the pairs, are left out: they cost most and add nothing."""
    first_pair, end = vector.indices.searchsorted(_PAIRS).tolist()
    return Folded(_slots(vector.indices[:end]), vector.values[:end], first_pair)


def shift(tables: Iterable[Table], features: Folded) -> float:
    """The points that these tables add."""
    slots, values, first_pair = features
    total = 0.0
    for table in tables:
        points = float(table.take(slots).dot(values))
        likeness = float(table[SLOTS:].take(slots[first_pair:]).dot(values[first_pair:]))
        gain = POINTS_PER_LIKENESS * (likeness - COMMON_LIKENESS)
        # Both halves see the same spam, so their gains do not add up.
        total += min(points, 0) + max(points, gain, 0)
    return total


def fit(lessons: Sequence[Lesson]) -> Table:
    rows = [lesson.features for lesson in lessons]
    gains = np.ones(SLOTS)
    gains[:_EVIDENCE_SLOTS] = EVIDENCE_GAIN
    every = _Matrix([(row.slots, row.values * gains.take(row.slots)) for row in rows])
    # What would move all mail alike goes to a feature that no message has when it is scored.
    points = every.solve(_aims(lessons), RIDGE * every.norms, SHIFT_SHARE * every.norms.mean())
    pairs = _Matrix([(slots[first:], values[first:]) for slots, values, first in rows])
    likeness = pairs.solve(np.array([lesson.spam for lesson in lessons], float), LIKENESS_RIDGE)
    return np.concatenate((points * gains, likeness), dtype=np.float32)


class _Matrix:
    """Sparse, with a row of slots and values for each lesson. Serving does without SciPy."""

    def __init__(self, rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        slots, values = zip(*rows, strict=True)
        self._slots, self._values = np.concatenate(slots), np.concatenate(values, dtype=float)
        self._sizes = np.array([*map(len, slots)])
        self.norms = self._row_sums(self._values**2)

    def solve(self, aims: np.ndarray, ridge: np.ndarray | float, shared: float = 0) -> np.ndarray:
        """The weight of each slot, by conjugate gradients on each lesson's share in them."""
        shares = np.zeros(len(aims))
        direction = residual = aims
        for _ in range(SOLVER_STEPS):
            error = residual @ residual
            if error < 1e-4:
                break
            change = self._row_sums(self._weights(direction).take(self._slots) * self._values)
            change += ridge * direction + shared * direction.sum()
            stride = error / (direction @ change)
            shares += stride * direction
            residual = residual - stride * change
            direction = residual + direction * (residual @ residual / error)
        return self._weights(shares)

    def _weights(self, shares: np.ndarray) -> np.ndarray:
        return np.bincount(self._slots, self._values * shares.repeat(self._sizes), SLOTS)

    def _row_sums(self, terms: np.ndarray) -> np.ndarray:
        sums, filled = np.zeros(len(self._sizes)), self._sizes > 0
        sums[filled] = np.add.reduceat(terms, (self._sizes.cumsum() - self._sizes)[filled])
        return sums


def _aims(lessons: Sequence[Lesson]) -> np.ndarray:
    """The points that each lesson should gain."""
    _, spam, mistake, points, moved, anchor = zip(*lessons, strict=True)
    sign = np.where(spam, 1, -1)
    counts = np.bincount(spam, np.where(mistake, 1, CONFIRMATION_WEIGHT), 2)
    by_class = counts[::-1] / (counts[::-1] + 1 + OPPOSITION_RATIO * counts)
    trust = np.where(mistake, by_class.take(spam), by_class.min())
    margin = np.where(spam, SPAM_MARGIN_POINTS, HAM_MARGIN_POINTS)
    shortfall = margin - sign * (np.array(points) - SPAM_POINTS)
    unopposed = np.minimum(shortfall, np.where(spam, 0, UNOPPOSED_HAM_POINTS))
    distance = trust * shortfall + (1 - trust) * unopposed
    return np.where(anchor, 0, sign * np.maximum(0, distance - sign * np.array(moved)))


def pack_features(reading: wide.Reading) -> bytes:
    """As a lesson has them: pairs that the model knows from wanted mail are no part of likeness."""
    slots, values, first_pair = fold(reading.vector)
    telling = reading.terms[: len(slots)] >= 0
    telling[:first_pair] = False
    order = telling.argsort(kind="stable")
    return _pack((slots + SLOTS * telling)[order], values[order])


def unpack_features(packed: bytes) -> Folded:
    entries = np.frombuffer(packed, _STORED)
    slots, values = entries["slot"], entries["value"].astype(np.float32)
    return Folded(_slots(slots), values, int(np.count_nonzero(slots < SLOTS)))


def pack_table(table: Table) -> bytes:
    slots = np.flatnonzero(table)
    return _pack(slots, table[slots])


def unpack_table(packed: bytes) -> Table:
    table, entries = np.zeros(2 * SLOTS, np.float32), np.frombuffer(packed, _STORED)
    table.put(entries["slot"], entries["value"])
    return table


def _slots(indices: NDArray[np.uint32]) -> NDArray[np.intp]:
    return (indices & _SLOT_MASK).astype(np.intp)


def _pack(slots: np.ndarray, values: np.ndarray) -> bytes:
    packed = np.empty(len(slots), _STORED)
    packed["slot"], packed["value"] = slots, values
    return packed.tobytes()
