"""A verdict in plain words: what became of the message, who sent it, and why it scored so."""

import math
from collections.abc import Iterator
from typing import NamedTuple, assert_never

from milter.config.settings import Settings, Thresholds
from milter.console.concealing import OTHERS_CAUSE
from milter.console.dossier import Dossier
from milter.console.rendering import as_sentence
from milter.console.scope import is_outgoing, is_undelivered
from milter.console.wording import ORDERS, plain
from milter.pipeline.verdict import Action, Cause, shown_score
from spam_model.addressing.addresses import mailbox_name
from spam_model.addressing.domains import address_host
from spam_model.days import DAY_SECONDS
from spam_model.findings import (
    AUTHENTICATION,
    Fact,
    fails_authentication,
    is_verified,
    unpack_findings,
)
from spam_model.store.history.schema import HistoryRow

ACTION_NAMES = {
    Action.ACCEPT: "Passed",
    Action.TAG: "Tagged",
    Action.QUARANTINE: "Quarantined",
    Action.REJECT: "Rejected",
    Action.DEFER: "Not delivered",
}
MAX_ASKED = 100
"""Of a message's recipients, for their thresholds."""

_MILDEST = "It had several recipients, and the mildest of their verdicts holds for all."
_DECIDING = (
    "LEARNED_HAM", "LEARNED_SPAM", "SENDER_JUNKED", "SENDER_RESCUED", Fact.REPLY_TO_US,
    Fact.OWN_ALLOW_LIST, Fact.OWN_BLOCK_LIST,
)  # fmt: skip
"""The reasons that pass or tag a message by themselves."""
_CAUSES: dict[str, str] = {
    OTHERS_CAUSE: _MILDEST,
    Cause.ALLOW_LIST: "The sender is on the allow list.",
    Cause.BLOCK_LIST: "The sender is on the block list.",
    Cause.RULE: "A rule decided.",
    Cause.FORGED: "Its sender's address is forged.",
    Cause.HEADER_FLOOD: "It has too many forged verdicts in its headers to remove.",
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


RELEASED = Badge("Released", Action.ACCEPT)
DELETED = Badge("Deleted", Action.DEFER)


def badge_of(dossier: Dossier) -> Badge:
    """Where the message stands now."""
    if not dossier.held_for:
        if any(row.cause == Cause.RELEASED for row in dossier.rows):
            return RELEASED
        if any(map(dossier.deletion_for, dossier.recipients)):
            return DELETED
        if dossier.kept:
            return RELEASED
    return row_badge(dossier.verdict)


def row_badge(row: HistoryRow) -> Badge:
    if row.cause == Cause.RELEASED:
        return RELEASED
    if is_undelivered(row):
        return Badge(ACTION_NAMES[Action.DEFER], Action.DEFER)
    action = _action(row)
    return Badge(
        "Sent" if is_outgoing(row) and action is Action.ACCEPT else ACTION_NAMES[action], action
    )


def why(row: HistoryRow, settings: Settings, is_for_several: bool = False) -> str:
    """By today's thresholds, since a row does not keep its own."""
    findings = unpack_findings(row.findings)
    if row.cause != Cause.SCORE or row.score is None:
        text = _CAUSES.get(row.cause, "")
        orders = [plain(detail) for fact, detail in findings if fact is ORDERS.get(row.cause)]
        return f"{text.removesuffix('.')}: {', '.join(orders)}." if orders else text
    each_own = set(map(settings.thresholds_of, row.recipients.split("\n", MAX_ASKED)[:MAX_ASKED]))
    ladders = [_ladder(each) for each in each_own]
    action = _action(row)
    step = action if action in ladders[0] else Action.TAG
    sentences = [f"It scored {shown_score(row.score)}."]
    if (threshold := max(each[step] for each in ladders)) < math.inf:
        sentences.append(f"Mail is {ACTION_NAMES[step].lower()} from {shown_score(threshold)}.")
    reasons = {each["name"]: each["detail"] for each in row.as_dict()["reasons"] if each["points"]}
    sentences += (as_sentence(plain(reasons[name])) for name in _DECIDING if name in reasons)
    harsher = list(Action)[list(Action).index(action) + 1 :]
    is_spared = any(row.score >= each.get(step, math.inf) for each in ladders for step in harsher)
    if is_for_several and (is_spared or any(fact is Fact.BLOCK_LIST for fact, _ in findings)):
        sentences.append(_MILDEST)
    return " ".join(sentences)


def _ladder(thresholds: Thresholds) -> dict[Action, float]:
    steps = {
        Action.TAG: thresholds.tag_at,
        Action.QUARANTINE: thresholds.quarantine_at,
        Action.REJECT: thresholds.reject_at,
    }
    return {action: math.inf if points is None else points for action, points in steps.items()}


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


def _action(row: HistoryRow) -> Action:
    return Action(row.action) if row.action in ACTION_NAMES else Action.ACCEPT


def _what_happened(row: HistoryRow) -> str:
    action = _action(row)
    if row.cause == Cause.RELEASED:
        return "It was released, and handed to the mail server."
    if row.via == "delivery":
        result = "tagged it as spam" if action is Action.TAG else "let it pass, untagged"
        return f"At delivery, this mailbox's own settings and corrections {result}."
    if is_undelivered(row):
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
            return "It was refused, and the sender's server was told so. It was not kept."
        case Action.DEFER:
            return "It was not taken. The sender was told to try again later."
        case _:
            assert_never(action)


def _now(dossier: Dossier, recipient: str, last: Event, settings: Settings) -> Iterator[Event]:
    if recipient in dossier.held_for:
        end = dossier.verdict.time + settings.quarantine_days * DAY_SECONDS
        yield Event(end, Badge("Waiting", Action.QUARANTINE), "")
    elif last.badge.tone != Action.QUARANTINE:
        return
    elif time := dossier.deletion_for(recipient):
        yield Event(time, DELETED, "Someone deleted it from the quarantine.")
    else:
        text = (
            "It is no longer in the quarantine, and no release is on record: it may have expired."
        )
        yield Event(None, Badge("Gone", Action.DEFER), text)
