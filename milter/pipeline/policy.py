"""From a message's findings and scores to one verdict: rules, lists, thresholds and trial.

It looks at no message, and calls no other stage.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from milter.config.networks import in_networks
from milter.config.rules import MAX_FORGEABLE_POINTS, Rule, RuleAction
from milter.config.settings import Settings, Thresholds
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.addressing.addresses import local_part
from spam_model.findings import MAILING_LISTS, Fact, Finding, Findings
from spam_model.model.score import Reason, Score

LIST_POINTS = 100.0
CACHED_RECIPIENTS = 4096
MARGIN_POINTS = 1.0
"""Mail that is forged, or that a rule tags or keeps, scores at least this much over `tag_at`."""
# RFC 5321, 4.5.1 and RFC 2142: whoever we refuse by mistake must be able to tell someone.
NEVER_REJECTED = frozenset({"postmaster", "abuse"})
_LISTS = {Fact.ALLOW_LIST: Cause.ALLOW_LIST, Fact.BLOCK_LIST: Cause.BLOCK_LIST}
_FORGERIES = {
    Fact.DMARC_QUARANTINE: "fails DMARC, and {} asks that such mail be treated as spam",
    Fact.DMARC_REJECT: "fails DMARC, and {} asks that such mail be refused",
    Fact.LOCAL_FORGED: "claims to be from our own {}, and neither SPF nor DKIM bears that out",
}
_FLOOD = Reason("HEADER_FLOOD", 0.0, "has too many forged verdicts in its headers to remove")


class _Forgery(NamedTuple):
    finding: Finding
    is_refused: bool


class _Ruling(NamedTuple):
    """What one recipient's settings ask for. The safeguards are yet to come."""

    score: Score
    cause: Cause
    is_refused: bool
    is_kept: bool


