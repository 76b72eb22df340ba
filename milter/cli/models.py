"""`postsift models`: the model versions in the state folder, and which one is in use."""

import json
import time
from pathlib import Path

import click

from milter.cli import options
from spam_model.state import State, Version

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
    store = State(options.settings_despite_faults(state, config).state_folder)
    versions, current, held = store.versions(), store.current(), store.held()
    if as_json:
        listed = [
            {"version": version.name, "added": version.added, "note": version.note} | version.info
            for version in versions
        ]
        name = current.name if current else None
        click.echo(json.dumps({"current": name, "held": held, "versions": listed}))
        return
    if versions:
        click.echo(ROW.format("", "version", "trained", "arch", "ham", "spam", "1-AUC", "note"))
    for version in versions:
        click.echo(options.printable(_row(version, version == current)))
    if current is None:
        click.echo("The starter model is in use. `postsift train` makes one from your own mail.")
    if held:
        click.echo("Promotion is held until `postsift rollback --release`.")


def _row(version: Version, in_use: bool) -> str:
    info = version.info
    error = info["validation"].get("auc_error")
    return ROW.format(
        "*" if in_use else "",
        version.name,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(version.added)),
        info["arch"],
        f"{info['counts']['ham']:,}",
        f"{info['counts']['spam']:,}",
        "-" if error is None else f"{error:.3f}%",
        version.note,
    )
