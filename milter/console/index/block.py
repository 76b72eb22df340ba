"""A few thousand verdicts in a row, by column. A block never changes."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from milter.console.concealing import spellings, without_addresses
from milter.console.index.columns import EDGE, Column, ListColumn, Mask, hashes, searchable
from milter.console.scope import (
    Scope,
    host_of,
    is_follow_up,
    is_outgoing,
    is_undelivered,
    sending_host,
)
from milter.console.wording import COMMON_REASONS
from milter.pipeline.verdict import Action, Cause
from milter.records.rows import PARTIAL
from spam_model.findings import Fact
from spam_model.store.timeline import Fingerprint, Outline

ACTIONS = tuple(Action)
PARTIAL_MARK = f" {PARTIAL}"
"""On a rule or a reason that may be another domain's business."""

_ACTION_CODES = {action.value: code for code, action in enumerate(ACTIONS)}
_HEAVY_REASON = re.compile(r"\n(?!BASE )(\S+) [1-9]")
"""One that has raised the score by a point or more."""
_RULE = re.compile(rf"\n{Fact.RULE} (.*)")


class Sight(NamedTuple):
    """What a scope sees of a block."""

    rows: Mask
    sent: Mask
    """The rows of its own outgoing mail."""
    texts: Mask
    """The rows whose sender and subject it may search: none that could spell out a recipient."""
    recipients: Mask
    """Among the entries of that column."""


class Block:
    def __init__(
        self, start: float, fingerprint: Fingerprint, rows: Sequence[Outline], damage: str = ""
    ) -> None:
        """It holds the rows from `start` until the next block's, the oldest first."""
        self.start, self.fingerprint, self.size = start, fingerprint, len(rows)
        self.damage = damage
        """Why its rows could not be read."""
        columns = zip(*rows, strict=True) if rows else [()] * len(Outline._fields)
        of = dict(zip(Outline._fields, columns, strict=True))
        self.times = np.array(of["time"], np.float64)
        self.scores = np.array(of["score"], np.float64)
        """NaN for a message that has none."""
        actions = (Action.DEFER if is_undelivered(row) else row.action for row in rows)
        self.actions = np.array([_ACTION_CODES.get(each, 0) for each in actions], np.uint8)
        self.is_by_score = np.array([each == Cause.SCORE for each in of["cause"]], bool)
        self.is_outgoing = np.array(list(map(is_outgoing, rows)), bool)
        self.is_follow_up = np.array(list(map(is_follow_up, rows)), bool)
        self.ids, self.queue_ids, self.message_ids = (
            hashes(list(map(whole_form, of[name]))) for name in ("id", "queue_id", "message_id")
        )
        self.senders, self.authors, self.subjects, self.logins = (
            Column(of[name]) for name in ("sender", "author", "subject", "login")
        )
        self.clients = Column([f"{row.client} {row.client_name}" for row in rows])
        recipients = [each.split("\n") for each in of["recipients"]]
        self.recipients = ListColumn.of(recipients)
        hosts = list(map(_dotted_host, chain.from_iterable(recipients)))
        self._recipient_hosts = Column(hosts)
        self._sending_hosts = Column([row.login and f".{sending_host(row)}" for row in rows])
        self._waiting_hosts = ListColumn.of(list(map(_waiting_hosts, rows)))
        shared = {
            n: own for n, each in enumerate(recipients) if each[1:] and (own := _if_several(each))
        }
        reasons = [_HEAVY_REASON.findall(f"\n{each}") for each in of["reasons"]]
        self._names_recipients = np.zeros(self.size, bool)
        for number, shared_hosts in shared.items():
            reasons[number] = [
                n if n in COMMON_REASONS else n + PARTIAL_MARK for n in reasons[number]
            ]
            self._names_recipients[number] = _names_any(rows[number], shared_hosts)
        self.reasons = ListColumn.of(reasons)
        self.rules = ListColumn.of([_RULE.findall(f"\n{each}") for each in of["findings"]])
        self.origins = hashes([origin(row.author or row.sender) for row in rows])

    def seen_by(self, scope: Scope) -> Sight:
        if scope.is_site:
            everything = np.ones(self.size, bool)
            return Sight(
                everything, everything, everything, np.ones(len(self.recipients.rows), bool)
            )
        endings = _endings(scope)
        own, sent = self._recipient_hosts.matching(*endings), self._sending_hosts.matching(*endings)
        rows = self.recipients.rows_of(own) | sent
        return Sight(
            rows, sent, sent | ~self._names_recipients, own | sent.take(self.recipients.rows)
        )

    def waiting_for(self, scope: Scope) -> Mask:
        """The rows of kept mail that this scope could release."""
        return self._waiting_hosts.rows_matching(*_endings(scope) or [b"."])

    def origin_of(self, row: int) -> str:
        return origin(self.authors.value(row) or self.senders.value(row))


def whole_form(identifier: str) -> str:
    return identifier.strip("<>").lower()


def origin(address: str) -> str:
    """Spammers change the part before it with each message."""
    return address.rpartition("@")[2].casefold()


def _dotted_host(address: str) -> str:
    """With the dot, one ending matches a domain and its subdomains."""
    return f".{host_of(address)}"


@lru_cache(maxsize=256)
def _endings(scope: Scope) -> list[bytes]:
    return [searchable(f".{domain}") + EDGE for domain in scope.domains]


def _waiting_hosts(row: Outline) -> Sequence[str]:
    if not row.waiting:
        return ()
    if is_outgoing(row):
        return [f".{sending_host(row)}"]
    return list(map(_dotted_host, row.waiting.split("\n")))


def _if_several(recipients: Sequence[str]) -> set[str]:
    """Their hosts, if they have more than one."""
    hosts = set(map(host_of, recipients))
    return hosts if len(hosts) > 1 else set()


def _names_any(row: Outline, hosts: set[str]) -> bool:
    text, senders = f"{row.sender} {row.subject}", (row.author, row.sender.lower())
    return text != without_addresses(text, spellings(hosts), Scope(), senders)