class Policy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rules = {rule.name: rule for rule in settings.rules}
        self.thresholds_of = lru_cache(CACHED_RECIPIENTS)(settings.thresholds_of)
        self.refuses_blocked = not settings.trial and any(
            map(_refuses_blocked, settings.all_thresholds.values())
        )
        """For some recipient."""

    def exemption(self, envelope: Envelope) -> Cause | None:
        """Why this message is not to be scored at all, if so."""
        networks = () if envelope.is_from_headers else self._settings.exempt_networks
        if not in_networks(envelope.client, networks):
            return None
        return Cause.OUTGOING if envelope.outgoing else Cause.EXEMPT_NETWORK

    def rule_points(self, own: Findings) -> tuple[Reason, ...]:
        reasons, allowance = [], MAX_FORGEABLE_POINTS
        for rule in self._rules_among(own):
            if not rule.action:
                points = rule.points
                if points < 0 and rule.is_forgeable:
                    points = max(points, 0.0 - allowance)
                    allowance += points
                reasons.append(_reason(rule)._replace(points=points))
        return tuple(reasons)

    def decide(
        self,
        envelope: Envelope,
        findings: Findings,
        by_user: Sequence[Findings],
        scores: Sequence[Score],
    ) -> Verdict:
        """The last two are for `envelope.users`. One reply covers all, so the most lenient wins."""
        if envelope.outgoing:
            return self._outgoing(envelope, scores[0])
        forgery = self._forgery(findings)
        are_refused = envelope.may_reject
        are_kept = envelope.may_keep and not envelope.is_cut
        verdicts = []
        for user, own, score in zip(envelope.users, by_user, scores, strict=True):
            thresholds = self.thresholds_of(user or "")
            score, cause, is_refused, is_kept = self._ruling(score, own, thresholds, forgery)
            if (is_refused or is_kept) and _is_never_rejected(user or ""):
                is_refused = is_kept = False
            are_refused &= is_refused
            are_kept &= is_kept
            verdicts.append((is_refused, is_kept, _delivered(score, cause, thresholds.tag_at)))
        verdict = min(verdicts, key=lambda v: (*v[:2], v[2].is_spam, v[2].score))[2]
        if are_refused or are_kept:
            self._withhold(verdict, Action.REJECT if are_refused else Action.QUARANTINE)
        if verdict.is_spam:
            verdict.subject_tag = self._subject_tag(envelope)
        return verdict

    def tag_flood(self, envelope: Envelope, verdict: Verdict) -> None:
        """Its forged headers stay, so it must not pass, even if it is allowed or has no score."""
        if verdict.action is not Action.ACCEPT or envelope.outgoing or self.exemption(envelope):
            return
        tag_at = max(self.thresholds_of(user or "").tag_at for user in envelope.users)
        score = Score(verdict.score or 0.0, verdict.probability or 0.0, list(verdict.reasons))
        score = _floored(score, tag_at, _FLOOD)
        verdict.action, verdict.cause, verdict.tag_at = Action.TAG, Cause.HEADER_FLOOD, tag_at
        verdict.score, verdict.probability = score.points, score.probability
        verdict.reasons, verdict.subject_tag = score.reasons, self._subject_tag(envelope)

    def _subject_tag(self, envelope: Envelope) -> str | None:
        tag, *others = {self.thresholds_of(user or "").subject_tag for user in envelope.users}
        return None if others else tag

    def refusal(self, envelope: Envelope, recipient: str, block: Finding) -> Verdict | None:
        """For a recipient of a blocked sender, at RCPT, if `decide` would refuse it later."""
        thresholds = self.thresholds_of(recipient)
        # A release greets in our name, and only its header can show that it is one.
        may_be_release = envelope.helo.lower() == self._settings.own_name
        is_spared = self._settings.trial or may_be_release or _is_never_rejected(recipient)
        if is_spared or not (envelope.may_reject and _refuses_blocked(thresholds)):
            return None
        score = _pinned(Score(0.0, 0.0, []), True, _list_reason(block))
        verdict = _delivered(score, Cause.BLOCK_LIST, thresholds.tag_at)
        verdict.action, verdict.findings = Action.REJECT, (block,)
        return verdict

    def _outgoing(self, envelope: Envelope, score: Score) -> Verdict:
        verdict = _delivered(score, Cause.OUTGOING, self._settings.tag_at)
        verdict.action, verdict.is_outgoing = Action.ACCEPT, True
        hold_at = self._settings.limits_of(envelope.login.strip().lower()).hold_at
        is_kept = _reaches(score, hold_at) and envelope.may_keep and not envelope.is_cut
        # A report of spam must get out. But one copy to abuse@ does not free a mailing.
        if is_kept and not all(map(_is_never_rejected, envelope.recipients)):
            self._withhold(verdict, Action.QUARANTINE)
        return verdict

    def _withhold(self, verdict: Verdict, action: Action) -> None:
        if not self._settings.trial:
            verdict.action = action
        else:
            verdict.cause = (
                Cause.WOULD_REJECT if action is Action.REJECT else Cause.WOULD_QUARANTINE
            )

    def _ruling(
        self, score: Score, own: Findings, thresholds: Thresholds, forgery: _Forgery | None
    ) -> _Ruling:
        rules = self._rules_among(own)
        if not (rule := _deciding(rules) if rules else None):
            return _by_lists_and_score(score, own, thresholds, forgery)
        if rule.action is RuleAction.ACCEPT:
            return _Ruling(_pinned(score, False, _reason(rule)), Cause.RULE, False, False)
        if rule.action is RuleAction.REJECT:
            score = _pinned(score, True, _reason(rule))
            return _by_score(score, Cause.RULE, thresholds)._replace(is_refused=True)
        if rule.action is RuleAction.QUARANTINE:
            ruling = _Ruling(score, Cause.RULE, False, True)
        else:  # a floor: the block list, forgery and the score may still do more
            is_accepted = any(each.action is RuleAction.ACCEPT for each in rules)
            if is_accepted or any(fact is Fact.ALLOW_LIST for fact, _ in own):
                ruling = _Ruling(score, Cause.RULE, False, False)
            else:
                ruling = _by_lists_and_score(score, own, thresholds, forgery)
            if not (ruling.is_refused or ruling.is_kept):
                ruling = ruling._replace(cause=Cause.RULE)
        return ruling._replace(score=_floored(ruling.score, thresholds.tag_at, _reason(rule)))

    def _rules_among(self, own: Findings) -> list[Rule]:
        return [self._rules[name] for fact, name in own if fact is Fact.RULE]

    def _forgery(self, findings: Findings) -> _Forgery | None:
        """A list's post is never refused for it, since nobody could then rescue that list."""
        if not (found := [finding for finding in findings if finding.fact in _FORGERIES]):
            return None
        gravest = min(found, key=lambda each: each.fact is Fact.DMARC_QUARANTINE)
        is_post = any(finding.fact in MAILING_LISTS for finding in findings)
        is_mild = is_post or gravest.fact is Fact.DMARC_QUARANTINE
        return _Forgery(gravest, self._settings.reject_forged and not is_mild)


