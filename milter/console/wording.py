"""Findings and reasons in plain words."""

from milter.config.settings import Settings
from milter.pipeline.verdict import Cause
from spam_model.features.evidence import EVIDENCE
from spam_model.findings import OF_ORDERS, Fact, Findings
from spam_model.model.explanations import GROUPS

ORDERS: dict[str, Fact] = {
    Cause.ALLOW_LIST: Fact.ALLOW_LIST,
    Cause.BLOCK_LIST: Fact.BLOCK_LIST,
    Cause.RULE: Fact.RULE,
}
"""The causes that an entry or a rule gives, with the finding that names it."""
_MEANINGS = {
    Fact.DKIM_PASS: "The DKIM signature is valid",
    Fact.DKIM_FAIL: "The DKIM signature is broken",
    Fact.SPF_PASS: "SPF allows this server to send for the domain",
    Fact.SPF_FAIL: "SPF forbids this server to send for the domain",
    Fact.SPF_SOFTFAIL: "SPF doubts that this server sends for the domain",
    Fact.DMARC_PASS: "DMARC passes",
    Fact.DMARC_FAIL: "DMARC fails",
    Fact.AUTH_NONE: "Neither SPF nor DKIM says anything of the domain",
    Fact.DMARC_QUARANTINE: "The domain asks that such mail be treated as spam",
    Fact.DMARC_REJECT: "The domain asks that such mail be refused",
    Fact.LOCAL_FORGED: "It falsely claims to be from one of our own domains",
    Fact.LOCAL_LOOKALIKE: "Its domain looks like one of our own",
    Fact.PROTECTED_NAME: "It uses the name of one of our people",
    Fact.OUTSIDE_SENDER: "It is from a service that may send in our name",
    Fact.GATEWAY: "It came through a gateway",
    Fact.LIST_VERIFIED: "It came through a mailing list",
    Fact.LIST_UNSURE: "It seems to have come through a mailing list",
    Fact.REVERSE_DNS_NONE: "The sending server has no name in DNS",
    Fact.REVERSE_DNS_WRONG: "The sending server's name does not lead back to it",
    Fact.HELO_INVALID: "The sending server gave an invalid name",
    Fact.HELO_UNKNOWN: "The sending server gave a name that DNS does not know",
    Fact.CLIENT_LISTED: "The sending server is on a DNS block list",
    Fact.SENDER_LISTED: "The sender's domain is on a DNS block list",
    Fact.LINK_LISTED: "A link is on a DNS block list",
    Fact.WEAK_LISTING: "A DNS list has a mild doubt",
    Fact.CLIENT_TRUSTED: "The sending server is on a DNS allow list",
    Fact.ALLOW_LIST: "On the allow list",
    Fact.BLOCK_LIST: "On the block list",
    Fact.OWN_ALLOW_LIST: "On the user's own allow list",
    Fact.OWN_BLOCK_LIST: "On the user's own block list",
    Fact.RULE: "A rule has hit",
    Fact.REPLY_TO_US: "It answers a message that the recipient sent",
    Fact.CORRESPONDENT: "The recipient has written to this sender",
    Fact.KNOWN_TO_COLLEAGUE: "A colleague has written to this sender",
    Fact.BOUNCE_NOT_OURS: "It is a bounce of a message that we never sent",
}
_REASONS = dict(GROUPS.values()) | {
    "BASE": "where every message starts",
    "GTUBE": "the standard test string",
    "LEARNED_HAM": "a copy was learned as wanted",
    "SENDER_RESCUED": "the user has rescued this sender",
    "DEEP": "the neural network's second opinion",
    "LEARNED": "resembles corrected mail",
    "LEARNED_SPAM": "a copy was learned as spam",
    "PASSAGE": "a passage reads as spam",
    "SENDER_JUNKED": "the user has junked this sender",
}
COMMON_REASONS = frozenset({*EVIDENCE, *_REASONS, *(set(Fact) - OF_ORDERS)})
"""Those that name no rule and no list entry."""


def explained(findings: Findings) -> list[tuple[str, str]]:
    return [(_MEANINGS[fact], plain(detail)) for fact, detail in findings]


def reason_in_words(name: str, settings: Settings) -> str:
    if any(rule.name.upper() == name for rule in settings.rules):
        return f"the rule {name}"
    if name in EVIDENCE:
        return EVIDENCE[name].meaning
    return _MEANINGS[Fact(name)] if name in Fact.__members__ else _REASONS.get(name, name)


def plain(detail: str) -> str:
    return detail.replace(" for @", " for ")
