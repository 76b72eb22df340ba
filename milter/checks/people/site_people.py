"""Correspondents and logins together, as the daemon's pipeline asks for them."""

from collections.abc import Sequence

from milter.checks.local_domains import LocalDomains
from milter.checks.people.correspondents import Correspondents
from milter.checks.people.logins import LoginWatch
from milter.checks.people.sent_mail import header_block, sent_mail
from milter.config.settings import Settings
from milter.pipeline.checking import People
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Verdict
from spam_model.findings import Findings
from spam_model.reading.mail import Mail


class SitePeople(People):
    def __init__(
        self, settings: Settings, logins: LoginWatch, correspondents: Correspondents | None
    ) -> None:
        self._settings = settings
        self._local_domains = LocalDomains(settings.local_domains)
        self._logins = logins
        self._correspondents = correspondents
        self._known = correspondents or People()

    def may_send(self, envelope: Envelope) -> bool:
        return self._logins.may_send(envelope, self._settings)

    def note_outgoing(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> None:
        if verdict.action is Action.DEFER:
            return
        sent = sent_mail(header_block(raw), envelope)
        is_trusted = self._logins.note(sent, envelope, verdict, self._local_domains)
        if self._correspondents:
            self._correspondents.remember(sent, is_trusted and not verdict.is_spam)

    def note_incoming(self, mail: Mail, envelope: Envelope, verdict: Verdict) -> None:
        self._known.note_incoming(mail, envelope, verdict)

    def findings(self, mail: Mail, envelope: Envelope, found: Findings) -> Sequence[Findings]:
        return self._known.findings(mail, envelope, found)
