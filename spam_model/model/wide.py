"""The wide part: a table of weights over hashed features, in logits."""

from itertools import compress
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import RANGES, Features, Filled

Weights = NDArray[np.float32]

_NO_LOGITS = dict.fromkeys(RANGES, 0.0)


class Reading(NamedTuple):
    logit: float
    features: Features
    filled: Filled
    weights: Weights
    """Those of the filled buckets."""
    blocks: dict[str, float]
    """What each block adds to the logit."""

    @property
    def body_logit(self) -> float:
        """What the words add, with their pairs and 4-grams."""
        return self.blocks["words"] + self.blocks["pairs"] + self.blocks["grams"]

    @property
    def text_logit(self) -> float:
        """The logit without the evidence, the links and the headers."""
        evidence = self.blocks["evidence"] - self.weights.item(0)  # the first is the bias
        return self.logit - evidence - self.blocks["links"] - self.blocks["headers"]


def read(weights: Weights, features: Features) -> Reading:
    indices, starts, counts, scales = filled = features.filled()
    own = weights.take(indices)
    # NumPy would give an empty block the next one's first weight, so those are left out.
    sums = np.add.reduceat(own, [*compress(starts, counts)]).tolist()
    blocks = _NO_LOGITS.copy()
    blocks.update(
        zip(compress(RANGES, counts), map(mul, compress(scales, counts), sums), strict=True)
    )
    return Reading(sum(blocks.values()), features, filled, own, blocks)
