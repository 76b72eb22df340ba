"""`postsift text`: show what the filter reads."""

from pathlib import Path

import click

from milter.cli import options
from milter.cli.subject_tag import configured_tag
from spam_model.marks import unmarked
from spam_model.reading import read_mail


@click.command()
@options.config_option
@options.paths_argument
def text(config: Path | None, paths: tuple[str, ...]) -> None:
    """Print the subject and text that the filter reads.

    Disguises are undone, and the config's subject_tag is left out. PATH is a message, an mbox, a
    Maildir, a folder of these, or - for standard input.

    \b
    Example:
      postsift text message.eml
    """
    skipped, subject_tag = options.Skipped(), configured_tag(config)
    for stored in options.each_message(paths, skipped):
        mail = unmarked(read_mail(stored.raw), subject_tag)
        lines = [f"Subject: {mail.subject}", "", *mail.text.splitlines()]
        if (stored.source,) != (paths or ("-",)):  # not just the one message that was named
            lines = [f"==> {stored.source} <==", *lines, ""]
        click.echo("\n".join(map(options.printable, lines)))
    skipped.fail_if_any()
