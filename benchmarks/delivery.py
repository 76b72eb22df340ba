"""The time that asking for a mailbox's own verdict adds to one delivery. It needs root."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from statistics import median, quantiles

import click

from benchmarks.sender_cost import newsletter
from tests.support.dovecot import VERSIONS, Dovecot, usr_of
from tests.support.wired_dovecot import learning_daemon, scanned, set_up, take

USER = "bob@example.test"


def _milliseconds(dovecot: Dovecot, deliver: Callable[[bytes, str], None], raw: bytes) -> float:
    began = time.perf_counter()
    deliver(raw, USER)
    spent = time.perf_counter() - began
    if take(dovecot, USER)[1].endswith(raw) and b"X-Postsift-Id" in raw:
        raise click.ClickException("the daemon gave no verdict")
    return 1000 * spent


def cost_table(rounds: int) -> Iterator[str]:
    yield "| Dovecot | by | ms without | ms added | middle half |"
    yield "|---|---|---|---|---|"
    with learning_daemon(delivery=True) as daemon:
        asking = scanned(daemon, newsletter(0)[0].message.replace(b"\r\n", b"\n"), USER)
        plain = asking.replace(b"X-Postsift-Id", b"X-Postsift-No")
        for version in filter(usr_of, VERSIONS):
            with closing(Dovecot(version=version, lmtp=True)) as dovecot:
                set_up(dovecot, daemon.config)
                ways = {"LMTP": dovecot.deliver_by_lmtp, "`dovecot-lda`": dovecot.deliver_by_lda}
                with dovecot:
                    for way, deliver in ways.items():
                        timed = partial(_milliseconds, dovecot, deliver)
                        pairs = [(timed(plain), timed(asking)) for _ in range(rounds)]
                        low, added, high = quantiles(on - off for off, on in pairs)
                        usual = median(off for off, _ in pairs)
                        figures = f"{usual:.1f} | {added:.1f} | {low:.1f} to {high:.1f}"
                        yield f"| {version} | {way} | {figures} |"


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(2), default=200, show_default=True)
def main(rounds: int) -> None:
    for row in cost_table(rounds):
        click.echo(row)


if __name__ == "__main__":
    main()
