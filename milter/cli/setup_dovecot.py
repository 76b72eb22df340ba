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
    nothing. With `delivery_socket` set, each mailbox gets its own verdict at delivery.

    \b
    Example:
      sudo postsift setup dovecot
    """
    from milter.admin.dovecot.examination import OFFER_VERDICTS
    from milter.admin.dovecot.install import install
    from milter.config.loader import load_settings

    settings = load_settings(config)
    for path in install(settings, dovecot_config):
        click.echo(f"Wrote {path}")
    if not settings.delivery_socket:
        click.echo(OFFER_VERDICTS)
    click.echo("Dovecot accepts the settings. Now run: systemctl restart dovecot; postsift doctor")
