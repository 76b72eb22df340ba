"""A vector for each common word of many languages. Words that mean the same lie close together.

The table is distilled from a pretrained encoder when the starter is built, and is keyed by the
hashes that `tokens` gives. It holds nothing of any mail. Stored models depend on every constant.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from spam_model.features.tokens import Hashes, Tokens

WORDS = 250
"""How many of a message's first words are read."""
SLOT_BITS = 19
_SHIFT = np.array(32 - SLOT_BITS, np.uint32)


@dataclass(eq=False)
class Embedding:
    keys: Hashes
    """Shorter words first, and no two in one slot. The first stands for any unknown word."""
    vectors: NDArray[np.int8]
    """A row for each key. The commoner a word, the shorter its vector; the first is zero."""
    _rows: NDArray[np.int32] = field(init=False)

    def __post_init__(self) -> None:
        self._rows = np.zeros(1 << SLOT_BITS, np.int32)
        self._rows[slots(self.keys[1:])] = np.arange(1, len(self.keys))

    def rows(self, tokens: Tokens) -> NDArray[np.int32]:
        """The rows of a text's known words, each once.

        An unknown word counts as its longest known opening, which is often its stem. Chinese and
        Japanese are cut into single characters, so pairs are looked up too.
        """
        words = self._look_up(tokens.words[:WORDS])
        unknown = (words == 0).nonzero()[0]
        if len(unknown):
            words[unknown] = self._look_up(tokens.stems(unknown)).max(axis=1)
        rows = np.concatenate(([0], words, self._look_up(tokens.pairs[:WORDS])), dtype=np.int32)
        rows.sort()
        return rows[1:].compress(rows[1:] != rows[:-1])

    def direction(self, rows: NDArray[np.int32]) -> NDArray[np.float32]:
        """The mean of these rows' vectors, scaled to a length of 1."""
        total = np.ones(len(rows), np.float32) @ self.vectors.take(rows, axis=0).astype(np.float32)
        total /= (total @ total) ** 0.5 or 1
        return total

    def _look_up(self, hashes: Hashes) -> NDArray[np.int32]:
        rows = self._rows.take(slots(hashes))
        rows *= self.keys.take(rows) == hashes
        return rows


def slots(hashes: Hashes) -> Hashes:
    return hashes >> _SHIFT
