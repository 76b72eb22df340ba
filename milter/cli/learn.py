"""`postsift learn`: correct the filter now. A line is printed only once its correction is safe."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Literal

import click

from milter.admin.kept_mail import kept_content, site_learner
from milter.cli import options
from milter.cli.batches import batches, map_batches
from milter.cli.messages import Skipped
from milter.cli.output import printable
from milter.cli.times import since_option
from milter.config.loader import load_settings
from spam_model.errors import PostsiftError
from spam_model.learning.audiences import Domain, audiences_of_teacher, teacher_name
from spam_model.learning.learner import Learner, Outcome, PreparedCorrection
from spam_model.mailboxes import StoredMessage, read_paths


@click.command()
@click.option("--spam", is_flag=True, help="The messages are spam.")
@click.option("--ham", is_flag=True, help="The messages are wanted.")
@click.option("--forget", is_flag=True, help="Undo corrections and erase their messages.")
@click.option(
    "--id",
    "ids",
    multiple=True,
    metavar="ID",
    help="A message that the quarantine or the history keeps. May be repeated.",
)
@click.option("--user", metavar="USER", help="Whose word it is. Default: the administrator's.")
@click.option("--domain", metavar="DOMAIN", help="It is the word of this domain's administrator.")
@since_option("With --forget: only corrections made since this local date or time.")
@options.model_option
@options.state_option
@options.config_option
@options.json_option
@click.argument("paths", nargs=-1, metavar="PATH...")
def learn(
    spam: bool,
    ham: bool,
    forget: bool,
    ids: tuple[str, ...],
    user: str | None,
    domain: str | None,
    since: float | None,
    model: Path | None,
    state: Path | None,
    config: Path | None,
    as_json: bool,
    paths: tuple[str, ...],
) -> None:
    """Learn messages as spam or as wanted, at once.

    PATH is a message, an mbox, a Maildir, a folder of these, or - for standard input.

    \b
    Examples:
      postsift learn --spam missed.eml
      postsift learn --ham --id 5C1D0A7E93B2
      postsift learn --ham --user bob@example.org newsletter.eml
      postsift learn --spam --domain example.org missed.eml
      postsift learn --forget --user bob@example.org --since 2027-01-31
    """
    if spam + ham + forget != 1:
        raise click.UsageError("Give one of --spam, --ham and --forget.")
    if since is not None and not forget:
        raise click.UsageError("--since goes with --forget.")
    if user is not None and domain is not None:
        raise click.UsageError("Give --user or --domain, not both.")
    who = user if domain is None else Domain(domain)
    if not (paths or ids) and not (forget and (who or since is not None)):
        choice = (
            "a PATH, --domain, --user or --since"
            if forget
            else "a PATH, --id, or - for standard input"
        )
        raise click.UsageError(f"Give {choice}.")

    settings = load_settings(config, state=state, model=model)
    kept = [StoredMessage(kept_content(settings, each), each) for each in ids]
    learner = site_learner(settings)
    start = since or 0
    if not (paths or ids):
        count = learner.forget_all(who, start)
        click.echo(json.dumps({"forgotten": count}) if as_json else f"{count} forgotten")
        return

    label: Literal["spam", "ham"] | None = None if forget else "spam" if spam else "ham"
    skipped = Skipped()
    messages = chain(kept, read_paths(paths, skipped, label))
    counts: Counter[str] = Counter()
    for sources, outcomes in (
        _forget(learner, messages, who, start) if forget else _learn(learner, messages, spam, who)
    ):
        counts.update(outcome.value for outcome in outcomes)
        pairs = zip(sources, outcomes, strict=True)
        click.echo("\n".join(_line(source, outcome, label, as_json) for source, outcome in pairs))
    learner.catch_up(only=audiences_of_teacher(teacher_name(who)) if counts.total() == 1 else None)
    if not counts and not skipped.count:
        raise PostsiftError("no messages found; give an .eml file, an mbox or a Maildir")
    if counts.total() > 1 and not as_json:
        click.echo(", ".join(f"{n} {what}" for what, n in counts.items()))
    skipped.fail_if_any()


def _learn(
    learner: Learner, messages: Iterable[StoredMessage], spam: bool, user: str | Domain | None
) -> Iterator[tuple[list[str], list[Outcome]]]:
    def prepare(batch: list[StoredMessage]) -> tuple[list[str], list[PreparedCorrection]]:
        return [m.source for m in batch], [learner.prepare(m.raw, spam, user) for m in batch]

    for number, (sources, prepared) in enumerate(map_batches(prepare, messages)):
        # A single batch is complete in one transaction. More are fitted once, at the end.
        yield sources, learner.record(prepared, fit=number == 0)


def _forget(
    learner: Learner, messages: Iterable[StoredMessage], user: str | Domain | None, since: float
) -> Iterator[tuple[list[str], list[Outcome]]]:
    for batch in batches(messages):
        yield [m.source for m in batch], learner.forget([m.raw for m in batch], user, since)


def _line(source: str, outcome: Outcome, label: str | None, as_json: bool) -> str:
    if as_json:
        return json.dumps({"source": source, "outcome": outcome.value, "label": label})
    return f"{printable(source)}: {outcome.value}" + (f" as {label}" if label else "")
