"""A rule of the administrator's, once it has been read. `rule_files` reads them."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from milter.config.networks import Network
from spam_model.findings import Coverage, Fact, coverage_for

MAX_FORGEABLE_POINTS = 2.0
"""The most that rules lower a score, all together, on conditions that any sender can meet."""


class RuleAction(StrEnum):
    ACCEPT = "accept"
    TAG = "tag"
    QUARANTINE = "quarantine"
    REJECT = "reject"


class Field(StrEnum):
    """What a condition is about. Most are a rule's keys."""

    SUBJECT = "subject"
    FROM = "from"
    HEADER = "header"
    TEXT = "text"
    LINK = "link"
    ATTACHMENT = "attachment"
    ATTACHMENT_TYPE = "attachment_type"
    SENDER = "sender"
    RECIPIENT = "recipient"
    CLIENT = "client"
    FINDING = "finding"
    VERIFIED = "verified"
    AUTHOR = "author"
    """The address in From alone, which stands for FROM where a display name must not count."""


Value = str | Network | Fact


class Condition(NamedTuple):
    field: Field
    values: tuple[Value, ...]
    """Any one will do. They are patterns, except for CLIENT, FINDING and VERIFIED."""
    is_negated: bool = False
    header: str = ""
    """In lower case."""

    @property
    def coverage(self) -> Coverage:
        """What it needs of the sender's checks, which may be off or go unanswered."""
        if self.field is Field.VERIFIED:
            return Coverage.AUTHOR
        facts = (each for each in self.values if isinstance(each, Fact))
        return max(map(coverage_for, facts), default=Coverage.NONE)


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    conditions: tuple[Condition, ...]
    points: float = 0.0
    action: RuleAction | None = None
    scopes: tuple[str, ...] = ()
    """As `people.scope` gives them. With none, it is for all mail."""
    expires: float = math.inf
    note: str = ""
    is_forgeable: bool = True
    place: str = ""
    """Its file and line."""

    @property
    def effect(self) -> str:
        return self.action.value if self.action else f"{self.points:+g}"
