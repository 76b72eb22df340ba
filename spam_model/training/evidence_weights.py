"""Fits the starter's weights for the named evidence, on mail with real headers.

All pieces are fitted in one logistic regression, beside the logit of the text, so pieces that fire
together share one weight between them. Each is shrunk towards its prior, and all the priors may
grow or shrink by one common factor.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import EVIDENCE_BUCKETS, Features
from spam_model.training.linear import balanced
from spam_model.training.verifier_weights import RESULT_BUCKETS

DEVIATION = 0.3
"""How far a weight is expected to lie from its prior, in logits. Not far: public wanted mail has
next to no contact forms, small shops or blind copies, so it cannot speak for them."""
COMMON_DEVIATION = 0.1
"""The same for the common factor."""
MOST_GROWTH = 1.5
"""No weight grows to more than so many times its prior."""

FITTED = [
    name
    for name, piece in EVIDENCE.items()
    if piece.prior > 0 and EVIDENCE_BUCKETS[name] not in RESULT_BUCKETS and "LIMIT_" not in name
]
"""What lowers a score can be forged, so it keeps its prior, however well it sorts a corpus."""


def fit_evidence(
    messages: Sequence[Features],
    text_logits: NDArray[np.float64],
    spam: NDArray[np.bool_],
    weights: NDArray[np.float64],
) -> dict[str, float]:
    """A weight for each name in EVIDENCE. `text_logits` come from models that saw other mail."""
    result = {name: piece.prior for name, piece in EVIDENCE.items()}
    priors = np.array([result[name] for name in FITTED])
    shown = np.array([[name in each.evidence for name in FITTED] for each in messages])
    fixed = [sum(result[name] for name in each.evidence if name not in FITTED) for each in messages]
    given, signs, costs = text_logits + fixed, np.where(spam, 1, -1), balanced(spam, weights)

    def loss(unknowns: NDArray[np.float64]) -> float:
        (slope, offset, common), fitted = unknowns[:3], unknowns[3:]
        margins = signs * slope * (given + shown @ fitted + offset)
        strays = np.append((fitted - common * priors) / DEVIATION, (common - 1) / COMMON_DEVIATION)
        return float(strays @ strays / 2 - costs @ special.log_expit(margins))

    bounds = [(None, None)] * 3 + [(0, MOST_GROWTH * prior) for prior in priors]
    solution = optimize.minimize(loss, [1, 0, 1, *priors], method="L-BFGS-B", bounds=bounds)
    return result | dict(zip(FITTED, solution.x[3:].round(1).tolist(), strict=True))
