"""Record corrections and take them back.

Each call is one unit of work: when it returns, that work is safe in the store. Each first takes in
the backlog that `postpone` has left, so corrections keep their order.
"""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from typing import NamedTuple

from spam_model.errors import PostsiftError
from spam_model.features.extraction import extract
from spam_model.findings import Findings
from spam_model.identity import KEPT_BYTES, key_of, key_without_tag
from spam_model.learning import resemblance, weights
from spam_model.learning.agreement import settle_audiences
from spam_model.learning.audiences import (
    DEFAULT_QUORUM,
    EVERYONE,
    Domain,
    audiences_of_teacher,
    teacher_name,
    user_name,
)
from spam_model.learning.origins import origin_of, read_headers
from spam_model.learning.reach import UNKNOWN_REST, MailProfile
from spam_model.learning.site_config import NO_CONFIG, SiteConfig
from spam_model.learning.sketches import sketch
from spam_model.learning.tables import KEPT_MODELS, Layer, fit_missing, scored_vector, stored_layers
from spam_model.model.classifier import Model
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import kept_enclosed, read_kept, read_mail
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked
from spam_model.store.backlog import Waiting
from spam_model.store.change_log import Position
from spam_model.store.corrections import READ_BATCH_MESSAGES
from spam_model.store.folder import Store
from spam_model.store.rows import (
    ADMINISTRATOR,
    CorrectedMessage,
    CorrectionSummary,
    ScoredVector,
    pack_message,
)
from spam_model.store.unit_of_work import UnitOfWork

RETENTION_DAYS = 365
MAX_USER_CORRECTIONS = 5_000  # beyond this, a user's or a domain's oldest go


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


class Word(NamedTuple):
    """What a user has said of a message, and when."""

    raw: bytes
    label: Label
    user: str
    time: float


class PreparedCorrection(NamedTuple):
    """One whose message has been read and scored, and that is ready to be stored."""

    summary: CorrectionSummary
    packed_message: bytes
    findings: Findings
    scored: ScoredVector
    keys: list[bytes]
    """Without the subject tag, and then with it if that makes another."""


