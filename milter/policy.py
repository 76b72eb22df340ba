"""From a message's scores to one verdict: thresholds, lists, exemptions and trial mode.

Settings that would let forged mail through raise PostsiftError.
"""

from typing import TYPE_CHECKING

from milter.addresses import in_networks
from milter.auth_results import PASSES, trusted_facts
from milter.sender_lists import SenderLists, domain_and_parents
from milter.settings import Settings, Thresholds
from milter.verdict import Action, Cause, Envelope, Verdict
from spam_model.addresses import local_part
from spam_model.domains import address_host
from spam_model.errors import PostsiftError
from spam_model.marks import unmarked
from spam_model.reading.mail import Mail
from spam_model.reasons import Reason, Score

if TYPE_CHECKING:
    from spam_model.scorer import Scorer

LIST_POINTS = 100.0
# RFC 5321, 4.5.1 and RFC 2142: whoever we refuse by mistake must be able to tell someone.
NEVER_REJECTED = frozenset({"postmaster", "abuse"})
_SEVERITY = {Action.ACCEPT: 0, Action.TAG: 1, Action.REJECT: 2}


class Policy:
    def __init__(self, settings: Settings) -> None:
        names = [entry for entry in settings.allow if isinstance(entry, str)]
        if names and not settings.trusted_verifiers:
            raise PostsiftError(
                f"allow: anyone can forge {names[0]} in From, so that entry needs a DKIM or SPF "
                "pass in an Authentication-Results header. Run a verifier such as OpenDKIM before "
                "postsift and name it in trusted_verifiers, or allow the sender's network instead."
            )
        self._settings = settings
        self._verifiers = {name.lower().partition("/")[0] for name in settings.trusted_verifiers}
        self._lists = SenderLists(settings.allow, settings.block)
        self._general = settings.thresholds

    def exemption(self, envelope: Envelope) -> Cause | None:
        """Why this message is not to be scored at all, if so."""
        if envelope.outgoing:
            return Cause.OUTGOING
        if in_networks(envelope.client, self._settings.exempt_networks):
            return Cause.EXEMPT_NETWORK
        return None

    def decide(
        self, scorer: "Scorer", mail: Mail, envelope: Envelope, explain: bool = False
    ) -> Verdict:
        """Score the message for each recipient. One reply covers all, so the most lenient wins."""
        mail = unmarked(mail, self._settings.subject_tag)
        facts = trusted_facts(mail, self._verifiers, envelope.sender)
        verified = not PASSES.isdisjoint(facts)
        listed = self._lists.match(mail, verified, envelope.sender, envelope.client)
        recipients: list[str | None] = [*envelope.recipients] or [None]
        scores = scorer.score_mail(mail, recipients, facts, explain)
        if listed:
            scores = [_listed_score(score, *listed) for score in scores]
        cause = listed[0] if listed else Cause.SCORE
        verdicts = [
            self._verdict(score, cause, recipient or "", envelope.may_reject)
            for recipient, score in zip(recipients, scores, strict=True)
        ]
        verdict = min(verdicts, key=lambda v: (_SEVERITY[v.action], v.score))
        if verdict.action is Action.REJECT and self._settings.trial:
            assert verdict.score is not None
            verdict.action = Action.TAG if verdict.score >= verdict.tag_at else Action.ACCEPT
            verdict.cause = Cause.WOULD_REJECT
        verdict.author = mail.sender
        if verdict.is_spam:
            verdict.subject_tag = self._settings.subject_tag
        return verdict

    def _verdict(self, score: Score, cause: Cause, recipient: str, may_reject: bool) -> Verdict:
        own = self._thresholds(recipient)
        if (
            own.reject_at is not None
            and score.points >= own.reject_at
            and may_reject
            and score.may_reject
            and not _is_never_rejected(recipient)
        ):
            action = Action.REJECT
        else:
            action = Action.TAG if score.points >= own.tag_at else Action.ACCEPT
        return Verdict(action, cause, score.points, score.probability, own.tag_at, score.reasons)

    def _thresholds(self, recipient: str) -> Thresholds:
        if domains := self._settings.domains:
            for name in domain_and_parents(address_host(recipient)):
                if name in domains:
                    return domains[name]
        return self._general


def _is_never_rejected(recipient: str) -> bool:
    return local_part(recipient).partition("+")[0] in NEVER_REJECTED


def _listed_score(score: Score, cause: Cause, entry: str) -> Score:
    """The score itself moves, since users' Sieve rules may test it rather than the flag."""
    blocked = cause is Cause.BLOCK_LIST
    points = max(score.points, LIST_POINTS) if blocked else -LIST_POINTS
    reason = Reason(cause.name, points - score.points, f"{entry} is on the {cause}")
    return Score(points, float(blocked), [reason, *score.reasons])
