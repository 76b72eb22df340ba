"""What an account may see and change: the whole site, or some domains with their subdomains.

A domain's mail is what came for its addresses, and what its logins sent. `concealing` says what it
sees of mail that it shares with another domain.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from milter.config.rules import Rule
from milter.pipeline.verdict import Action, Cause
from milter.records.log import MAX_FIELD_CHARS
from spam_model.addressing.domains import address_host
from spam_model.store.history.schema import HistoryRow
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.timeline import Outline

_OUTGOING = frozenset({Cause.OUTGOING.value, Cause.OUTGOING_LIMIT.value})
_RELEASED = Cause.RELEASED.value


@lru_cache(maxsize=1 << 16)
def host_of(address: str) -> str:
    """One that was cut short when it was stored may end in any domain's name."""
    return address_host(address) if len(address) < MAX_FIELD_CHARS else ""


@lru_cache(maxsize=256)
def _endings(domains: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f".{each}" for each in domains)


def is_outgoing(row: HistoryRow | Outline) -> bool:
    return bool(row.login) or row.cause in _OUTGOING


def is_follow_up(row: HistoryRow | Outline) -> bool:
    """It tells more of a message that has had its verdict."""
    return row.via == "delivery" or row.cause == _RELEASED


def is_undelivered(row: HistoryRow | Outline) -> bool:
    """We let it through, and the next hop did not take it."""
    return row.outcome.startswith(("4", "5")) and row.action in (Action.ACCEPT, Action.TAG)


def sending_host(row: HistoryRow | Outline) -> str:
    """With no login it is nobody's, since mail that a user forwards keeps its first sender."""
    return row.login and (host_of(row.login) or host_of(row.sender))


class Scope(NamedTuple):
    domains: tuple[str, ...] = ()

    @property
    def is_site(self) -> bool:
        return not self.domains

    def has_host(self, host: str) -> bool:
        return self.is_site or self.has_own_host(host)

    def has_own_host(self, host: str) -> bool:
        return host in self.domains or host.endswith(_endings(self.domains))

    def has(self, name: str) -> bool:
        """An address, or "@" and a domain. A bare login is in every domain, so only the site's."""
        return self.has_host(host_of(name))

    def includes(self, other: "Scope") -> bool:
        return self.is_site or (not other.is_site and all(map(self.has_host, other.domains)))

    def has_sent(self, row: HistoryRow) -> bool:
        return self.has_host(sending_host(row))

    def recipients(self, row: HistoryRow) -> list[str]:
        named = filter(None, row.recipients.split("\n"))
        return list(named if self.has_sent(row) else filter(self.has, named))

    def sees(self, row: HistoryRow) -> bool:
        return self.has_sent(row) or any(map(self.has, row.recipients.split("\n")))

    def waiting(self, message: KeptMessage) -> list[str]:
        """Those for whom it may release a kept message. Outgoing mail is its sender's to decide."""
        if message.is_outgoing:
            return list(message.waiting) if self.has_sent(message.verdict) else []
        return list(filter(self.has, message.waiting))

    def owns_rule(self, rule: Rule) -> bool:
        return self.is_site or any(map(self.has, rule.scopes))

    def owns_rule_named(self, name: str, rules: Iterable[Rule]) -> bool:
        """Only then may it know of that rule's hits for just some recipients."""
        named = (rule for rule in rules if rule.name.lower() == name.lower())
        return self.is_site or any(map(self.owns_rule, named))


def scope_of(domains: str) -> Scope:
    """Of the account that made a change."""
    return Scope(tuple(domains.split()))
