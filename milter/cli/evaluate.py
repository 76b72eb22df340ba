"""`postsift evaluate`: measure a model on sorted mail."""

import json
from itertools import chain
from pathlib import Path

import click

from milter.cli import options
from milter.cli.configured import settings_if_readable
from milter.cli.messages import Skipped
from milter.cli.output import progress, warn
from milter.config.loader import load_settings
from spam_model.errors import PostsiftError
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from spam_model.training import labelled
from spam_model.training.evaluation import MEASURES, Evaluation, percent, score_labelled, tally
from spam_model.training.report import Report


@click.command()
@options.labelled_mail_options
@options.report_option
@options.model_option
@options.state_option
@options.config_option
@options.json_option
def evaluate(
    ham: tuple[str, ...],
    spam: tuple[str, ...],
    csv: tuple[str, ...],
    encoding: str | None,
    label_column: str | None,
    text_column: str | None,
    report: Path | None,
    model: Path | None,
    state: Path | None,
    config: Path | None,
    as_json: bool,
) -> None:
    """Measure a model on sorted mail that it did not train on.

    With --model, that file is measured alone. Otherwise the filter is, corrections included.

    \b
    Examples:
      postsift evaluate --ham Inbox.mbox --spam Junk.mbox
      postsift evaluate --csv texts.csv --model texts.model --report report.html
    """
    if not (csv or (ham and spam)):
        raise PostsiftError("measuring needs both classes; give --ham and --spam, or --csv")
    skipped = Skipped()
    sources = chain(
        labelled.from_paths(ham, spam, skipped),
        labelled.from_csv(csv, encoding, label_column, text_column),
    )
    page = Report(report) if report else None
    folder = None if model else state or load_settings(config).state_folder
    scorer = Scorer.open(model or load_settings(config).model, folder)

    mail = labelled.without_marks(sources, settings_if_readable(config).subject_tag)
    reading = progress(page.watch(mail) if page else mail, "Scoring")
    evaluation = tally(score_labelled(scorer, reading))
    confusion = evaluation.confusion
    if not (confusion.ham and confusion.spam):
        name = "spam" if confusion.ham else "ham"
        raise PostsiftError(f"measuring needs both classes, and found no {name}; check --{name}")
    trained_on = Store(folder).models.trained_on(scorer.model.version) if folder else set()
    if seen := sum(label.is_among(trained_on) for label in evaluation.labels):
        warn(f"the model trained on {seen:,} of these messages, so the figures flatter it")

    if as_json:
        extras = {"model": scorer.model.version, "skipped": skipped.count}
        click.echo(json.dumps(evaluation.figures() | extras))
    else:
        click.echo(_for_people(scorer.model.version, evaluation))
    if page:
        page.write(scorer.model, evaluation, skipped.count)


def _for_people(version: str, evaluation: Evaluation) -> str:
    confusion, even = evaluation.confusion, evaluation.confusion_at_even_odds
    rows = [
        ("", f"at score {SPAM_POINTS}", "at probability 0.5"),
        *(
            (name, percent(getattr(confusion, measure)), percent(getattr(even, measure)))
            for measure, name in MEASURES.items()
        ),
        ("", "", ""),
        (f"Confusion matrix at {SPAM_POINTS}", "passed", "flagged"),
        ("  ham", f"{confusion.true_negatives:,}", f"{confusion.false_positives:,}"),
        ("  spam", f"{confusion.false_negatives:,}", f"{confusion.true_positives:,}"),
    ]
    table = "\n".join(f"{name:24}{left:>14}{right:>20}".rstrip() for name, left, right in rows)
    return (
        f"Model {version} on {confusion.ham:,} ham and {confusion.spam:,} spam "
        f"({evaluation.duplicates:,} of them duplicates)\n\n{table}\n\n"
        f"1−AUC: {evaluation.auc_error:.3f}%\n"
        f"Spam missed at 1% false positives: {evaluation.missed_at_one_percent:.2f}%"
    )
