"""How long the console's pages take on a full history, for the site's account and a domain's.

python -m benchmarks.console [--database URL]
"""

import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import click
import psutil

from benchmarks import history_search
from benchmarks.processes import MEGABYTE
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.days import DAY_SECONDS
from spam_model.store.folder import Store
from spam_model.store.history.schema import HistoryRow
from spam_model.store.history.writer import MAX_ROWS
from spam_model.store.lists import ListEntry
from spam_model.store.quarantine.messages import KeptMessage
from tests.support.console import Client, Console
from tests.support.samples import HAM

CONFIG = """dns = "off"
history_content = "subject"
history_content_days = 14
quarantine_at = 14
[[rules]]
name = "WAVE"
subject = "order"
points = 1
"""
DOMAINS = 20
ROUNDS = 5
TRIED_RULE = "[[rules]]\nname = 'DRAFT'\nsubject = 'parcel'\npoints = 5"
BUSY_PAGES = ("/review", "/review?page=9", "/messages?verdict=quarantine", "/messages.csv") * 2
KEPT_WHILE_BUSY = 300
PAGES = (
    "/?span=day",
    "/?span=week",
    "/?span=month",
    "/messages",
    "/messages?page=200",
    "/messages?q=nobody@example.com",
    "/messages?q=user20@d0.example",
    "/messages?q=news@shop77.example",
    "/messages?q=5C1D0A7E93B2",
    "/messages?q=198.51.100.200",
    "/messages?q=example",
    "/messages?q=7",
    "/messages?q=ЗАКАЗ",
    "/messages?q=order+shipped+77777",
    "/messages?q=order+счёт",
    "/messages?q=example&verdict=reject",
    "/messages?rule=LINK&min=14.99",
    "/messages/{id}",
    "/messages.csv",
    "/review",
    "/review?q=nobody",
    "/review?queue=unsure",
    "/test",
    "/lists",
    "/lists?q=nobody",
    "/rules",
    "/corrections",
    "/models",
    "/audit",
)


def row(chance: random.Random, when: float) -> HistoryRow:
    """A sixth score within two points of the threshold, and one in 25 is quarantined."""
    made, user = history_search.row(chance, when), chance.randrange(5000)
    action = "quarantine" if made.score >= 14 else "tag" if made.score >= 5 else "accept"
    return made._replace(recipients=f"user{user}@d{user % DOMAINS}.example", action=action)


def fill(store: Store, rows: int) -> None:
    chance, now = random.Random(0), time.time()
    for start in range(0, rows, history_search.BATCH_ROWS):
        numbers = range(start, min(rows, start + history_search.BATCH_ROWS))
        batch = [row(chance, now - 13.9 * DAY_SECONDS * (1 - n / rows)) for n in numbers]
        store.history.add(batch, 14)
        kept = (each for each in batch if each.action == "quarantine")
        store.quarantine.take_over(
            [(KeptMessage(each, [each.recipients], len(HAM), False), HAM) for each in kept], 1 << 40
        )
    store.lists.add(
        [ListEntry(f"s{n}.example", f"@d{n % DOMAINS}.example") for n in range(rows // 10)]
    )


def milliseconds(client: Client, path: str) -> list[float]:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        status = client.get(path).status
        times.append(1000 * (time.perf_counter() - began))
        assert status in (200, 403), (path, status)
    return times


def waits_of_kept_mail(client: Client, store: Store) -> list[float]:
    """In milliseconds, while the console is never idle."""
    chance, waits = random.Random(), []

    def browse(path: str) -> None:
        while True:
            client.get(path)

    browsers = [get_context("fork").Process(target=browse, args=(each,)) for each in BUSY_PAGES]
    with ExitStack() as stack:
        for browser in browsers:
            browser.start()
            stack.callback(browser.kill)
        for _ in range(KEPT_WHILE_BUSY):
            time.sleep(0.05)
            kept = KeptMessage(row(chance, time.time()), ["bob"], len(HAM), False)
            began = time.perf_counter()
            store.quarantine.add([(kept, HAM)], 1 << 40)
            waits.append(1000 * (time.perf_counter() - began))
    return sorted(waits)


@click.command(help=__doc__)
@click.option("--rows", default=MAX_ROWS)
@click.option("--database", default="off")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the site here, for reuse.")
def main(rows: int, database: str, folder: Path | None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = folder or Path(temporary)
        place = SimpleNamespace(config=folder / "postsift.toml", state=folder / "state")
        folder.mkdir(exist_ok=True)
        place.config.write_text(f'database = "{database}"\n{CONFIG}')
        store = site_store(load_settings(place.config, state=place.state))
        if not store.history.find(1):
            fill(store, rows)
        began = time.perf_counter()
        with Console(place) as console:
            click.echo(f"Ready after {time.perf_counter() - began:.1f} s, on {store.place}.")
            clients = console.client("site"), console.client("domain", "d0.example")
            for path in ("/", "/messages", "/messages?q=nobody"):
                clients[0].get(path)
                click.echo(f"First answer after {time.perf_counter() - began:.1f} s: {path}")
            id_ = clients[1].get("/messages", verdict="quarantine", page=3).ids[0]
            click.echo("Milliseconds, median and worst, for the site and for a domain:")
            for page in PAGES:
                path = quote(page.format(id=id_), safe="/?=&+")
                times = [milliseconds(client, path) for client in clients]
                cells = (f"{statistics.median(each):5.0f} {max(each):5.0f}" for each in times)
                click.echo(f"{'   '.join(cells)}  {page}")
            began = time.perf_counter()
            clients[0].post("/rules", rule=TRIED_RULE)
            click.echo(f"A rule's trial takes {time.perf_counter() - began:.2f} s.")
            memory = psutil.Process(console.process.pid).memory_info().rss
            click.echo(f"The console takes {memory / MEGABYTE:.0f} MB.")
            waits = waits_of_kept_mail(clients[0], store)
            click.echo(
                f"While it is busy, keeping a message takes {statistics.median(waits):.0f} ms, "
                f"99 in 100 up to {waits[-1 - len(waits) // 100]:.0f}, the slowest {waits[-1]:.0f}."
            )


if __name__ == "__main__":
    main()
