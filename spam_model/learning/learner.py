"""Record corrections and take them back.

Each call is one transaction: when it returns, its work is on disk.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

from spam_model.errors import PostsiftError
from spam_model.features.extraction import extract
from spam_model.identity import KEPT_BYTES, key_of, key_without_tag
from spam_model.learning import weights
from spam_model.learning.agreement import settle_audiences
from spam_model.learning.audiences import DEFAULT_QUORUM, EVERYONE, audiences_of, user_name
from spam_model.learning.near_copies import sketch
from spam_model.learning.reach import UNKNOWN_REST, Traits
from spam_model.learning.site_rules import NO_RULES, SiteRules
from spam_model.learning.tables import (
    KEPT_MODELS,
    damaged_tables,
    fit_missing,
    reading_of,
    stored_tables,
)
from spam_model.model.classifier import Model
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.reading.marks import unmarked
from spam_model.store.corrections import READ_BATCH_MESSAGES
from spam_model.store.folder import Store
from spam_model.store.ledger import ADMINISTRATOR, Entry, Ledger, Reading, pack_message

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
    keys: list[bytes]
    """Without the subject tag, and then with it if that makes another."""


class Learner:
    def __init__(self, state: Store, model: Model, rules: SiteRules = NO_RULES) -> None:
        self._state = state
        self._model = model
        self._trusted = set(map(user_name, rules.trusted_users))
        self._quorum = rules.quorum
        self._subject_tag = rules.subject_tag or ""
        self._tables_checked = False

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
        mail = unmarked(read_mail(raw), self._subject_tag)
        features = extract(mail)
        judgement = self._model.judge(features)
        cover, marks = Traits(mail, features).describe(spam)
        keys = self._keys(raw)
        entry = Entry(
            id=0,
            key=keys[0],
            user=name,
            trusted=name in self._trusted,
            audience=EVERYONE if name in self._trusted else name,
            spam=spam,
            mistake=False,  # `record` finds out
            time=time.time(),
            subject_tag=self._subject_tag,
            sender=mail.author,
            cover=cover,
            marks=marks,
            sketch=sketch(mail, features).tobytes(),
        )
        return Studied(entry, pack_message(raw), reading_of(self._model, judgement), keys)

    def record(self, batch: Sequence[Studied], *, fit: bool = True) -> list[Outcome]:
        """The other half. Without `fit`, the weights are left to a later `catch_up`."""
        with self._changing(fit=fit) as ledger:
            ledger.use_model(self._model.version, time.time(), KEPT_MODELS)
            # Read first, since each entry drops the tables that it changes.
            tables = {
                user: stored_tables(ledger, self._model, audiences_of(user))
                for user in {studied.entry.user for studied in batch}
            }
            outcomes = [self._enter(ledger, each, tables[each.entry.user]) for each in batch]
            for user in tables.keys() - {ADMINISTRATOR}:
                ledger.remove(ledger.entries_of(user, skip=MAX_USER_CORRECTIONS))
        return outcomes

    def forget(
        self, messages: Sequence[bytes], user: str | None = None, since: float = 0
    ) -> list[Outcome]:
        """Erase `user`'s corrections of these messages, or with no user anyone's."""
        keys = list(map(self._keys, messages))
        with self._changing() as ledger:
            counts = [ledger.remove(_chosen(ledger.entries_on(*own), user, since)) for own in keys]
        return [Outcome.FORGOTTEN if count else Outcome.UNKNOWN for count in counts]

    def forget_all(self, user: str | None = None, since: float = 0) -> int:
        """Erase `user`'s corrections since a time, or with no user anyone's. Returns how many."""
        with self._changing() as ledger:
            return ledger.remove(_chosen(ledger.entries(), user, since))

    def catch_up(self, *, expire: bool = True) -> None:
        """Erase what is past retention, and derive what the store lacks or holds damaged.

        It takes many short transactions, so that nobody waits for long.
        """
        with self._state.corrections.ledger() as ledger:
            migrated = not ledger.quorum()
            unsettled = migrated or self._quorum not in (None, ledger.quorum())
            unsettled = unsettled and bool(ledger.entries_after(0, 1))
            expired = expire and bool(_expired(ledger))
            damaged = [] if self._tables_checked else damaged_tables(ledger, self._model)
        while migrated and self._describe_some():
            pass
        if unsettled or expired or damaged:
            with self._changing(fit=False, expire=expire) as ledger:
                for audience in damaged:
                    ledger.drop_tables(audience)
        self._tables_checked = True
        with self._state.corrections.ledger() as ledger:
            unfitted = ledger.unfitted(self._model.version)
        for audience in unfitted:
            with self._state.corrections.ledger(write=True) as ledger:
                fit_missing(ledger, self._model, [audience])

    def _keys(self, raw: bytes) -> list[bytes]:
        key = key_of(raw)
        untagged = key_without_tag(raw, self._subject_tag) if self._subject_tag else key
        return [key] if untagged == key else [untagged, key]

    def _describe_some(self) -> bool:
        """False once no message is left that a migration wants read again."""
        with self._state.corrections.ledger(write=True) as ledger:
            entries = ledger.undescribed(READ_BATCH_MESSAGES)
            for entry in entries:
                tagged = entry._replace(subject_tag=self._subject_tag)
                ledger.describe(_described_again(tagged, ledger.message(entry.id)))
        return bool(entries)

    @contextmanager
    def _changing(self, *, fit: bool = True, expire: bool = True) -> Iterator[Ledger]:
        """A transaction that ends by settling the audiences and fitting the tables it changed."""
        with self._state.corrections.ledger(write=True) as ledger:
            yield ledger
            if expire:
                ledger.remove(_expired(ledger))
            # After a migration, that waits until `catch_up` has described every message.
            if ledger.quorum() or not ledger.undescribed(1):
                settle_audiences(ledger, self._quorum or ledger.quorum() or DEFAULT_QUORUM)
            if ADMINISTRATOR in ledger.changed:
                ledger.drop_tables(EVERYONE)  # it is fitted on top of the administrator's
            if fit:
                fit_missing(ledger, self._model, ledger.changed)

    def _enter(self, ledger: Ledger, studied: Studied, tables: list[weights.Table]) -> Outcome:
        entry, packed, reading, keys = studied
        earlier = [other for other in ledger.entries_on(*keys) if other.user == entry.user]
        if {(other.spam, other.trusted) for other in earlier} == {(entry.spam, entry.trusted)}:
            return Outcome.KNOWN
        ledger.remove(earlier)
        # Taking back a slip shows no mistake of the filter's, though the slip has moved the score.
        moved = 0 if earlier else weights.shift(tables, weights.unpack_vector(reading.vector))
        # Weights lower the score only for known senders, and this one is taken to be new.
        points = reading.points + max(0, moved)
        entry = entry._replace(mistake=(points >= SPAM_POINTS) != entry.spam)
        ledger.add_reading(ledger.add(entry, packed), self._model.version, reading)
        return Outcome.REVERSED if earlier else Outcome.LEARNED


def _described_again(entry: Entry, raw: bytes) -> Entry:
    """The entry as today's reader sees its stored message."""
    if not raw:
        return entry  # damaged
    mail = unmarked(read_mail(raw), entry.subject_tag)
    features = extract(mail)
    cover, marks = Traits(mail, features).describe(entry.spam)
    entry = entry._replace(sender=mail.author, cover=cover, marks=marks)
    if len(raw) < KEPT_BYTES:
        return entry._replace(sketch=sketch(mail, features).tobytes())
    # The sketch was made of the whole message, and so knows more than this copy.
    return entry if entry.spam else entry._replace(marks=f"{marks}\n{UNKNOWN_REST}")


def _chosen(entries: Iterable[Entry], user: str | None, since: float) -> list[Entry]:
    name = None if user is None else user_name(user)
    return [entry for entry in entries if name in (None, entry.user) and entry.time >= since]


def _expired(ledger: Ledger) -> list[Entry]:
    return ledger.entries_before(time.time() - RETENTION_DAYS * 24 * 3600)
