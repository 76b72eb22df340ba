"""A score, the reasons that add up to it, and the scale of its points."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

SPAM_POINTS = 5.0
REJECT_POINTS = 10.0
GTUBE_POINTS = 1000.0


class Reason(NamedTuple):
    name: str
    """One word in ASCII, such as a rule's name; never text from the message."""
    points: float
    detail: str = ""
    """For people. In an explained score it may quote the message."""


@dataclass(slots=True)
class Score:
    points: float
    """On SpamAssassin's scale: 5.0 and above is spam."""
    probability: float
    reasons: list[Reason]
    may_reject: bool = True
    hearsay_points: float = 0.0
    """Those that rest on the word of one DNS list, or of a user. They lead to no rejection."""
    is_rescued: bool = False
    """It came through a list that the user wants, so it may fail authentication."""


@dataclass(frozen=True)
class Scale:
    """From a model's logit to points and to a probability."""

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

    def moved(self, score: Score, reason: Reason, *, is_hearsay: bool = True) -> Score:
        """With the points of one more reason. Hearsay cannot have the message rejected."""
        points = score.points + reason.points
        return replace(
            score,
            points=points,
            probability=self.probability(self.logit(points)),
            reasons=[*score.reasons, reason],
            hearsay_points=score.hearsay_points + is_hearsay * max(0.0, reason.points),
        )

    def probability(self, logit: float) -> float:
        return 0.5 + 0.5 * math.tanh(0.5 * self.steepness * (logit - self.even_logit))
