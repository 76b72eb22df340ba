"""What corrections add to the wide part: a table of weights, fitted to all of them at once.

The fit is a ridge regression. It depends only on the corrections that stand, so one that is
forgotten leaves nothing behind.

Corrections of one class say little, since what spam shares with other spam is mostly what it
shares with all mail. So a class moves scores only as far as the other class is there to hold
the rest in place, and a shift that would move all mail alike is left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features import RANGES, Vector
from spam_model.reasons import SPAM_POINTS

Table = NDArray[np.float32]

SLOTS = 1 << 18
EVIDENCE_GAIN = 0.45
# How far past the threshold a correction aims. Far, since unseen mail gets only a part of it.
SPAM_MARGIN_POINTS = 14.0
HAM_MARGIN_POINTS = 16.0
UNOPPOSED_POINTS = 0.8
"""The most that a correction aims to move while there is none of the other class."""
OPPOSITION_RATIO = 0.05
"""With one of the other class for every twenty, a class aims half of the way."""
RIDGE = 0.1
SHIFT_SHARE = 0.1
SOLVER_STEPS = 20

_EDGES = np.array([RANGES["evidence"].stop, RANGES["grams"].start], np.uint32)
_STORED = np.dtype([("slot", "<u4"), ("value", "<f2")])


class Lesson(NamedTuple):
    vector: Vector
    spam: bool
    points: float
    """The model's own score."""
    moved: float
    """What the tables beneath this one add already."""
    anchor: bool
    """Wanted mail from a table beneath, which is only to stay where it is."""


def reduced(vector: Vector) -> Vector:
    """The features that tables weigh. The 4-grams, the last block, cost most and add nothing."""
    evidence, end = vector.indices.searchsorted(_EDGES).tolist()
    values = vector.values[:end].copy()
    values[:evidence] *= EVIDENCE_GAIN
    return Vector(vector.indices[:end] & np.uint32(SLOTS - 1), values)


def shift(table: Table, vector: Vector) -> float:
    """The points that a table adds for a reduced vector."""
    return float(table.take(vector.indices) @ vector.values)


def fit(lessons: Sequence[Lesson]) -> Table:
    slots = np.concatenate([lesson.vector.indices for lesson in lessons], dtype=np.intp)
    values = np.concatenate([lesson.vector.values for lesson in lessons], dtype=np.float64)
    sizes = np.array([len(lesson.vector.values) for lesson in lessons])
    starts = sizes.cumsum() - sizes
    norms = np.add.reduceat(values * values, starts)

    def table(shares: np.ndarray) -> np.ndarray:
        return np.bincount(slots, values * shares.repeat(sizes), SLOTS)

    def effect(shares: np.ndarray) -> np.ndarray:
        # The second term is a feature that every message has here, and none has when scored.
        shifts = np.add.reduceat(table(shares).take(slots) * values, starts)
        return shifts + SHIFT_SHARE * norms.mean() * shares.sum() + RIDGE * norms * shares

    # Conjugate gradients, for each lesson's share in the table.
    shares = np.zeros(len(lessons))
    direction = residual = _aims(lessons)
    for _ in range(SOLVER_STEPS):
        error = residual @ residual
        if error < 1e-6:
            break
        change = effect(direction)
        stride = error / (direction @ change)
        shares += stride * direction
        residual = residual - stride * change
        direction = residual + direction * (residual @ residual / error)
    return table(shares).astype(np.float32)


def _aims(lessons: Sequence[Lesson]) -> np.ndarray:
    """The points that each lesson should gain."""
    _, spam, points, moved, anchor = zip(*lessons, strict=True)
    sign = np.where(spam, 1, -1)
    alike = np.where(spam, sum(spam), len(spam) - sum(spam))
    opposed = len(spam) - alike
    trust = opposed / (opposed + 1 + OPPOSITION_RATIO * alike)
    margin = np.where(spam, SPAM_MARGIN_POINTS, HAM_MARGIN_POINTS)
    shortfall = margin - sign * (np.array(points) - SPAM_POINTS)
    distance = trust * shortfall + (1 - trust) * np.minimum(shortfall, UNOPPOSED_POINTS)
    return np.where(anchor, 0, sign * np.maximum(0, distance - sign * np.array(moved)))


def pack_vector(vector: Vector) -> bytes:
    packed = np.empty(len(vector.indices), _STORED)
    packed["slot"], packed["value"] = vector
    return packed.tobytes()


def unpack_vector(packed: bytes) -> Vector:
    entries = np.frombuffer(packed, _STORED)
    return Vector(entries["slot"], entries["value"].astype(np.float32))


def pack_table(table: Table) -> bytes:
    slots = np.flatnonzero(table).astype(np.uint32)
    return pack_vector(Vector(slots, table[slots]))


def unpack_table(packed: bytes) -> Table:
    table = np.zeros(SLOTS, np.float32)
    table.put(*unpack_vector(packed))
    return table
