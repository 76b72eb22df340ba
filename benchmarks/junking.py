"""Measure how long an IMAP client waits when it moves 150 messages into Junk.

    python -m benchmarks.junking MAIL [--state DIR] [--runs N]

It needs root, spamc and Dovecot. MAIL holds spam/*.eml, at any depth. DIR is a state folder to
start from, such as the one that `benchmarks.large_site fill` makes. It is measured on a copy.
"""

import argparse
import os
import random
import shutil
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from tests.support.daemon import Daemon, free_port
from tests.support.dovecot import VERSIONS, Dovecot, usr_of
from tests.support.wired_dovecot import GROUP, copy_by_hand

MESSAGES = 150


class Run(NamedTuple):
    waited: float
    learned: float
    """Seconds from the end of the move until all are learned."""
    cpu: float
    """Of the daemon, until then."""


def cpu_seconds(daemon: Daemon) -> float:
    processes = psutil.Process(daemon.process.pid).children(recursive=True)
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def move(dovecot: Dovecot, daemon: Daemon, user: str, paths: list[Path]) -> Run:
    corrections = Store(daemon.state).corrections
    before = sum(corrections.count())
    with dovecot.login(user) as imap:
        for path in paths:
            imap.append("INBOX", path.read_bytes())
        imap.select_folder("INBOX")
        uids, cpu, start = imap.search(), cpu_seconds(daemon), time.monotonic()
        imap.move(uids, "Junk")
        moved = time.monotonic()
    while corrections.backlog_span():
        time.sleep(0.05)
    run = Run(moved - start, time.monotonic() - moved, cpu_seconds(daemon) - cpu)
    if (learned := sum(corrections.count()) - before) < 0.9 * len(paths):  # some are duplicates
        raise SystemExit(f"only {learned} were learned:\n{daemon.log()}{dovecot.log()}")
    return run


def measure(folder: Path, paths: list[Path], runs: int) -> None:
    socket = folder / "learn.sock"
    with Daemon(folder, config=f'milter = {free_port()}\nlearn_socket = "{socket}"') as daemon:
        shutil.chown(socket, group=GROUP)
        for version in filter(usr_of, VERSIONS):
            with closing(Dovecot(version=version)) as dovecot:
                copy_by_hand(dovecot, socket)
                with dovecot:
                    users = [f"mover{version}.{n}@domain0.example" for n in range(runs)]
                    found = [
                        move(dovecot, daemon, u, random.Random(u).sample(paths, MESSAGES))
                        for u in users
                    ]
            best = min(found)
            print(
                f"Dovecot {version}: the client waits {best.waited:.2f} s at best and "
                f"{max(found).waited:.2f} s at worst. In the best run, all are learned "
                f"{best.learned:.2f} s later, and the daemon takes {best.cpu:.2f} CPU-seconds"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mail", type=Path)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        if arguments.state:
            shutil.copytree(arguments.state, folder / "state")
        Scorer.open(state=folder / "state")  # migrates a store that an earlier release made
        os.sync()  # or the first commits would wait for the copy
        measure(folder, sorted(arguments.mail.rglob("spam/*.eml")), arguments.runs)


if __name__ == "__main__":
    main()
