"""`postsift serve`: the daemon. Each flag is a setting, and wins over the config file."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from milter.cli.options import config_option, database_option, model_option, state_option
from milter.config.loader import load_settings
from milter.config.settings import DEFAULT_METRICS, LOG_FORMATS, RELAY_IDENTITIES
from milter.config.values import OFF
from milter.daemon import process

_switch = partial(click.option, is_flag=True, default=None)
_path = partial(click.option, type=click.Path(path_type=Path, readable=False))


def _score_or_off(text: str) -> float | str:
    return text if text.lower() == OFF else click.FLOAT(text)


@click.command()
@click.option("--milter", metavar="ADDRESS", help="Serve the milter at HOST:PORT or a socket path.")
@click.option("--spamd", metavar="ADDRESS", help="Serve spamc and Exim at HOST:PORT or a path.")
@click.option("--listen", metavar="HOST:PORT", help="Serve the SMTP proxy here.")
@click.option("--relay", metavar="HOST:PORT", help="The proxy's next hop.")
@click.option(
    "--relay-identity",
    type=click.Choice(RELAY_IDENTITIES),
    help="How the next hop learns the client's address. Default: it does not.",
)
@_path("--deliver-to", metavar="MAILDIR", help="Deliver here instead of relaying.")
@click.option(
    "--deliver-domains", metavar="DOMAIN", multiple=True, help="Deliver only for these. Repeats."
)
@click.option(
    "--postfix-hosts", metavar="NETWORK", multiple=True, help="Admit only these clients. Repeats."
)
@click.option(
    "--trusted-proxies", metavar="NETWORK", multiple=True, help="Take PROXY from these. Repeats."
)
@_switch("--after-queue", help="The proxy is a content_filter, so it only tags.")
@click.option("--hostname", metavar="NAME", help="Our name in headers. Default: the machine's.")
@click.option(
    "--dns",
    metavar="system|off|IP[:PORT]",
    help="The resolver for SPF, DKIM and DMARC. Default: system.",
)
@_path("--tls-cert", metavar="FILE", help="Offer STARTTLS with this certificate chain.")
@_path("--tls-key", metavar="FILE", help="The certificate's private key.")
@click.option("--tag-at", type=float, metavar="SCORE", help="Tag from this score. Default: 5.")
@click.option(
    "--reject-at", type=_score_or_off, metavar="SCORE|off", help="Reject from this score."
)
@click.option(
    "--quarantine-at", type=_score_or_off, metavar="SCORE|off", help="Keep mail from this score."
)
@_switch("--trial/--no-trial", help="Reject and keep nothing, and log what would have been.")
@_switch("--allow-tell", help="Let spamd's clients teach the filter.")
@_path("--learn-socket", metavar="PATH", help="Take corrections from our group here.")
@click.option("--workers", type=int, metavar="N", help="Processes that filter. Default: 1.")
@click.option("--user", metavar="NAME", help="Whom root becomes. Default: the state's owner.")
@click.option(
    "--metrics",
    metavar="HOST:PORT|off",
    help=f"Serve /metrics and /health here. Default: {DEFAULT_METRICS}.",
)
@click.option("--log-format", type=click.Choice(LOG_FORMATS), help="Default: text.")
@model_option
@state_option
@database_option
@config_option
def serve(config: Path | None, **flags: Any) -> None:
    """Filter mail as a milter, an SMTP proxy, a spamd, or all three.

    SIGHUP reloads the config, the certificate and the model. SIGTERM and Ctrl-C stop after the
    messages under way. The config file has more settings than there are flags.

    \b
    Examples:
      postsift serve --milter 127.0.0.1:8891
      postsift serve --listen 127.0.0.1:10025 --relay 127.0.0.1:10026 --reject-at 10
      postsift serve --config /etc/postsift/postsift.toml
    """
    process.block_signals()
    from milter.daemon.supervisor import Supervisor

    given = {name: value for name, value in flags.items() if value != ()}
    Supervisor(partial(load_settings, config, **given)).run()
