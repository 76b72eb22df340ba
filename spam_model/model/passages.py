"""Finds a pitch that is buried in harmless prose, which would otherwise outweigh it.

The run of words that weighs most is scored as a message of its own. Wanted mail has such runs too,
so training sets a limit that next to none of it reaches. A passage past that limit gets the message
tagged, but never rejected, and one short of it changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from spam_model.features.extraction import Features, buckets
from spam_model.model import wide
from spam_model.model.score import SPAM_POINTS

LEAST_WORDS = 15
"""The shortest passage: a lure of two sentences. Shorter ones are too often a stock phrase."""
USUAL_WORDS = 30
WORD_COST = 0.05
"""Charged for each word of a passage, so that words that say nothing are left out of it too."""
PROMISE = 1.6
"""A passage scored in full weighs at most about this much more than its words and pairs alone."""
CONTRAST_GAIN = 0.2
"""Wanted advertising has such passages too, but the rest of it does not weigh against them."""
LENGTH_GAIN = 0.75
"""By the log of a passage's length, since a long one is less likely to be chance."""
FOOTER_DISCOUNT = 4.0
"""A list's footer stands under its spam too, and in short spam it takes much of the blame."""
FIRST_POINT_SUSPICION = 4.0
MOST_POINTS = 9.5


class Passage(NamedTuple):
    first: int
    end: int
    """The places of its first word, and of the word after its last."""
    suspicion: float
    """Its logit, and more if it is long or the message as a whole looks wanted."""

    def points(self, limit: float) -> float:
        """They rise slowly at first, since the few wanted messages past the limit lie near it."""
        excess = (self.suspicion - limit) / FIRST_POINT_SUSPICION
        return min(MOST_POINTS, SPAM_POINTS + excess**2)


def suspect(weights: wide.Weights, whole: wide.Reading, limit: float) -> Passage | None:
    """The heaviest passage, if its suspicion is over the limit."""
    features = whole.features
    if not (run := _heaviest_run(weights, features)):
        return None
    first, end, promise = run
    extra = LENGTH_GAIN * math.log((end - first) / USUAL_WORDS) - CONTRAST_GAIN * whole.logit
    if whole.logit - whole.body_logit + promise + extra <= limit:
        return None
    if features.tokens.starts[(first + end) // 2] >= features.tokens.footer():
        extra -= FOOTER_DISCOUNT
    suspicion = wide.read(weights, features.passage(first, end)).logit + extra
    return Passage(first, end, suspicion) if suspicion > limit else None


def _heaviest_run(weights: wide.Weights, features: Features) -> tuple[int, int, float] | None:
    """Its places, and about the most that it could add to a logit. None if it is nearly all."""
    skip, tokens = features.subject_words, features.tokens
    count = len(tokens.words) - skip - 1
    if count <= LEAST_WORDS:
        return None
    gains = weights.take(buckets("words", tokens.words[skip:-1]))
    gains += weights.take(buckets("pairs", tokens.pairs[skip:]))
    gains -= WORD_COST
    totals = np.zeros(count + 1, np.float32)
    np.add.accumulate(gains, out=totals[1:])
    # The best run that ends at a word begins where the running total was lowest (Kadane).
    best = totals[LEAST_WORDS:] - np.minimum.accumulate(totals[:-LEAST_WORDS])
    latest_start = int(best.argmax())
    first, end = int(totals[: latest_start + 1].argmin()), latest_start + LEAST_WORDS
    length = end - first
    promise = PROMISE * (best.item(latest_start) + WORD_COST * length) / length**0.5
    return (skip + first, skip + end + 1, promise) if length <= 0.9 * count else None
