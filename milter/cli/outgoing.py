"""`postsift outgoing`: what each login has sent, and lifting a block."""

import json
from pathlib import Path
from typing import Any

import click

from milter.admin.logins import clear_login, list_logins
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable

_ROW = "{:>8} {:>10} {:>6} {:>6}  {}"


@click.group()
def outgoing() -> None:
    """See what logins send, and lift a block.

    \b
    Examples:
      postsift outgoing list
      postsift outgoing clear bob@example.org
    """


@outgoing.command("list")
@json_option
@state_option
@config_option
def list_(as_json: bool, state: Path | None, config: Path | None) -> None:
    """List what each login has sent within the last hour.

    \b
    Example:
      postsift outgoing list --json
    """
    rows = list_logins(settings_despite_faults(state, config))
    if not rows:
        click.echo("No login has sent mail within the last hour.", err=True)
    elif not as_json:
        click.echo(_ROW.format("Messages", "Recipients", "Limit", "Spam", "Login"))
    for row in rows:
        click.echo(json.dumps(row) if as_json else printable(_describe(row)))


@outgoing.command()
@click.argument("login")
@state_option
@config_option
def clear(login: str, state: Path | None, config: Path | None) -> None:
    """Let a login send again, with a count of zero, and end the warnings about it.

    \b
    Example:
      postsift outgoing clear bob@example.org
    """
    clear_login(settings_despite_faults(state, config, may_guess=False), login)
    click.echo(printable(f"Cleared {login}."))


def _describe(row: dict[str, Any]) -> str:
    name = row["login"] + "  BLOCKED" * row["blocked"] + "  SENDS SPAM" * row["sends_spam"]
    counts = row["messages"], row["recipients"], row["limit"] or "off", row["spam_messages"]
    return _ROW.format(*counts, name)
