"""Record corrections and take them back.

Each call is one transaction: when it returns, its work is on disk.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

from spam_model.errors import PostsiftError
from spam_model.identity import message_key
from spam_model.judging import judge_mail
from spam_model.learning import weights
from spam_model.learning.near_copies import NearCopies, sketch
from spam_model.learning.tables import (
    KEPT_MODELS,
    SHARED_LAYERS,
    fit_missing,
    reading_of,
    stored_tables,
)
from spam_model.learning.voices import EVERYONE, seconder, user_name
from spam_model.model import Model
from spam_model.reading import read_mail
from spam_model.reasons import SPAM_POINTS
from spam_model.state import State
from spam_model.state.ledger import ADMINISTRATOR, Entry, Ledger, Reading, pack_message

RETENTION_DAYS = 365
MAX_USER_CORRECTIONS = 5_000  # beyond this, a user's oldest go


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


class Studied(NamedTuple):
    entry: Entry
    packed: bytes
    reading: Reading


class Learner:
    def __init__(self, state: State, model: Model, trusted: Collection[str] = ()) -> None:
        self._state = state
        self._model = model
        self._trusted = set(map(user_name, trusted))

    def learn(
        self, messages: Sequence[bytes], label: Label, user: str | None = None
    ) -> list[Outcome]:
        """Record `user`'s word on each message, or with no user the administrator's."""
        if label is Label.FORGET:
            return self.forget(messages, user)
        return self.record([self.study(raw, label is Label.SPAM, user) for raw in messages])

    def study(self, raw: bytes, spam: bool, user: str | None) -> Studied:
        """The slow half of `learn`. It needs no store, so several processes may share it."""
        if not raw or raw.isspace():
            raise PostsiftError("the message is empty: there is nothing to learn")
        name = ADMINISTRATOR if user is None else user_name(user)
        mail = read_mail(raw)
        features, judgement = judge_mail(self._model, mail)
        entry = Entry(
            id=0,
            key=message_key(mail),
            user=name,
            trusted=name in self._trusted,
            audience=EVERYONE if name in self._trusted else name,
            spam=spam,
            mistake=False,  # `record` finds out
            time=time.time(),
            sender=mail.sender,
            sketch=sketch(mail, features).tobytes(),
        )
        return Studied(entry, pack_message(raw), reading_of(self._model, judgement))

    def record(self, batch: Sequence[Studied], *, fit: bool = True) -> list[Outcome]:
        """The other half. Without `fit`, the weights are left to a later `catch_up`."""
        with self._changing(fit=fit) as ledger:
            ledger.use_model(self._model.version, time.time(), KEPT_MODELS)
            # Read first, since each entry drops the tables that it changes.
            tables = {
                user: stored_tables(ledger, self._model, {*SHARED_LAYERS, user})
                for user in {studied.entry.user for studied in batch}
            }
            outcomes = [self._enter(ledger, each, tables[each.entry.user]) for each in batch]
            for user in tables.keys() - {ADMINISTRATOR}:
                ledger.remove(ledger.entries_of(user, skip=MAX_USER_CORRECTIONS))
                _find_seconders(ledger, ledger.entries_of(user, limit=len(batch)))
        return outcomes

    def forget(
        self, messages: Sequence[bytes], user: str | None = None, since: float = 0
    ) -> list[Outcome]:
        """Erase `user`'s corrections of these messages, or with no user anyone's."""
        keys = [message_key(read_mail(raw)) for raw in messages]
        with self._changing() as ledger:
            counts = [ledger.remove(_chosen(ledger.entries_on(key), user, since)) for key in keys]
        return [Outcome.FORGOTTEN if count else Outcome.UNKNOWN for count in counts]

    def forget_all(self, user: str | None = None, since: float = 0) -> int:
        """Erase `user`'s corrections since a time, or with no user anyone's. Returns how many."""
        with self._changing() as ledger:
            return ledger.remove(_chosen(ledger.entries(), user, since))

    def catch_up(self) -> None:
        """Erase what is past retention, and fit the weights that this model lacks."""
        with self._state.ledger() as ledger:
            due = ledger.unfitted(self._model.version) | {e.audience for e in _expired(ledger)}
        for audience in due:  # a transaction each, so that nobody waits for long
            with self._changing(audience):
                pass

    @contextmanager
    def _changing(self, *audiences: str, fit: bool = True) -> Iterator[Ledger]:
        """A transaction that ends by fitting the tables that it changed, and `audiences`."""
        with self._state.ledger(write=True) as ledger:
            yield ledger
            ledger.remove(_expired(ledger))
            _find_seconders(ledger, ledger.no_longer_seconded())
            if ADMINISTRATOR in ledger.changed:
                ledger.drop_tables(EVERYONE)  # it is fitted on top of the administrator's
            if fit:
                fit_missing(ledger, self._model, ledger.changed.union(audiences))

    def _enter(self, ledger: Ledger, studied: Studied, tables: list[weights.Table]) -> Outcome:
        entry, packed, reading = studied
        earlier = [other for other in ledger.entries_on(entry.key) if other.user == entry.user]
        if earlier and (earlier[0].spam, earlier[0].trusted) == (entry.spam, entry.trusted):
            return Outcome.KNOWN
        ledger.remove(earlier)
        # Taking back a slip shows no mistake of the filter's, though the slip has moved the score.
        moved = 0 if earlier else weights.shift(tables, weights.unpack_vector(reading.vector))
        entry = entry._replace(mistake=(reading.points + moved >= SPAM_POINTS) != entry.spam)
        ledger.add_reading(ledger.add(entry, packed), self._model.version, reading)
        return Outcome.REVERSED if earlier else Outcome.LEARNED


def _find_seconders(ledger: Ledger, entries: Sequence[Entry]) -> None:
    """Make a user's correction everyone's if another user made it before, and else the user's."""
    entries = [entry for entry in entries if not entry.trusted]
    if entries:
        index = NearCopies(ledger.entries())
        for entry in entries:
            second = seconder(entry, [copy for copy in index.of_entry(entry) if copy.id < entry.id])
            ledger.set_audience(entry, EVERYONE if second else entry.user, second)


def _chosen(entries: Iterable[Entry], user: str | None, since: float) -> list[Entry]:
    name = None if user is None else user_name(user)
    return [entry for entry in entries if name in (None, entry.user) and entry.time >= since]


def _expired(ledger: Ledger) -> list[Entry]:
    return ledger.entries_before(time.time() - RETENTION_DAYS * 24 * 3600)
