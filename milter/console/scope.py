"""What an account may see and change: the whole site, or some domains with their subdomains.

A domain's mail is what came for its addresses, and what its logins sent. Of mail that it shares
with another domain, it sees only its own recipients, and nothing that was set for the others.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from milter.config.rules import Rule
from milter.pipeline.verdict import Cause
from milter.records.rows import PARTIAL
from spam_model.addressing.domains import address_host, domain_and_parents
from spam_model.findings import Fact, Finding, pack_findings, unpack_findings
from spam_model.store.history.schema import HistoryRow
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.timeline import Outline

CONCEALED = "[another recipient]"
OTHERS_REASON = "OTHER"

_OUTGOING = frozenset({Cause.OUTGOING.value, Cause.OUTGOING_LIMIT.value})
_RELEASED = Cause.RELEASED.value

host_of = lru_cache(maxsize=1 << 16)(address_host)


def is_outgoing(row: HistoryRow | Outline) -> bool:
    return bool(row.login) or row.cause in _OUTGOING


def is_follow_up(row: HistoryRow | Outline) -> bool:
    """It tells more of a message that has had its verdict."""
    return row.via == "delivery" or row.cause == _RELEASED


def sending_host(row: HistoryRow | Outline) -> str:
    """With no login it is nobody's, since mail that a user forwards keeps its first sender."""
    return row.login and (host_of(row.login) or host_of(row.sender))


class Scope(NamedTuple):
    domains: tuple[str, ...] = ()

    @property
    def is_site(self) -> bool:
        return not self.domains

    def has_host(self, host: str) -> bool:
        return self.is_site or any(each in self.domains for each in domain_and_parents(host))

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
        return self.has_sent(row) or bool(self.recipients(row))

    def waiting(self, message: KeptMessage) -> list[str]:
        """Those for whom it may release a kept message. Outgoing mail is its sender's to decide."""
        if message.is_outgoing:
            return list(message.waiting) if self.has_sent(message.verdict) else []
        return list(filter(self.has, message.waiting))

    def owns_rule(self, rule: Rule) -> bool:
        return self.is_site or any(map(self.has, rule.scopes))

    def concealer(self, rows: Iterable[HistoryRow]) -> Callable[[str], str]:
        """Takes these rows' other recipients out of a text."""
        others = {
            each
            for row in rows
            if not self.has_sent(row)
            for each in row.recipients.split("\n")
            if "@" in each and not self.has(each)
        }
        if not others:
            return str
        # A bulk sender writes the address into its own, and into links.
        forms = ("(?:@|=|%40)".join(map(re.escape, each.rsplit("@", 1))) for each in sorted(others))
        pattern = re.compile("|".join(forms), re.IGNORECASE)
        return lambda text: pattern.sub(CONCEALED, text)

    def shown(
        self, row: HistoryRow, rules: Sequence[Rule], conceal: Callable[[str], str] | None = None
    ) -> HistoryRow:
        """Of a row that it sees."""
        if self.has_sent(row):
            return row
        conceal = conceal or self.concealer([row])
        found = unpack_findings(row.findings)
        others = [each for each in found if self._is_anothers(each, rules)]
        names = {
            detail.partition(" ")[0] if fact is Fact.RULE else fact.value for fact, detail in others
        }
        reasons = "\n".join(_unnamed(line, names) for line in row.reasons.split("\n"))
        texts = ("sender", "author", "subject", "message_id", "outcome")
        return row._replace(
            recipients="\n".join(self.recipients(row)),
            login="",
            folded_subject="",
            reasons=conceal(reasons),
            findings=conceal(pack_findings(tuple(each for each in found if each not in others))),
            **{name: conceal(getattr(row, name)) for name in texts},  # type: ignore[arg-type]
        )

    def _is_anothers(self, finding: Finding, rules: Sequence[Rule]) -> bool:
        what = finding.detail.removesuffix(f" {PARTIAL}")
        if finding.fact is Fact.RULE:
            is_own = (self.owns_rule(rule) for rule in rules if rule.name == what)
            return what != finding.detail and not any(is_own)
        whose = what.partition(" for ")[2]
        return "@" in whose and not self.has(whose) and what != finding.detail


def _unnamed(reason: str, names: set[str]) -> str:
    """Its points stay, so that the reasons still add up."""
    name, _, rest = reason.partition(" ")
    if name not in names:
        return reason
    return f"{OTHERS_REASON} {rest.partition(' ')[0]} a setting for only some recipients"
