"""`postsift models`: the model versions in the state folder, and which one is in use."""

import json
from pathlib import Path

import click

from milter.admin.models import UNKNOWN, figures
from milter.cli import options
from milter.cli.configured import settings_despite_faults
from milter.cli.output import printable
from milter.cli.times import local_time
from milter.config.stores import site_store
from spam_model.store.models import Version

ROW = "{:1} {:9} {:17} {:7} {:>8} {:>8} {:>8}  {}"


@click.command()
@options.state_option
@options.config_option
@options.json_option
def models(state: Path | None, config: Path | None, as_json: bool) -> None:
    """List the trained models, newest first. * marks the one in use.

    1-AUC is the share of pairs of ham and spam that validation found in the wrong order.

    \b
    Example:
      postsift models --state /var/lib/postsift
    """
    store = site_store(settings_despite_faults(state, config))
    versions, current, held = store.models.versions(), store.models.current(), store.models.held()
    name = current.name if current else None
    if as_json:
        listed = [
            {"version": version.name, "added": version.added, "note": version.note} | version.info
            for version in versions
        ]
        click.echo(json.dumps({"current": name, "held": held, "versions": listed}))
        return
    if versions:
        click.echo(ROW.format("", "version", "trained", "arch", "ham", "spam", "1-AUC", "note"))
    for version in versions:
        click.echo(printable(_row(version, version.name == name)))
    if current is None:
        click.echo("The starter model is in use. `postsift train` makes one from your own mail.")
    if held:
        click.echo("Promotion is held until `postsift rollback --release`.")


def _row(version: Version, in_use: bool) -> str:
    shown = figures(version.info)
    return ROW.format(
        "*" if in_use else "",
        version.name,
        _local_time(version.added),
        *(shown[name] for name in ("arch", "ham", "spam", "auc_error")),
        version.note,
    )


def _local_time(seconds: float) -> str:
    try:
        return local_time(seconds)[:-3]
    except (OSError, ValueError, OverflowError):
        return UNKNOWN
