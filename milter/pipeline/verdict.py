"""What the filter decides about a message. Every front end puts the same Verdict on its wire."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, assert_never

from spam_model.findings import Fact, Findings
from spam_model.model.score import Reason


class Action(StrEnum):
    """Whatever acts on one ends its `match` in `assert_never`, so mypy finds a missed case."""

    ACCEPT = "accept"
    TAG = "tag"
    QUARANTINE = "quarantine"
    REJECT = "reject"
    DEFER = "defer"


class Cause(StrEnum):
    """Why the action was taken, as the log and the history name it."""

    SCORE = "score"
    ALLOW_LIST = "allow-list"
    BLOCK_LIST = "block-list"
    RULE = "rule"
    FORGED = "forged"
    HEADER_FLOOD = "header-flood"
    WOULD_REJECT = "would-reject"
    WOULD_QUARANTINE = "would-quarantine"
    QUARANTINE_FAILED = "quarantine-failed"
    RELEASED = "released"
    OUTGOING = "outgoing"
    OUTGOING_LIMIT = "outgoing-limit"
    EXEMPT_NETWORK = "exempt-network"
    SCORING_FAILED = "scoring-failed"
    DEADLINE = "deadline"


class Stamp(NamedTuple):
    """Our Authentication-Results header. It replaces those that came in our name."""

    name: str
    value: str = ""
    """Empty if the message was not checked, and so gets none."""
    kept: int = 0
    """So many of the topmost in our name stay: a verifier that runs before us wrote them."""


@dataclass(slots=True)
class Verdict:
    action: Action
    cause: Cause
    score: float | None = None
    """None if the message was not scored."""
    probability: float | None = None
    tag_at: float = 0.0
    reasons: Sequence[Reason] = ()
    subject_tag: str | None = None
    """The text to put before the subject, if any."""
    author: str = ""
    """The address in From."""
    subject: str = ""
    message_id: str = ""
    """These two are as their headers have them, not yet decoded."""
    findings: Findings = ()
    """Those that hold for every recipient."""
    partial_findings: Findings = ()
    """The list entries and the rules that hold for only some."""
    is_outgoing: bool = False
    stamp: Stamp | None = None
    ticket: str = ""
    """The value of our header for the step at delivery, if there is one."""
    keeps_headers: bool = False
    """The message has passed us before, and the headers that it has are ours."""
    seconds: float = 0.0
    """The time that reading, checking and scoring took."""

    @property
    def is_spam(self) -> bool:
        match self.action:
            case Action.ACCEPT | Action.DEFER:
                return False
            case Action.TAG | Action.QUARANTINE | Action.REJECT:
                return True
            case _:
                assert_never(self.action)

    @property
    def rules(self) -> list[str]:
        """The names of those that hit, for any recipient."""
        return [name for fact, name in self.findings + self.partial_findings if fact is Fact.RULE]

    def deliver_instead(self, cause: Cause) -> None:
        """Of a message that was to be kept."""
        is_spam = not self.is_outgoing and (self.score or 0) >= self.tag_at
        self.action, self.cause = Action.TAG if is_spam else Action.ACCEPT, cause
        if not is_spam:
            self.subject_tag = None

    @property
    def incoming_score(self) -> float | None:
        """The score for our headers. Outgoing mail gets none: its score is only for the records."""
        return None if self.is_outgoing else self.score


def shown_score(points: float) -> str:
    """One decimal, rounded down, so that 4.96 does not look as if it had reached 5.0."""
    return f"{math.floor(points * 10) / 10:.1f}"