class Learner:
    def __init__(
        self, store: Store, model: Model, config: SiteConfig = NO_CONFIG, checks_tables: bool = True
    ) -> None:
        """With `checks_tables`, the first `catch_up` reads each table to look for damage."""
        self._store = store
        self._corrections = store.corrections
        self._model = model
        self._config = config
        # An entry such as "@example.org" names nobody, but must not keep a daemon from starting.
        self._trusted = {user_name(each) for each in config.trusted_users if each[:1] != "@"}
        self._subject_tag = config.subject_tag or ""
        self._checks_tables = checks_tables
        self._fitted_at: Position | None = None
        """Where the store stood when `catch_up` last began and then finished."""

    def learn(
        self, messages: Sequence[bytes], label: Label, user: str | Domain | None = None
    ) -> list[Outcome]:
        """Record `user`'s word on each message, or with no user the administrator's."""
        if label is Label.FORGET:
            return self.forget(messages, user)
        return self.record([self.prepare(raw, label is Label.SPAM, user) for raw in messages])

    def prepare(
        self, raw: bytes, spam: bool, user: str | Domain | None, mail: Mail | None = None
    ) -> PreparedCorrection:
        """The slow half of `learn`. It needs no store, so several processes may share it.

        `mail` is what `read_mail` gave for `raw`, if it has been read already.
        """
        _refuse_empty(raw)
        name = teacher_name(user)
        mail, findings = self._config.examine(read_mail(raw) if mail is None else mail)
        features = extract(mail, findings)
        cover, marks = MailProfile(mail, features).describe(spam)
        keys = self._keys(raw)
        summary = CorrectionSummary(
            id=0,
            key=keys[0],
            user=name,
            trusted=name in self._trusted,
            audience=EVERYONE if name in self._trusted else name,
            spam=spam,
            mistake=False,  # `record` finds out
            time=time.time(),
            subject_tag=self._subject_tag,
            author=mail.author,
            cover=cover,
            marks=marks,
            sketch=sketch(mail, features).tobytes(),
            origin=origin_of(mail, findings).pack(),
        )
        scored = scored_vector(self._model, features)
        packed = pack_message(raw, kept_enclosed(raw, mail))
        return PreparedCorrection(summary, packed, findings, scored, keys)

    def record(self, batch: Sequence[PreparedCorrection], *, fit: bool = True) -> list[Outcome]:
        """The other half. Without `fit`, the weights are left to a later `catch_up`."""
        with self._changing(fit=fit) as work:
            for summary in (each.summary for each in batch if each.summary.user != ADMINISTRATOR):
                self._store.note_word(summary.user, summary.key, summary.time)
            return self._add_all(work, batch)

    def postpone(self, raw: bytes, spam: bool, user: str, seconds: float) -> bool | None:
        """Put a correction in the backlog, if the user's last one waits there or is that recent.

        Returns whether it is news, or None if nothing was done.
        """
        _refuse_empty(raw)
        name, keys, now = user_name(user), self._keys(raw), time.time()
        with self._corrections.unit_of_work() as work:
            if not work.backlog.has(name):
                last = work.newest_by(name)
                if not last or abs(now - last.time) >= seconds:
                    return None
            words = {each.spam for each in work.with_keys(keys) if each.user == name}
            if (word := work.backlog.last_word(name, keys[0])) is not None:
                words = {word}
            work.backlog.add(keys[0], Waiting(name, spam, now, raw))
        return words != {spam}

    def take_backlog(self, pause: float = 0, patience: float = 0) -> None:
        """If nothing has joined it for `pause` seconds, or some has waited for `patience`."""
        if span := self._corrections.backlog_span():
            waited, paused = (abs(time.time() - each) for each in span)
            if paused >= pause or waited >= patience:
                with self._changing():
                    pass

    def forget(
        self, messages: Sequence[bytes], user: str | Domain | None = None, since: float = 0
    ) -> list[Outcome]:
        """Erase `user`'s corrections of these messages, or with no user anyone's."""
        keys = list(map(self._keys, messages))
        with self._changing() as work:
            for own in keys if user else ():
                self._store.note_word(teacher_name(user), own[0], time.time())
            counts = [work.remove(_chosen(work.with_keys(own), user, since)) for own in keys]
        return [Outcome.FORGOTTEN if count else Outcome.UNKNOWN for count in counts]

    def forget_all(self, user: str | Domain | None = None, since: float = 0) -> int:
        """Erase `user`'s corrections since a time, or with no user anyone's. Returns how many."""
        with self._changing() as work:
            made = work.everything() if user is None else work.made_by(teacher_name(user))
            return work.remove(_chosen(made, user, since))

    def forget_chosen(self, ids: Collection[int]) -> int:
        """Erase the corrections with these ids. Returns how many there were."""
        with self._changing() as work:
            return work.remove(work.with_ids(ids))

    def is_news(self, raw: bytes, label: Label, user: str) -> bool:
        """Whether this word of a user's would change anything. It raises as `learn` would."""
        if label is not Label.FORGET:
            _refuse_empty(raw)
        name = user_name(user)
        known = _chosen(self._corrections.with_keys(self._keys(raw)), name, 0)
        words = {Label.SPAM if each.spam else Label.HAM for each in known} or {Label.FORGET}
        return words != {label}

    def take(self, words: Sequence[Word]) -> None:
        """Users' words that have waited, in order. Each yields to a later one of that user."""
        prepared = [
            None
            if label is Label.FORGET
            else self._prepared_at(made, raw, label is Label.SPAM, user)
            for raw, label, user, made in words
        ]
        with self._changing(expire=False) as work:
            due: list[PreparedCorrection] = []
            for (raw, _, user, made), correction in zip(words, prepared, strict=True):
                keys = self._keys(raw)
                if not self._store.note_word(user_name(user), keys[0], made):
                    continue
                if correction:
                    due.append(correction)
                else:
                    self._add_all(work, due)
                    due = []
                    work.remove(_chosen(work.with_keys(keys), user, 0))
            self._add_all(work, due)

    def catch_up(
        self, *, expire: bool = True, only: Collection[str] | None = None, seconds: float = math.inf
    ) -> bool:
        """Erase what is past retention, and derive what the store lacks or holds damaged.

        It takes many short units of work, so that nobody waits for long, and returns whether it
        has left some after `seconds`. While another server is at it, it leaves all to that one.
        `only` are the audiences whose tables it looks at.
        """
        corrections, version = self._corrections, self._model.version
        give_up, quorum = time.monotonic() + seconds, corrections.quorum()
        unsettled = not quorum or self._config.quorum not in (None, quorum)
        unsettled = unsettled and corrections.any_before(math.inf)
        expired = expire and corrections.any_before(_oldest_kept())
        damaged = corrections.with_damaged_tables(version, only) if self._checks_tables else []
        with corrections.log() as log:
            position, is_due = log.position, unsettled or expired or damaged
        if is_due or (position != self._fitted_at and corrections.unfitted(version, only)):
            with self._store.turn("fit") as is_ours:
                if not is_ours:
                    return False
                while not quorum and (self._describe_some() or self._find_some_origins()):
                    pass
                if is_due:
                    with self._changing(fit=False, expire=expire) as work:
                        for audience in damaged:
                            work.drop_tables(audience)
                self._checks_tables = False
                for audience in corrections.unfitted(version, None if is_due else only):
                    if time.monotonic() > give_up:
                        return True
                    with corrections.unit_of_work() as work:
                        fit_missing(work, self._model, [audience])
        if only is None:
            self._fitted_at, self._checks_tables = position, False
        return False

    def _prepared_at(self, made: float, raw: bytes, spam: bool, user: str) -> PreparedCorrection:
        prepared = self.prepare(raw, spam, user)
        return prepared._replace(summary=prepared.summary._replace(time=made))

    def _keys(self, raw: bytes) -> list[bytes]:
        key = key_of(raw)
        untagged = key_without_tag(raw, self._subject_tag) if self._subject_tag else key
        return [key] if untagged == key else [untagged, key]

    def _describe_some(self) -> bool:
        """False once no message is left that a migration wants read again."""
        with self._corrections.unit_of_work() as work:
            batch = work.undescribed(READ_BATCH_MESSAGES)
            for correction in batch:
                tagged = correction._replace(
                    subject_tag=correction.subject_tag or self._subject_tag
                )
                message = work.message(correction.id)
                work.describe(_described_again(tagged, message) if message else tagged)
        return bool(batch)

    def _find_some_origins(self) -> bool:
        with self._corrections.unit_of_work() as work:
            batch = work.without_origin(READ_BATCH_MESSAGES)
            for correction in batch:
                message = work.message(correction.id)
                work.set_origin(correction.id, _stored_origin(message) if message else "")
        return bool(batch)

    @contextmanager
    def _changing(self, *, fit: bool = True, expire: bool = True) -> Iterator[UnitOfWork]:
        """A unit of work that ends by settling the audiences and fitting the tables it changed."""
        with self._corrections.unit_of_work() as work:
            self._add_all(work, list(self._prepared_backlog(work)))
            yield work
            if expire:
                work.remove(work.made_before(_oldest_kept()))
            # After a migration, that waits until `catch_up` has described every message.
            if work.quorum() or not work.without_origin(1):
                settle_audiences(work, self._config.quorum or work.last_quorum() or DEFAULT_QUORUM)
            if ADMINISTRATOR in work.changed:
                work.drop_tables(EVERYONE)  # it is fitted on top of the administrator's
            if fit:
                fit_missing(work, self._model, work.changed)

    def _prepared_backlog(self, work: UnitOfWork) -> Iterator[PreparedCorrection]:
        for user, spam, made, raw in work.backlog.take():
            with suppress(PostsiftError):  # it is damaged
                yield self._prepared_at(made, raw, spam, user)

    def _add_all(self, work: UnitOfWork, batch: Sequence[PreparedCorrection]) -> list[Outcome]:
        if not batch:
            return []
        work.use_model(self._model.version, time.time(), KEPT_MODELS)
        # Read first, since each correction drops the tables that it changes.
        layers = {
            user: stored_layers(work, self._model, audiences_of_teacher(user))
            for user in {prepared.summary.user for prepared in batch}
        }
        outcomes = [self._add(work, each, layers[each.summary.user]) for each in batch]
        for user in layers.keys() - {ADMINISTRATOR}:
            work.remove(work.made_by(user, skip=MAX_USER_CORRECTIONS))
        return outcomes

    def _add(self, work: UnitOfWork, prepared: PreparedCorrection, layers: list[Layer]) -> Outcome:
        summary, packed_message, findings, scored, keys = prepared
        earlier = [other for other in work.with_keys(keys) if other.user == summary.user]
        if {(other.spam, other.trusted) for other in earlier} == {(summary.spam, summary.trusted)}:
            return Outcome.KNOWN
        work.remove(earlier)
        # Taking back a slip shows no mistake of the filter's, though the slip has moved the score.
        reports = [] if earlier else [layer.reports for layer in layers]
        vector = weights.reduced(weights.unpack_vector(scored.vector))
        # Weights lower the score only for known senders, and this one is taken to be new.
        points = scored.points + resemblance.rise(reports, vector)
        summary = summary._replace(mistake=(points >= SPAM_POINTS) != summary.spam)
        work.set_vector(work.add(summary, packed_message, findings), self._model.version, scored)
        return Outcome.REVERSED if earlier else Outcome.LEARNED


