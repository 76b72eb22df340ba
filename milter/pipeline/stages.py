"""The stages that follow reading, in a row. The daemon and `postsift check` share them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from milter.pipeline.checking import Checks, LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.verdict import Verdict
from spam_model.findings import OF_ORDERS, Coverage, Fact, Findings
from spam_model.learning.own_view import View
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked
from spam_model.reading.mime.header_block import first
from spam_model.scorer import Scorer


class Pipeline:
    def __init__(self, checks: Checks, scorer: Scorer, policy: Policy) -> None:
        self.checks = checks
        self.policy = policy
        self._scorer = scorer

    def decide(
        self, mail: Mail, envelope: Envelope, looked_up: LookedUp, explain: bool = False
    ) -> Verdict:
        """All that follows the look-ups. None of it waits."""
        mail = unmarked(mail, self._scorer.config.subject_tag)
        findings, people, policy = envelope.findings, self.checks.people, self.policy
        if findings is None:
            findings = self.checks.match(mail, envelope, looked_up.findings)
            envelope.coverage = looked_up.coverage
            if not envelope.coverage and any(fact is Fact.DMARC_FAIL for fact, _ in findings):
                envelope.coverage = Coverage.AUTHOR  # as another verifier has found
        else:  # which of these hold for the mailbox is for the orders to say
            findings = tuple(each for each in findings if each.fact not in OF_ORDERS)
        by_user = people.findings(mail, envelope, findings)
        by_user = self.checks.orders.findings(mail, envelope, findings, by_user)
        views = [
            View(policy.thresholds_of(user or "").tag_at, own, rule_points=policy.rule_points(own))
            for user, own in zip(envelope.users, by_user, strict=True)
        ]
        scores = self._scorer.score_mail(mail, findings, envelope.users, explain, views)
        verdict = policy.decide(envelope, findings, by_user, scores)
        verdict.findings = findings
        if any(by_user):
            _add_personal_findings(verdict, by_user)
        verdict.author, verdict.stamp = mail.author, looked_up.stamp
        verdict.subject = first(mail.headers, "subject")
        verdict.message_id = first(mail.headers, "message-id")
        if envelope.findings is None and not envelope.outgoing:
            people.note_incoming(mail, envelope, verdict)
        return verdict


def _add_personal_findings(verdict: Verdict, by_user: Sequence[Findings]) -> None:
    counts = Counter(chain.from_iterable(by_user))
    for finding, count in counts.items():
        if count == len(by_user) and finding not in verdict.findings:
            verdict.findings += (finding,)
        elif finding.fact in OF_ORDERS:
            verdict.partial_findings += (finding,)
