"""The stages that follow reading, in a row. The daemon and `postsift check` share them."""

from milter.pipeline.checking import Checks
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.verdict import Verdict
from spam_model.findings import Findings
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked
from spam_model.scorer import Scorer


class Pipeline:
    def __init__(self, checks: Checks, scorer: Scorer, policy: Policy) -> None:
        self.checks = checks
        self.policy = policy
        self._scorer = scorer

    def judge(self, mail: Mail, envelope: Envelope, explain: bool = False) -> Verdict:
        """All the stages, for a caller that has no event loop."""
        return self.decide(mail, envelope, self.checks.look_up_and_wait(mail, envelope), explain)

    def decide(
        self, mail: Mail, envelope: Envelope, looked_up: Findings, explain: bool = False
    ) -> Verdict:
        """All that follows the look-ups. None of it waits."""
        mail = unmarked(mail, self._scorer.config.subject_tag)
        findings = self.checks.match(mail, envelope, looked_up)
        scores = self._scorer.score_mail(mail, findings, envelope.users, explain)
        verdict = self.policy.decide(envelope, findings, scores)
        verdict.author, verdict.findings = mail.author, findings
        return verdict
