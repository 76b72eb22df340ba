"""`postsift history`: what happened to recent messages, and why."""

import json
import time
from pathlib import Path
from typing import Any

import click

from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable, warn
from milter.pipeline.headers import MIN_TEST_POINTS
from milter.pipeline.verdict import Action, Cause, shown_score
from milter.records.log import quoted
from spam_model.store.folder import Store


@click.command()
@click.argument("term", default="", metavar="[ID | QUEUE_ID | ADDRESS]")
@click.option("--id", "id_", metavar="ID", help="Our id, or Postfix's queue id.")
@click.option("--sender", default="", metavar="TEXT", help="Part of the sender, or of From.")
@click.option("--recipient", default="", metavar="TEXT", help="Part of a recipient.")
@click.option("--action", type=click.Choice([action.value for action in Action]))
@click.option("--would-reject", is_flag=True, help="What trial mode let through.")
@click.option(
    "--limit", type=click.IntRange(1, 2**31), default=20, metavar="N", help="Default: the last 20."
)
@json_option
@state_option
@config_option
def history(
    term: str,
    id_: str | None,
    sender: str,
    recipient: str,
    action: str | None,
    would_reject: bool,
    limit: int,
    as_json: bool,
    state: Path | None,
    config: Path | None,
) -> None:
    """Find recent verdicts, with their reasons. The newest comes last.

    Verdicts are kept for 14 days, unless the config's history_days says otherwise.

    \b
    Examples:
      postsift history 5C1D0A7E93B2
      postsift history --sender example.org --action tag
    """
    settings = settings_despite_faults(state, config)
    folder = settings.state_folder
    cause = Cause.WOULD_REJECT if would_reject else ""
    rows = Store(folder).history.find(
        limit,
        term=_bare(id_ or term),
        sender=_bare(sender),
        recipient=_bare(recipient),
        action=action or "",
        cause=cause,
        warn=warn,
    )
    for row in reversed(rows):
        click.echo(json.dumps(row.as_dict()) if as_json else _describe(row.as_dict()))
    if not rows:
        days = settings.history_days
        kept = f"They are kept for {days} days." if days else "history_days is off."
        click.echo(f"No verdicts found in {printable(str(folder))}. {kept}", err=True)


def _bare(text: str) -> str:
    """Without the brackets that a log or a bounce puts around an address."""
    return printable(text).strip(" <>")


def _describe(row: dict[str, Any]) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(row["time"]))
    score = "not scored" if row["score"] is None else f"score {shown_score(row['score'])}"
    cause = "" if row["cause"] == Cause.SCORE else f" ({row['cause']})"
    route = {
        "via": row["via"],
        "client": row["client"],
        "name": row["client_name"],
        "helo": row["helo"] and quoted(row["helo"]),
        "login": row["login"] and quoted(row["login"]),
        "queue id": row["queue_id"],
    }
    findings = [f"{each['name']} {each['detail']}".rstrip() for each in row["findings"]]
    author = "" if row["author"] in ("", row["sender"].lower()) else f" (From: {row['author']})"
    origin = f"from <{row['sender']}>{author}"
    if row["via"] == "delivery":  # which is not told the envelope's sender
        origin = f"From: {row['author']}"
    lines = [
        f"{when}  {row['id']}  {row['action']}{cause}, {score}",
        f"  {origin} to {', '.join(row['recipients']) or 'no one named'}",
        "  " + ", ".join(f"{k} {v}" for k, v in (route | {"model": row["model"]}).items() if v),
        *([f"  found: {', '.join(findings)}"] if findings else []),
        *([f"  reply: {row['outcome']}"] if row["outcome"] else []),
        *(
            f"  {reason['points']:+7.1f}  {reason['name']:<20} {reason['detail']}".rstrip()
            for reason in sorted(row["reasons"], key=lambda reason: -abs(reason["points"]))
            if abs(reason["points"]) >= MIN_TEST_POINTS
        ),
    ]
    return "\n".join(map(printable, lines))
