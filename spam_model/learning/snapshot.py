"""The corrections as scoring sees them: a snapshot of the store, applied to a model's score.

A snapshot holds all that scoring needs, so no message ever waits for the store.
"""

import logging
from collections.abc import Sequence

from spam_model.features.extraction import Vector
from spam_model.findings import Findings, fails_authentication
from spam_model.learning import weights
from spam_model.learning.audiences import DEFAULT_QUORUM, LastWords, audiences_of
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.reach import Traits, WantedSenders, is_same_sender
from spam_model.learning.tables import SITE_LAYERS
from spam_model.model.classifier import Model
from spam_model.model.score import GTUBE_POINTS, REJECT_POINTS, SPAM_POINTS, Reason, Score
from spam_model.store.folder import Store
from spam_model.store.ledger import ADMINISTRATOR, Entry, Ledger

LEARNED_SPAM_POINTS = SPAM_POINTS + 1
LEARNED_HAM_POINTS = SPAM_POINTS - 1
# Corrections take no score past these. They are too few to be sure enough for a rejection, and
# a sender that nobody has verified may be forged.
HIGHEST_POINTS = REJECT_POINTS - 1
LOWEST_POINTS = 1.0

log = logging.getLogger(__name__)


class Snapshot:
    def __init__(self, state: Store, model: Model, last: "Snapshot | None" = None) -> None:
        """Tables that have not changed come from `last`."""
        self._model = model
        self._tables: dict[str, weights.Table] = {}
        with state.corrections.ledger() as ledger:
            self.revision: int | None = ledger.revision()
            """None once the store is known to be unreadable."""
            self._quorum = ledger.quorum() or DEFAULT_QUORUM
            entries = ledger.entries()[::-1]
            self._checksums = ledger.fitted(model.version)
            self._load_tables(ledger, last)
        self._empty = not entries
        self._senders = WantedSenders(entries)
        self._copies = {
            spam: NearCopies([entry for entry in entries if entry.spam == spam])
            for spam in (False, True)
        }

    def _load_tables(self, ledger: Ledger, last: "Snapshot | None") -> None:
        for audience, checksum in self._checksums.items():
            if last and audience in last._tables and last._checksums[audience] == checksum:
                self._tables[audience] = last._tables[audience]
            elif packed := ledger.table(self._model.version, audience):
                self._tables[audience] = weights.unpack_table(packed, audience in SITE_LAYERS)
            elif packed is None:
                log.warning(
                    "a table of learned weights in the store is damaged, and is left out. "
                    "The daemon or the next `postsift learn` fits it again."
                )

    def correct(
        self,
        score: Score,
        traits: Traits,
        vector: Vector,
        users: Sequence[str | None],
        findings: Findings,
        quorum: int | None,
    ) -> list[Score]:
        """The model's score as each user sees it. With no `quorum`, the store's is used."""
        if self._empty or score.points >= GTUBE_POINTS:
            return [score] * len(users)
        may_lift = not (findings and fails_authentication(findings))
        vector = weights.reduced(vector)
        floor = min(score.points, LOWEST_POINTS)
        moves: dict[str, float] = {}
        vouched: dict[str, bool] = {}

        def weigh(audiences: Sequence[str]) -> float:
            """Add up the layers. One that does not vouch for the message can only raise it."""
            total = points = score.points
            for audience in filter(self._tables.__contains__, audiences):
                if audience not in moves:
                    moves[audience] = weights.shift([self._tables[audience]], vector)
                total += moves[audience]
                if total < points and points > floor and audience not in vouched:
                    vouched[audience] = may_lift and self._senders.vouch(traits, audience)
                if total >= points or vouched.get(audience):
                    points = total
            return max(points, floor)

        without_users = min(weigh([ADMINISTRATOR]), max(score.points, HIGHEST_POINTS))
        # Users can have a message tagged, but cannot raise one that is tagged already.
        ceiling = LEARNED_SPAM_POINTS if without_users < SPAM_POINTS else without_users
        found = _Copies(self._copies, traits, may_lift, quorum or self._quorum)
        scores = []
        for audiences in map(audiences_of, users):
            weighed = min(weigh(audiences), ceiling)
            word = found.last_word(audiences, weighed)
            scores.append(self._apply(score, weighed, without_users, ceiling, word))
        return scores

    def why_not_lifted(self, traits: Traits, findings: Findings) -> list[Reason]:
        """For spam from a sender whose mail has been learned as wanted."""
        if not self._senders.know(traits.mail.author):
            return []
        why = "it fails authentication" if fails_authentication(findings) else ""
        if not why and (places := self._senders.new_places(traits)):
            why = f"it leads somewhere new: {', '.join(sorted(places)[:3])}"
        return (
            [Reason("LEARNED", 0.0, f"this sender's wanted mail is no help: {why}")] if why else []
        )

    def _apply(
        self, score: Score, weighed: float, without_users: float, ceiling: float, word: Entry | None
    ) -> Score:
        points = weighed
        reasons = score.reasons.copy()
        if weighed != score.points:
            reasons.append(Reason("LEARNED", weighed - score.points, "resembles corrected mail"))
        if word and word.spam and weighed < (least := min(LEARNED_SPAM_POINTS, ceiling)):
            points = least
            reasons.append(Reason("LEARNED_SPAM", points - weighed, "a copy was learned as spam"))
        elif word and not word.spam and weighed > LEARNED_HAM_POINTS:
            points = LEARNED_HAM_POINTS
            reasons.append(Reason("LEARNED_HAM", points - weighed, "a copy was learned as wanted"))
        if points == score.points:
            return score
        decreed = word is not None and word.user == ADMINISTRATOR
        may_reject = score.may_reject and (decreed or points <= without_users)
        scale = self._model.scale
        return Score(points, scale.probability(scale.logit(points)), reasons, may_reject)


class _Copies:
    """The corrections on one message and its near copies, searched for only as far as needed."""

    def __init__(
        self, indexes: dict[bool, NearCopies], traits: Traits, may_lift: bool, quorum: int
    ) -> None:
        self._indexes = indexes
        self._traits = traits
        self._quorum = quorum
        self._found: dict[bool, list[Entry]] = {} if may_lift else {False: []}
        self._words: LastWords | None = None

    def last_word(self, audiences: Sequence[str], points: float) -> Entry | None:
        """The correction that decides for a recipient, or None if none could change `points`."""
        # Mail seldom looks like that of the other class, so these searches end early.
        may_rise = points <= LEARNED_SPAM_POINTS and self._search(True)
        if not (may_rise or (points > LEARNED_HAM_POINTS and self._search(False))):
            return None
        if self._words is None:
            copies = sorted(self._search(True) + self._search(False), key=self._closeness)
            self._words = LastWords(copies[::-1], self._quorum)
        return self._words.for_recipient(audiences)

    def _search(self, spam: bool) -> list[Entry]:
        if spam not in self._found:
            self._found[spam] = self._indexes[spam].of_mail(self._traits)
        return self._found[spam]

    def _closeness(self, copy: Entry) -> tuple[bool, bool, bool, float]:
        sender = self._traits.mail.author
        same_key = copy.key == self._traits.key
        return same_key, copy.sender == sender, is_same_sender(copy.sender, sender), copy.time
