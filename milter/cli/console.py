"""`postsift console`: the web console, and its accounts."""

import json
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from milter.admin import accounts
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable
from milter.cli.times import local_time
from milter.config.settings import DEFAULT_CONSOLE
from milter.config.stores import site_store
from spam_model.store.folder import Store

_name_argument = click.argument("name")


@click.group(invoke_without_command=True)
@click.option(
    "--console",
    "--listen",
    "address",
    metavar="HOST:PORT",
    help=f"Where to listen. Default: the config's, else {DEFAULT_CONSOLE}.",
)
@state_option
@config_option
@click.pass_context
def console(
    context: click.Context, address: str | None, state: Path | None, config: Path | None
) -> None:
    """Serve the web console, until SIGTERM or Ctrl-C. See docs/console.md.

    \b
    Examples:
      postsift console account add ann
      postsift console account add helpdesk --domain example.org
      postsift console
    """
    if context.invoked_subcommand is None:
        from milter.console.server import serve

        serve(config, state=state, console=address)


@console.group()
def account() -> None:
    """Say who may log in. A change is in effect at once."""


def _with_store(command: Callable[..., None]) -> Callable[..., None]:
    """--state and --config count before `account` too."""

    @state_option
    @config_option
    @wraps(command)
    def run(state: Path | None, config: Path | None, **given: Any) -> None:
        context = click.get_current_context()
        outer = context.parent.parent.params if context.parent and context.parent.parent else {}
        state, config = state or outer.get("state"), config or outer.get("config")
        command(site_store(settings_despite_faults(state, config, may_guess=False)), **given)

    return run


@account.command()
@_name_argument
@click.option(
    "--domain",
    "domains",
    multiple=True,
    metavar="DOMAIN",
    help="Limit it to this domain and its subdomains. May be repeated. Default: the whole site.",
)
@_with_store
def add(store: Store, name: str, domains: tuple[str, ...]) -> None:
    """Make an account. Its password is asked for, or read from standard input."""
    new = accounts.new_account(store, name, domains)
    accounts.add_account(store, new, _password())
    click.echo(
        printable(
            f"{new.name} may log in, for {accounts.reach(new.domains)}. It is in {store.place}."
        )
    )


@account.command()
@_name_argument
@_with_store
def password(store: Store, name: str) -> None:
    """Set an account's password, and end its sessions."""
    found = accounts.known_account(store, name)
    accounts.set_password(store, found, _password())
    click.echo(f"{found.name} has a new password.")


@account.command()
@_name_argument
@_with_store
def remove(store: Store, name: str) -> None:
    """Remove an account, and end its sessions. The record of its changes stays."""
    found = accounts.known_account(store, name)
    store.accounts.remove(found.name)
    click.echo(f"{found.name} is removed.")


@account.command("list")
@json_option
@_with_store
def list_(store: Store, as_json: bool) -> None:
    """List the accounts."""
    found = store.accounts.all()
    for each in found:
        facts = {"name": each.name, "domains": each.domains, "created": each.created}
        line = f"{each.name:<24} {local_time(each.created)}  for {accounts.reach(each.domains)}"
        click.echo(json.dumps(facts) if as_json else line)
    if not found:
        click.echo(printable(f"No accounts found in {store.place}."), err=True)


def _password() -> str:
    if sys.stdin.isatty():
        return click.prompt("Password", hide_input=True, confirmation_prompt=True)
    line = sys.stdin.buffer.readline(8 * accounts.MAX_PASSWORD_CHARACTERS)
    return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")
