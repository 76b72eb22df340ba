"""`postsift rollback`: go back to an earlier model, and hold off promotion."""

from pathlib import Path

import click

from milter.cli import options
from spam_model.learning.learner import Learner
from spam_model.model_file import load_model
from spam_model.state import State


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
    settings = options.settings_despite_faults(state, config, may_guess=False)
    store = State(settings.state_folder)
    if release:
        if version:
            raise click.UsageError("Give VERSION or --release, not both.")
        if store.held():
            store.release()
        click.echo("`postsift train` may promote new models.")
        return
    store.rollback(version)
    Learner(
        store, load_model(store.model_path()), settings.site_rules._replace(quorum=None)
    ).catch_up()
    current = store.current()
    click.echo(f"Now using {f'model {current.name}' if current else 'the starter model'}.")
    click.echo("Promotion is held until `postsift rollback --release`.")
