"""What the corrections in a snapshot make of the model's score, for each recipient."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from spam_model.features.extraction import Vector
from spam_model.findings import Findings, fails_authentication
from spam_model.learning import resemblance, weights
from spam_model.learning.audiences import Precedence, audiences_of, is_domain
from spam_model.learning.reach import MailProfile, is_same_sender
from spam_model.learning.snapshot import Snapshot
from spam_model.learning.tables import Layer
from spam_model.model.score import GTUBE_POINTS, REJECT_POINTS, SPAM_POINTS, Reason, Scale, Score
from spam_model.store.rows import ADMINISTRATOR, CorrectionSummary

LEARNED_SPAM_POINTS = SPAM_POINTS + 1
LEARNED_HAM_POINTS = SPAM_POINTS - 1
# Corrections take no score past these. They are too few to be sure enough for a rejection, and
# a sender that nobody has verified may be forged.
HIGHEST_POINTS = REJECT_POINTS - 1
LOWEST_POINTS = 1.0


class CorrectedScores:
    """Of one message. What several recipients have in common is worked out once."""

    def __init__(
        self, snapshot: Snapshot, profile: MailProfile, findings: Findings, quorum: int | None
    ) -> None:
        """With no `quorum`, the store's is used."""
        self._snapshot = snapshot
        self._profile = profile
        self._quorum = quorum or snapshot.quorum
        self._may_lift = not (findings and fails_authentication(findings))
        self._rises: dict[str, float] = {}
        self._moves: dict[str, float] = {}
        self._vouched: dict[str, bool] = {}
        self._copies: dict[bool, list[CorrectionSummary]] = {} if self._may_lift else {False: []}
        self._precedence: Precedence | None = None

    def for_users(
        self, scores: Sequence[Score], vector: Vector, scale: Scale, users: Sequence[str | None]
    ) -> list[Score]:
        """Each user's score, as that user sees it."""
        vector = weights.reduced(vector)
        return [
            score if score.points >= GTUBE_POINTS else self._for_user(score, vector, scale, user)
            for score, user in zip(scores, users, strict=True)
        ]

    def _for_user(self, score: Score, vector: Vector, scale: Scale, user: str | None) -> Score:
        administrators = self._weigh(score.points, vector, [ADMINISTRATOR])
        without_users = min(administrators, max(score.points, HIGHEST_POINTS))
        # Users can have a message tagged, but cannot raise one that is tagged already.
        ceiling = LEARNED_SPAM_POINTS if without_users < SPAM_POINTS else without_users
        weighed = min(self._weigh(score.points, vector, audiences_of(user)), ceiling)
        deciding = self.deciding_for(user) if self._may_change(weighed) else None
        points, reasons = _moved(score.points, weighed, ceiling, deciding)
        if points == score.points:
            return score
        decreed = deciding is not None and deciding.spam and deciding.user == ADMINISTRATOR
        may_reject = score.may_reject and (decreed or points <= without_users)
        probability = scale.probability(scale.logit(points))
        return Score(points, probability, score.reasons + reasons, may_reject, score.hearsay_points)

    def deciding_for(self, user: str | None) -> CorrectionSummary | None:
        """The correction of this message or a near copy that counts for a recipient."""
        if self._precedence is None:
            copies = sorted(self._search(True) + self._search(False), key=self._closeness)
            self._precedence = Precedence(copies[::-1], self._quorum)
        return self._precedence.for_recipient(audiences_of(user))

    def why_not_lifted(self) -> list[Reason]:
        """For spam from a sender whose mail has been learned as wanted."""
        senders = self._snapshot.senders
        if not self._sender_is_known:
            return []
        why = "" if self._may_lift else "it fails authentication"
        if not why and (places := senders.new_places(self._profile)):
            why = f"it leads somewhere new: {', '.join(sorted(places)[:3])}"
        return (
            [Reason("LEARNED", 0.0, f"this sender's wanted mail is no help: {why}")] if why else []
        )

    def _weigh(self, points: float, vector: Vector, audiences: Sequence[str]) -> float:
        """Raise the points for the nearest report of any layer, then lower them by the weights."""
        layers = {each: layer for each in audiences if (layer := self._snapshot.tables.get(each))}
        raised = points + self._rise(vector, layers) if points < HIGHEST_POINTS else points
        floor = min(points, LOWEST_POINTS)
        if raised > floor and self._may_lift and self._may_be_vouched_for(layers):
            return max(floor, raised + min(0, self._shift(vector, layers)))
        return raised

    def _rise(self, vector: Vector, layers: Mapping[str, Layer]) -> float:
        """A layer's reports are weakened by its own wanted mail, and yield to another layer's."""
        highest = 0.0
        for audience, layer in layers.items():
            if audience not in self._rises:
                self._rises[audience] = resemblance.rise([layer.reports], vector)
            rise = self._rises[audience]
            if rise > highest and not any(map(self._vouches, layers.keys() - {audience})):
                highest = rise
        return highest

    def _shift(self, vector: Vector, layers: Mapping[str, Layer]) -> float:
        """Add up the layers' weights. One that does not vouch for the message cannot lower it."""
        total = shift = 0.0
        for audience, layer in layers.items():
            if audience not in self._moves:
                self._moves[audience] = weights.shift([layer.table], vector)
            total += self._moves[audience]
            if total >= shift or self._vouches(audience):
                shift = total
        return shift

    @cached_property
    def _sender_is_known(self) -> bool:
        return self._snapshot.senders.know(self._profile.mail.author)

    def _may_be_vouched_for(self, layers: Mapping[str, Layer]) -> bool:
        return self._sender_is_known or any(map(self._vouches, filter(is_domain, layers)))

    def _vouches(self, audience: str) -> bool:
        if audience not in self._vouched:
            senders = self._snapshot.senders
            self._vouched[audience] = self._may_lift and senders.vouch(self._profile, audience)
        return self._vouched[audience]

    def _may_change(self, points: float) -> bool:
        """Whether any corrected copy could."""
        # Mail seldom looks like that of the other class, so these searches end early.
        may_rise = points <= LEARNED_SPAM_POINTS and self._search(True)
        return bool(may_rise or (points > LEARNED_HAM_POINTS and self._search(False)))

    def _search(self, spam: bool) -> list[CorrectionSummary]:
        if spam not in self._copies:
            self._copies[spam] = self._snapshot.copies[spam].of_mail(self._profile)
        return self._copies[spam]

    def _closeness(self, copy: CorrectionSummary) -> tuple[bool, bool, bool, float, int]:
        author, same_key = self._profile.mail.author, copy.key == self._profile.key
        same_sender = is_same_sender(copy.author, author)
        return same_key, copy.author == author, same_sender, copy.time, copy.id


def _moved(
    start: float, weighed: float, ceiling: float, copy: CorrectionSummary | None
) -> tuple[float, list[Reason]]:
    """The points after the weights and then the deciding copy, with a reason for each step."""
    points, reasons = weighed, []
    if weighed != start:
        reasons.append(Reason("LEARNED", weighed - start, "resembles corrected mail"))
    if copy and copy.spam and weighed < (least := min(LEARNED_SPAM_POINTS, ceiling)):
        points = least
        reasons.append(Reason("LEARNED_SPAM", points - weighed, "a copy was learned as spam"))
    elif copy and not copy.spam and weighed > LEARNED_HAM_POINTS:
        points = LEARNED_HAM_POINTS
        reasons.append(Reason("LEARNED_HAM", points - weighed, "a copy was learned as wanted"))
    return points, reasons
