"""`postsift check`: score messages as the daemon would."""

import json
from pathlib import Path

import click

from milter.checks import site_checks, site_config
from milter.cli import options
from milter.cli.batches import Batch, map_batches
from milter.cli.messages import Skipped, each_message
from milter.cli.output import printable
from milter.config.loader import load_settings
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.stages import Pipeline
from milter.pipeline.verdict import Verdict, shown_score
from spam_model.reading import Mail, read_mail, read_text
from spam_model.scorer import Scorer


@click.command()
@click.option("--text", metavar="TEXT", help="Score this sentence instead of a message.")
@click.option("--explain", is_flag=True, help="Show what moved each score, with its points.")
@click.option("--user", metavar="USER", help="Apply this recipient's corrections and thresholds.")
@click.option("--reject-at", type=float, metavar="SCORE", help="Say reject from this score on.")
@options.model_option
@options.state_option
@options.config_option
@options.json_option
@options.paths_argument
def check(
    text: str | None,
    explain: bool,
    user: str | None,
    reject_at: float | None,
    model: Path | None,
    state: Path | None,
    config: Path | None,
    as_json: bool,
    paths: tuple[str, ...],
) -> None:
    """Score messages. 5.0 and above is spam.

    PATH is a message, an mbox, a Maildir, a folder of these, or - for standard input.
    Exits 0 when all were read, whatever their scores.

    \b
    Examples:
      postsift check --explain message.eml
      postsift check --json Inbox.mbox
      postsift check --text "You have won a prize"
    """
    if text is not None and paths:
        raise click.UsageError("Give PATH or --text, not both.")
    settings = load_settings(config, reject_at=reject_at)
    checks = site_checks(settings)
    scorer = Scorer.open(
        model or settings.model, state or settings.state_folder, site_config(settings)
    )
    pipeline = Pipeline(checks, scorer, Policy(settings))
    envelope = Envelope("check", recipients=[user] if user else ())
    show = _for_programs if as_json else _for_people

    def describe(source: str, mail: Mail) -> str:
        return show(source, pipeline.judge(mail, envelope, explain), explain)

    def describe_batch(batch: Batch) -> str:
        return "\n".join(describe(stored.source, read_mail(stored.raw)) for stored in batch)

    if text is not None:
        click.echo(describe("--text", read_text(text)))
        return
    skipped = Skipped()
    for lines in map_batches(describe_batch, each_message(paths, skipped)):
        click.echo(lines)
    skipped.fail_if_any()


def _for_programs(source: str, verdict: Verdict, explain: bool) -> str:
    line: dict[str, object] = {
        "source": source,
        "score": verdict.score,
        "probability": verdict.probability,
        "action": verdict.action.value,
    }
    if explain:
        line["reasons"] = [reason._asdict() for reason in verdict.reasons]
    return json.dumps(line)


def _for_people(source: str, verdict: Verdict, explain: bool) -> str:
    assert verdict.score is not None
    kind = "spam" if verdict.is_spam else "ham"
    lines = [f"{source}: {kind}, score {shown_score(verdict.score)}, {verdict.action.value}"]
    if explain:
        width = max((len(reason.name) for reason in verdict.reasons), default=0)
        for name, points, detail in sorted(verdict.reasons, key=lambda reason: -reason.points):
            lines.append(f"{points:+9.2f}  {name:{width}}  {detail}".rstrip())
        lines.append(f"{verdict.score:9.2f}  in all; spam from {verdict.tag_at:.1f}")
    return "\n".join(map(printable, lines))
