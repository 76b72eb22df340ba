"""`postsift import`: another filter's configuration, printed as postsift's."""

from pathlib import Path

import click

from milter.admin.importing.draft import Draft
from milter.admin.importing.printer import as_config, summary
from milter.admin.importing.rspamd.convert import from_rspamd
from milter.admin.importing.spamassassin.convert import from_spamassassin


@click.group("import")
def import_() -> None:
    """Print another filter's settings as a postsift config.

    What was not converted is listed at its end, with the reason. No file is changed.

    \b
    Examples:
      postsift import spamassassin /etc/spamassassin/local.cf > imported.toml
      postsift import rspamd /etc/rspamd > imported.toml
    """


@import_.command()
@click.argument("path", type=click.Path(path_type=Path))
def spamassassin(path: Path) -> None:
    """Convert one file, or a folder of *.cf files.

    \b
    Examples:
      postsift import spamassassin local.cf > imported.toml
      postsift import spamassassin /etc/spamassassin
    """
    _print(from_spamassassin(path))


@import_.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def rspamd(folder: Path) -> None:
    """Convert the settings in local.d and override.d, and the maps that they name.

    \b
    Examples:
      postsift import rspamd /etc/rspamd > imported.toml
      postsift import rspamd backup/local.d
    """
    _print(from_rspamd(folder))


def _print(draft: Draft) -> None:
    click.echo(as_config(draft), nl=False)  # as bytes, since TOML is UTF-8 in any locale
    click.echo(summary(draft), err=True)
