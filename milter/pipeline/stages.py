"""The stages that follow reading, in a row. The daemon and `postsift check` share them."""

from milter.pipeline.checking import Checks, LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.verdict import Verdict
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
        findings = self.checks.match(mail, envelope, looked_up.findings)
        scores = self._scorer.score_mail(mail, findings, envelope.users, explain)
        verdict = self.policy.decide(envelope, findings, scores)
        verdict.author, verdict.findings, verdict.stamp = mail.author, findings, looked_up.stamp
        return verdict
