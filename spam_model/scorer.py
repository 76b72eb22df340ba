"""A model together with the corrections in a state folder: postsift's Python API.

    scorer = Scorer.open(state=Path("/var/lib/postsift"))
    scorer.score(raw_message).points

Scoring is safe in threads and after a fork. It writes nothing.
"""

from collections.abc import Sequence
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.features.extraction import extract
from spam_model.findings import Findings
from spam_model.learning.reach import Traits
from spam_model.learning.site_rules import NO_RULES, SiteRules
from spam_model.learning.snapshot import Snapshot
from spam_model.model.classifier import Model
from spam_model.model.file import STARTER, load_model
from spam_model.model.score import SPAM_POINTS, Score
from spam_model.reading import read_mail
from spam_model.reading.mail import Mail
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store


class Scorer:
    def __init__(
        self, model: Model, state: Store | None = None, rules: SiteRules = NO_RULES
    ) -> None:
        self.model = model
        self.rules = rules
        self._state = state
        if state:
            _finish_migration(state, model, rules)
        self._snapshot = Snapshot(state, model) if state else None
        self._named_file: Path | None = None
        self._loaded: tuple[Path, int, int] | None = None

    @classmethod
    def open(
        cls,
        model: Path | None = None,
        state: Path | Store | None = None,
        rules: SiteRules = NO_RULES,
    ) -> "Scorer":
        """Use the file `model`, else the current model of the folder `state`, else the starter."""
        store = state if state is None or isinstance(state, Store) else Store(state)
        loaded = _model_file(model, store)
        scorer = cls(load_model(loaded[0]), store, rules)
        scorer._named_file, scorer._loaded = model, loaded
        return scorer

    def warm_up(self) -> None:
        """Load now what only some mail needs, so that no message waits and forks share it."""
        features = extract(read_mail(b"Content-Type: text/html\n\n<p>Hello"))
        if self.model.deep:
            self.model.deep.logit(features)

    def refresh(self) -> None:
        """Pick up new corrections. If that fails, the ones in use stay."""
        if self._state and self._snapshot:
            try:
                with self._state.corrections.ledger() as ledger:
                    revision = ledger.revision()
                if revision != self._snapshot.revision:
                    self._snapshot = Snapshot(self._state, self.model, self._snapshot)
            except StoreLocked:
                raise
            except PostsiftError:
                self._snapshot.revision = None
                raise

    def model_changed(self) -> bool:
        """Whether `open` would now load another model."""
        return bool(self._loaded) and self._loaded != _model_file(self._named_file, self._state)

    def score(self, raw: bytes, *, user: str | None = None, explain: bool = False) -> Score:
        """Score a message. With `user`, a recipient or login, that user's corrections apply too."""
        mail, findings = self.rules.examine(read_mail(raw))
        return self.score_mail(mail, findings, (user,), explain)[0]

    def score_mail(
        self,
        mail: Mail,
        findings: Findings = (),
        users: Sequence[str | None] = (None,),
        explain: bool = False,
    ) -> list[Score]:
        """One score for each user."""
        features = extract(mail, findings)
        judgement = self.model.judge(features)
        score = self.model.present(judgement, explain)
        if self._snapshot is None:
            return [score] * len(users)
        traits = Traits(mail, features)
        if explain and score.points >= SPAM_POINTS:
            score.reasons += self._snapshot.why_not_lifted(traits, findings)
        return self._snapshot.correct(
            score, traits, judgement.vector, users, findings, self.rules.quorum
        )


def _finish_migration(state: Store, model: Model, rules: SiteRules) -> None:
    """A store of an earlier release needs its messages read again before it scores in full."""
    with state.corrections.ledger() as ledger:
        if ledger.quorum():
            return
    from spam_model.learning.learner import Learner

    Learner(state, model, rules).catch_up(expire=False)


def _model_file(model: Path | None, state: Store | None) -> tuple[Path, int, int]:
    """The file to load, with what changes when it is replaced."""
    path = Path(model or (state.models.model_path() if state else STARTER))
    status = path.stat()
    return path, status.st_ino, status.st_mtime_ns
