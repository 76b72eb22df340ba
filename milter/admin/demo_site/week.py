"""Takes each arrival the way that the daemon would, from RCPT to delivery and its correction."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from milter.admin.demo_site.records import Records
from milter.admin.demo_site.rhythm import HOUR_SECONDS
from milter.admin.demo_site.senders import looked_up
from milter.admin.demo_site.traffic import Arrival
from milter.checks import site_checks, site_config
from milter.checks.lists.site_lists import AddedEntries
from milter.config.settings import Settings
from milter.pipeline.checking import LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import first_value, unjudged
from milter.pipeline.policy import Policy
from milter.pipeline.stages import Pipeline
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.learning.learner import Learner
from spam_model.reading import Mail, read_mail
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from spam_model.store.outgoing.logins import Kind, Notice, Submission
from spam_model.store.rows import ADMINISTRATOR

REPORT_SECONDS = 20 * 60
"""How long a message lies in its mailbox before someone corrects it."""


class Week:
    def __init__(self, settings: Settings, store: Store, now: float) -> None:
        self._settings = settings
        self._store = store
        self._now = now
        checks = site_checks(settings, use_dns=False, added=AddedEntries(store.lists))
        checks.orders.refresh()
        # This makes no query. It has the learner believe the findings in our own header.
        config = site_config(replace(settings, dns=()))
        self._scorer = Scorer.open(state=store, config=config)
        self._pipeline = Pipeline(checks, self._scorer, Policy(settings))
        self._learner = Learner(store, self._scorer.model, config)
        self._records = Records(self._scorer.model.version, now)
        self._sent: Counter[str] = Counter()
        """Each login's recipients within the last hour."""

    def run(self, arrivals: Iterable[Arrival]) -> None:
        for arrival in arrivals:
            if arrival.envelope.outgoing:
                self._submit(arrival)
            else:
                self._receive(arrival)
        self._records.write(self._store, self._settings)

    def _submit(self, arrival: Arrival) -> None:
        when, _, envelope, raw, _ = arrival
        login, count = envelope.login, len(envelope.recipients)
        limit, is_recent = self._settings.limit_of(login), when > self._now - HOUR_SECONDS
        if is_recent and limit and self._sent[login] + count > limit:
            verdict = Verdict(Action.DEFER, Cause.OUTGOING_LIMIT)
            verdict.subject = first_value(raw, b"subject")
            verdict.message_id = first_value(raw, b"message-id")
            detail = f"{limit} recipients an hour"
            self._store.logins.notify([Notice(login, Kind.BLOCKED, when, detail)])
        else:
            verdict = self._pipeline.decide(read_mail(raw), envelope, LookedUp())
            if is_recent:
                self._sent[login] += count
                is_spam = (verdict.score or 0) >= verdict.tag_at
                self._store.logins.add([Submission(login, when, count, count * is_spam)])
        self._records.add_message(arrival, verdict)

    def _receive(self, arrival: Arrival) -> None:
        when, letter, envelope, raw, _ = arrival
        envelope.recipients = [each for each in envelope.recipients if self._admits(arrival, each)]
        if not envelope.recipients:
            return
        mail, found = read_mail(raw), looked_up(letter, envelope, self._settings.own_name)
        verdict = self._pipeline.decide(mail, envelope, found)
        self._records.add_message(arrival, verdict)
        is_delivered = verdict.action in (Action.ACCEPT, Action.TAG)
        if is_delivered and len(envelope.recipients) > 1:
            self._deliver(when, mail, envelope, verdict)
        if arrival.reporter == ADMINISTRATOR or (arrival.reporter and is_delivered):
            self._correct(arrival, verdict)

    def _admits(self, arrival: Arrival, recipient: str) -> bool:
        """At RCPT. A refusal is recorded, under an id of its own."""
        envelope = arrival.envelope
        block = self._pipeline.checks.orders.block_of(envelope, recipient)
        if not (verdict := block and self._pipeline.policy.refusal(envelope, recipient, block)):
            return True
        id_ = f"{int(envelope.id, 16) ^ (1 + envelope.recipients.index(recipient)):012X}"
        refused = replace(envelope, recipients=[recipient], queue_id="", id=id_)
        self._records.add_row(arrival.time, refused, verdict, refused.blocking)
        return False

    def _deliver(self, when: float, mail: Mail, envelope: Envelope, verdict: Verdict) -> None:
        """Each mailbox's own verdict. Only another outcome than during SMTP is recorded."""
        for mailbox in envelope.recipients:
            own = Envelope(
                "delivery",
                envelope.client,
                envelope.sender,
                [mailbox],
                may_reject=False,
                may_keep=False,
                coverage=envelope.coverage,
                findings=verdict.findings,
                id=envelope.id,
            )
            at_delivery = self._pipeline.decide(mail, own, LookedUp())
            if at_delivery.is_spam != verdict.is_spam:
                self._records.add_row(min(when + 1, self._now), own, at_delivery)

    def _correct(self, arrival: Arrival, verdict: Verdict) -> None:
        user = None if arrival.reporter == ADMINISTRATOR else arrival.reporter
        is_spam = arrival.letter.reported_as == "spam"
        prepared = self._learner.prepare(unjudged(arrival.raw, verdict), is_spam, user)
        summary = prepared.summary._replace(time=min(arrival.time + REPORT_SECONDS, self._now))
        self._learner.record([prepared._replace(summary=summary)])
        self._scorer.refresh()
