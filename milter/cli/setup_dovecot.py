"""`postsift setup dovecot`: install the files that file spam and learn from users' moves."""

from pathlib import Path

import click

from milter.cli.options import config_option

dovecot_config_option = click.option(
    "--dovecot-config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where dovecot.conf is. Default: Dovecot's own.",
)


@click.command()
@dovecot_config_option
@config_option
def dovecot(dovecot_config: Path | None, config: Path | None) -> None:
    """Make Dovecot 2.3 or 2.4 file tagged mail, and teach from moves in and out of Junk.

    It adds conf.d/95-postsift.conf and a folder of scripts to Dovecot's config, fitted around
    your own Sieve settings. If Dovecot would refuse the result, nothing changes. It restarts
    nothing.

    \b
    Example:
      sudo postsift setup dovecot
    """
    from milter.admin.dovecot.install import install
    from milter.config.loader import load_settings

    for path in install(load_settings(config).learn_socket, dovecot_config):
        click.echo(f"Wrote {path}")
    click.echo("Dovecot accepts the settings. Now run: systemctl restart dovecot; postsift doctor")
