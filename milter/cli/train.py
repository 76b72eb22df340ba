"""`postsift train`: train on sorted mail. Whatever fails, the model in use stays as it was."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from milter.cli import options
from milter.cli.configured import settings_if_readable
from milter.cli.messages import Skipped
from milter.cli.output import printable, progress, warn
from milter.config.loader import load_settings
from spam_model.errors import PostsiftError
from spam_model.mailboxes.classes import class_name
from spam_model.mailboxes.mail_root import find_folders, read_folders
from spam_model.model.classifier import Model
from spam_model.model.file import STARTER, load_model, save_model
from spam_model.store.folder import Store
from spam_model.training import labelled, retraining
from spam_model.training.dataset import Dataset, assemble
from spam_model.training.evaluation import Evaluation, percent, tally
from spam_model.training.extra import needs_extra
from spam_model.training.outputs import check_model_target
from spam_model.training.promotion import looks_swapped
from spam_model.training.report import Report

if TYPE_CHECKING:
    from spam_model.training.fit import Fit

ARCHITECTURES = ("auto", "linear", "dense", "lstm", "bilstm")
DEEP_LIBRARIES = ("keras", "tensorflow", "tf2onnx")
MAX_SEED = 2**31 - 1
MAX_LISTED_LINES = 20


@click.command()
@options.labelled_mail_options
@click.option("--mail-root", metavar="DIR", help="Find each user's folders in this mail store.")
@click.option(
    "--arch",
    type=click.Choice(ARCHITECTURES),
    default="auto",
    help="The deep part; linear has none. Default: auto, which compares them.",
)
@click.option("--seed", type=click.IntRange(0, MAX_SEED), default=0, help="Default: 0.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the model here, and leave the state folder alone.",
)
@click.option("--force", is_flag=True, help="Promote the new model whatever the checks say.")
@options.report_option
@options.state_option
@options.config_option
def train(
    ham: tuple[str, ...],
    spam: tuple[str, ...],
    csv: tuple[str, ...],
    encoding: str | None,
    label_column: str | None,
    text_column: str | None,
    mail_root: str | None,
    arch: str,
    seed: int,
    out: Path | None,
    force: bool,
    report: Path | None,
    state: Path | None,
    config: Path | None,
) -> None:
    """Train a model on sorted mail, at least 10 messages of each class.

    Without --out, corrections are trained on too, and the new model replaces the current one
    if it is no worse.

    \b
    Examples:
      postsift train --ham Inbox.mbox --spam Junk.mbox
      postsift train --mail-root /var/vmail --report report.html
      postsift train --csv texts.csv --arch bilstm --out texts.model
    """
    if not (csv or mail_root or (ham and spam)):
        raise PostsiftError(
            "training needs both classes; give --ham and --spam, or --mail-root, or --csv"
        )
    skipped = Skipped()
    sources = [
        labelled.from_paths(ham, spam, skipped),
        labelled.from_csv(csv, encoding, label_column, text_column),
    ]
    if mail_root:
        sources.append(_from_mail_root(mail_root, skipped))
    if out:
        check_model_target(out)
        if report and report.resolve() == out.resolve():
            raise PostsiftError(f"--out and --report both name {out}; give each its own file")
    page = Report(report) if report else None
    with needs_extra("training", () if arch == "linear" else DEEP_LIBRARIES):
        from spam_model.training.fit import fit
    starter = load_model(STARTER)
    store = None if out else _open_state(state, config)
    at_start = store.models.standing() if store else None
    judges = [store.models.load_current(), starter] if store and not force else [starter]
    if store:
        sources.append(labelled.from_corrections(store.corrections.messages()))

    mail = labelled.without_marks(chain(*sources), settings_if_readable(config).subject_tag)
    dataset = assemble(progress(page.watch(mail) if page else mail, "Reading"))
    _show_dataset(dataset, skipped.count)
    _check_labels(dataset, judges, stop=not (out or force))

    with needs_extra("training"):
        result = fit(dataset.examples(), arch=arch, seed=seed, base=starter, progress=_show_step)
    evaluation = tally(retraining.held_out_outcomes(dataset, result))
    _show_result(dataset, result, evaluation)
    if store and at_start:
        promoted, why = retraining.keep_version(store, dataset, result, force, at_start)
        click.echo(printable(f"{'Promoted' if promoted else 'Not promoted'}: {why}"))
    elif out:
        if doubt := retraining.first_doubt(dataset, result, starter):
            warn(f"{doubt}. Move them, and train again")
        save_model(result.model, out)
        click.echo(printable(f"Wrote {out}"))
    if page:
        page.write(result.model, evaluation, skipped.count, dataset)
        click.echo(printable(f"Wrote {report}"))


def _from_mail_root(root: str, skipped: Skipped) -> Iterator[labelled.Labelled]:
    folders = find_folders(root)
    click.echo(printable(f"Found in {root}:"))
    for user, own in groupby(folders, key=lambda folder: folder.user):
        names = (f"{'/'.join(f.mailbox.names) or 'INBOX'} ({class_name(f.spam)})" for f in own)
        click.echo(printable(f"  {user}: {', '.join(names)}"))
    return labelled.from_stored(read_folders(folders, skipped))


def _open_state(state: Path | None, config: Path | None) -> Store:
    if fixed := load_settings(config).model:
        warn(f"the config sets model = {fixed}; remove that to use promoted models")
    store = Store(state or load_settings(config).state_folder)
    store.check_writable()
    return store


def _check_labels(dataset: Dataset, judges: Sequence[Model], stop: bool) -> None:
    if looks_swapped(dataset.samples, judges):
        doubt = "--ham and --spam look swapped: the ham scores higher than the spam"
        if stop:
            raise PostsiftError(f"{doubt}. Not promoted; exchange them, or insist with --force")
        warn(doubt)


def _show_step(step: str) -> None:
    click.echo(step, err=True)


def _show_dataset(dataset: Dataset, skipped: int) -> None:
    corrections = sum(sample.label.corrected for sample in dataset.samples)
    click.echo(
        f"Training on {dataset.count(False):,} ham and {dataset.count(True):,} spam "
        f"(corrections: {corrections:,}; duplicates dropped: {dataset.duplicates:,}; "
        f"unreadable: {skipped:,})."
    )
    _show_list(
        "Under both labels, so left out",
        [f"{ham.source} and {spam.source}: {ham.title}" for ham, spam in dataset.conflicts],
    )
    _show_list("Users whose weight is capped", dataset.capped_users)


def _show_result(dataset: Dataset, result: "Fit", evaluation: Evaluation) -> None:
    click.echo(f"\n{'Architecture':12}{'1−AUC':>10}{'alone':>10}  (on the newest fifth)")
    for each in result.candidates:
        errors = (percent(error / 100, 3) for error in (each.auc_error, each.alone_auc_error))
        row = "{:12}{:>10}{:>10}".format(each.arch, *errors)
        click.echo(row + ("  chosen" if each.chosen else ""))
    _show_list(
        "\nLikely mislabelled",
        [
            f"{label.source} ({class_name(label.spam)}, but scores {points:.1f}): {label.title}"
            for label, points, *_ in retraining.likely_mislabelled(dataset, result)
        ],
    )
    confusion = evaluation.confusion
    click.echo(
        f"\nModel {result.model.version}, on held-out mail: flags {confusion.false_positives:,} of "
        f"{confusion.ham:,} ham, catches {confusion.true_positives:,} of {confusion.spam:,} spam, "
        f"1−AUC {evaluation.auc_error:.3f}%."
    )


def _show_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        click.echo(f"{heading} ({len(lines):,}):")
        for line in lines[:MAX_LISTED_LINES]:
            click.echo(f"  {printable(line)}")
        if len(lines) > MAX_LISTED_LINES:
            click.echo(f"  and {len(lines) - MAX_LISTED_LINES:,} more")
