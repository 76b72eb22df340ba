"""What the commands share: common options, the state folder, progress and safe printing."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import click

PROGRESS_STEP_ITEMS = 50

Item = TypeVar("Item")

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


def resolve_state(state: Path | None, config: Path | None) -> Path:
    """The state folder: the flag's, else the config's, else the user's own data folder."""
    from milter.config import configured_state
    from spam_model.state import default_state_path

    return state or configured_state(config) or default_state_path()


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
