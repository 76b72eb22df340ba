"""How long `postsift history` takes on a full history, for searches that must read all of it.

python -m benchmarks.history_search
"""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import click

from benchmarks.processes import MEGABYTE
from spam_model.days import DAY_SECONDS
from spam_model.store.folder import Store
from spam_model.store.history.schema import HistoryRow
from spam_model.store.history.writer import MAX_ROWS
from spam_model.store.search import folded
from tests.support.daemon import POSTSIFT

BATCH_ROWS = 50_000
SUBJECTS = ("Your order {} has been shipped and is on its way", "Re: Счёт {} за прошлый месяц")
REASONS = "\n".join(f"REASON_{n} 1.25 what this part of the score stands for" for n in range(6))
FINDINGS = "DKIM_PASS example.net\nSPF_PASS example.net\nDMARC_PASS example.net\nRULE {}"
SEARCHES = (
    "",
    "nobody@example.com",
    "5C1D0A7E93B2",
    "198.51.100.200",
    "--sender nobody",
    "--recipient nobody",
    "--message-id nothing@example.com",
    "--login nobody",
    "--subject invoice",
    "--subject ЗАКАЗ",
    "--rule NONE",
    "--action reject",
    "--min-score 50",
    "--until 13d --max-score -50",
    "--since 13d --subject o --sender s --recipient u --message-id m --rule WAVE nobody",
)


def row(chance: random.Random, when: float) -> HistoryRow:
    number = chance.getrandbits(48)
    subject, domain = chance.choice(SUBJECTS).format(number % 10**6), f"shop{number % 9973}.example"
    return HistoryRow(
        *(when, f"{number:012X}", f"4X{number:010x}", "milter", f"192.0.2.{number % 250}"),
        *(f"bounces-{number % 10**8}@mail.{domain}", f"news@{domain}"),
        *(f"user{number % 5000}@example.org", chance.uniform(-10, 15), "accept", "score"),
        *("9f3c1a7b", "", REASONS, f"out.{domain}", f"out.{domain}", ""),
        *(FINDINGS.format("WAVE" if number % 9 else "LINK"), f"<{number:x}.{when}@mail.{domain}>"),
        *(subject, "" if subject.isascii() else folded(subject)),
    )


def fill(store: Store, rows: int) -> None:
    chance, now = random.Random(0), time.time()
    for start in range(0, rows, BATCH_ROWS):
        ages = (13.9 * DAY_SECONDS * (1 - n / rows) for n in range(start, start + BATCH_ROWS))
        store.history.add([row(chance, now - age) for age in ages], 14)


@click.command(help=__doc__)
@click.option("--rows", default=MAX_ROWS)
@click.option("--state", type=click.Path(path_type=Path), help="Keep the history here, for reuse.")
def main(rows: int, state: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = (state or Path(folder)) / "history.sqlite"
        if not file.exists():
            fill(Store(file.parent), rows)
        click.echo(f"{file.stat().st_size / MEGABYTE:.0f} MB. Seconds for the command, best of 3:")
        command = [*POSTSIFT, "history", "--config", os.devnull, "--state", str(file.parent)]
        for search in SEARCHES:
            times = []
            for _ in range(3):
                began = time.perf_counter()
                subprocess.run([*command, *search.split()], capture_output=True, check=True)
                times.append(time.perf_counter() - began)
            click.echo(f"{min(times):6.2f}  {search}")


if __name__ == "__main__":
    main()
