"""What rules, lists and the quarantine cost the daemon, beside one that has none of them.

python -m benchmarks.control CORPUS...
"""

import json
import random
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import ip_network
from pathlib import Path
from statistics import median, quantiles

import click

from benchmarks.conversations import Milter
from benchmarks.load import play
from benchmarks.people import cpu_by_turns, worker_megabytes
from benchmarks.processes import Tree
from benchmarks.sample_mail import unseen
from spam_model.reading import read_mail
from spam_model.store.folder import Store
from spam_model.store.lists import ListEntry
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import added_headers, scan
from tests.support.samples import HAM

MESSAGES, ROUNDS, CHANGES = 500, 10, 10
KEEP_ALL = "[[rules]]\nname = 'ALL'\nclient = '192.0.2.0/24'\naction = 'quarantine'"
SHAPES = (
    r"subject = '\b{0} {1} \d+'",
    r"subject = '{0}.*{1}'",
    r"text = '\b{0} {1}\b'",
    r"text = '{0}.{{0,40}}{1}'",
    r"text = '({0}|{1})s? (for|to) \w+ {2}'",
    r"text = '\b[a-z]{{{3}}}\d{{{4}}}-{5}'",
    r"from = '{0}\W*{1}'",
    r"header.X-Mailer = '^{0}'",
    r"link = '(^|\.){0}-?{1}\.\w+$'",
    r"attachment = '^{0}.*\.(exe|scr|js)$'",
    "sender = '^{0}@'\nnot_finding = 'DMARC_PASS'",
    "client = '10.{3}.{4}.0/24'\nfor = '{0}.example'",
)


def rules(count: int, mail: Sequence[bytes]) -> str:
    """Their words are the mail's own, so that many patterns come close to a match."""
    chance = random.Random(0)
    words = sorted({w for raw in mail for w in re.findall(r"[a-z]{4,12}", read_mail(raw).text)})

    def condition(number: int) -> str:
        numbers = (chance.randrange(3, 20) for _ in range(3))
        return SHAPES[number % len(SHAPES)].format(*chance.sample(words, 3), *numbers)

    return "".join(f"[[rules]]\nname = 'R{n}'\npoints = 1\n{condition(n)}\n" for n in range(count))


def entries(count: int) -> list[ListEntry]:
    def name(n: int) -> str:
        network = ip_network(((10 << 24) + (n << 7) % 2**24, 32 - n // 10 % 13), strict=False)
        kinds = (f"*.end{n}.test", str(network), *[f"shop{n}.test"] * 3, *[f"a@b{n}.test"] * 5)
        return kinds[n % len(kinds)]

    return [
        ListEntry(name(n), f"user{n % 5000}@example.org" * (n % 7 == 6), is_allowed=n % 3 == 0)
        for n in range(count)
    ]


@contextmanager
def serving(config: str = "", listed: Sequence[ListEntry] = ()) -> Iterator[tuple[Daemon, int]]:
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), "--milter", port := free_port(), config=config)
        if listed:
            Store(daemon.state).lists.add(listed)
        began = time.perf_counter()
        with daemon:
            daemon.start_seconds = time.perf_counter() - began
            yield daemon, port


def compare(
    title: str, first: tuple[Daemon, int], second: tuple[Daemon, int], mail: Sequence[bytes]
) -> None:
    (daemons, ports), client = zip(first, second, strict=True), Milter(first[1])
    trees, batch = [Tree(each.process.pid) for each in daemons], list(map(client, mail))
    _, *results = (cpu_by_turns(ports, trees, batch) for _ in range(ROUNDS + 1))
    low, added, high = quantiles(on - off for off, on in results)
    megabytes = worker_megabytes(daemons[1]) - worker_megabytes(daemons[0])
    click.echo(
        f"  {title}: {median(off for off, _ in results):.2f} ms, and {added:.3f} more (middle half "
        f"{low:.3f} to {high:.3f}); {megabytes:.0f}"
        f" MB and {daemons[1].start_seconds - daemons[0].start_seconds:.1f} s of start-up more"
    )


def seconds_to_take_effect(daemon: Daemon, port: int, in_file: bool) -> Iterator[float]:
    file = daemon.config.with_name("block.txt")
    for number in range(CHANGES):
        sender, began = f"new{number}@{'file' if in_file else 'store'}.test", time.perf_counter()
        if in_file:
            file.write_text(f"{file.read_text()}{sender}\n")
        else:
            Store(daemon.state).lists.add([ListEntry(sender)])
        while "X-Spam-Flag" not in added_headers(scan(port, HAM, sender=sender)):
            time.sleep(0.02)
        yield time.perf_counter() - began
        time.sleep(random.random())


def changes() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "block.txt")
        file.write_text("".join(f"{each.name}\n" for each in entries(100_000)))
        config = f"block_files = {json.dumps(str(file))}"
        with Daemon(Path(folder), "--milter", port := free_port(), config=config) as daemon:
            Store(daemon.state).lists.add(entries(100_000))
            wait_until(lambda: scan(port, HAM))
            time.sleep(3)
            for place, in_file in (("store", False), ("file", True)):
                worst = max(seconds_to_take_effect(daemon, port, in_file))
                click.echo(f"One more of 100,000 entries in the {place} acts within {worst:.1f} s")


def keeping(mail: Sequence[bytes]) -> None:
    with serving(KEEP_ALL) as (daemon, port):
        batch = list(map(Milter(port), mail))
        for at_once in (1, 20):
            seconds, delays = play(port, batch, at_once)
            click.echo(
                f"  kept, {at_once} at once: {len(batch) / seconds:.0f} a second, "
                f"median delay {1000 * median(delays):.1f} ms"
            )
        if Store(daemon.state).quarantine.census().messages != 2 * len(batch):
            raise click.ClickException("not all were kept")


@click.command(help=__doc__)
@click.argument("corpora", nargs=-1, required=True, type=click.Path(path_type=Path))
def main(corpora: tuple[Path, ...]) -> None:
    for corpus in corpora:
        mail = (unseen(corpus, MESSAGES) * MESSAGES)[:MESSAGES]
        click.echo(f"{corpus.name}, {sum(map(len, mail)) // len(mail) // 1000} KB a message")
        with serving() as plain:
            with serving(rules(1000, mail)) as ruled:
                compare("1,000 rules", plain, ruled, mail)
            with serving("history_content = 'message'") as copying:
                compare("history_content", plain, copying, mail)
            with serving(listed=entries(10)) as few, serving(listed=entries(100_000)) as many:
                compare("10 entries", plain, few, mail)
                compare("100,000 entries, beside 10", few, many, mail)
        keeping(mail)
    changes()


if __name__ == "__main__":
    main()
