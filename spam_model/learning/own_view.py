"""What a message is to one recipient: a reply, a correspondent's, or from a sender they chose.

Some of that is points, which come before corrections. The rest passes or tags the message, in the
order of precedence, and is measured from that recipient's own threshold.
"""

from collections.abc import Callable
from typing import NamedTuple

from spam_model.features.programs import carries_program
from spam_model.findings import Fact, Findings
from spam_model.learning.audiences import audiences_of, is_domain
from spam_model.learning.choices import Choice
from spam_model.model.score import GTUBE_POINTS, SPAM_POINTS, Reason, Scale, Score
from spam_model.reading.mail import Mail
from spam_model.store.rows import CorrectionSummary

MARGIN_POINTS = 1.0
"""How far from the threshold a message is put that is passed or tagged."""
# Points, and no weights of the model: stored mail does not show who had written to whom by then.
POINTS = {
    Fact.CORRESPONDENT: (-8.0, "this user has written to the sender"),
    Fact.KNOWN_TO_COLLEAGUE: (-3.0, "someone in this domain has written to the sender"),
    Fact.BOUNCE_NOT_OURS: (3.0, "a bounce of a message that we never sent"),
}
_OWN_LISTS = {Fact.OWN_ALLOW_LIST: "allow", Fact.OWN_BLOCK_LIST: "block"}


class View(NamedTuple):
    tag_at: float = SPAM_POINTS
    findings: Findings = ()
    """Those that hold for this recipient, and need not for the next."""
    choice: Choice | None = None
    rule_points: tuple[Reason, ...] = ()


PLAIN_VIEW = View()


class _Ruling(NamedTuple):
    spam: bool
    name: str
    detail: str


def with_points(score: Score, view: View, scale: Scale) -> Score:
    if score.points >= GTUBE_POINTS:
        return score
    for fact, _ in view.findings:
        if fact in POINTS:
            score = scale.moved(score, Reason(fact.value, *POINTS[fact]))
    for reason in view.rule_points:
        score = scale.moved(score, reason, is_hearsay=False)
    return score


def ruled(
    score: Score,
    mail: Mail,
    user: str | None,
    view: View,
    deciding_for: Callable[[str | None], CorrectionSummary | None],
    scale: Scale,
) -> Score:
    """`score` has had the corrections applied, which aim at the usual threshold."""
    ruling = _by_sender(mail, view)
    is_open = ruling and (ruling.spam or score.points >= view.tag_at)
    if (is_open or view.tag_at != SPAM_POINTS) and score.points < GTUBE_POINTS:
        copy = deciding_for(user)
        if copy and (not ruling or (copy.user in audiences_of(user) and not is_domain(copy.user))):
            ruling = _by_copy(copy, user, score.points >= view.tag_at)
    if not ruling:
        return score
    if ruling.spam:
        change = max(0.0, view.tag_at + MARGIN_POINTS - score.points)
    else:
        change = min(0.0, view.tag_at - MARGIN_POINTS - score.points)
    score = scale.moved(score, Reason(ruling.name, change, ruling.detail))
    score.may_reject &= ruling.spam
    return score


def _by_sender(mail: Mail, view: View) -> _Ruling | None:
    for fact, entry in view.findings:
        if fact in _OWN_LISTS:
            detail = f"{entry} is on that user's own {_OWN_LISTS[fact]} list"
            return _Ruling(fact is Fact.OWN_BLOCK_LIST, fact.value, detail)
    if view.choice and view.choice.spam:
        return _Ruling(True, "SENDER_JUNKED", view.choice.detail)
    if view.choice and not carries_program(mail):
        return _Ruling(False, "SENDER_RESCUED", view.choice.detail)
    if any(fact is Fact.REPLY_TO_US for fact, _ in view.findings):
        return _Ruling(False, Fact.REPLY_TO_US.value, "answers a message that this user sent")
    return None


def _by_copy(copy: CorrectionSummary, user: str | None, is_tagged: bool) -> _Ruling | None:
    """Other users' reports do not overrule a threshold that has been raised."""
    if is_tagged and not copy.spam:
        return _Ruling(False, "LEARNED_HAM", "a copy was learned as wanted")
    if copy.spam and not is_tagged and copy.user in audiences_of(user):
        return _Ruling(True, "LEARNED_SPAM", "a copy was learned as spam")
    return None
