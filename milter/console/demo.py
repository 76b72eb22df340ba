"""`postsift demo --console`: the console on the throw-away site, with accounts made for the run."""

import secrets
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from milter.admin.accounts import add_account, new_account, reach
from milter.admin.demo_site import DOMAINS, demo_site
from milter.config.loader import load_settings
from milter.config.settings import DEFAULT_CONSOLE
from milter.config.stores import site_store
from milter.console.server import serve

Welcome = Callable[[str, str, dict[str, str]], None]
"""Gets the URL, the password, and for each account's name what it sees."""

_ACCOUNTS = {"admin": (), "helpdesk": DOMAINS[:1]}


def run_demo(model: Path | None, address: str | None, welcome: Welcome) -> None:
    for each in (signal.SIGTERM, signal.SIGHUP):  # so that the site is removed
        signal.signal(each, lambda *_: sys.exit())
    password = "-".join(secrets.token_hex(2) for _ in range(3))
    logins = {name: reach(domains) for name, domains in _ACCOUNTS.items()}
    with demo_site(model) as config:
        store = site_store(load_settings(config))
        for name, domains in _ACCOUNTS.items():
            add_account(store, new_account(store, name, domains), password)
        serve(config, lambda url: welcome(url, password, logins), console=address or _free_port())


def _free_port() -> int:
    """The usual one, unless a real console has it."""
    try:
        probe = socket.create_server((DEFAULT_CONSOLE.host, DEFAULT_CONSOLE.port))
    except OSError:
        probe = socket.create_server((DEFAULT_CONSOLE.host, 0))
    with probe:
        return probe.getsockname()[1]
