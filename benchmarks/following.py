"""Measure what one more correction costs when the store holds 50,000.

    python -m benchmarks.following MAIL [--state DIR]

MAIL holds ham/*.eml and spam/*.eml, at any depth. Each of 100 users corrects a random 500 of them.
DIR keeps that store for the next run; the measurements are made on a copy.
"""

import argparse
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from spam_model.scorer import Scorer

POSTSIFT = [sys.executable, "-m", "milter.cli"]
USERS = [f"user{number}@domain{number % 10}.example" for number in range(100)]
CORRECTIONS_A_USER = 500
FURTHER_CORRECTIONS = 50
SCORED_MESSAGES = 2000
FOLLOW_SECONDS = 0.6
"""Longer than a worker waits between two looks at the store."""


def learn(state: Path, user: str, paths: Sequence[Path]) -> None:
    for label in sorted({path.parent.name for path in paths}):
        options = [f"--{label}", "--user", user, "--state", str(state), "--config", os.devnull]
        files = [str(path) for path in paths if path.parent.name == label]
        subprocess.run([*POSTSIFT, "learn", *options, *files], capture_output=True, check=True)


@contextmanager
def worker_on(state: Path) -> Iterator[psutil.Process]:
    """The one worker of a real daemon."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--milter", str(port), "--workers", "1", "--metrics", "off", "--config", os.devnull]
    options += ["--dns", "off"]
    log = state.with_name("log")
    with log.open("w") as stream:
        daemon = subprocess.Popen([*POSTSIFT, "serve", "--state", state, *options], stderr=stream)
    try:
        while "postsift is ready" not in log.read_text():
            if daemon.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        time.sleep(2)  # the worker's first look at the store
        yield psutil.Process(daemon.pid).children()[0]
    finally:
        daemon.terminate()
        daemon.wait()


def memory(process: psutil.Process) -> str:
    used = process.memory_full_info()
    return f"{used.rss / 1e6:.0f} MB, of which {used.uss / 1e6:.0f} MB are not shared"


def measure(state: Path, paths: list[Path]) -> None:
    choose = random.Random(1)
    Scorer.open(state=state)  # migrates a store that an earlier release made
    start = time.process_time()
    scorer = Scorer.open(state=state)
    print(f"loading the store: {time.process_time() - start:.2f} CPU-seconds")
    following, learning = [], []
    with worker_on(state) as worker:
        print(f"the worker at its start: {memory(worker)}")
        for path in choose.sample(paths, FURTHER_CORRECTIONS):
            before = os.times()
            learn(state, choose.choice(USERS), [path])
            learning.append(sum(os.times()[2:4]) - sum(before[2:4]))
            start = time.process_time()
            scorer.refresh()  # as the worker does meanwhile
            following.append(time.process_time() - start)
            time.sleep(FOLLOW_SECONDS)
        print(f"after {FURTHER_CORRECTIONS} more corrections: {memory(worker)}")
    print(f"following one: a median {median(following) * 1e3:.1f} ms of CPU")
    print(f"a whole `postsift learn --user` of one: a median {median(learning):.2f} CPU-seconds")
    scoring = []
    for raw in map(Path.read_bytes, choose.sample(paths, SCORED_MESSAGES)):
        start = time.process_time()
        scorer.score(raw, user=USERS[0])
        scoring.append(time.process_time() - start)
    print(f"reading and scoring a message: a median {median(scoring) * 1e6:.0f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mail", type=Path)
    parser.add_argument("--state", type=Path)
    arguments = parser.parse_args()
    paths = [p for label in ("ham", "spam") for p in sorted(arguments.mail.rglob(f"{label}/*.eml"))]
    print(f"{len(paths)} messages", flush=True)
    with TemporaryDirectory() as scratch:
        filled = arguments.state or Path(scratch, "filled")
        if not filled.exists():
            for seed, user in enumerate(USERS):
                learn(filled, user, random.Random(seed).sample(paths, CORRECTIONS_A_USER))
        measure(shutil.copytree(filled, Path(scratch, "state")), paths)


if __name__ == "__main__":
    main()
