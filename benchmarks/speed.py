"""Race postsift against rspamd, SpamAssassin and bogofilter, and print a Markdown table.

    python -m benchmarks.speed CORPORA [--only PART]... [--models DIR]

The filters learn a split's training half, then get the same sample of its test half, in turns.
A figure is the median of three turns, and CPU time is that of a filter's whole process tree.
rspamd runs with its network checks off, except in `signed`, and SpamAssassin with its local tests.

Needs root, the train extra, and Debian's rspamd, redis-server, unbound, spamassassin, spamd,
bogofilter and postfix. It runs in a network namespace of its own.
"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks import command_races, server_races
from benchmarks.bench import NEWSLETTERS, Bench
from benchmarks.processes import workplace
from benchmarks.table import HEADING
from spam_model.errors import PostsiftError
from starter.corpora import unpacked

# Those that need rspamd come last, and `lists` after them all, so that it learns each split once.
PARTS = {
    "start-up": command_races.start_up,
    "mbox": command_races.mbox,
    "postfix": server_races.postfix,
    "workers": server_races.workers,
    "spamd": server_races.spamd,
    "memory": server_races.memory,
    "delay": server_races.delay,
    "proxy": server_races.proxy,
    "newsletters": partial(server_races.milter, NEWSLETTERS),
    "signed": server_races.signed,
    **{name: partial(server_races.milter, name) for name in ("spamassassin", "modern", "lists")},
}


@click.command(help=__doc__)
@click.argument("corpora", type=click.Path(exists=True, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="May be repeated.")
@click.option(
    "--models",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the trained models here, and use those that are there.",
)
@click.option("--messages", type=click.IntRange(2), default=1000, help="The size of the sample.")
def main(corpora: Path, only: tuple[str, ...], models: Path | None, messages: int) -> None:
    with ExitStack() as stack:
        work = stack.enter_context(workplace())
        models = (models or work).absolute()
        models.mkdir(parents=True, exist_ok=True)
        try:
            bench = Bench(stack.enter_context(unpacked(corpora)), models, work, messages, stack)
            click.echo(HEADING)
            for name, part in PARTS.items():
                for row in part(bench) if name in only or not only else ():
                    click.echo(row)
        except (PostsiftError, FileNotFoundError) as error:  # no corpora, or a peer is missing
            raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
