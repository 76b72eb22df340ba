"""Messages and stand-ins that the daemon's tests share."""

from milter.checks.auth_results import verifiers_results
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.learning.site_config import NO_CONFIG
from spam_model.model.score import Reason, Score
from tests.support.daemon import GTUBE

HAM = (
    b"From: Ann <ann@example.net>\r\nTo: bob@example.test\r\n"
    b"Subject: Minutes of\r\n the meeting\r\n"
    b"Date: Mon, 4 May 2026 10:00:00 +0000\r\nMessage-ID: <1@example.net>\r\n\r\n"
    b"Hi Bob,\r\n\r\nI have put the notes from this morning in our folder. Could you look over\r\n"
    b"the second section before Thursday? I am not sure that I got your point about the tests.\r\n"
)
SPAM = HAM + GTUBE + b"\r\n"
FORGED = b"X-Spam-Flag: NO\r\nx-spam-score: -9\r\nX-SPAM-FLAG : NO\r\nX-Spam-Status: No,\r\n\tx\r\n"
UNSCORED = Verdict(Action.ACCEPT, Cause.DEADLINE)


def verdict(points, action=None, **more):
    action = action or (Action.TAG if points >= 5 else Action.ACCEPT)
    return Verdict(action, Cause.SCORE, points, 0.5, 5.0, [Reason("TEXT", points, "words")], **more)


def trusted_facts(mail, verifiers, sender=""):
    """The passes and the failures."""
    findings = verifiers_results(verifiers, mail, Envelope("smtp", sender=sender))
    return {fact for fact, _ in findings} - {"AUTH_NONE"}


class FixedScorer:
    """Gives every message `points`, or a recipient its own."""

    config = NO_CONFIG

    def __init__(self, points, may_reject=True, own=None):
        self.points, self.may_reject, self.own = points, may_reject, own or {}

    def score_mail(self, mail, findings, users, explain, views):
        self.findings = findings
        points = [self.own.get(user, self.points) for user in users]
        return [Score(p, 0.5, [Reason("TEXT", p)], self.may_reject) for p in points]
