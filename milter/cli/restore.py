"""`postsift restore`: put a backup in the store's place."""

import signal
from pathlib import Path

import click

from milter.admin.restoring import check_backup, described, restore_backup
from milter.cli import options
from milter.cli.output import printable, warn
from milter.cli.times import local_time
from milter.config.loader import load_settings


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--force", is_flag=True, help="Replace a state that is in use.")
@click.option("--check", is_flag=True, help="Only check FILE, and say what it holds.")
@options.state_option
@options.database_option
@options.config_option
def restore(
    file: Path,
    force: bool,
    check: bool,
    state: Path | None,
    database: str | None,
    config: Path | None,
) -> None:
    """Check a backup, and make it the whole state, in either database.

    A store that holds anything, or that a daemon uses, is replaced only with --force. Running
    daemons then follow by themselves.

    \b
    Examples:
      postsift restore /var/backups/postsift.zip
      postsift restore --check /var/backups/postsift.zip
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no unpacked copy is left
    settings = load_settings(config, state=state, database=database)
    if check:
        made, inventory = check_backup(file, settings, warn)
        outcome = f"The backup of {local_time(made)} is sound"
    else:
        made, inventory = restore_backup(file, settings, force, warn)
        outcome = f"Restored the backup of {local_time(made)} to {settings.store_place}"
    click.echo(printable(f"{outcome} ({described(inventory)})."))
