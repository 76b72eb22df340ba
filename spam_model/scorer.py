"""A model together with the corrections in a state folder: postsift's Python API.

    scorer = Scorer.open(state=Path("/var/lib/postsift"))
    scorer.score(raw_message).points

Scoring is safe in threads and after a fork. It writes nothing.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from pathlib import Path

from spam_model.features.extraction import extract
from spam_model.findings import Findings
from spam_model.learning.follower import Follower
from spam_model.learning.own_view import PLAIN_VIEW, View, ruled, with_points
from spam_model.learning.reach import MailProfile
from spam_model.learning.rescues import possible_rescues
from spam_model.learning.scores import CorrectedScores
from spam_model.learning.site_config import NO_CONFIG, SiteConfig
from spam_model.learning.snapshot import Snapshot
from spam_model.model.classifier import Model
from spam_model.model.file import STARTER, file_stamp, load_model
from spam_model.model.score import SPAM_POINTS, Score
from spam_model.reading import read_mail
from spam_model.reading.mail import Mail
from spam_model.store.folder import Store
from spam_model.store.opening import open_for_scoring
from spam_model.store.rows import CorrectionSummary

_NO_CORRECTIONS = Snapshot()


class Scorer:
    def __init__(
        self,
        model: Model,
        store: Store | None = None,
        config: SiteConfig = NO_CONFIG,
        *,
        patience_seconds: float = 0,
    ) -> None:
        self.model = model
        self.config = config
        self._store = store
        self._named_file: Path | None = None
        self._model_stamp: Hashable = None
        self._follower = Follower(store, model.version, patience_seconds) if store else None
        if store and not store.is_mirror and not store.corrections.quorum():
            # A store of an earlier release needs its messages read again before it scores in full.
            from spam_model.learning.learner import Learner

            Learner(store, model, config).catch_up(expire=False)
        self.refresh()

    @classmethod
    def open(
        cls,
        model: Path | None = None,
        state: Path | Store | None = None,
        config: SiteConfig = NO_CONFIG,
        *,
        patience_seconds: float = 0,
    ) -> "Scorer":
        """Use the file `model`, else the current model of the folder `state`, else the starter.

        `patience_seconds` is for the daemon, which writes a large store's snapshot files. For so
        long, `open` and `refresh` raise FilesAwaited rather than load what those files lack.
        """
        store = (
            state if state is None or isinstance(state, Store) else open_for_scoring(Path(state))
        )
        stamp = _model_stamp(model, store)  # first, so that no change goes unnoticed
        loaded = store.models.load_current() if store and not model else None
        loaded = loaded or load_model(Path(model or STARTER))
        scorer = cls(loaded, store, config, patience_seconds=patience_seconds)
        scorer._named_file, scorer._model_stamp = model, stamp
        return scorer

    def warm_up(self) -> None:
        """Load now what only some mail needs, so that no message waits and forks share it."""
        features = extract(read_mail(b"Content-Type: text/html\n\n<p>Hello"))
        if self.model.deep:
            self.model.deep.logit(features)

    def refresh(self) -> None:
        """Pick up new corrections. If that fails, the ones in use stay."""
        if self._follower:
            self._follower.refresh()

    def set_patience(self, seconds: float) -> None:
        """As in `open`."""
        if self._follower:
            self._follower.patience_seconds = seconds

    def model_changed(self) -> bool:
        """Whether `open` would now load another model."""
        if self._model_stamp is None:
            return False
        return self._model_stamp != _model_stamp(self._named_file, self._store)

    def score(self, raw: bytes, *, user: str | None = None, explain: bool = False) -> Score:
        """Score a message. With `user`, a recipient or login, that user's corrections apply too."""
        mail, findings = self.config.examine(read_mail(raw))
        return self.score_mail(mail, findings, (user,), explain)[0]

    def score_mail(
        self,
        mail: Mail,
        findings: Findings = (),
        users: Sequence[str | None] = (None,),
        explain: bool = False,
        views: Sequence[View] = (),
    ) -> list[Score]:
        """One score for each user. `views` are theirs, in the same order."""
        snapshot = self._follower.snapshot if self._follower else _NO_CORRECTIONS
        readers = [*zip(users, views or repeat(PLAIN_VIEW), strict=False)]
        if snapshot.size and any(choices := snapshot.choices.of(mail, findings, users)):
            readers = [
                (user, view._replace(choice=choice))
                for (user, view), choice in zip(readers, choices, strict=True)
            ]
        scores = self._score(snapshot, mail, findings, readers, explain)
        for rescue in possible_rescues(mail.author, findings):
            quorum = self.config.quorum or snapshot.quorum
            if own := set(snapshot.rescues.among(users, rescue.mark, quorum)):
                kept = tuple(each for each in findings if each.fact not in rescue.excused)
                excused = self._score(snapshot, mail, kept, readers, explain)
                return [
                    rescue.applied(score, lower) if user in own else score
                    for user, score, lower in zip(users, scores, excused, strict=True)
                ]
        return scores

    def _score(
        self,
        snapshot: Snapshot,
        mail: Mail,
        findings: Findings,
        readers: Sequence[tuple[str | None, View]],
        explain: bool,
    ) -> list[Score]:
        features = extract(mail, findings)
        judgement = self.model.judge(features)
        score, scale = self.model.present(judgement, explain), self.model.scale
        scores = [with_points(score, view, scale) for _, view in readers]
        deciding_for: Callable[[str | None], CorrectionSummary | None] = _no_correction
        if snapshot.size:
            profile = MailProfile(mail, features)
            corrected = CorrectedScores(snapshot, profile, findings, self.config.quorum)
            if explain and score.points >= SPAM_POINTS:
                score.reasons += corrected.why_not_lifted()
            users = [user for user, _ in readers]
            scores = corrected.for_users(scores, judgement.vector, scale, users)
            deciding_for = corrected.deciding_for
        return [
            own if view == PLAIN_VIEW else ruled(own, mail, user, view, deciding_for, scale)
            for own, (user, view) in zip(scores, readers, strict=True)
        ]


def _no_correction(_user: str | None) -> None:
    return None


def _model_stamp(model: Path | None, store: Store | None) -> Hashable:
    if store and not model:
        return store.models.current_stamp()
    return file_stamp(Path(model or STARTER))
