"""The step at delivery: Dovecot's Sieve asks for one mailbox's own headers, through spamc.

Any local user can reach this socket, since dovecot-lda runs as one. So it scores only a message
that has a ticket, and takes the ticket off. Any other message goes back as it came.
"""

from milter.frontends.spamd import session as spamd
from milter.frontends.spamd.connection import SpamdConnection
from milter.frontends.spamd.session import Request, SpamdError
from milter.pipeline import headers
from milter.pipeline.envelope import Envelope
from milter.pipeline.tickets import Ticket
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.addressing.domains import address_host
from spam_model.findings import Coverage
from spam_model.identity import without_tag

_AS_IT_CAME = Verdict(Action.ACCEPT, Cause.SCORE, keeps_headers=True)


class DeliveryConnection(SpamdConnection):
    _ticket: Ticket

    def serve_message(self, request: Request, start: bytes, user: str) -> None:
        if request.verb != "PROCESS":
            raise SpamdError(spamd.EX_UNAVAILABLE, "delivery_socket takes PROCESS only")
        tickets = self.services.tickets
        if not (user and tickets and (ticket := tickets.redeem(start))):
            self.services.recorder.count_delivery("no_ticket")
            super().answer(_AS_IT_CAME)
            return
        self._ticket = ticket
        envelope = Envelope(
            "delivery",
            ticket.client,
            ticket.sender or "",
            [_mailbox(user, ticket)],
            knows_sender=ticket.sender is not None,
            may_reject=False,
            may_keep=False,
            coverage=Coverage(ticket.coverage),
            findings=ticket.findings,
            id=ticket.id,
        )
        self.filter_message(start, envelope)

    def answer(self, verdict: Verdict) -> None:
        if verdict.score is None:
            super().answer(_AS_IT_CAME)
            return
        verdict.ticket = self._ticket.id
        if (tag := self._ticket.subject_tag) and tag != verdict.subject_tag:
            raw = self._request.message
            end = headers.body_start(raw)
            self._request.message = without_tag(raw[:end], tag) + raw[end:]
        super().answer(verdict)

    def record(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> None:
        """The message is on record already, so only another outcome is news."""
        is_news = verdict.score is not None and verdict.is_spam != self._ticket.was_spam
        self.services.recorder.count_delivery("changed" if is_news else "same")
        if is_news:
            self.services.recorder.write_down(envelope, verdict)


def _mailbox(user: str, ticket: Ticket) -> str:
    """`user` is the login, a tab and the final recipient. A bare login needs a domain."""
    login, _, recipient = user.partition("\t")
    domain = ticket.domain or address_host(recipient)
    return f"{login}@{domain}" if domain and "@" not in login else login
