"""`postsift setup`, and `setup postfix`: the lines to paste, which changes no file."""

from pathlib import Path

import click

from milter.admin.setups import PORT, SETUPS, instructions
from milter.cli.configured import settings_if_readable
from milter.cli.options import config_option
from milter.cli.setup_dovecot import dovecot
from milter.config.endpoints import TcpAddress

postfix_config_option = click.option(
    "--postfix-config",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder of main.cf and master.cf. Default: Postfix's own.",
)


@click.group()
def setup() -> None:
    """Connect postsift to Postfix or to Dovecot.

    \b
    Examples:
      postsift setup postfix
      sudo postsift setup dovecot
    """


setup.add_command(dovecot)


@setup.command(
    epilog="\b\nThe set-ups:\n" + "\n".join(f"  {name:<13} {text}" for name, text in SETUPS.items())
)
@click.argument("name", type=click.Choice(list(SETUPS), case_sensitive=False), default="milter")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="The milter's. Default: the config's, or a free one.",
)
@postfix_config_option
@config_option
def postfix(name: str, port: int | None, postfix_config: Path | None, config: Path | None) -> None:
    """Print the lines for postsift.toml, main.cf and master.cf. No file is changed.

    The lines keep the milters that Postfix has now, such as a DKIM signer. If the config
    keeps mail in the quarantine, they include the service that releases it.

    \b
    Examples:
      postsift setup postfix
      postsift setup postfix before-queue
    """
    settings = settings_if_readable(config)
    milter = settings.milter
    if not port and isinstance(milter, TcpAddress) and milter.port != PORT:
        port = milter.port  # the usual one comes with the shipped config, and so proves nothing
    lines = instructions(
        name, port, config=config, postfix_config=postfix_config, settings=settings
    )
    click.echo(lines, nl=False)
