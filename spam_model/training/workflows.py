"""What `postsift train` and `postsift evaluate` do, as plain functions that print nothing.

A bad source or target, or a missing library, raises PostsiftError before any mail is read.
Whatever fails before a promotion, the model in use stays as it was.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from spam_model.errors import PostsiftError
from spam_model.learning.site_config import NO_CONFIG, SiteConfig
from spam_model.mailboxes.mail_root import Folder, find_folders, read_folders
from spam_model.model.classifier import Model
from spam_model.model.file import STARTER, load_model, save_model
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from spam_model.training import labelled
from spam_model.training.comparison import Decision, looks_swapped
from spam_model.training.dataset import Dataset, assemble
from spam_model.training.evaluation import Evaluation, score_labelled, tally
from spam_model.training.labelled import Labelled
from spam_model.training.misfiling import misfiled_at_first
from spam_model.training.preconditions import check_model_target, needs_extra
from spam_model.training.promotion import keep_version
from spam_model.training.report import Report

if TYPE_CHECKING:
    from spam_model.training.fit import Fit

DEEP_LIBRARIES = ("keras", "tensorflow", "tf2onnx")


@dataclass(frozen=True)
class Sources:
    """Where the sorted mail is."""

    ham: Sequence[str] = ()
    spam: Sequence[str] = ()
    csv: Sequence[str] = ()
    encoding: str | None = None
    """This and the two columns are those of the CSV files."""
    label_column: str | None = None
    text_column: str | None = None
    mail_root: str | None = None

    @property
    def has_both_classes(self) -> bool:
        return bool(self.csv or self.mail_root or (self.ham and self.spam))


class Observer:
    """Is told of the work as it goes on. A subclass shows what it cares about."""

    def found(self, mail_root: str, folders: Sequence[Folder]) -> None:
        """These of the users' folders will be read."""

    def reading(self, mail: Iterable[Labelled]) -> Iterable[Labelled]:
        """Passes the mail on, and may count it."""
        return mail

    def warning(self, text: str) -> None:
        """Something is amiss, but the work goes on. The text may quote a message or its path."""

    def assembled(self, dataset: Dataset, skipped: int) -> None:
        """`train` has read the mail, but for `skipped` unreadable messages."""

    def step(self, name: str) -> None:
        """A slow step of the fit begins."""

    def fitted(self, result: "Fit", held_out: Evaluation) -> None:
        """The model is trained, but not yet kept."""

    def decided(self, decision: Decision) -> None:
        """The model is in the store, and promoted or not."""

    def measured(self, model: Model, evaluation: Evaluation, skipped: int) -> None:
        """`evaluate` has scored the mail, but for `skipped` unreadable messages."""

    def wrote(self, path: Path) -> None:
        """The model's file or the report is on disk."""


UNOBSERVED = Observer()


def train(
    sources: Sources,
    target: Store | Path,
    config: SiteConfig = NO_CONFIG,
    *,
    arch: str = "auto",
    seed: int = 0,
    force: bool = False,
    report: Path | None = None,
    observer: Observer = UNOBSERVED,
) -> tuple[Model, Decision | None]:
    """Train a model, and write it to a file or add it to a store.

    A store's corrections are trained on too, and the decision says whether the model is now in
    use there. For a file there is no decision.
    """
    if not sources.has_both_classes:
        raise PostsiftError(
            "training needs both classes; give --ham and --spam, or --mail-root, or --csv"
        )
    skipped: list[str] = []
    mail = _open(sources, observer, skipped)
    if isinstance(target, Path):
        check_model_target(target)
        if report and report.resolve() == target.resolve():
            raise PostsiftError(f"--out and --report both name {target}; give each its own file")
    page = Report(report) if report else None
    with needs_extra("training", () if arch in ("linear", "dense") else DEEP_LIBRARIES):
        from spam_model.training.fit import fit
    starter = load_model(STARTER)
    references = [starter]
    if isinstance(target, Store):
        target.check_writable()
        at_start = target.models.standing()
        if not force:
            references.insert(0, target.models.load_current())
        mail = chain(mail, labelled.from_corrections(target.corrections.messages()))

    dataset = assemble(_read(mail, config, page, observer))
    observer.assembled(dataset, len(skipped))
    if looks_swapped(dataset.examples, references):
        swapped = "--ham and --spam look swapped: the ham scores higher than the spam"
        if isinstance(target, Store) and not force:
            raise PostsiftError(f"{swapped}. Not promoted; exchange them, or insist with --force")
        observer.warning(swapped)

    with needs_extra("training"):
        result = fit(dataset.examples, arch=arch, seed=seed, base=starter, progress=observer.step)
    held_out = tally(result.predictions())
    observer.fitted(result, held_out)
    decision = None
    if isinstance(target, Store):
        decision = keep_version(target, result, config, force, at_start)
        observer.decided(decision)
    else:
        if doubt := misfiled_at_first(result.examples, result.predictions(), starter):
            observer.warning(f"{doubt}. Move them, and train again")
        save_model(result.model, target)
        observer.wrote(target)
    if page:
        page.write(result.model, held_out, len(skipped), dataset)
        observer.wrote(page.path)
    return result.model, decision


def evaluate(
    sources: Sources,
    model: Path | None = None,
    store: Store | None = None,
    config: SiteConfig = NO_CONFIG,
    *,
    report: Path | None = None,
    observer: Observer = UNOBSERVED,
) -> Evaluation:
    """Measure the model that `Scorer.open` chooses, with the store's corrections for everyone."""
    if not sources.has_both_classes:
        raise PostsiftError("measuring needs both classes; give --ham and --spam, or --csv")
    skipped: list[str] = []
    mail = _open(sources, observer, skipped)
    page = Report(report) if report else None
    scorer = Scorer.open(model, store, config)

    evaluation = tally(score_labelled(scorer, _read(mail, config, page, observer)))
    confusion = evaluation.confusion
    if not (confusion.ham and confusion.spam):
        name = "spam" if confusion.ham else "ham"
        raise PostsiftError(f"measuring needs both classes, and found no {name}; add some")
    trained_on = store.models.trained_on(scorer.model.version) if store else set()
    if seen := sum(label.is_among(trained_on) for label in evaluation.labels):
        observer.warning(
            f"the model trained on {seen:,} of these messages, so the figures flatter it"
        )
    observer.measured(scorer.model, evaluation, len(skipped))
    if page:
        page.write(scorer.model, evaluation, len(skipped))
        observer.wrote(page.path)
    return evaluation


def _open(sources: Sources, observer: Observer, skipped: list[str]) -> Iterator[Labelled]:
    """While the mail is read, `skipped` gathers the places of the messages that cannot be."""

    def skip(source: str, why: str) -> None:
        skipped.append(source)
        observer.warning(f"skipped {source}: {why}")

    if not sources.csv and (sources.label_column or sources.text_column):
        raise PostsiftError("--label-column and --text-column go with --csv")
    mail = chain(
        labelled.from_paths(sources.ham, sources.spam, skip),
        labelled.from_csv(sources.csv, sources.encoding, sources.label_column, sources.text_column),
    )
    if not sources.mail_root:
        return mail
    folders = find_folders(sources.mail_root)
    observer.found(sources.mail_root, folders)
    return chain(mail, labelled.from_stored(read_folders(folders, skip)))


def _read(
    mail: Iterable[Labelled], config: SiteConfig, page: Report | None, observer: Observer
) -> Iterable[Labelled]:
    mail = labelled.examined(mail, config)
    return observer.reading(page.watch(mail) if page else mail)
