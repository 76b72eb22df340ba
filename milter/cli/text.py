"""`postsift text`: show what the filter reads."""

from pathlib import Path

import click

from milter.cli import options
from milter.cli.configured import settings_if_readable
from milter.cli.messages import Skipped, each_message
from milter.cli.output import printable
from spam_model.reading import read_mail
from spam_model.reading.marks import unmarked


@click.command()
@options.config_option
@options.paths_argument
def text(config: Path | None, paths: tuple[str, ...]) -> None:
    """Print the subject and text that the filter reads.

    The text of attached documents follows the message's. Disguises are undone, and the config's
    subject_tag is left out. PATH is a message, an mbox, a Maildir, a folder of these, or - for
    standard input.

    \b
    Example:
      postsift text message.eml
    """
    skipped, subject_tag = Skipped(), settings_if_readable(config).subject_tags
    for stored in each_message(paths, skipped):
        mail = unmarked(read_mail(stored.raw), subject_tag)
        lines = [f"Subject: {mail.subject}", "", *mail.text.splitlines()]
        if (stored.source,) != (paths or ("-",)):  # not just the one message that was named
            lines = [f"==> {stored.source} <==", *lines, ""]
        click.echo("\n".join(map(printable, lines)))
    skipped.fail_if_any()
