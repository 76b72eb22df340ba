"""Places 5.0 and 10.0, and the probability, from the logits of mail that training did not see."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from spam_model.model.score import Scale

FLAGGED_AT_SPAM = 0.004
"""The share of wanted mail that reaches 5.0 in validation. More will later, as mail drifts."""
SPARE_MISSED, SPARE_FLAGGED = 0.05, 0.0001
"""Where 5.0 would miss less spam than the first share, it rises until it misses that much, or
flags only the second share of wanted mail. New kinds of wanted mail need that room."""
FLAGGED_AT_REJECT = 0.0001
TAIL_SHARE, TAIL_DEVIATIONS = 0.01, 2.33
FEW_IN_TAIL = 3
USUAL_TAIL_LOGITS = 1.5
USUAL_TAIL_MESSAGES = 10
"""The tail's length is pulled towards the usual one, as if this many more messages had it."""
MIN_LOGITS_TO_REJECT = 4.0
MIN_STEEPNESS = 0.1


def calibrate(
    logits: NDArray[np.float64],
    spam: NDArray[np.bool_],
    weights: NDArray[np.float64],
    lowest_spam_logit: float = 0.0,
    flagged: float = FLAGGED_AT_SPAM,
) -> Scale:
    curve = LogisticRegression().fit(logits[:, np.newaxis], spam, weights)
    steepness = max(MIN_STEEPNESS, curve.coef_.item())
    # Mail that is trusted far less than the rest must not move the thresholds either.
    ham = logits[~spam & (weights >= np.median(weights[~spam]) / 2)]
    spare = min(float(np.quantile(logits[spam], SPARE_MISSED)), rarely_reached(ham, SPARE_FLAGGED))
    spam_logit = max(lowest_spam_logit, rarely_reached(ham, flagged), spare)
    reject_logit = max(spam_logit + MIN_LOGITS_TO_REJECT, rarely_reached(ham, FLAGGED_AT_REJECT))
    return Scale(spam_logit, reject_logit, -curve.intercept_.item() / steepness, steepness)


def rarely_reached(ham: NDArray[np.float64], share: float) -> float:
    """The logit that this share of wanted mail would reach.

    There is seldom mail enough to count that far out, so the highest 1% are taken to fall off
    exponentially, with a length that errs one standard error on the long side. Where too few
    messages lie in that tail to show where it starts, a normal curve through all of them does.
    """
    highest = np.sort(ham)[::-1]
    count = round(TAIL_SHARE * len(ham))
    seen = highest[count]
    deviations = TAIL_DEVIATIONS + math.sqrt(2 / len(ham))  # more, as the curve is less sure
    expected = ham.mean() + deviations * ham.std(ddof=len(ham) > 1)
    start = seen + max(0, expected - seen) * FEW_IN_TAIL / (FEW_IN_TAIL + count)
    evidence = count + USUAL_TAIL_MESSAGES
    length = ((highest[:count] - seen).sum() + USUAL_TAIL_MESSAGES * USUAL_TAIL_LOGITS) / evidence
    return float(start + length * (1 + evidence**-0.5) * math.log(TAIL_SHARE / share))