def _deciding(rules: list[Rule]) -> Rule | None:
    """The first with an action. To tag is a floor, so the next may keep or refuse the mail."""
    acting = [rule for rule in rules if rule.action]
    final = next((rule for rule in acting if rule.action is not RuleAction.TAG), None)
    return final if final and final.action is not RuleAction.ACCEPT else next(iter(acting), None)


def _by_lists_and_score(
    score: Score, own: Findings, thresholds: Thresholds, forgery: _Forgery | None
) -> _Ruling:
    for finding in own:
        if cause := _LISTS.get(finding.fact):
            score = _pinned(score, cause is Cause.BLOCK_LIST, _list_reason(finding))
            return _by_score(score, cause, thresholds)
    ruling = _by_score(score, Cause.SCORE, thresholds)
    if not forgery or score.is_rescued or ruling.is_refused:
        return ruling
    fact, domain = forgery.finding
    reason = Reason(fact.value, 0.0, _FORGERIES[fact].format(domain))
    score = _floored(score, thresholds.tag_at, reason)
    return _Ruling(score, Cause.FORGED, forgery.is_refused, ruling.is_kept)


def _by_score(score: Score, cause: Cause, thresholds: Thresholds) -> _Ruling:
    return _Ruling(
        score,
        cause,
        _reaches(score, thresholds.reject_at),
        _reaches(score, thresholds.quarantine_at),
    )


def _reaches(score: Score, threshold: float | None) -> bool:
    """Without the help of users' words, or of one DNS list."""
    sure_points = score.points - score.hearsay_points
    return threshold is not None and score.may_reject and sure_points >= threshold


def _refuses_blocked(thresholds: Thresholds) -> bool:
    return thresholds.reject_at is not None and thresholds.reject_at <= LIST_POINTS


def _is_never_rejected(recipient: str) -> bool:
    return local_part(recipient).partition("+")[0] in NEVER_REJECTED


def _delivered(score: Score, cause: Cause, tag_at: float) -> Verdict:
    action = Action.TAG if score.points >= tag_at else Action.ACCEPT
    return Verdict(action, cause, score.points, score.probability, tag_at, score.reasons)


def _reason(rule: Rule) -> Reason:
    return Reason(rule.name, 0.0, rule.note or f"a rule of this site's: {rule.effect}")


def _list_reason(listed: Finding) -> Reason:
    name, word, scope = listed.detail.partition(" for ")
    return Reason(listed.fact.value, 0.0, f"{name} is on the {_LISTS[listed.fact]}{word}{scope}")


def _floored(score: Score, tag_at: float, reason: Reason) -> Score:
    return _moved_to(score, max(score.points, tag_at + MARGIN_POINTS), score.probability, reason)


def _pinned(score: Score, is_spam: bool, reason: Reason) -> Score:
    """The score itself moves, since users' Sieve rules may test it rather than the flag."""
    points = max(score.points, LIST_POINTS) if is_spam else -LIST_POINTS
    return _moved_to(score, points, float(is_spam), reason)


def _moved_to(score: Score, points: float, probability: float, reason: Reason) -> Score:
    moved = reason._replace(points=points - score.points)
    return Score(points, probability, [moved, *score.reasons])
