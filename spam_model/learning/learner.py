"""Record corrections, take them back, and keep a model's learned weights in step with them.

Each call is one transaction: when it returns, its work is on disk. Steps belong to the model
whose mistakes they mend, so another model takes its own from the stored messages.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from spam_model.errors import PostsiftError
from spam_model.features import Vector, extract
from spam_model.identity import message_key
from spam_model.learning import weights
from spam_model.learning.near_copies import NearCopies, sketch
from spam_model.learning.sums import Sums
from spam_model.learning.voices import EVERYONE, seconder, user_name
from spam_model.model import Model
from spam_model.reading import read_mail
from spam_model.state import State
from spam_model.state.ledger import ADMINISTRATOR, Entry, Ledger, Step

RETENTION_DAYS = 365
MAX_USER_CORRECTIONS = 5_000  # beyond this, a user's oldest go
REFIT_CORRECTIONS = 2_000  # the newest, from which a new model takes its steps
FITTED_MODELS = 3


class Label(Enum):
    SPAM = "spam"
    HAM = "ham"
    FORGET = "forget"


class Outcome(Enum):
    LEARNED = "learned"
    REVERSED = "relearned"
    KNOWN = "already learned"
    FORGOTTEN = "forgotten"
    UNKNOWN = "not learned before"

    @property
    def changed(self) -> bool:
        return self not in (Outcome.KNOWN, Outcome.UNKNOWN)


class _Lesson(NamedTuple):
    """What learning needs of a message. It is worked out before the store is locked."""

    key: bytes
    sender: str
    sketch: bytes
    vector: Vector
    points: float


class Learner:
    def __init__(self, state: State, model: Model, trusted: Collection[str] = ()) -> None:
        self._state = state
        self._model = model
        self._trusted = set(map(user_name, trusted))

    def learn(
        self, messages: Sequence[bytes], label: Label, user: str | None = None
    ) -> list[Outcome]:
        """Record `user`'s word on each message, or with no user the administrator's."""
        if not all(raw and not raw.isspace() for raw in messages):
            raise PostsiftError("the message is empty: there is nothing to learn")
        if label is Label.FORGET:
            return self.forget(messages, user)
        name = ADMINISTRATOR if user is None else user_name(user)
        spam, trusted = label is Label.SPAM, name in self._trusted
        lessons = [self._study(raw) for raw in messages]
        with self._changing({lesson.key: lesson for lesson in lessons}) as (ledger, sums):
            outcomes = []
            for raw, (key, sender, hashes, *_) in zip(messages, lessons, strict=True):
                entry = Entry(0, key, name, trusted, spam, time.time(), sender, hashes)
                outcomes.append(_record(ledger, sums, entry, raw))
            if name != ADMINISTRATOR:
                sums.erase(ledger.entries_beyond(name, MAX_USER_CORRECTIONS))
        return outcomes

    def forget(
        self, messages: Sequence[bytes], user: str | None = None, since: float = 0
    ) -> list[Outcome]:
        """Erase `user`'s corrections of these messages, or with no user anyone's."""
        keys = [message_key(read_mail(raw)) for raw in messages]
        with self._changing({}) as (ledger, sums):
            counts = [sums.erase(_chosen(ledger.entries_on(key), user, since)) for key in keys]
        return [Outcome.FORGOTTEN if count else Outcome.UNKNOWN for count in counts]

    def forget_all(self, user: str | None = None, since: float = 0) -> int:
        """Erase `user`'s corrections since a time, or with no user anyone's. Returns how many."""
        with self._changing({}) as (ledger, sums):
            return sums.erase(_chosen(ledger.entries(), user, since))

    def catch_up(self) -> None:
        """Fit the model to corrections that it has not seen, and erase those past retention."""
        with self._state.ledger() as ledger:
            due = self._unseen(ledger) or _expired(ledger)
        if due:
            with self._changing({}):
                pass

    @contextmanager
    def _changing(self, lessons: Mapping[bytes, _Lesson]) -> Iterator[tuple[Ledger, Sums]]:
        """A transaction that ends with the weights in step with the corrections."""
        with self._state.ledger(write=True) as ledger:
            sums = Sums(ledger)
            yield ledger, sums
            sums.erase(_expired(ledger))
            # Entered anew, such a correction is weighed again without the support it had.
            for entry in ledger.seconders() if sums.erased else ():
                raw = ledger.message(entry.id)
                sums.erase([entry])
                ledger.add(entry, raw)
            self._fit(ledger, sums, lessons)
            sums.save()

    def _fit(self, ledger: Ledger, sums: Sums, lessons: Mapping[bytes, _Lesson]) -> None:
        version = self._model.version
        unseen = self._unseen(ledger)
        if unseen:
            sums.save()  # before the sums of a model that is out of use are dropped
            ledger.set_reached(version, unseen[-1].id, time.time(), FITTED_MODELS)
        index = cache(lambda: NearCopies(ledger.entries()))
        for entry in unseen:
            lesson = lessons.get(entry.key) or self._study(ledger.message(entry.id))
            audience, second = entry.user, None
            if entry.trusted:
                audience = EVERYONE
            elif entry.user != ADMINISTRATOR:
                copies = index().find(np.frombuffer(entry.sketch, "<u4"))
                second = seconder(entry, [copy for copy in copies if copy.id < entry.id])
                audience = EVERYONE if second else entry.user
            seen = {ADMINISTRATOR} | ({EVERYONE, audience} if entry.user else set())
            shift = sum(weights.points(sums.table(version, name), lesson.vector) for name in seen)
            if step := weights.step(lesson.vector, entry.spam, lesson.points + shift):
                sums.add(Step(entry.id, version, audience, second.id if second else None, step))

    def _unseen(self, ledger: Ledger) -> list[Entry]:
        return ledger.unseen_by(self._model.version, REFIT_CORRECTIONS)

    def _study(self, raw: bytes) -> _Lesson:
        mail = read_mail(raw)
        features = extract(mail)
        judgement = self._model.judge(features)
        return _Lesson(
            message_key(mail),
            mail.sender,
            sketch(mail, features).tobytes(),
            judgement.vector,
            self._model.scale.points(judgement.logit),
        )


def _record(ledger: Ledger, sums: Sums, entry: Entry, raw: bytes) -> Outcome:
    earlier = [other for other in ledger.entries_on(entry.key) if other.user == entry.user]
    if earlier and (earlier[0].spam, earlier[0].trusted) == (entry.spam, entry.trusted):
        return Outcome.KNOWN
    sums.erase(earlier)
    ledger.add(entry, raw)
    return Outcome.REVERSED if earlier else Outcome.LEARNED


def _chosen(entries: Iterable[Entry], user: str | None, since: float) -> list[Entry]:
    name = None if user is None else user_name(user)
    return [entry for entry in entries if name in (None, entry.user) and entry.time >= since]


def _expired(ledger: Ledger) -> list[Entry]:
    return ledger.entries_before(time.time() - RETENTION_DAYS * 24 * 3600)
