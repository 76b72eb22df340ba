"""Fits the wide part: a linear support vector machine that starts from given weights.

scikit-learn's solvers cannot start from a prior, and copy the matrix at twice its size. So the
dual problem, which has one unknown for each message, goes to SciPy's L-BFGS-B.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from spam_model.features.extraction import BIAS, BUCKETS, RANGES, Features
from spam_model.model.wide import Weights
from spam_model.training.verifier_weights import RESULT_BUCKETS

SPAM_MARGIN, HAM_MARGIN = 6.0, 9.0
"""How far over 0 training asks each spam to lie, and how far under 0 each wanted message."""
FREEDOM = 2.0
"""The machine's C: how closely it fits the training mail."""
BLOCK_FREEDOM = {"style": 3.0, "headers": 6.0, "words": 1.2, "structure": 3.0}
EVIDENCE_FREEDOM = 0.02
BLOCK_BAYES = {"evidence": 0, "headers": 2, "subject": 3, "words": 1.5, "pairs": 0.3, "grams": 3}
"""How much the naive Bayes ratios count, where that is not 1."""
SMOOTHING_MESSAGES = 3
ITERATIONS = 40
TYPICAL_CURVATURE = 10
ROWS_AT_ONCE = 4096
FEW_ROWS_SHARE = 0.3
"""Up to this share of the rows, copying them out is quicker than multiplying the rest by 0."""


class Design:
    """Messages as the rows of a sparse matrix, with a column for each bucket."""

    def __init__(self, messages: Sequence[Features]) -> None:
        self._slabs = [
            _stack(messages[start : start + ROWS_AT_ONCE])
            for start in range(0, len(messages), ROWS_AT_ONCE)
        ]

    def logits(self, weights: Weights) -> NDArray[np.float32]:
        return np.concatenate([slab @ weights for slab in self._slabs])

    def total(self, factors: NDArray[np.floating], presence: bool = False) -> Weights:
        """The rows' sum, each times its factor. With `presence`, every value counts as 1."""
        total = np.zeros(BUCKETS, np.float32)
        for number, slab in enumerate(self._slabs):
            share = factors[number * ROWS_AT_ONCE :][:ROWS_AT_ONCE].astype(np.float32)
            used = share.nonzero()[0]
            if presence or len(used) < FEW_ROWS_SHARE * len(share):
                share, slab = share[used], slab[used]
            total += share @ (slab.sign() if presence else slab)
        return total


def _stack(messages: Sequence[Features]) -> sparse.csr_array:
    indices, values = zip(*(features.vector() for features in messages), strict=True)
    ends = np.cumsum([0, *map(len, indices)], dtype=np.int32)
    entries = (np.concatenate(values), np.concatenate(indices).view(np.int32), ends)
    return sparse.csr_array(entries, shape=(len(messages), BUCKETS))


def balanced(spam: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weights under which each class has half of the total."""
    return weights * weights.sum() / 2 / np.bincount(spam, weights, 2)[spam.astype(int)]


def log_ratios(
    in_ham: NDArray[np.floating], in_spam: NDArray[np.floating], ham: float, spam: float
) -> NDArray[np.floating]:
    """Naive Bayes: how much likelier each feature is in spam, from counts of messages."""
    smoothing = SMOOTHING_MESSAGES / (ham + spam)
    return np.log((in_spam / spam + smoothing) / (in_ham / ham + smoothing))


def fit_wide(
    design: Design,
    spam: NDArray[np.bool_],
    weights: NDArray[np.float64],
    prior: Weights,
    sharpness: float,
    frozen: Sequence[str] = (),
    bayes: float = 0.0,
) -> Weights:
    """Move the prior as little as will separate the classes. A weight of 0 leaves a row out.

    The higher the `sharpness`, the more the fit leans on the features that favour one class most.
    That pays once there is mail enough to tell them.

    `bayes` first adds so much of each feature's naive Bayes ratio. That learns from every
    message, where the machine learns only from those that the prior misjudges.
    """
    signs = np.where(spam, 1.0, -1.0)
    ratios, freedom = _ratios_and_freedom(design, spam, weights, sharpness)
    for block, factor in BLOCK_BAYES.items():
        ratios[RANGES[block]] *= factor
    prior = prior + np.float32(bayes) * ratios
    for block in frozen:
        freedom[RANGES[block]] = 0
    rows = weights.nonzero()[0]
    lacking = (np.where(spam, SPAM_MARGIN, HAM_MARGIN) - signs * design.logits(prior))[rows]
    softness = 1 / (2 * FREEDOM * balanced(spam, weights)[rows])
    # Solving for pulls in these units evens out the curvature, and so saves iterations.
    units = 1 / np.sqrt(TYPICAL_CURVATURE + softness)
    pulls = np.zeros(len(spam))

    def change(scaled: NDArray[np.float64]) -> Weights:
        pulls[rows] = scaled * units
        return freedom * design.total(pulls * signs)

    def dual(scaled: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        gained = (signs * design.logits(change(scaled)))[rows] + pulls[rows] * softness
        return float(pulls[rows] @ (gained / 2 - lacking)), (gained - lacking) * units

    solution = optimize.minimize(
        dual,
        np.zeros(len(rows)),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(0, np.inf),
        options={"maxiter": ITERATIONS},
    )
    return prior + change(solution.x)


def _ratios_and_freedom(
    design: Design, spam: NDArray[np.bool_], weights: NDArray[np.float64], sharpness: float
) -> tuple[Weights, Weights]:
    """A weight may move furthest for a feature that is rare and favours one class."""
    in_ham, in_spam = (design.total(weights * side, presence=True) for side in (~spam, spam))
    ratios = log_ratios(in_ham, in_spam, weights[~spam].sum(), weights[spam].sum())
    rarity = np.log1p(weights.sum() / (in_ham + in_spam + 1))
    freedom = ((np.abs(ratios) + 0.5) ** sharpness * (rarity / 5) ** 2).astype(np.float32)
    for block, factor in BLOCK_FREEDOM.items():
        freedom[RANGES[block]] *= factor
    freedom[RANGES["evidence"]] = EVIDENCE_FREEDOM
    freedom[RESULT_BUCKETS] = 0
    # The bias stays on the side of ham, so that mail unlike any training mail scores low.
    freedom[BIAS] = 0
    return ratios.astype(np.float32), freedom
