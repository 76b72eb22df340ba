"""How corrections raise a score: by the message's resemblance to one reported spam.

Corrections are no fair sample of a site's wanted mail. They may hold only what was wrongly tagged,
or one folder. Weights that are fitted to them take all other kinds of wanted mail for spam, and
nothing in the corrections shows it. So reports do not add up: the nearest one alone counts,

    rise = POINTS_A_RESEMBLANCE * max(0, resemblance - CHANCE_RESEMBLANCE)

where resemblance is the cosine of the two reduced vectors, less what they share of common wording.
A wanted correction can only weaken a report. Hence, whatever the mix of corrections, a message
rises only as far as it is like one single spam.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import RANGES, Vector
from spam_model.learning.weights import EVIDENCE_GAIN, FINDING_BUCKETS, SLOTS, Observation, reduced
from spam_model.model.score import SPAM_POINTS

CHANCE_RESEMBLANCE = 0.38
"""Unrelated mail comes up to this by its headers, its style and common words."""
POINTS_A_RESEMBLANCE = 50.0
FULL_FEATURES = 200
"""A report with fewer is weakened. It is mostly headers, which wanted mail shares."""
COMMON_SHARE = 0.25
"""Wording in more of the reports than this may be on all mail, as a gateway's banner is."""
WANTED_POINTS = SPAM_POINTS - 1
"""A report is weakened until it raises no wanted correction past this."""

# A key is a slot, counted from SLOTS, and then the number of a report. So keys sort by slot, and
# can be stored behind a table's slots.
_REPORT_BITS = 9
MAX_REPORTS = 1 << _REPORT_BITS

_GAINS = np.ones(RANGES["evidence"].stop + 1, np.float32)  # the last is for all further slots
_GAINS[RANGES["evidence"]] = EVIDENCE_GAIN
_GAINS[FINDING_BUCKETS] = 0


@dataclass(frozen=True, slots=True)
class Reports:
    """The vectors of reported spam, as an inverted index."""

    slots: NDArray[np.uint32]
    """In rising order, each once."""
    edges: NDArray[np.int32]
    """Where the entries of each slot start, and where the last ends."""
    numbers: NDArray[np.uint16]
    """Of each entry's report."""
    values: NDArray[np.float16]

    @classmethod
    def of(cls, entries: Vector) -> "Reports":
        """From what `index` returns, which must not be empty."""
        slots = (entries.indices >> _REPORT_BITS) - SLOTS
        starts = np.flatnonzero(np.r_[True, slots[1:] != slots[:-1]])
        return cls(
            slots[starts],
            np.r_[starts, len(slots)].astype(np.int32),
            (entries.indices % MAX_REPORTS).astype(np.uint16),
            entries.values.astype(np.float16),
        )

    def resemblances(self, vector: Vector) -> np.ndarray:
        """Of a reduced vector to each report."""
        slots, values = _unit(vector)
        places = self.slots.searchsorted(slots)
        shared = self.slots.take(places, mode="clip") == slots
        places = places[shared]
        ends = self.edges.take(places + 1)
        sizes = ends - self.edges.take(places)
        entries = (ends - sizes.cumsum()).repeat(sizes)
        entries += np.arange(len(entries))
        products = self.values.take(entries) * values[shared].repeat(sizes)
        return np.bincount(self.numbers.take(entries), products, MAX_REPORTS)


def rise(layers: Iterable[Reports | None], vector: Vector) -> float:
    """The points that the nearest report of these layers adds for a reduced vector."""
    nearest = max((each.resemblances(vector).max() for each in layers if each), default=0)
    return POINTS_A_RESEMBLANCE * max(0, float(nearest) - CHANCE_RESEMBLANCE)


def index(spam: Sequence[Vector], wanted: Iterable[Observation]) -> Vector:
    """The keys and values for up to MAX_REPORTS reports, each weakened as far as it must be."""
    if not spam:
        return Vector(np.zeros(0, np.uint32), np.zeros(0, np.float32))
    sizes = np.array([len(vector.indices) for vector in spam])
    numbers = np.arange(len(spam), dtype=np.uint32).repeat(sizes)
    slots, values = map(np.concatenate, zip(*(_unit(reduced(each)) for each in spam), strict=True))
    values *= np.sqrt(np.minimum(1, sizes / FULL_FEATURES)).take(numbers)
    keys = (slots + SLOTS) << _REPORT_BITS | numbers
    kept = np.flatnonzero(~_is_common_wording(spam))
    order = kept[keys[kept].argsort(kind="stable")]
    entries = Vector(keys[order], values[order])

    reports, excess = Reports.of(entries), np.ones(MAX_REPORTS)
    for each in wanted:
        allowed = CHANCE_RESEMBLANCE + max(0, WANTED_POINTS - each.points) / POINTS_A_RESEMBLANCE
        excess = np.maximum(excess, reports.resemblances(reduced(each.vector)) / allowed)
    return entries._replace(values=entries.values / excess.take(numbers[order]))


def _is_common_wording(spam: Sequence[Vector]) -> np.ndarray:
    """For each feature of each report in turn. All the wording of a lone report may be common."""
    buckets = np.concatenate([vector.indices for vector in spam])
    _, places, counts = np.unique(buckets, return_inverse=True, return_counts=True)
    most = max(1, COMMON_SHARE * len(spam)) if len(spam) > 1 else 0
    return (buckets >= RANGES["words"].start) & (counts.take(places) > most)


def _unit(vector: Vector) -> Vector:
    values = vector.values * _GAINS.take(vector.indices, mode="clip")
    return Vector(vector.indices, values / np.sqrt(values.dot(values)))
