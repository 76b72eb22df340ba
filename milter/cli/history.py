"""`postsift history`: what happened to recent messages, and why."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable, warn
from milter.cli.verdicts import describe_verdict, search_options
from milter.config.settings import Settings
from milter.config.stores import site_store
from milter.pipeline.verdict import Action, Cause


@click.command()
@click.option("--id", "id_", metavar="ID", help="Our id, or Postfix's queue id.")
@search_options
@click.option("--rule", default="", metavar="NAME", help="What this rule has hit.")
@click.option("--action", type=click.Choice([action.value for action in Action]))
@click.option("--would-reject", is_flag=True, help="What trial mode did not refuse, or keep.")
@click.option(
    "--limit", type=click.IntRange(1, 2**31), default=20, metavar="N", help="Default: the last 20."
)
@json_option
@state_option
@config_option
def history(
    id_: str | None,
    rule: str,
    would_reject: bool,
    limit: int,
    as_json: bool,
    state: Path | None,
    config: Path | None,
    **search: Any,
) -> None:
    """Find recent verdicts, with their reasons. The newest comes last.

    Verdicts are kept for 14 days, unless the config's history_days says otherwise. Subjects are
    kept only with history_content.

    \b
    Examples:
      postsift history 5C1D0A7E93B2
      postsift history --sender example.org --action tag
      postsift history --subject invoice --since 2d --min-score 5
    """
    settings = settings_despite_faults(state, config)
    if id_:
        search["term"] = printable(id_).strip(" <>")
    causes = (Cause.WOULD_REJECT, Cause.WOULD_QUARANTINE) if would_reject else ()
    rows = site_store(settings).history.find(
        limit, warn=warn, causes=causes, rule=printable(rule), **search
    )
    for row in reversed(rows):
        click.echo(json.dumps(row.as_dict()) if as_json else describe_verdict(row.as_dict()))
    if len(rows) == limit and sys.stderr.isatty():
        click.echo(f"These are the last {limit}. --limit shows more.", err=True)
    if not rows:
        folder, kept = printable(settings.store_place), _what_is_kept(settings, search)
        click.echo(f"No verdicts found in {folder}. {kept}", err=True)


def _what_is_kept(settings: Settings, search: dict[str, Any]) -> str:
    if not settings.history_days:
        return "history_days is off."
    if not search["subject"]:
        others = " For a subject or a Message-ID, give --subject or --message-id." * bool(
            search["term"]
        )
        return f"They are kept for {settings.history_days} days.{others}"
    if settings.subject_days:
        return f"Subjects are kept for {settings.subject_days} days."
    return (
        'No subjects are kept: set history_content = "subject". '
        "`postsift quarantine list --subject` finds kept mail all the same."
    )
