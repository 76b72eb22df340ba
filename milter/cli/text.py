"""`postsift text`: show what the filter reads."""

import click

from milter.cli import options
from spam_model.reading import read_mail


@click.command()
@options.paths_argument
def text(paths: tuple[str, ...]) -> None:
    """Print the subject and text that the filter reads.

    Disguises are undone. PATH is a message, an mbox, a Maildir, a folder of these, or - for
    standard input.

    \b
    Example:
      postsift text message.eml
    """
    skipped = options.Skipped()
    for stored in options.each_message(paths, skipped):
        mail = read_mail(stored.raw)
        lines = [f"Subject: {mail.subject}", "", *mail.text.splitlines()]
        if (stored.source,) != (paths or ("-",)):  # not just the one message that was named
            lines = [f"==> {stored.source} <==", *lines, ""]
        click.echo("\n".join(map(options.printable, lines)))
    skipped.fail_if_any()
