"""`postsift train`: train on sorted mail."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from milter.checks import site_config
from milter.cli import options
from milter.cli.configured import settings_if_readable
from milter.cli.correspondents import seed_from
from milter.cli.output import printable, progress, warn
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.errors import PostsiftError
from spam_model.mailboxes.classes import class_name
from spam_model.mailboxes.mail_root import Folder
from spam_model.store.folder import Store
from spam_model.training import workflows
from spam_model.training.comparison import Decision
from spam_model.training.dataset import Dataset
from spam_model.training.evaluation import Evaluation, percent
from spam_model.training.labelled import Labelled
from spam_model.training.misfiling import likely_mislabelled

if TYPE_CHECKING:
    from spam_model.training.fit import Fit

ARCHITECTURES = ("auto", "linear", "dense", "lstm", "bilstm")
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
    if it is no worse. --mail-root then also seeds users' correspondents from their Sent folders.

    \b
    Examples:
      postsift train --ham Inbox.mbox --spam Junk.mbox
      postsift train --mail-root /var/vmail --report report.html
      postsift train --csv texts.csv --arch bilstm --out texts.model
    """
    target = out or _open_state(state, config, mail_root)
    waiting = partial(click.echo, "Waiting for another training to end.", err=True)
    with target.turn("train", waiting) if isinstance(target, Store) else nullcontext():
        workflows.train(
            workflows.Sources(ham, spam, csv, encoding, label_column, text_column, mail_root),
            target,
            site_config(settings_if_readable(config)),
            arch=arch,
            seed=seed,
            force=force,
            report=report,
            observer=_Printer(),
        )


def _open_state(state: Path | None, config: Path | None, mail_root: str | None) -> Store:
    """Seeding comes first, so that a site with too little spam to train on gets that much."""
    settings = load_settings(config, state=state)
    if settings.model:
        warn(f"the config sets model = {settings.model}; remove that to use promoted models")
    if mail_root and settings.correspondent_days:
        try:
            seed_from(mail_root, settings)
        except PostsiftError as error:
            warn(f"no correspondents were seeded: {error}")
    return site_store(settings)


class _Printer(workflows.Observer):
    def found(self, mail_root: str, folders: Sequence[Folder]) -> None:
        click.echo(printable(f"Found in {mail_root}:"))
        for user, own in groupby(folders, key=lambda folder: folder.user):
            names = (f"{'/'.join(f.mailbox.names) or 'INBOX'} ({class_name(f.spam)})" for f in own)
            click.echo(printable(f"  {user}: {', '.join(names)}"))

    def reading(self, mail: Iterable[Labelled]) -> Iterable[Labelled]:
        return progress(mail, "Reading")

    def warning(self, text: str) -> None:
        warn(text)

    def assembled(self, dataset: Dataset, skipped: int) -> None:
        corrections = sum(label.corrected for label, _ in dataset.examples)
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

    def step(self, name: str) -> None:
        click.echo(name, err=True)

    def fitted(self, result: "Fit", held_out: Evaluation) -> None:
        click.echo(f"\n{'Architecture':12}{'1−AUC':>10}{'alone':>10}  (on the newest fifth)")
        for each in result.candidates:
            errors = (percent(error / 100, 3) for error in (each.auc_error, each.alone_auc_error))
            row = "{:12}{:>10}{:>10}".format(each.arch, *errors)
            click.echo(row + ("  chosen" if each.chosen else ""))
        _show_list(
            "\nLikely mislabelled",
            [
                f"{label.source} ({class_name(label.spam)}, but scores {points:.1f}): {label.title}"
                for label, points, *_ in likely_mislabelled(result.predictions())
            ],
        )
        confusion = held_out.confusion
        click.echo(
            f"\nModel {result.model.version}, on held-out mail: "
            f"flags {confusion.false_positives:,} of {confusion.ham:,} ham, "
            f"catches {confusion.true_positives:,} of {confusion.spam:,} spam, "
            f"1−AUC {held_out.auc_error:.3f}%."
        )

    def decided(self, decision: Decision) -> None:
        verb = "Promoted" if decision.promote else "Not promoted"
        click.echo(printable(f"{verb}: {decision.why}"))

    def wrote(self, path: Path) -> None:
        click.echo(printable(f"Wrote {path}"))


def _show_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        click.echo(f"{heading} ({len(lines):,}):")
        for line in lines[:MAX_LISTED_LINES]:
            click.echo(f"  {printable(line)}")
        if len(lines) > MAX_LISTED_LINES:
            click.echo(f"  and {len(lines) - MAX_LISTED_LINES:,} more")
