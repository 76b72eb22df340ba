"""From a model's logit to points and to a probability."""

import math
from dataclasses import dataclass

from spam_model.reasons import REJECT_POINTS, SPAM_POINTS


@dataclass(frozen=True)
class Scale:
    spam_logit: float
    """The logit that scores 5.0."""
    reject_logit: float
    """The logit that scores 10.0."""
    even_logit: float
    """The logit at which spam and wanted mail are equally likely."""
    steepness: float

    @property
    def points_per_logit(self) -> float:
        return (REJECT_POINTS - SPAM_POINTS) / (self.reject_logit - self.spam_logit)

    def points(self, logit: float) -> float:
        return SPAM_POINTS + (logit - self.spam_logit) * self.points_per_logit

    def logit(self, points: float) -> float:
        return self.spam_logit + (points - SPAM_POINTS) / self.points_per_logit

    def probability(self, logit: float) -> float:
        return 0.5 + 0.5 * math.tanh(0.5 * self.steepness * (logit - self.even_logit))
