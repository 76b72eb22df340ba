"""The stages that follow reading, in a row. The daemon and `postsift check` share them."""

from milter.pipeline.checking import Checks, LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.verdict import Verdict
from spam_model.learning.own_view import View
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked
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
        findings, people = envelope.findings, self.checks.people
        if findings is None:
            findings = self.checks.match(mail, envelope, looked_up.findings)
        by_user = people.findings(mail, envelope, findings)
        views = [
            View(self.policy.thresholds_of(user or "").tag_at, own)
            for user, own in zip(envelope.users, by_user, strict=True)
        ]
        scores = self._scorer.score_mail(mail, findings, envelope.users, explain, views)
        verdict = self.policy.decide(envelope, findings, scores)
        shared = (each for each in by_user[0] if all(each in own for own in by_user))
        verdict.findings = findings + tuple(each for each in shared if each not in findings)
        verdict.author, verdict.stamp = mail.author, looked_up.stamp
        if envelope.findings is None and not envelope.outgoing:
            people.note_incoming(mail, envelope, verdict)
        return verdict
