"""What corrections add to the wide part: tables of weights, and the step that one takes.

Weights are whole numbers, so taking a step out again restores a table exactly.
"""

import numpy as np
from numpy.typing import NDArray

from spam_model.features import Vector
from spam_model.reasons import SPAM_POINTS

Table = NDArray[np.int32]

SLOTS = 1 << 18
UNITS_PER_POINT = 1 << 16
MARGIN_POINTS = 2.0
MAX_STEP_POINTS = 6.0


def points(table: Table, message: Vector) -> float:
    return float(table.take(message.indices & (SLOTS - 1)).astype(np.float32) @ message.values) / UNITS_PER_POINT


def step(message: Vector, spam: bool, score: float) -> bytes:
    """The passive-aggressive step for a message that now has `score`; empty if none is due."""
    sign = 1 if spam else -1
    shortfall = min(MARGIN_POINTS - sign * (score - SPAM_POINTS), MAX_STEP_POINTS)
    if shortfall <= 0:
        return b""
    slots, places = np.unique(message.indices & (SLOTS - 1), return_inverse=True)
    values = np.bincount(places, message.values)
    return _pack(slots, np.rint(values * (sign * shortfall * UNITS_PER_POINT / (values @ values))))


def add(table: Table, packed: bytes, sign: int = 1) -> None:
    slots, weights = np.frombuffer(packed, "<i4").reshape(2, -1)
    table[slots] += sign * weights


def unpack(packed: bytes) -> Table:
    table = np.zeros(SLOTS, np.int32)
    add(table, packed)
    return table


def pack(table: Table) -> bytes:
    slots = np.flatnonzero(table)
    return _pack(slots, table[slots])


def _pack(slots: np.ndarray, weights: np.ndarray) -> bytes:
    return slots.astype("<i4").tobytes() + weights.astype("<i4").tobytes()
