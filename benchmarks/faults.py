"""The fault run: numbered messages through the SMTP proxy while everything around it breaks.

    python -m benchmarks.faults [--messages 20000] [--connections 100] [--model FILE]
    python -m benchmarks.faults --haproxy      # kill one of two replicas; needs root and haproxy
    python -m benchmarks.faults --postgres     # three servers, whose database is killed and frozen

Senders try again after a 4xx or a lost connection, as mail servers do. The exit status is 1 if a
message that got a 250 was neither delivered nor could be released from the quarantine, if any
arrives damaged, or if any got a 5xx.
"""

import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from spam_model.model.file import STARTER
from tests.support.cluster_faults import cluster_run
from tests.support.faults import fault_run, haproxy_run

OUTAGE_SECONDS = 9
"""Long enough for each connection to be given up."""


@click.command(help=__doc__)
@click.option("--messages", default=20_000)
@click.option("--connections", default=100)
@click.option("--rounds", default=3, help="How often each fault strikes.")
@click.option("--model", type=click.Path(path_type=Path), default=STARTER)
@click.option("--haproxy", is_flag=True)
@click.option("--postgres", is_flag=True)
@click.option("--rate", default=200, help="With --postgres: messages a second.")
def main(
    messages: int,
    connections: int,
    rounds: int,
    model: Path,
    haproxy: bool,
    postgres: bool,
    rate: int,
) -> None:
    run = haproxy_run if haproxy else partial(fault_run, rounds=rounds)
    with tempfile.TemporaryDirectory() as folder:
        if postgres:
            report = cluster_run(Path(folder), messages, rate, rounds, OUTAGE_SECONDS)
        else:
            report = run(Path(folder), model, messages, connections)
    for name, count in asdict(report).items():
        print(f"{name.replace('_', ' '):<22}{round(count):>7,}")
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
