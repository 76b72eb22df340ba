"""What the commands share: common options, the state folder, progress and safe printing."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click

from milter.config import load_settings
from milter.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.mailboxes import StoredMessage, read_paths

EXIT_SKIPPED = 1
PROGRESS_STEP_ITEMS = 50

Item = TypeVar("Item")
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
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
report_option = click.option(
    "--report",
    type=click.Path(path_type=Path),
    metavar="FILE.html",
    help="Also write a page of charts and worst mistakes, which only you can read.",
)
paths_argument = click.argument("paths", nargs=-1, type=_MAIL, metavar="PATH...")


def labelled_mail_options(command: Command) -> Command:
    """--ham, --spam, --csv and --encoding."""
    kinds = "a message, mbox, Maildir, folder of these, imaps:// URL, or -. May be repeated."
    for option in (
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


def resolve_state(state: Path | None, config: Path | None) -> Path:
    """The state folder: the flag's, else the config's, else the user's own data folder."""
    return state or load_settings(config).state_folder


def settings_despite_faults(
    state: Path | None, config: Path | None, *, may_guess: bool = True
) -> Settings:
    """For the commands that are needed when something is wrong: a faulty config only warns.

    If it leaves the state folder in doubt, a command that changes the folder must not guess.
    """
    from milter.config_salvage import salvage_settings  # here, to keep `check` quick

    settings, fault, is_sure = salvage_settings(config, state)
    if not fault:
        return settings
    folder = settings.state_folder
    if not (is_sure or (may_guess and folder.exists())):
        raise PostsiftError(
            f"{printable(fault)}\nThat leaves the state folder in doubt: name it with --state."
        )
    warn(fault)
    doubt = "" if is_sure else " That is a guess: name the right one with --state."
    warn(f"going on with the state folder {folder}.{doubt}")
    return settings


def progress(items: Iterable[Item], label: str) -> Iterator[Item]:
    """Pass `items` on, counting them on standard error if that is a terminal."""
    with click.progressbar(
        items,
        label=label,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
        show_pos=True,
        update_min_steps=PROGRESS_STEP_ITEMS,
    ) as bar:
        yield from bar


def printable(text: str) -> str:
    """One line of `text` with nothing that a terminal would obey or could not encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def warn(text: str) -> None:
    click.echo(f"Warning: {printable(text)}", err=True)


class Skipped:
    """The `skipped` callback of the mailbox readers: names each unreadable message, and counts."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, source: str, why: str) -> None:
        self.count += 1
        warn(f"skipped {source}: {why}")

    def fail_if_any(self) -> None:
        if self.count:
            raise click.exceptions.Exit(EXIT_SKIPPED)


def each_message(paths: Sequence[str], skipped: Skipped) -> Iterator[StoredMessage]:
    """The messages in `paths`, or else in a pipe. Finding none is an error."""
    if not paths and sys.stdin and sys.stdin.isatty():
        raise click.UsageError("Give a PATH, or - for standard input.")
    message = None
    for message in read_paths(paths or ["-"], skipped):
        yield message
    if message is None and not skipped.count:
        place = "standard input" if set(paths) <= {"-"} else printable(", ".join(paths))
        raise PostsiftError(f"no messages in {place}; give an .eml file, an mbox or a Maildir")
