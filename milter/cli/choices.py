"""`postsift choices`: the senders that users have chosen by junking or rescuing their mail."""

import json
from pathlib import Path

import click

from milter.admin.ages import plural
from milter.admin.taught import UsersChoice, list_choices, undo_choice
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable


@click.group()
def choices() -> None:
    """List and undo users' choices of sender.

    \b
    Examples:
      postsift choices list --user bob@example.org
      postsift choices undo news@shop.example --user bob@example.org
    """


@choices.command("list")
@click.option("--user", metavar="USER", help="Only those that hold for this user's mail.")
@json_option
@state_option
@config_option
def list_(user: str | None, as_json: bool, state: Path | None, config: Path | None) -> None:
    """List the senders whose mail is tagged or passed for a user.

    \b
    Examples:
      postsift choices list
      postsift choices list --user bob@example.org --json
    """
    settings = settings_despite_faults(state, config)
    rows = list(map(_as_dict, list_choices(settings, user)))
    for row in rows:
        line = "{user}  {action:<4}  {sender}  ({mail} mail; {corrections} {verb})".format(
            **row, verb="junked" if row["action"] == "tag" else "rescued"
        )
        click.echo(json.dumps(row) if as_json else printable(line))
    if not rows:
        click.echo(f"No choices found in {printable(settings.store_place)}.", err=True)


@choices.command()
@click.argument("sender")
@click.option("--user", metavar="USER", required=True, help="Whose choice it is.")
@json_option
@state_option
@config_option
def undo(sender: str, user: str, as_json: bool, state: Path | None, config: Path | None) -> None:
    """End a choice, by forgetting the corrections behind it. Give SENDER as `list` prints it.

    \b
    Examples:
      postsift choices undo news@shop.example --user bob@example.org
      postsift choices undo "ann via talk@example.net" --user bob@example.org
    """
    count = undo_choice(settings_despite_faults(state, config, may_guess=False), user, sender)
    text = f"Undone: {plural(count, 'correction')} forgotten."
    click.echo(json.dumps({"forgotten": count}) if as_json else text)


def _as_dict(row: UsersChoice) -> dict[str, object]:
    return {
        "user": row.user,
        "action": "tag" if row.choice.spam else "pass",
        "sender": row.choice.sender,
        "mail": row.mail,
        "corrections": len(row.choice.corrections),
        "time": max(each.time for each in row.choice.corrections),
    }
