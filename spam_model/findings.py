"""What the checks found out about a message, beyond what it says of itself.

What could not be checked has no finding: it is unknown, and never a failure. Findings are stored
with verdicts and corrections, so a fact keeps its name for good.
"""

from enum import IntEnum, StrEnum
from typing import NamedTuple

MAX_DETAIL_CHARACTERS = 320


class Fact(StrEnum):
    """One that is also a name in `features.evidence.EVIDENCE` has a weight in the model."""

    DKIM_PASS = "DKIM_PASS"
    DKIM_FAIL = "DKIM_FAIL"
    SPF_PASS = "SPF_PASS"
    SPF_FAIL = "SPF_FAIL"
    SPF_SOFTFAIL = "SPF_SOFTFAIL"
    DMARC_PASS = "DMARC_PASS"
    DMARC_FAIL = "DMARC_FAIL"
    AUTH_NONE = "AUTH_NONE"
    """The message was checked, and none of the above was found."""
    DMARC_QUARANTINE = "DMARC_QUARANTINE"
    """This and the next come with DMARC_FAIL, and tell what the domain asks for."""
    DMARC_REJECT = "DMARC_REJECT"
    LOCAL_FORGED = "LOCAL_FORGED"
    LOCAL_LOOKALIKE = "LOCAL_LOOKALIKE"
    PROTECTED_NAME = "PROTECTED_NAME"
    OUTSIDE_SENDER = "OUTSIDE_SENDER"
    GATEWAY = "GATEWAY"
    LIST_VERIFIED = "LIST_VERIFIED"
    """Its detail is the List-Id, a slash, and the domain that SPF or DKIM has passed."""
    LIST_UNSURE = "LIST_UNSURE"
    """The same, where that domain's DNS did not answer."""
    REVERSE_DNS_NONE = "REVERSE_DNS_NONE"
    REVERSE_DNS_WRONG = "REVERSE_DNS_WRONG"
    HELO_INVALID = "HELO_INVALID"
    HELO_UNKNOWN = "HELO_UNKNOWN"
    CLIENT_LISTED = "CLIENT_LISTED"
    SENDER_LISTED = "SENDER_LISTED"
    LINK_LISTED = "LINK_LISTED"
    WEAK_LISTING = "WEAK_LISTING"
    CLIENT_TRUSTED = "CLIENT_TRUSTED"
    """The detail of these five starts with the DNS list's name."""
    ALLOW_LIST = "ALLOW_LIST"
    BLOCK_LIST = "BLOCK_LIST"
    OWN_ALLOW_LIST = "OWN_ALLOW_LIST"
    OWN_BLOCK_LIST = "OWN_BLOCK_LIST"
    """The detail of these four is the entry, and then " for " and its scope if it has one."""
    RULE = "RULE"
    """Its detail is the rule's name."""
    REPLY_TO_US = "REPLY_TO_US"
    CORRESPONDENT = "CORRESPONDENT"
    KNOWN_TO_COLLEAGUE = "KNOWN_TO_COLLEAGUE"
    BOUNCE_NOT_OURS = "BOUNCE_NOT_OURS"


class Coverage(IntEnum):
    """How much of what a message's checks asked of DNS was answered."""

    NONE = 0
    AUTHOR = 1
    """Enough to tell which of SPF, DKIM and DMARC pass for the From domain."""
    ALL = 2


class Finding(NamedTuple):
    fact: Fact
    detail: str = ""
    """Such as the domain that was checked, or the list's entry. A sender may have written it."""


Findings = tuple[Finding, ...]

PASSES = frozenset({Fact.DKIM_PASS, Fact.SPF_PASS, Fact.DMARC_PASS})
"""Each is found only for the registered domain of From."""
MAILING_LISTS = frozenset({Fact.LIST_VERIFIED, Fact.LIST_UNSURE})
_PARTIAL_FAILURES = frozenset({Fact.DKIM_FAIL, Fact.SPF_FAIL, Fact.SPF_SOFTFAIL})
FAILURES = _PARTIAL_FAILURES | {Fact.DMARC_FAIL, Fact.LOCAL_FORGED}
AUTHENTICATION = PASSES | FAILURES | {Fact.AUTH_NONE}
"""A message whose sender was checked has at least one of these."""
_OF_THE_AUTHOR = PASSES | {
    Fact.DKIM_FAIL, Fact.DMARC_FAIL, Fact.DMARC_QUARANTINE, Fact.DMARC_REJECT, Fact.LOCAL_FORGED,
    Fact.AUTH_NONE, Fact.CORRESPONDENT, Fact.KNOWN_TO_COLLEAGUE, Fact.ALLOW_LIST,
    Fact.OWN_ALLOW_LIST,
}  # fmt: skip
_NOT_LOOKED_UP = {
    Fact.LOCAL_LOOKALIKE, Fact.PROTECTED_NAME, Fact.BLOCK_LIST, Fact.OWN_BLOCK_LIST, Fact.RULE,
    Fact.REPLY_TO_US, Fact.BOUNCE_NOT_OURS,
}  # fmt: skip
OF_LISTS = frozenset({Fact.ALLOW_LIST, Fact.BLOCK_LIST, Fact.OWN_ALLOW_LIST, Fact.OWN_BLOCK_LIST})
OF_ORDERS = OF_LISTS | {Fact.RULE}
PERSONAL = OF_LISTS | {Fact.REPLY_TO_US, Fact.CORRESPONDENT, Fact.KNOWN_TO_COLLEAGUE}
"""These hold for one recipient, and need not for the next."""


def coverage_for(fact: Fact) -> Coverage:
    """With less, it shows nothing that this fact was not found."""
    if fact in _NOT_LOOKED_UP:
        return Coverage.NONE
    return Coverage.AUTHOR if fact in _OF_THE_AUTHOR else Coverage.ALL


def is_verified(findings: Findings) -> bool:
    """Whether the message comes from the domain of its author."""
    return any(finding.fact in PASSES for finding in findings)


def fails_authentication(findings: Findings) -> bool:
    """Forwarding breaks SPF and lists break DKIM, so either may fail if the other passes."""
    facts = {finding.fact for finding in findings}
    return Fact.DMARC_FAIL in facts or bool(facts & FAILURES and not facts & PASSES)


def weighed_facts(findings: Findings) -> set[Fact]:
    """Those that count in a score. Forwarding breaks SPF, so beside a pass that does not."""
    facts = {finding.fact for finding in findings}
    return facts - _PARTIAL_FAILURES if facts & PASSES else facts


def pack_findings(findings: Findings) -> str:
    """As they are stored: one a line, with a space between the fact and its detail."""
    lines = (" ".join([fact, *detail[:MAX_DETAIL_CHARACTERS].split()]) for fact, detail in findings)
    # A database refuses the stand-ins for bytes that were not UTF-8.
    return "\n".join(lines).encode(errors="replace").decode()


def unpack_findings(packed: str) -> Findings:
    """A line that is damaged, or has a later release's fact, is left out."""
    lines = (line.partition(" ") for line in packed.split("\n"))
    return tuple(Finding(Fact(name), rest) for name, _, rest in lines if name in Fact.__members__)
