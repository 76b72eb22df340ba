"""The corrections as scoring sees them: a snapshot of the store, applied to a model's score."""

from collections.abc import Sequence
from functools import lru_cache, partial

from spam_model.errors import PostsiftError
from spam_model.features import Features, Vector
from spam_model.identity import message_key
from spam_model.learning import weights
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.voices import EVERYONE, last_word, names_of
from spam_model.model import Model
from spam_model.reading.mail import Mail
from spam_model.reasons import GTUBE_POINTS, REJECT_POINTS, SPAM_POINTS, Reason, Score
from spam_model.state import State
from spam_model.state.ledger import ADMINISTRATOR, Entry

LEARNED_SPAM_POINTS = SPAM_POINTS + 1
LEARNED_HAM_POINTS = SPAM_POINTS - 1
# Corrections take no score past these. They are too few to be sure enough for a rejection, and
# a copy of a wanted message with another link in it is how phishing is made.
HIGHEST_POINTS = REJECT_POINTS - 1
LOWEST_POINTS = 1.0
LOADED_TABLES = 16  # of 1 MB each


class Memory:
    def __init__(self, state: State, model: Model) -> None:
        self._model = model
        with state.ledger() as ledger:
            self.revision: int | None = ledger.revision()
            """None once the store is known to be unreadable."""
            entries = ledger.entries()
            self._audiences = ledger.fitted(model.version)
        self._empty = not entries
        self._copies = {
            spam: NearCopies([entry for entry in entries if entry.spam == spam])
            for spam in (False, True)
        }
        # A method here would make a cycle, and keep each outdated snapshot until a collection.
        self._table = lru_cache(LOADED_TABLES)(partial(_load_table, state, model))

    def correct(
        self,
        score: Score,
        mail: Mail,
        features: Features,
        vector: Vector,
        users: Sequence[str | None],
    ) -> list[Score]:
        """The model's score as each user sees it."""
        if self._empty or score.points >= GTUBE_POINTS:
            return [score] * len(users)
        vector = weights.reduced(vector)
        floor = min(score.points, LOWEST_POINTS)
        highest = max(score.points, HIGHEST_POINTS)
        without_users = min(score.points + self._shift(vector, {ADMINISTRATOR}), highest)
        # Users can have a message tagged, but cannot raise one that is tagged already.
        ceiling = LEARNED_SPAM_POINTS if without_users < SPAM_POINTS else without_users
        shared = without_users + self._shift(vector, {EVERYONE})
        found: dict[bool, list[Entry]] = {}
        scores = []
        for names in map(names_of, users):
            weighed = max(floor, min(shared + self._shift(vector, names), ceiling))
            copies = self._find_copies(mail, features, weighed, found)
            word = last_word(copies, names) if copies else None
            scores.append(self._apply(score, weighed, max(floor, without_users), ceiling, word))
        return scores

    def _find_copies(
        self, mail: Mail, features: Features, points: float, found: dict[bool, list[Entry]]
    ) -> list[Entry]:
        """Best first, or none if none could change the score. `found` keeps each class's search."""

        def search(spam: bool) -> list[Entry]:
            if spam not in found:
                found[spam] = self._copies[spam].of_mail(mail, features)
            return found[spam]

        # Mail seldom looks like that of the other class, so these searches end early.
        may_rise = points <= LEARNED_SPAM_POINTS and search(True)
        if not (may_rise or (points > LEARNED_HAM_POINTS and search(False))):
            return []
        copies = search(True) + search(False)
        if len(copies) > 1:
            key = message_key(mail)
            copies.sort(key=lambda c: (c.key == key, c.sender == mail.sender, c.time), reverse=True)
        return copies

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

    def _shift(self, vector: Vector, audiences: set[str]) -> float:
        fitted = audiences & self._audiences
        try:
            return weights.shift(map(self._table, fitted), vector) if fitted else 0.0
        except PostsiftError:
            if self.revision is not None:
                raise
            return 0.0  # the fault has been reported, and the model alone is better than no score


def _load_table(state: State, model: Model, audience: str) -> weights.Table:
    with state.ledger() as ledger:
        return weights.unpack_table(ledger.table(model.version, audience))
