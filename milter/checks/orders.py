"""The administrator's lists and rules together, as the pipeline asks for them."""

from collections.abc import Sequence

from milter.checks.lists.site_lists import AddedEntries, SiteLists
from milter.config.settings import Settings
from milter.pipeline.checking import Orders
from milter.pipeline.envelope import Envelope
from spam_model.findings import Finding, Findings
from spam_model.reading.mail import Mail


class SiteOrders(Orders):
    def __init__(self, settings: Settings, added: AddedEntries | None) -> None:
        self._lists = SiteLists(settings, added)
        self._rules = None
        if settings.rules:
            from milter.checks.rules.site_rules import SiteRules  # RE2 is for sites that have rules

            self._rules = SiteRules(settings.rules)

    def findings(
        self, mail: Mail, envelope: Envelope, found: Findings, by_user: Sequence[Findings]
    ) -> Sequence[Findings]:
        if envelope.outgoing:
            return by_user
        by_user = _joined(by_user, self._lists.findings(mail, envelope, found))
        if self._rules:
            by_user = _joined(by_user, self._rules.findings(mail, envelope, found, by_user))
        return by_user

    def has_blocks(self) -> bool:
        return self._lists.has_blocks

    def block_of(self, envelope: Envelope, recipient: str) -> Finding | None:
        block = self._lists.block_of(envelope, recipient)
        return (
            None if block and self._rules and self._rules.may_spare(envelope, recipient) else block
        )

    def refresh(self) -> None:
        self._lists.refresh()

    def faults(self) -> list[str]:
        return self._lists.faults


def _joined(first: Sequence[Findings], second: Sequence[Findings]) -> Sequence[Findings]:
    return [one + other for one, other in zip(first, second, strict=True)] if any(second) else first
