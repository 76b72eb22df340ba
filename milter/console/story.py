"""A verdict in plain words: what became of the message, who sent it, and why it scored so."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

from milter.config.settings import Settings
from milter.console.dossier import Dossier
from milter.console.scope import is_outgoing
from milter.pipeline.verdict import Action, Cause, shown_score
from spam_model.addressing.addresses import mailbox_name
from spam_model.addressing.domains import address_host
from spam_model.days import DAY_SECONDS
from spam_model.features.evidence import EVIDENCE
from spam_model.findings import (
    AUTHENTICATION,
    Fact,
    Findings,
    fails_authentication,
    is_verified,
    unpack_findings,
)
from spam_model.model.explanations import GROUPS
from spam_model.store.history.schema import HistoryRow

ACTION_NAMES = {
    Action.ACCEPT: "Passed",
    Action.TAG: "Tagged",
    Action.QUARANTINE: "Quarantined",
    Action.REJECT: "Rejected",
    Action.DEFER: "Deferred",
}
_CAUSES: dict[str, str] = {
    Cause.ALLOW_LIST: "The sender is on the allow list.",
    Cause.BLOCK_LIST: "The sender is on the block list.",
    Cause.RULE: "A rule decided.",
    Cause.FORGED: "Its sender's address is forged.",
    Cause.WOULD_REJECT: "It would have been rejected, but the filter is on trial.",
    Cause.WOULD_QUARANTINE: "It would have been quarantined, but the filter is on trial.",
    Cause.QUARANTINE_FAILED: "It was to be quarantined, but the quarantine could not take it.",
    Cause.RELEASED: "It was released from the quarantine.",
    Cause.OUTGOING: "It is outgoing mail.",
    Cause.OUTGOING_LIMIT: "Its login was at the hourly limit of recipients.",
    Cause.EXEMPT_NETWORK: "It came from a network whose mail is not filtered.",
    Cause.SCORING_FAILED: "It could not be scored, so it went on unfiltered. The log says why.",
    Cause.DEADLINE: "Scoring took too long, so it went on unfiltered.",
}
_REASONS = dict(GROUPS.values()) | {
    "DEEP": "the neural network's second opinion",
    "LEARNED": "resembles corrected mail",
    "LEARNED_SPAM": "a copy was learned as spam",
    "PASSAGE": "a passage reads as spam",
    "SENDER_JUNKED": "the user has junked this sender",
}
_ORDERS: dict[str, Fact] = {
    Cause.ALLOW_LIST: Fact.ALLOW_LIST,
    Cause.BLOCK_LIST: Fact.BLOCK_LIST,
    Cause.RULE: Fact.RULE,
}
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


class Badge(NamedTuple):
    text: str
    tone: str
    """A class in the style sheet."""


class Event(NamedTuple):
    time: float | None
    badge: Badge
    text: str


class Fate(NamedTuple):
    recipient: str
    events: list[Event]


class Verification(NamedTuple):
    badge: Badge
    text: str

    @property
    def is_verified(self) -> bool:
        return self.badge.tone == Action.ACCEPT


def badge_of(dossier: Dossier) -> Badge:
    """Where the message stands now."""
    releases = any(row.cause == Cause.RELEASED for row in dossier.rows)
    if not dossier.held_for and (releases or (dossier.kept and not dossier.kept.waiting)):
        return Badge("Released", Action.ACCEPT)
    return row_badge(dossier.verdict)


def row_badge(row: HistoryRow) -> Badge:
    if row.cause == Cause.RELEASED:
        return Badge("Released", Action.ACCEPT)
    if _failure(row):
        return Badge("Not delivered", Action.DEFER)
    action = _action(row)
    return Badge(
        "Sent" if is_outgoing(row) and action is Action.ACCEPT else ACTION_NAMES[action], action
    )


def why(row: HistoryRow, settings: Settings) -> str:
    if row.cause != Cause.SCORE or row.score is None:
        text, findings = _CAUSES.get(row.cause, ""), unpack_findings(row.findings)
        orders = [_plain(detail) for fact, detail in findings if fact is _ORDERS.get(row.cause)]
        return f"{text.removesuffix('.')}: {', '.join(orders)}." if orders else text
    tag_at = settings.thresholds_of(row.recipients.partition("\n")[0]).tag_at
    return f"It scored {shown_score(row.score)}. Spam starts at {shown_score(tag_at)}."


def fates(dossier: Dossier, settings: Settings) -> list[Fate]:
    """One for each recipient, and for each mailbox that an alias has led to."""
    verdict, *later = dossier.rows
    first = Event(verdict.time, row_badge(verdict), _what_happened(verdict))
    events = {recipient: [first] for recipient in dossier.recipients or [""]}
    by_mailbox = {mailbox_name(each): each for each in events}
    for row in later:
        event = Event(row.time, row_badge(row), _what_happened(row))
        for each in row.recipients.split("\n"):
            own = events.setdefault(each if each in events else by_mailbox.get(each, each), [])
            # The filter sees a release again as it passes.
            if not (own and own[-1].badge == event.badge and row.cause == Cause.RELEASED):
                own.append(event)
    for recipient, own in events.items():
        own += _now(dossier, recipient, own[-1], settings)
    return [Fate(*each) for each in events.items()]


def verification(row: HistoryRow) -> Verification:
    findings, domain = unpack_findings(row.findings), address_host(row.author) or "its domain"
    if row.login:
        return Verification(
            Badge("Logged in", Action.ACCEPT), f"It was sent by the login {row.login}."
        )
    if is_verified(findings):
        text = f"It really comes from {domain}."
        return Verification(Badge("Verified", Action.ACCEPT), text)
    if fails_authentication(findings):
        text = f"It fails the checks for {domain}, so the address may be forged."
        return Verification(Badge("Fails the checks", Action.REJECT), text)
    if any(fact in AUTHENTICATION for fact, _ in findings):
        text = f"Nothing proves that it comes from {domain}. Anyone can write that address."
        return Verification(Badge("Not verified", Action.TAG), text)
    return Verification(
        Badge("Not checked", Action.DEFER), "SPF and DKIM were not checked for this message."
    )


def explained(findings: Findings) -> list[tuple[str, str]]:
    return [(_MEANINGS[fact], _plain(detail)) for fact, detail in findings]


def reason_in_words(name: str, settings: Settings) -> str:
    if any(rule.name.upper() == name for rule in settings.rules):
        return f"the rule {name}"
    if name in EVIDENCE:
        return EVIDENCE[name].meaning
    return _MEANINGS[Fact(name)] if name in Fact.__members__ else _REASONS.get(name, name)


def _plain(detail: str) -> str:
    return detail.replace(" for @", " for ")


def _action(row: HistoryRow) -> Action:
    return Action(row.action) if row.action in ACTION_NAMES else Action.ACCEPT


def _failure(row: HistoryRow) -> bool:
    """We let it through, and the next hop did not take it."""
    return row.action in (Action.ACCEPT, Action.TAG) and row.outcome.startswith(("4", "5"))


def _what_happened(row: HistoryRow) -> str:
    action = _action(row)
    if row.cause == Cause.RELEASED:
        return "It was released, and handed to the mail server."
    if row.via == "delivery":
        result = "tagged it as spam" if action is Action.TAG else "let it pass, untagged"
        return f"At delivery, this mailbox's own settings and corrections {result}."
    if _failure(row):
        is_final = row.outcome.startswith("5")
        sequel = "It was refused for good" if is_final else "The sender was told to try again later"
        return f"The filter let it through, but the mail server did not take it. {sequel}."
    if row.via == "spamd":
        finding = "wanted" if action is Action.ACCEPT else "spam"
        return f"The program that asked was told that it is {finding}, and has decided the rest."
    match action:
        case Action.ACCEPT if is_outgoing(row):
            return "It was handed to the mail server, to be sent."
        case Action.ACCEPT:
            return "It was handed to the mail server, unmarked, for the inbox."
        case Action.TAG:
            return "It was marked as spam and handed to the mail server. Look in the Junk folder."
        case Action.QUARANTINE:
            return "It was put in the quarantine, and not delivered. The sender was not told."
        case Action.REJECT:
            return "It was refused, and the sender's server was told so. It must be sent again."
        case Action.DEFER:
            return "It was not taken. The sender was told to try again later."
        case _:
            assert_never(action)


def _now(dossier: Dossier, recipient: str, last: Event, settings: Settings) -> Iterator[Event]:
    if recipient in dossier.held_for:
        end = dossier.verdict.time + settings.quarantine_days * DAY_SECONDS
        yield Event(end, Badge("Waiting", Action.QUARANTINE), "")
    elif last.badge.tone == Action.QUARANTINE:
        text = "It is no longer in the quarantine for this recipient, and no release is on record."
        yield Event(None, Badge("Gone", Action.DEFER), text)
