"""The wide part: a table of weights over hashed features, in logits.

A spammer can bury a pitch in harmless prose, which would outweigh it. So the part also finds the
run of words that weighs most, and judges the message by that passage if it is plainly spam.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features import Features, Vector, buckets

Weights = NDArray[np.float32]

PASSAGE_WORDS = 30
"""The shortest passage. Shorter ones are too often a signature or a quoted line."""
PASSAGE_LOGIT = 4.5
"""What a passage must reach to stand for the message."""
WORD_COST = np.float32(0.05)
"""Charged for each word of a passage, so that words that say nothing are left out of it too."""
PROMISING = 1.0
"""A passage whose words alone weigh less than this is not worth scoring in full."""


class Reading(NamedTuple):
    logit: float
    view: Features
    """What was judged: the whole message, or its headers and subject with one passage."""
    vector: Vector
    terms: NDArray[np.float32]
    """What each entry of the vector adds to the logit."""


def read(weights: Weights, features: Features) -> Reading:
    whole = weigh(weights, features)
    passage = heaviest_passage(weights, features)
    if passage is not None:
        part = weigh(weights, passage)
        if part.logit > max(whole.logit, PASSAGE_LOGIT):
            return part
    return whole


def weigh(weights: Weights, view: Features) -> Reading:
    vector = view.vector()
    terms = weights.take(vector.indices) * vector.values
    return Reading(float(terms.sum()), view, vector, terms)


def heaviest_passage(weights: Weights, features: Features) -> Features | None:
    """None where there is no such passage, or where it is nearly the whole text."""
    skip, tokens = features.subject_words, features.tokens
    count = len(tokens.words) - skip - 1
    if count <= PASSAGE_WORDS:
        return None
    gains = weights.take(buckets("words", tokens.words[skip:-1]))
    gains += weights.take(buckets("pairs", tokens.pairs()[skip:]))
    gains -= WORD_COST
    totals = np.zeros(count + 1, np.float32)
    gains.cumsum(out=totals[1:])
    # The best run that ends at a word begins where the running total was lowest (Kadane).
    best = totals[PASSAGE_WORDS:] - np.minimum.accumulate(totals[:-PASSAGE_WORDS])
    latest_start = int(best.argmax())
    first, end = int(totals[: latest_start + 1].argmin()), latest_start + PASSAGE_WORDS
    if best[latest_start] < PROMISING * (end - first) ** 0.5 or end - first > 0.9 * count:
        return None
    return features.passage(skip + first, skip + end + 1)
