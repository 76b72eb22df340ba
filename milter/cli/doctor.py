"""`postsift doctor`: check a whole installation, and name the fix for each fault."""

import json
from pathlib import Path

import click

from milter.admin.diagnosis import Level
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable
from milter.cli.setup import postfix_config_option
from milter.cli.setup_dovecot import dovecot_config_option

_COLOURS = {Level.OK: "green", Level.WARNING: "yellow", Level.FAILED: "red"}


@click.command()
@click.option(
    "--to",
    "recipient",
    default="postmaster",
    metavar="ADDRESS",
    help="Who gets the test message that goes through the SMTP proxy. Default: postmaster.",
)
@click.option("--passive", is_flag=True, help="Send no test mail, and leave Dovecot out.")
@postfix_config_option
@dovecot_config_option
@json_option
@state_option
@config_option
def doctor(
    recipient: str,
    passive: bool,
    as_json: bool,
    postfix_config: Path | None,
    dovecot_config: Path | None,
    state: Path | None,
    config: Path | None,
) -> None:
    """Check the installation, and name the fix for each fault.

    It checks the config, the state folder, the model, the next hop, and the settings of Postfix
    and Dovecot. It sends GTUBE, the standard test spam, through each listener. Exits with 1 if a
    check fails.

    \b
    Examples:
      sudo postsift doctor
      postsift doctor --config postsift.toml --to me@example.org
    """
    from milter.admin.doctor import examine

    if not recipient.isascii() or not recipient.isprintable():
        raise click.BadParameter("expected an ASCII address", param_hint="--to")
    failed = False
    for found in examine(
        config, state, postfix_config, dovecot_config, None if passive else recipient
    ):
        level, subject, text = found
        line = f"{click.style(f'{level:<8}', _COLOURS[level])} {subject:<9} {printable(text)}"
        click.echo(json.dumps(found._asdict()) if as_json else line)
        failed |= level is Level.FAILED
    if failed:
        raise SystemExit(1)
