"""`postsift setup`, and `setup postfix`: the lines to paste, which changes no file."""

import click

from milter.admin.setups import SETUPS, instructions
from milter.cli.setup_dovecot import dovecot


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
def postfix(name: str) -> None:
    """Print the lines for postsift.toml, main.cf and master.cf. No file is changed.

    \b
    Examples:
      postsift setup postfix
      postsift setup postfix before-queue
    """
    click.echo(instructions(name), nl=False)
