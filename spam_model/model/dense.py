"""The Dense network: pretrained word vectors, their mean, one hidden layer and a logit.

It reads what a text is about, in any language of the embedding. Each hidden unit stands for a kind
of text, and answers the more the closer a message comes to it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.model.embedding import Embedding
from spam_model.model.wide import Reading

Floats = NDArray[np.float32]

SHARPNESS = 2.5
"""How quickly a unit's answer falls with the distance. Stored models depend on it."""
FEW_WORDS = 10
"""With so many known words, the network has half of its say."""


@dataclass(eq=False)
class Dense:
    embedding: Embedding
    centres: Floats
    """A row of length 1 for each hidden unit."""
    output: Floats
    """The weight of each hidden unit."""

    def logit(self, features: Features) -> float:
        """Of the text alone."""
        return self._logit(self.embedding.rows(features.tokens))

    def opinion(self, reading: Reading) -> float:
        """The wide logit, with this network's reading of the text in place of the wide part's."""
        rows = self.embedding.rows(reading.features.tokens)
        confidence = len(rows) / (len(rows) + FEW_WORDS)
        return reading.logit + confidence * (self._logit(rows) - reading.text_logit)

    def hidden(self, directions: Floats) -> Floats:
        return np.exp(SHARPNESS * (directions @ self.centres.T - 1))

    def _logit(self, rows: NDArray[np.int32]) -> float:
        return float(self.hidden(self.embedding.direction(rows)) @ self.output)
