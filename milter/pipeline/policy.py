"""From a message's findings and scores to one verdict: thresholds, lists, forgery and trial.

It looks at no message, and calls no other stage.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, assert_never

from milter.config.networks import in_networks
from milter.config.settings import Settings
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.addressing.addresses import local_part
from spam_model.findings import MAILING_LISTS, Fact, Finding, Findings
from spam_model.model.score import Reason, Score

LIST_POINTS = 100.0
CACHED_RECIPIENTS = 4096
FORGED_MARGIN_POINTS = 1.0
"""Forged mail scores at least this much more than `tag_at`."""
# RFC 5321, 4.5.1 and RFC 2142: whoever we refuse by mistake must be able to tell someone.
NEVER_REJECTED = frozenset({"postmaster", "abuse"})
_LISTS = {Fact.ALLOW_LIST: Cause.ALLOW_LIST, Fact.BLOCK_LIST: Cause.BLOCK_LIST}
_FORGERIES = {
    Fact.DMARC_QUARANTINE: "fails DMARC, and {} asks that such mail be treated as spam",
    Fact.DMARC_REJECT: "fails DMARC, and {} asks that such mail be refused",
    Fact.LOCAL_FORGED: "claims to be from our own {}, and neither SPF nor DKIM bears that out",
}


class _Forgery(NamedTuple):
    finding: Finding
    is_refused: bool


class Policy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.thresholds_of = lru_cache(CACHED_RECIPIENTS)(settings.thresholds_of)

    def exemption(self, envelope: Envelope) -> Cause | None:
        """Why this message is not to be scored at all, if so."""
        networks = () if envelope.is_from_headers else self._settings.exempt_networks
        if not in_networks(envelope.client, networks):
            return None
        return Cause.OUTGOING if envelope.outgoing else Cause.EXEMPT_NETWORK

    def decide(self, envelope: Envelope, findings: Findings, scores: Sequence[Score]) -> Verdict:
        """`scores` are for `envelope.users`. One reply covers all, so the most lenient wins."""
        if envelope.outgoing:
            verdict = self._verdict(scores[0], Cause.OUTGOING, "", may_reject=False)
            verdict.action = Action.ACCEPT
            return verdict
        listed = next(((_LISTS[fact], entry) for fact, entry in findings if fact in _LISTS), None)
        if listed:
            scores = [_listed_score(score, *listed) for score in scores]
        cause = listed[0] if listed else Cause.SCORE
        forgery = None if listed else self._forgery(findings)
        verdicts = [
            self._verdict(score, cause, recipient or "", envelope.may_reject, forgery)
            for recipient, score in zip(envelope.users, scores, strict=True)
        ]
        verdict = min(verdicts, key=lambda v: (_severity(v.action), v.score))
        if verdict.action is Action.REJECT and self._settings.trial:
            assert verdict.score is not None
            verdict.action = Action.TAG if verdict.score >= verdict.tag_at else Action.ACCEPT
            verdict.cause = Cause.WOULD_REJECT
        if verdict.is_spam:
            tag, *others = {self.thresholds_of(user or "").subject_tag for user in envelope.users}
            verdict.subject_tag = None if others else tag
        return verdict

    def _forgery(self, findings: Findings) -> _Forgery | None:
        """A list's post is never refused for it, since nobody could then rescue that list."""
        if not (found := [finding for finding in findings if finding.fact in _FORGERIES]):
            return None
        gravest = min(found, key=lambda each: each.fact is Fact.DMARC_QUARANTINE)
        is_post = any(finding.fact in MAILING_LISTS for finding in findings)
        is_mild = is_post or gravest.fact is Fact.DMARC_QUARANTINE
        return _Forgery(gravest, self._settings.reject_forged and not is_mild)

    def _verdict(
        self,
        score: Score,
        cause: Cause,
        recipient: str,
        may_reject: bool,
        forgery: _Forgery | None = None,
    ) -> Verdict:
        own = self.thresholds_of(recipient)
        sure_points = score.points - score.hearsay_points
        is_refused = own.reject_at is not None and sure_points >= own.reject_at and score.may_reject
        if forgery and not (score.is_rescued or is_refused):
            cause, score = Cause.FORGED, _forged_score(score, forgery.finding, own.tag_at)
            is_refused = forgery.is_refused
        if is_refused and may_reject and not _is_never_rejected(recipient):
            action = Action.REJECT
        else:
            action = Action.TAG if score.points >= own.tag_at else Action.ACCEPT
        return Verdict(action, cause, score.points, score.probability, own.tag_at, score.reasons)


def _severity(action: Action) -> int:
    match action:
        case Action.ACCEPT:
            return 0
        case Action.TAG:
            return 1
        case Action.REJECT | Action.DEFER:
            return 2
        case _:
            assert_never(action)


def _is_never_rejected(recipient: str) -> bool:
    return local_part(recipient).partition("+")[0] in NEVER_REJECTED


def _forged_score(score: Score, forgery: Finding, tag_at: float) -> Score:
    points = max(score.points, tag_at + FORGED_MARGIN_POINTS)
    detail = _FORGERIES[forgery.fact].format(forgery.detail)
    reason = Reason(forgery.fact.value, points - score.points, detail)
    return Score(points, score.probability, [reason, *score.reasons])


def _listed_score(score: Score, cause: Cause, entry: str) -> Score:
    """The score itself moves, since users' Sieve rules may test it rather than the flag."""
    blocked = cause is Cause.BLOCK_LIST
    points = max(score.points, LIST_POINTS) if blocked else -LIST_POINTS
    reason = Reason(cause.name, points - score.points, f"{entry} is on the {cause}")
    return Score(points, float(blocked), [reason, *score.reasons])
