"""The wide part: a table of weights over hashed features, in logits.

A spammer can bury a pitch in harmless prose, which would outweigh it. So the part also finds the
run of words that weighs most, and judges the message by that passage if it is plainly spam.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import EDGES, RANGES, Features, Vector, buckets

Weights = NDArray[np.float32]

PASSAGE_WORDS = 30
"""The shortest passage. Shorter ones are too often a signature or a quoted line."""
BLATANT_LOGIT = 8.0
"""A passage that reaches this stands for the message, wherever it is and whatever the rest says."""
WORD_COST = 0.05
"""Charged for each word of a passage, so that words that say nothing are left out of it too."""
PROMISE = 1.6
"""A passage scored in full weighs at most about this much more than its words and pairs alone."""
_BLOCK_ENDS = EDGES[1:]
_STYLE, _WORDS, _GRAMS = map(list(RANGES).index, ("style", "words", "grams"))


class PassageRule(NamedTuple):
    """When a passage that is not blatant stands for the message."""

    least_logit: float
    """What the passage must reach."""
    buried_logit: float
    """What the whole must stay under. Wanted advertising has such passages too, but unburied."""


class _Passage(NamedTuple):
    first: int
    end: int
    promise: float
    """About the most that its words could add to the logit."""


class Reading(NamedTuple):
    logit: float
    view: Features
    """What was judged: the whole message, or its headers and subject with one passage."""
    vector: Vector
    terms: NDArray[np.float32]
    """What each entry of the vector adds to the logit."""
    totals: list[float]
    """The logit so far at the end of each block before the text's. Structure counts with style."""


def read(weights: Weights, rule: PassageRule, features: Features) -> Reading:
    whole = _weigh(weights, features)
    passage = _heaviest_passage(weights, features)
    if passage is None:
        return whole
    buried = whole.logit < rule.buried_logit
    to_beat = max(whole.logit, rule.least_logit if buried else BLATANT_LOGIT)
    if whole.totals[-1] + passage.promise < to_beat:
        return whole
    # A list's footer stands under its spam too, and in short spam it takes much of the blame.
    if features.tokens.starts[(passage.first + passage.end) // 2] >= features.tokens.footer():
        to_beat = max(to_beat, BLATANT_LOGIT)
    part = _weigh(weights, features.passage(passage.first, passage.end))
    return part if part.logit > to_beat else whole


def _weigh(weights: Weights, view: Features) -> Reading:
    vector = view.vector()
    terms = weights.take(vector.indices)
    terms *= vector.values
    # No block ends before the first entry, since that is the bias.
    ends = vector.indices.searchsorted(_BLOCK_ENDS).tolist()
    text_start, text_end = ends[_WORDS - 1], ends[_GRAMS]
    running = np.add.accumulate(terms[:text_start]).item
    structure = sum(terms[text_end:].tolist())
    totals = [running(end - 1) for end in ends[:_STYLE]]
    totals += [running(end - 1) + structure for end in ends[_STYLE:_WORDS]]
    text = float(np.add.reduce(terms[text_start:text_end]))
    return Reading(totals[-1] + text, view, vector, terms, totals)


def _heaviest_passage(weights: Weights, features: Features) -> _Passage | None:
    """None where it would be nearly the whole text."""
    skip, tokens = features.subject_words, features.tokens
    count = len(tokens.words) - skip - 1
    if count <= PASSAGE_WORDS:
        return None
    gains = weights.take(buckets("words", tokens.words[skip:-1]))
    gains += weights.take(buckets("pairs", tokens.pairs[skip:]))
    gains -= WORD_COST
    totals = np.zeros(count + 1, np.float32)
    np.add.accumulate(gains, out=totals[1:])
    # The best run that ends at a word begins where the running total was lowest (Kadane).
    best = totals[PASSAGE_WORDS:] - np.minimum.accumulate(totals[:-PASSAGE_WORDS])
    latest_start = int(best.argmax())
    first, end = int(totals[: latest_start + 1].argmin()), latest_start + PASSAGE_WORDS
    length = end - first
    promise = PROMISE * (best.item(latest_start) + WORD_COST * length) / length**0.5
    return _Passage(skip + first, skip + end + 1, promise) if length <= 0.9 * count else None
