"""Printing for people: progress, warnings, and text from mail made safe for a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click

from milter.records.printable import printable as printable

PROGRESS_STEP_ITEMS = 50

Item = TypeVar("Item")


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


def warn(text: str) -> None:
    click.echo(f"Warning: {printable(text)}", err=True)
