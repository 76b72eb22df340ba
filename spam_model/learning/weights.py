"""How corrections lower a score: by a table of weights, fitted to all of them at once.

A table lowers only mail from the senders of wanted corrections. Reported spam is in the fit so that
spam from those senders is not lowered too. No table raises a score: resemblance.py says why.

The fit is a ridge regression. It depends only on the corrections that stand, so one that is
forgotten leaves nothing behind.

Corrections of one class say little, since what spam shares with other spam is mostly what it shares
with all mail, such as a list's footer or a gateway's banner. So a class moves scores only as far as
reported mistakes of the other class hold the rest in place, and a shift that would move all mail
alike is left out.

Each corrected message i is an observation, with a vector x_i and an aim t_i in points. Its named
evidence is scaled by EVIDENCE_GAIN. The table w and a common shift b, which is then dropped,
minimise

    sum((w.x_i + b - t_i)^2 / (RIDGE * |x_i|^2))  +  |w|^2  +  b^2 / (SHIFT_SHARE * mean(|x_i|^2))

With s = +1 for spam and -1 for ham, and `other` for the other class, the aim comes from

    count     = a class's mistakes + CONFIRMATION_WEIGHT * its other corrections
    trust     = count[other] / (count[other] + 1 + OPPOSITION_RATIO * count[own])
                (for a correction that was no mistake, the lower of the two classes' trust)
    shortfall = SPAM_MARGIN_POINTS or HAM_MARGIN_POINTS - s * (the model's points - SPAM_POINTS)
    unopposed = min(shortfall, 0 for spam or UNOPPOSED_HAM_POINTS for ham)
    distance  = trust * shortfall + (1 - trust) * unopposed
    t         = s * max(0, distance - s * what the tables beneath add), or 0 for an anchor
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import EVIDENCE_BUCKETS, RANGES, Vector
from spam_model.findings import Fact
from spam_model.model.score import SPAM_POINTS

SLOTS = 1 << 18
EVIDENCE_GAIN = 0.45
"""Unscaled, one piece of evidence would be as long in the vector as all the words together."""
# How far past the threshold a correction aims. Far, since unseen mail gets only a part of it.
SPAM_MARGIN_POINTS = 14.0
HAM_MARGIN_POINTS = 16.0
UNOPPOSED_HAM_POINTS = 0.8
"""The most that ham aims to move while there is no spam."""
OPPOSITION_RATIO = 0.025
"""With one mistake of the other class for every forty, a class aims half of the way."""
CONFIRMATION_WEIGHT = 0.01
"""In mistakes. Mail that was judged rightly does not show that anyone would report a wrong tag."""
RIDGE = 0.1
"""An observation that shares no feature gets about 1 / (1 + RIDGE) of its aim, at any size."""
SHIFT_SHARE = 0.1
"""The shift acts as a feature of every observation, with this share of the mean squared length."""
SOLVER_STEPS = 20

FINDING_BUCKETS = [bucket for name, bucket in EVIDENCE_BUCKETS.items() if name in Fact.__members__]
_FIRST_GRAM = np.array(RANGES["grams"].start, np.uint32)
_SLOT_MASK = np.array(SLOTS - 1, np.uint32)
_STORED = np.dtype([("slot", "<u4"), ("value", "<f2")])


@dataclass(frozen=True, slots=True)
class SparseTable:
    """Only the slots in use. It is slower to read than an array of all, and far smaller."""

    slots: NDArray[np.uint32]
    values: NDArray[np.float16]

    def take(self, slots: NDArray[np.uint32]) -> NDArray[np.float32]:
        places = self.slots.searchsorted(slots)
        in_use = self.slots.take(places, mode="clip") == slots
        return self.values.take(places, mode="clip").astype(np.float32) * in_use


Table = NDArray[np.float32] | SparseTable
_EMPTY = SparseTable(np.zeros(1, np.uint32), np.zeros(1, np.float16))


class Observation(NamedTuple):
    """One corrected message in the regression."""

    vector: Vector
    """Not yet reduced."""
    spam: bool
    mistake: bool
    points: float
    """The model's own score."""
    moved: float
    """What the tables beneath this one add already."""
    anchor: bool
    """Wanted mail from a table beneath, which is only to stay where it is."""


