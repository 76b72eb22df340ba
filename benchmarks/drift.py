"""What true corrections do to the mail that was not corrected. benchmarks.learning runs it.

Each message is read and judged by the model once, so a mix costs only the corrections' own work.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from spam_model.features.extraction import extract
from spam_model.learning.learner import Learner, PreparedCorrection
from spam_model.learning.reach import MailProfile
from spam_model.learning.scores import CorrectedScores
from spam_model.learning.snapshot import Snapshot
from spam_model.learning.weights import without_grams
from spam_model.model.classifier import Model
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.store.folder import Store
from tests.support.store import changes_in

DRIFT_CORRECTIONS = ((0, 0), (0, 200), (200, 0), (25, 200), (200, 200))  # ham, spam
RECIPIENT = "bob@example.org"
CORRECTORS: dict[str, tuple[str | None, ...]] = {
    "the administrator": (None,),
    "the recipient": (RECIPIENT,),
    "both in turn": (None, RECIPIENT),
}


class Grid(NamedTuple):
    ham: Sequence[int]
    spam: Sequence[int]
    seeds: int


DEFAULT_GRID = Grid(ham=(0, 1, 3, 10, 25, 200), spam=(0, 10, 50, 200, 1000), seeds=3)


class JudgedMessage:
    def __init__(self, model: Model, path: Path, spam: bool) -> None:
        self.path, self.spam = path, spam
        mail = read_mail(path.read_bytes())
        self.profile = MailProfile(mail, extract(mail))
        judgement = model.judge(self.profile.features)
        self.score, self.vector = model.present(judgement), without_grams(judgement.vector)
        self.flagged = self.score.points >= SPAM_POINTS
        self.prepared: dict[str | None, PreparedCorrection] = {}


class Site:
    def __init__(self, model: Model, messages: Iterable[tuple[Path, bool]]) -> None:
        self.model = model
        judged = [JudgedMessage(model, path, spam) for path, spam in messages]
        self.ham = [message for message in judged if not message.spam]
        self.spam = [message for message in judged if message.spam]


class CorrectedFilter:
    def __init__(self, model: Model, store: Store, users: Sequence[str | None]) -> None:
        self._model, self._store, self._users = model, store, cycle(users)
        self._learner = Learner(store, model)
        self._snapshot = Snapshot()
        self.taught: set[JudgedMessage] = set()

    def teach(self, messages: Iterable[JudgedMessage]) -> None:
        """Those that it has not been taught yet."""
        batch = []
        for message in messages:
            if message not in self.taught:
                self.taught.add(message)
                if (user := next(self._users)) not in message.prepared:
                    raw = message.path.read_bytes()
                    message.prepared[user] = self._learner.prepare(raw, message.spam, user)
                batch.append(message.prepared[user])
        self._learner.record(batch)
        changes = changes_in(self._store, self._model.version, self._snapshot.position)
        self._snapshot = self._snapshot.after(changes)

    def share_flagged(self, messages: Sequence[JudgedMessage]) -> float:
        flagged = 0
        for each in messages:
            corrected = CorrectedScores(self._snapshot, each.profile, (), None)
            [score] = corrected.for_users([each.score], each.vector, self._model.scale, [RECIPIENT])
            flagged += score.points >= SPAM_POINTS
        return flagged / len(messages)


@contextmanager
def fresh_filter(model: Model, users: Sequence[str | None] = (None,)) -> Iterator[CorrectedFilter]:
    with TemporaryDirectory() as folder:
        yield CorrectedFilter(model, Store(Path(folder)), users)


def drift(site: Site) -> None:
    """Teach any ham, and first the spam that the model misses, and judge all the other mail."""
    ham, spam = (random.Random(0).sample(each, len(each)) for each in (site.ham, site.spam))
    spam.sort(key=lambda message: message.flagged)
    most = max(map(max, DRIFT_CORRECTIONS))
    for hams, spams in DRIFT_CORRECTIONS:
        with fresh_filter(site.model) as corrected:
            corrected.teach(ham[:hams] + spam[:spams])
            print(
                f"  after {hams:3} ham and {spams:3} spam:"
                f" {corrected.share_flagged(ham[most:]):6.2%} of ham flagged,"
                f" {corrected.share_flagged(spam[most:]):4.0%} of spam"
            )


def mixes(site: Site, grid: Grid) -> None:
    """The worst rise in the share of other ham that is flagged. Who corrects goes by the seed."""
    for seed, who in zip(range(grid.seeds), cycle(CORRECTORS)):
        rises = dict(_rises(site, grid, random.Random(seed), CORRECTORS[who]))
        worst = max(rises, key=rises.__getitem__)
        print(
            f"  worst of {len(rises)} mixes by {who}: ham flagged"
            f" {100 * rises[worst]:+.2f} percentage points, after {worst}",
            flush=True,
        )


def _rises(
    site: Site, grid: Grid, chance: random.Random, users: Sequence[str | None]
) -> Iterator[tuple[str, float]]:
    ham, spam = (chance.sample(each, len(each)) for each in (site.ham, site.spam))
    ham_pools = {"wrongly tagged": [each for each in ham if each.flagged], "random": ham}
    spam_pools = {"missed": [each for each in spam if not each.flagged], "random": spam}
    ham_sets = {tuple(pool[:count]): kind for kind, pool in ham_pools.items() for count in grid.ham}
    for (hams, ham_kind), (spam_kind, pool) in product(ham_sets.items(), spam_pools.items()):
        with fresh_filter(site.model, users) as corrected:
            corrected.teach(hams)
            others = [each for each in ham if each not in corrected.taught]
            before = sum(each.flagged for each in others) / len(others)
            for count in sorted({min(count, len(pool)) for count in grid.spam}):
                corrected.teach(pool[:count])
                mix = f"{len(hams)} {ham_kind} ham and {count} {spam_kind} spam"
                yield mix, corrected.share_flagged(others) - before
