"""Places 5.0 and 10.0, the probability and the passages' limit, by held-out mail."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from spam_model.model.score import Scale
from spam_model.training.held_out import HeldOut

FLAGGED_AT_SPAM = 0.003
"""The share of wanted mail that reaches 5.0 in validation. More will later, as mail drifts."""
SPARE_MISSED, SPARE_FLAGGED = 0.05, 0.0001
"""Where 5.0 would miss less spam than the first share, it rises until it misses that much, or
flags only the second share of wanted mail. New kinds of wanted mail need that room."""
GUESSING_MESSAGES = 50
"""With so many wanted messages, 5.0 lies half as far past their highest as the tail says."""
FLAGGED_AT_REJECT = 0.0001
TAIL_SHARE, TAIL_DEVIATIONS = 0.01, 2.33
FEW_IN_TAIL = 3
DOUBTFUL_MESSAGES = 8
"""With only so many, their spread is taken to be twice what they show."""
USUAL_TAIL_LOGITS, USUAL_TAIL_SPREADS = 1.5, 0.45
"""The usual length is the shorter of these. A model that has seen little mail spreads it little."""
USUAL_TAIL_MESSAGES = 10
"""The tail's length is pulled towards the usual one, as if this many more messages had it."""
MIN_LOGITS_TO_REJECT = 4.0
MIN_STEEPNESS = 0.1
FLAGGED_BY_PASSAGE = 0.001
"""The further share of wanted mail that a passage may get tagged."""
LEAST_PASSAGES = 5


def calibrate(
    logits: NDArray[np.float64],
    spam: NDArray[np.bool_],
    weights: NDArray[np.float64],
    lowest_spam_logit: float = 0.0,
    flagged: float = FLAGGED_AT_SPAM,
) -> Scale:
    curve = LogisticRegression().fit(logits[:, np.newaxis], spam, weights)
    steepness = max(MIN_STEEPNESS, curve.coef_.item())
    ham = logits[trusted_ham(spam, weights)]
    spare = min(float(np.quantile(logits[spam], SPARE_MISSED)), rarely_reached(ham, SPARE_FLAGGED))
    reached = rarely_reached(ham, flagged)
    # From few messages that is mostly a guess, which is drawn back to what is known.
    guessed = max(0, reached - max(lowest_spam_logit, ham.max()))
    reached -= guessed * GUESSING_MESSAGES / (GUESSING_MESSAGES + len(ham))
    spam_logit = max(lowest_spam_logit, reached, spare)
    reject_logit = max(spam_logit + MIN_LOGITS_TO_REJECT, rarely_reached(ham, FLAGGED_AT_REJECT))
    return Scale(spam_logit, reject_logit, -curve.intercept_.item() / steepness, steepness)


def trusted_ham(spam: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mail that is trusted far less than the rest must not move the thresholds either."""
    return ~spam & (weights >= np.median(weights[~spam]) / 2)


def passage_limit(passed: HeldOut, lowest: float) -> float:
    """`passed` is the wanted mail that scores under 5.0 as a whole."""
    suspicions = passed.suspicions()
    if len(suspicions) < LEAST_PASSAGES:
        return lowest
    share = min(TAIL_SHARE, FLAGGED_BY_PASSAGE * len(passed.examples) / len(suspicions))
    return max(lowest, rarely_reached(suspicions, share))


def rarely_reached(ham: NDArray[np.float64], share: float) -> float:
    """The logit that this share of wanted mail would reach.

    There is seldom mail enough to count that far out, so the highest 1% are taken to fall off
    exponentially, with a length that errs one standard error on the long side. Where too few
    messages lie in that tail to show where it starts, a normal curve through the upper half does.
    The lower half says nothing of it: plainly wanted mail spreads far down.
    """
    highest = np.sort(ham)[::-1]
    count = round(TAIL_SHARE * len(ham))
    seen = highest[count]
    middle = np.median(ham)
    spread = math.sqrt(2 * np.mean(np.maximum(ham - middle, 0) ** 2))
    spread *= 1 + DOUBTFUL_MESSAGES / len(ham)
    expected = middle + TAIL_DEVIATIONS * spread
    start = seen + max(0, expected - seen) * FEW_IN_TAIL / (FEW_IN_TAIL + count)
    evidence = count + USUAL_TAIL_MESSAGES
    usual = min(USUAL_TAIL_LOGITS, USUAL_TAIL_SPREADS * spread)
    length = ((highest[:count] - seen).sum() + USUAL_TAIL_MESSAGES * usual) / evidence
    return float(start + length * (1 + evidence**-0.5) * math.log(TAIL_SHARE / share))
