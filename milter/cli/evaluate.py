"""`postsift evaluate`: measure a model on sorted mail."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click

from milter.checks import site_config
from milter.cli import options
from milter.cli.configured import settings_if_readable
from milter.cli.output import progress, warn
from milter.config.loader import load_settings
from milter.config.stores import scoring_store
from spam_model.model.classifier import Model
from spam_model.model.score import SPAM_POINTS
from spam_model.training import workflows
from spam_model.training.evaluation import MEASURES, Evaluation, percent
from spam_model.training.labelled import Labelled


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

    With --model, that file is measured alone. Otherwise the model in use is, with the corrections
    that hold for everyone. The config's lists and thresholds are not applied.

    \b
    Examples:
      postsift evaluate --ham Inbox.mbox --spam Junk.mbox
      postsift evaluate --csv texts.csv --model texts.model --report report.html
    """
    store = None
    if not model:
        settings = (
            replace(settings_if_readable(config), state=state) if state else load_settings(config)
        )
        store = scoring_store(settings, warn)
    workflows.evaluate(
        workflows.Sources(ham, spam, csv, encoding, label_column, text_column),
        model or load_settings(config).model,
        store,
        site_config(settings_if_readable(config)),
        report=report,
        observer=_Printer(as_json),
    )


class _Printer(workflows.Observer):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def reading(self, mail: Iterable[Labelled]) -> Iterable[Labelled]:
        return progress(mail, "Scoring")

    def warning(self, text: str) -> None:
        warn(text)

    def measured(self, model: Model, evaluation: Evaluation, skipped: int) -> None:
        if self._as_json:
            extras = {"model": model.version, "skipped": skipped}
            click.echo(json.dumps(evaluation.figures() | extras))
        else:
            click.echo(_for_people(model.version, evaluation))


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