def _refuse_empty(raw: bytes) -> None:
    if not raw or raw.isspace():
        raise PostsiftError("the message is empty: there is nothing to learn")


def _described_again(correction: CorrectionSummary, message: CorrectedMessage) -> CorrectionSummary:
    """The correction as today's reader sees its stored message."""
    mail = unmarked(read_kept(message.raw, message.enclosed), correction.subject_tag)
    features = extract(mail, message.findings or ())
    cover, marks = MailProfile(mail, features).describe(correction.spam)
    correction = correction._replace(author=mail.author, cover=cover, marks=marks)
    if len(message.raw) < KEPT_BYTES:
        return correction._replace(sketch=sketch(mail, features).tobytes())
    # The sketch was made of the whole message, and so knows more than this copy.
    return correction if correction.spam else correction._replace(marks=f"{marks}\n{UNKNOWN_REST}")


def _stored_origin(message: CorrectedMessage) -> str:
    return origin_of(read_headers(message.raw), message.findings or ()).pack()


def _chosen(
    corrections: Sequence[CorrectionSummary], user: str | Domain | None, since: float
) -> list[CorrectionSummary]:
    name = None if user is None else teacher_name(user)
    return [each for each in corrections if name in (None, each.user) and each.time >= since]


def _oldest_kept() -> float:
    return time.time() - RETENTION_DAYS * 24 * 3600
