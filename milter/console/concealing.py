"""What a domain sees of mail that it shares: its own recipients, and nothing set for the others."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from milter.config.people import scopes_of
from milter.config.rules import Rule
from milter.console.scope import Scope, host_of, is_follow_up
from milter.console.wording import COMMON_REASONS, ORDERS
from milter.records.rows import PARTIAL
from spam_model.addressing.domains import unicode_domain
from spam_model.findings import OF_LISTS, Fact, Finding, pack_findings, unpack_findings
from spam_model.reading.mail import Mail
from spam_model.store.history.schema import HistoryRow

CONCEALED = "[another recipient]"
OTHERS_REASON = "OTHER"
OTHERS_CAUSE = "others"
SHARED_HEADERS = ("from", "reply-to", "subject", "list-id", "message-id")
"""Of shared mail, those that a rule's trial may read. Any other may name a recipient."""

# A bulk sender writes the recipient into its own address, and into links.
_AT_HOST = re.compile(r"(?:@|=|%40)(?=([\w.-]{1,255}))")
_END_OF_NAME = re.compile(r"[._-]|$")
_BACKWARD_LOCAL_PART = re.compile(r"[\w.+%'-]*")
_MAX_LOCAL_CHARACTERS = 256


def without_addresses(
    text: str, hosts: Collection[str], scope: Scope, spared: Collection[str] = ()
) -> str:
    """`hosts` are in lower case. Addresses there go, unless they are the scope's or `spared`."""
    pieces: list[str] = []
    done = 0
    for at in _AT_HOST.finditer(text) if hosts else ():
        written = at[1].lower()
        ends = (end.start() for end in _END_OF_NAME.finditer(written))
        length = max((end for end in ends if written[:end] in hosts), default=0)
        if not length or at.start() < done or scope.has_own_host(written.rstrip(".")):
            continue
        before = text[max(done, at.start() - _MAX_LOCAL_CHARACTERS) : at.start()]
        local = _BACKWARD_LOCAL_PART.match(before[::-1])
        start, end = at.start() - (local.end() if local else 0), at.end() + length
        if text[start:end].lower() not in spared:
            pieces += text[done:start], CONCEALED
            done = end
    return "".join(pieces) + text[done:]


def spellings(hosts: Iterable[str]) -> set[str]:
    return {each for host in hosts if host for each in (host, unicode_domain(host))}


def without_any_others(text: str, scope: Scope) -> str:
    """For mail whose recipients are not on record."""
    hosts = {host.strip(".").lower() for host in re.findall(r"@([\w.-]+)", text)}
    return text if scope.is_site else without_addresses(text, hosts, scope)


class Concealer:
    def __init__(self, scope: Scope, rows: Sequence[HistoryRow], rules: Sequence[Rule]) -> None:
        """The rows are all of one message, also those that the scope does not see."""
        self._scope, self._rules = scope, rules
        others = (row for row in rows if not scope.has_sent(row))
        hosts = {host_of(each) for row in others for each in row.recipients.split("\n")}
        hosts = {host for host in hosts if not scope.has_host(host)}
        # A row of a delivery may be that of another domain's alias.
        self.is_shared = bool(hosts) or (not scope.is_site and all(map(is_follow_up, rows)))
        self._hosts = spellings(hosts)
        self._senders = {each.lower() for row in rows for each in (row.author, row.sender)}

    def text(self, text: str) -> str:
        return without_addresses(text, self._hosts, self._scope, self._senders)

    def row(self, row: HistoryRow) -> HistoryRow:
        """Of one that the scope sees."""
        if self._scope.has_sent(row):
            return row
        if not self.is_shared:
            return row._replace(login="")
        recipients = self._scope.recipients(row)
        scopes = {each for recipient in recipients for each in scopes_of(recipient)}
        found = tuple(each for each in unpack_findings(row.findings) if self._is_own(each, scopes))
        names = {detail.partition(" ")[0] if fact is Fact.RULE else fact for fact, detail in found}
        reasons = (_reason(line, names, scopes) for line in row.reasons.split("\n"))
        is_explained = row.cause not in ORDERS or any(f is ORDERS[row.cause] for f, _ in found)
        return row._replace(
            recipients="\n".join(recipients),
            login="",
            cause=row.cause if is_explained else OTHERS_CAUSE,
            reasons=self.text("\n".join(reasons)),
            findings=self.text(pack_findings(found)),
            sender=self.text(row.sender),
            subject=self.text(row.subject),
            folded_subject="",
            message_id=self.text(row.message_id),
            outcome=self.text(row.outcome),
        )

    def mail(self, mail: Mail) -> Mail:
        if not self.is_shared:
            return mail
        headers = {name: mail.headers[name] for name in SHARED_HEADERS if name in mail.headers}
        return replace(
            mail,
            subject=self.text(mail.subject),
            text=self.text(mail.text),
            author_name=self.text(mail.author_name),
            headers={name: list(map(self.text, values)) for name, values in headers.items()},
            links=list(map(self.text, mail.links)),
            attachments=[(self.text(name), kind) for name, kind in mail.attachments],
            other_form=mail.other_form and self.mail(mail.other_form),
        )

    def _is_own(self, finding: Finding, scopes: Collection[str]) -> bool:
        what = finding.detail.removesuffix(f" {PARTIAL}")
        if finding.fact in OF_LISTS:
            return what.partition(" for ")[2] in scopes
        if finding.fact is Fact.RULE and what != finding.detail:
            return self._scope.owns_rule_named(what, self._rules)
        return True


def _reason(line: str, names: Collection[str], scopes: Collection[str]) -> str:
    """One that is another's loses its name. Its points stay, so that the reasons still add up."""
    name, _, rest = line.partition(" ")
    points, _, detail = rest.partition(" ")
    whose = detail.partition(" for ")[2].partition(" ")[0] if name in OF_LISTS else ""
    if not line or name in COMMON_REASONS or (name in names and whose in scopes):
        return line
    return f"{OTHERS_REASON} {points} a setting for only some recipients"
