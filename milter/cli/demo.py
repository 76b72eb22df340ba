"""`postsift demo`: see the filter at work, with no root, Postfix or TensorFlow."""

import shlex
import shutil
import sysconfig
from pathlib import Path

import click

from milter.admin.demo import SAMPLES, Result, run_samples


@click.command()
@click.option(
    "--model", type=click.Path(path_type=Path), metavar="FILE", help="Default: the starter."
)
@click.option("--console", is_flag=True, help="Open the web console on a week of sample traffic.")
@click.option(
    "--listen", metavar="HOST:PORT", help="For --console. Default: port 9726 of loopback."
)
def demo(model: Path | None, console: bool, listen: str | None) -> None:
    """Send sample mail through the proxy, and show each verdict.

    The proxy runs on a free loopback port and delivers to a temporary Maildir.

    \b
    Examples:
      postsift demo
      postsift demo --console
    """
    if console:
        _open_console(model, listen)
        return
    if listen:
        raise click.UsageError("--listen goes with --console.")
    click.echo("Sending the samples over SMTP, through `postsift serve`, into a Maildir.\n")
    for result in run_samples(model):
        verdict, colour, evidence = _describe(result)
        click.echo(f"{click.style(f'{verdict:<9}', colour)} {result.sample.name}: {result.subject}")
        click.echo(f"{'':<9} {evidence}")
    click.echo("\nThe proxy has stopped. Next:")
    for arguments in (["check", "--explain", str(SAMPLES)], ["setup", "postfix"]):
        click.echo(f"  {shlex.join([_own_command(), *arguments])}")


def _open_console(model: Path | None, listen: str | None) -> None:
    from milter.console.demo import run_demo

    def welcome(url: str, password: str, logins: dict[str, str]) -> None:
        click.echo(f"\nOpen {url} and log in:\n")
        for name, reach in logins.items():
            click.echo(f"  name: {name:<12} password: {password}   sees {reach}")
        click.echo("\nCtrl-C stops it, and removes the site.")

    click.echo("Making a throw-away site, with a week of model-written mail in two domains.")
    run_demo(model, listen, welcome)


def _own_command() -> str:
    """After `make demo`, it lies in an environment that is not on the PATH."""
    found, ours = shutil.which("postsift"), Path(sysconfig.get_path("scripts"), "postsift")
    return "postsift" if not ours.exists() or (found and ours.samefile(found)) else str(ours)


def _describe(result: Result) -> tuple[str, str, str]:
    if result.delivered is None:
        return "rejected", "red", result.refusal
    status = " ".join(result.delivered.get("X-Spam-Status", "none").split())
    evidence = f"X-Spam-Status: {status.partition(' tests=')[0]}"
    if result.delivered["X-Spam-Flag"]:
        return "tagged", "yellow", evidence
    return "accepted", "green", evidence
