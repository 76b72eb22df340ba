"""The `postsift` command. Each subcommand is imported only when it runs, to start quickly.

Failures that the user can mend end here as one line and a non-zero exit.
"""

import gc
import io
import os
import sys
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from spam_model.errors import PostsiftError

COMMANDS = (
    "allow", "backup", "block", "check", "choices", "console", "corrections", "correspondents",
    "demo", "doctor", "evaluate", "history", "import", "learn", "models", "outgoing", "quarantine",
    "restore", "rollback", "rules", "serve", "setup", "status", "text", "train",
)  # fmt: skip
SHARED_OPTIONS = {"--config": "FILE", "--state": "DIR"}
EXIT_INTERRUPTED = 130


def _load(command: str) -> click.Command:
    name = f"{command}_" if iskeyword(command) else command
    return getattr(import_module(f"{__name__}.{name}"), name)


def _with_hint(error: click.NoSuchOption) -> click.UsageError:
    """For an option that most commands take, but that was given to their group."""
    name, ctx = error.option_name, error.ctx
    if name not in SHARED_OPTIONS or not ctx or not isinstance(ctx.command, click.Group):
        return error
    example = f"{ctx.command_path} COMMAND {name} {SHARED_OPTIONS[name]}"
    return click.UsageError(f"{name} goes after the command: {example}", ctx)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return _load(cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise _with_hint(error) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly on a closed pipe
        except click.NoSuchOption as error:
            raise _with_hint(error) from None
        except PostsiftError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="postsift")
def postsift() -> None:
    """A spam filter for Postfix.

    \b
    Examples:
      postsift check --explain message.eml
      postsift setup postfix
      postsift train --ham Inbox.mbox --spam Junk.mbox
    """


def main() -> None:
    # Scoring multiplies only short vectors. A pool of BLAS threads would cost start-up time
    # and memory, and would make training depend on the number of cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # mail holds letters that a terminal may lack
    if os.geteuid() == 0:  # which works in the state folder with its owner's rights
        from milter.daemon.python_folders import keep_in_reach

        keep_in_reach()
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        _import_for_good(sys.argv[1])
    postsift(prog_name="postsift")


def _import_for_good(command: str) -> None:
    """Hide modules from the collector: its passes, now and at exit, cost a fifth of `check`."""
    gc.disable()
    try:
        _load(command)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    gc.freeze()
    gc.enable()
