"""`postsift backup`: the whole state in one file."""

import signal
from pathlib import Path

import click

from milter.admin.restoring import described
from milter.cli import options
from milter.cli.output import printable, warn
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.store.backup.whole_state import back_up
from spam_model.store.folder import Store
from spam_model.store.mirror.outbox import Outbox
from spam_model.store.opening import left_behind


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@options.state_option
@options.database_option
@options.config_option
def backup(file: Path, state: Path | None, database: str | None, config: Path | None) -> None:
    """Write all that has been learned and recorded to FILE, which only you can read.

    The daemon may keep running. FILE holds private mail, and replaces only an earlier backup.

    \b
    Example:
      postsift backup /var/backups/postsift.zip
    """
    if str(file) == "-":
        raise click.UsageError("Give a file's name. A backup cannot go to standard output.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no draft is left
    settings = load_settings(config, state=state, database=database)
    is_own_asked_for = database is not None and not settings.database
    store = Store(settings.state_folder) if is_own_asked_for else site_store(settings)
    outbox = Outbox(settings.state_folder)
    earlier = {lane: set(lane.items()) for lane in outbox.lanes if lane.is_durable}
    if settings.database and (advice := left_behind(settings.state_folder)):
        warn(advice)
    inventory = back_up(store, file, warn)
    for lane, items in earlier.items():
        if items.intersection(lane.items()):
            warn(f"what waits in {lane.folder} is not in the backup: see `postsift status`")
    click.echo(printable(f"Wrote {file} from {store.place} ({described(inventory)})."))