def without_grams(vector: Vector) -> Vector:
    """The features that tables weigh: those before the 4-grams, which add cost and no accuracy."""
    end = vector.indices.searchsorted(_FIRST_GRAM)
    return Vector(vector.indices[:end], vector.values[:end])


def reduced(vector: Vector) -> Vector:
    """Those features, with a table's slots in place of their buckets."""
    buckets, values = without_grams(vector)
    return Vector(buckets & _SLOT_MASK, values)


def shift(tables: Iterable[Table], vector: Vector) -> float:
    """The points that these tables add for a reduced vector."""
    return sum(float(table.take(vector.indices).dot(vector.values)) for table in tables)


def fit(observations: Sequence[Observation]) -> NDArray[np.float32]:
    if not observations or not (aims := _aims(observations)).any():
        return np.zeros(SLOTS, np.float32)
    slots = np.concatenate(
        [reduced(observation.vector).indices for observation in observations], dtype=np.intp
    )
    values = np.concatenate(
        [observation.vector.values for observation in observations], dtype=np.float64
    )
    values[slots < RANGES["evidence"].stop] *= EVIDENCE_GAIN
    sizes = np.array([len(observation.vector.values) for observation in observations])
    starts = sizes.cumsum() - sizes
    norms = np.add.reduceat(values * values, starts)

    def table(shares: np.ndarray) -> np.ndarray:
        return np.bincount(slots, values * shares.repeat(sizes), SLOTS)

    def effect(shares: np.ndarray) -> np.ndarray:
        # The second term is a feature that every message has here, and none has when scored.
        shifts = np.add.reduceat(table(shares).take(slots) * values, starts)
        return shifts + SHIFT_SHARE * norms.mean() * shares.sum() + RIDGE * norms * shares

    # The best table is a sum of the vectors. Conjugate gradients find the share of each.
    shares = np.zeros(len(observations))
    direction = residual = aims
    for _ in range(SOLVER_STEPS):
        error = residual @ residual
        if error < 1e-6:
            break
        change = effect(direction)
        stride = error / (direction @ change)
        shares += stride * direction
        residual = residual - stride * change
        direction = residual + direction * (residual @ residual / error)
    fitted = table(shares).astype(np.float32)
    fitted[RANGES["evidence"]] *= EVIDENCE_GAIN  # so that scoring need not apply it
    return fitted


def _aims(observations: Sequence[Observation]) -> np.ndarray:
    """The points that each observation should gain."""
    _, spam, mistake, points, moved, anchor = zip(*observations, strict=True)
    sign = np.where(spam, 1, -1)
    counts = np.bincount(spam, np.where(mistake, 1, CONFIRMATION_WEIGHT), 2)
    by_class = counts[::-1] / (counts[::-1] + 1 + OPPOSITION_RATIO * counts)
    trust = np.where(mistake, by_class.take(spam), by_class.min())
    margin = np.where(spam, SPAM_MARGIN_POINTS, HAM_MARGIN_POINTS)
    shortfall = margin - sign * (np.array(points) - SPAM_POINTS)
    unopposed = np.minimum(shortfall, np.where(spam, 0, UNOPPOSED_HAM_POINTS))
    distance = trust * shortfall + (1 - trust) * unopposed
    return np.where(anchor, 0, sign * np.maximum(0, distance - sign * np.array(moved)))


def pack_vector(vector: Vector) -> bytes:
    packed = np.empty(len(vector.indices), _STORED)
    packed["slot"], packed["value"] = vector
    return packed.tobytes()


def unpack_vector(packed: bytes) -> Vector:
    entries = np.frombuffer(packed, _STORED)
    return Vector(entries["slot"], entries["value"].astype(np.float32))


def pack_table(table: NDArray[np.float32], most: int = SLOTS) -> bytes:
    """Its heaviest weights, at `most` so many."""
    slots = np.flatnonzero(table).astype(np.uint32)
    if len(slots) > most:
        slots = np.sort(slots[np.argsort(-np.abs(table[slots]), kind="stable")[:most]])
    return pack_vector(Vector(slots, table[slots]))


def as_table(entries: Vector, quick: bool) -> Table:
    """In the form that is quickest to read, or else in the one that is smallest."""
    if not entries.indices.size:
        return _EMPTY
    if not quick:
        return SparseTable(entries.indices.copy(), entries.values.astype(np.float16))
    table = np.zeros(SLOTS, np.float32)
    table.put(*entries)
    return table
