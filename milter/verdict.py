"""What a front end knows about a message, and what the filter decides about it."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from spam_model.reasons import Reason


class Action(StrEnum):
    ACCEPT = "accept"
    TAG = "tag"
    REJECT = "reject"


class Cause(StrEnum):
    """Why the action was taken, as the log and the history name it."""

    SCORE = "score"
    ALLOW_LIST = "allow-list"
    BLOCK_LIST = "block-list"
    WOULD_REJECT = "would-reject"
    OUTGOING = "outgoing"
    EXEMPT_NETWORK = "exempt-network"
    SCORING_FAILED = "scoring-failed"
    DEADLINE = "deadline"


def _new_id() -> str:
    return f"{random.getrandbits(48):012X}"


@dataclass(slots=True)
class Envelope:
    front_end: str
    """The way that it came in: smtp, milter or spamd."""
    client: str = ""
    """The IP address of the original client, or "" if it is unknown."""
    sender: str = ""
    """With no angle brackets; "" is the null sender."""
    recipients: Sequence[str] = ()
    """Addresses with no angle brackets, or spamd's user name."""
    outgoing: bool = False
    """The client logged in, or the message was submitted on the mail server itself."""
    may_reject: bool = True
    """False where a refusal would become a bounce, or is not ours to give."""
    queue_id: str = ""
    """Postfix's, once it is known."""
    id: str = field(default_factory=_new_id)
    """Ours, which a rejected sender can quote."""

    @property
    def rejection(self) -> str:
        """The SMTP reply for spam. It names no score or reason for a spammer to tune against."""
        return f"550 5.7.1 Message refused as spam. If that is wrong, tell postmaster id {self.id}"


@dataclass(slots=True)
class Verdict:
    action: Action
    cause: Cause
    score: float | None = None
    """None if the message was not scored. It then gets no header of ours."""
    probability: float | None = None
    tag_at: float = 0.0
    reasons: Sequence[Reason] = ()
    subject_tag: str | None = None
    """The text to put before the subject, if any."""
    author: str = ""
    """The address in From."""
    seconds: float = 0.0
    """The time that reading and scoring took."""

    @property
    def is_spam(self) -> bool:
        return self.action is not Action.ACCEPT


def shown_score(points: float) -> str:
    """One decimal, rounded down, so that 4.96 does not look as if it had reached 5.0."""
    return f"{math.floor(points * 10) / 10:.1f}"
