"""The corrections as scoring sees them: a snapshot of the store, applied to a model's score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from spam_model.features import Features, Vector
from spam_model.identity import message_key
from spam_model.learning import weights
from spam_model.learning.near_copies import NearCopies, sketch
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
        self._state = state
        self._model = model
        with state.ledger() as ledger:
            self.revision = ledger.revision()
            entries = ledger.entries()
            self._audiences = ledger.fitted(model.version)
        self._copies = NearCopies(entries) if entries else None
        self._table = lru_cache(LOADED_TABLES)(self._load_table)

    def correct(
        self,
        score: Score,
        mail: Mail,
        features: Features,
        vector: Vector,
        users: Sequence[str | None],
    ) -> list[Score]:
        """The model's score as each user sees it."""
        if self._copies is None or score.points >= GTUBE_POINTS:
            return [score] * len(users)
        copies = self._copies.find(sketch(mail, features))
        if len(copies) > 1:
            key = message_key(mail)
            copies.sort(key=lambda c: (c.key == key, c.sender == mail.sender, c.time), reverse=True)
        vector = weights.reduced(vector)
        by_administrator = self._shift(vector, {ADMINISTRATOR})
        by_everyone = self._shift(vector, {EVERYONE})
        return [
            self._apply(
                score,
                by_administrator,
                by_everyone + self._shift(vector, names),
                last_word(copies, names),
            )
            for names in map(names_of, users)
        ]

    def _apply(
        self, score: Score, by_administrator: float, by_users: float, word: Entry | None
    ) -> Score:
        floor = min(score.points, LOWEST_POINTS)
        without_users = min(score.points + by_administrator, max(score.points, HIGHEST_POINTS))
        # Users can have a message tagged, but cannot raise one that is tagged already.
        ceiling = LEARNED_SPAM_POINTS if without_users < SPAM_POINTS else without_users
        points = weighed = max(floor, min(without_users + by_users, ceiling))
        reasons = [Reason("LEARNED", weighed - score.points, "resembles corrected mail")]
        if word and word.spam:
            points = max(weighed, min(LEARNED_SPAM_POINTS, ceiling))
            reasons.append(Reason("LEARNED_SPAM", points - weighed, "a copy was learned as spam"))
        elif word:
            points = min(weighed, LEARNED_HAM_POINTS)
            reasons.append(Reason("LEARNED_HAM", points - weighed, "a copy was learned as wanted"))
        if points == score.points:
            return score
        decreed = word is not None and word.user == ADMINISTRATOR
        return replace(
            score,
            points=points,
            probability=self._model.scale.probability(self._model.scale.logit(points)),
            reasons=[*score.reasons, *(reason for reason in reasons if reason.points)],
            may_reject=score.may_reject and (decreed or points <= max(floor, without_users)),
        )

    def _shift(self, vector: Vector, audiences: set[str]) -> float:
        tables = map(self._table, audiences & self._audiences)
        return sum(weights.shift(table, vector) for table in tables)

    def _load_table(self, audience: str) -> weights.Table:
        with self._state.ledger() as ledger:
            return weights.unpack_table(ledger.table(self._model.version, audience))
