"""A score, and the reasons that add up to it."""

from dataclasses import dataclass
from typing import NamedTuple

SPAM_POINTS = 5.0
REJECT_POINTS = 10.0
GTUBE_POINTS = 1000.0


class Reason(NamedTuple):
    name: str
    """Capital ASCII letters and underscores; never text from the message."""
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
