"""`postsift rollback`: go back to an earlier model, and hold off promotion."""

from pathlib import Path

import click

from milter.admin.models import roll_back
from milter.cli import options
from milter.cli.configured import settings_despite_faults
from milter.config.stores import site_store


@click.command()
@click.argument("version", required=False)
@click.option("--release", is_flag=True, help="Change no model, but let `train` promote again.")
@options.state_option
@options.config_option
def rollback(version: str | None, release: bool, state: Path | None, config: Path | None) -> None:
    """Go back to the model before this one, or to VERSION.

    A running daemon follows by itself. `train` promotes nothing until --release.

    \b
    Examples:
      postsift rollback
      postsift rollback --release
    """
    settings = settings_despite_faults(state, config, may_guess=False)
    store = site_store(settings)
    if release:
        if version:
            raise click.UsageError("Give VERSION or --release, not both.")
        if store.models.held():
            store.models.release()
        click.echo("`postsift train` may promote new models.")
        return
    click.echo(f"Now using {roll_back(settings, version)}.")
    click.echo("Promotion is held until `postsift rollback --release`.")
