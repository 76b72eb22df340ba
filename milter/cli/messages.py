"""The messages that a command was given, and those of them that could not be read."""

import sys
from collections.abc import Iterator, Sequence

import click

from milter.cli.output import printable, warn
from spam_model.errors import PostsiftError
from spam_model.mailboxes import StoredMessage, read_paths

EXIT_SKIPPED = 1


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
