"""The wide part: a table of weights over hashed features, in logits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import EDGES, RANGES, Features, Vector

Weights = NDArray[np.float32]

_BLOCK_ENDS = EDGES[1:]
_STYLE, _HEADERS, _WORDS, _GRAMS = map(list(RANGES).index, ("style", "headers", "words", "grams"))


class Reading(NamedTuple):
    logit: float
    features: Features
    vector: Vector
    terms: NDArray[np.float32]
    """What each entry of the vector adds to the logit."""
    totals: list[float]
    """The logit so far at the end of each block before the text's. Structure counts with style."""

    @property
    def text_logit(self) -> float:
        """The logit without the evidence, the links and the headers."""
        style = self.totals[_STYLE] - self.totals[_STYLE - 1]
        return self.terms.item(0) + style + self.logit - self.totals[_HEADERS]


def read(weights: Weights, features: Features) -> Reading:
    vector = features.vector()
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
    return Reading(totals[-1] + text, features, vector, terms, totals)
