"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., None])

_MAIL = click.Path(readable=False)  # for the shell's completion; the readers check the path
model_option = click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Model file. Default: the state folder's current model, else the starter.",
)
state_option = click.option(
    "--state",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="State folder. Default: the config's, else your own data folder.",
)
config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Config file. Default: /etc/postsift/postsift.toml, if it exists.",
)
database_option = click.option(
    "--database",
    metavar="URL|off",
    help="A postgresql:// URL, or off for the state folder's own store. Default: the config's.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
report_option = click.option(
    "--report",
    type=click.Path(path_type=Path),
    metavar="FILE.html",
    help="Also write a page of charts and worst mistakes, which only you can read.",
)
paths_argument = click.argument("paths", nargs=-1, type=_MAIL, metavar="PATH...")


def labelled_mail_options(command: Command) -> Command:
    """--ham, --spam, and --csv with the options that say how to read it."""
    kinds = "a message, mbox, Maildir, folder of these, imaps:// URL, or -. May be repeated."
    column = "a column's name, or its number from 1."
    for option in (
        click.option(
            "--text-column", metavar="COLUMN", help=f"The texts in the CSV files: {column}"
        ),
        click.option("--label-column", metavar="COLUMN", help=f"The labels in them: {column}"),
        click.option("--encoding", metavar="NAME", help="Of the CSV files. Default: UTF-8."),
        click.option(
            "--csv", type=_MAIL, multiple=True, metavar="FILE", help="Rows of a label and a text."
        ),
        click.option("--spam", type=_MAIL, multiple=True, metavar="PATH", help=f"Spam: {kinds}"),
        click.option(
            "--ham", type=_MAIL, multiple=True, metavar="PATH", help=f"Wanted mail: {kinds}"
        ),
    ):
        command = option(command)
    return command
