"""Measure learning: a replay against bogofilter, drift from one-sided corrections, and speed.

    python -m benchmarks.learning CORPORA --starters DIR

CORPORA holds NAME/{train,test}/{ham,spam}/*.eml, with file names that sort in time order.
Starters built without each split are kept in DIR, and are built if they are not there.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.starters import starter_without
from spam_model.learning.learner import Label, Learner
from spam_model.model import Model
from spam_model.reasons import SPAM_POINTS
from spam_model.scorer import Scorer
from spam_model.state import State
from spam_model.training.corpora import SPLITS, unpacked

HEAD_START_MESSAGES = 25
LOOK_AHEAD_MESSAGES = 40
DRIFT_CORRECTIONS = ((0, 0), (0, 200), (200, 0), (5, 200), (25, 25), (200, 200))  # ham, spam
DRIFT_SAMPLE_MESSAGES = 3000
# As shipped, bogofilter calls spam from 0.99, and its manual says to teach it when it is unsure.
BOGOFILTER_CUTOFFS = {"bogofilter as shipped": "0.99,0.45", "bogofilter cut at 0.5": "0.5,0"}


class Message(NamedTuple):
    path: Path
    spam: bool


def in_time_order(split: Path, halves: str) -> list[Message]:
    paths = sorted(split.glob(f"{halves}/*/*.eml"), key=lambda path: (path.name, path))
    return [Message(path, path.parent.name == "spam") for path in paths]


class Postsift:
    def __init__(self, model: Model, folder: Path) -> None:
        self._learner = Learner(State(folder), model)
        self._scorer = Scorer(model, State(folder))

    def flags(self, message: Message) -> bool:
        return self._scorer.score(message.path.read_bytes()).points >= SPAM_POINTS

    def teach(self, messages: Sequence[Message]) -> None:
        for label, spam in ((Label.HAM, False), (Label.SPAM, True)):
            if raws := [m.path.read_bytes() for m in messages if m.spam == spam]:
                self._learner.learn(raws, label)
        self._scorer.refresh()


@contextmanager
def fresh_postsift(model: Model) -> Iterator[Postsift]:
    with TemporaryDirectory() as folder:
        yield Postsift(model, Path(folder))


def replay_postsift(model: Model, known: list[Message], stream: list[Message]) -> Counter[bool]:
    """Mistakes by the class of the message."""
    mistakes: Counter[bool] = Counter()
    with fresh_postsift(model) as postsift:
        postsift.teach(known)
        for message in stream:
            if postsift.flags(message) != message.spam:
                mistakes[message.spam] += 1
                postsift.teach([message])
    return mistakes


def replay_bogofilter(cutoffs: str, known: list[Message], stream: list[Message]) -> Counter[bool]:
    mistakes: Counter[bool] = Counter()
    with TemporaryDirectory() as folder:

        def run(flag: str, messages: list[Message]) -> list[str]:
            command = ["bogofilter", "-C", "-d", folder, "-o", cutoffs, flag, "-b"]
            names = "".join(f"{message.path}\n" for message in messages)
            done = subprocess.run(command, input=names, text=True, capture_output=True)
            return [line.split()[-2] for line in done.stdout.splitlines()]

        run("-n", known)  # with none, this still creates the word list
        position = 0
        while ahead := stream[position : position + LOOK_AHEAD_MESSAGES]:
            # Verdicts hold until it is taught, so one process can judge several messages.
            for message, verdict in zip(ahead, run("-T", ahead), strict=True):
                position += 1
                mistakes[message.spam] += (verdict == "S") != message.spam
                if verdict != ("S" if message.spam else "H"):
                    run("-s" if message.spam else "-n", [message])
                    break
    return mistakes


def replay(model: Model, messages: list[Message]) -> None:
    for count in (0, HEAD_START_MESSAGES):
        known = [message for message in messages if not message.spam][:count]
        stream = [message for message in messages if message not in known]
        results = {"postsift": replay_postsift(model, known, stream)}
        for name, cutoffs in BOGOFILTER_CUTOFFS.items():
            results[name] = replay_bogofilter(cutoffs, known, stream)
        for name, mistakes in results.items():
            print(
                f"  replay after {count:2} ham, {name:22} {mistakes.total():5} mistakes"
                f" ({mistakes[False]} ham flagged, {mistakes[True]} spam missed)"
            )


def drift(model: Model, messages: list[Message]) -> None:
    """Teach spam that the starter misses and any ham, and judge other mail."""
    shuffled = random.Random(0).sample(messages, len(messages))
    judged, pool = shuffled[:DRIFT_SAMPLE_MESSAGES], shuffled[DRIFT_SAMPLE_MESSAGES:]
    totals = Counter(message.spam for message in judged)
    with fresh_postsift(model) as postsift:
        spam = sorted((m for m in pool if m.spam), key=postsift.flags)
    ham = [message for message in pool if not message.spam]
    for hams, spams in DRIFT_CORRECTIONS:
        with fresh_postsift(model) as postsift:
            postsift.teach(ham[:hams] + spam[:spams])
            flagged = Counter(message.spam for message in judged if postsift.flags(message))
        print(
            f"  after {hams:3} ham and {spams:3} spam: {flagged[False] / totals[False]:6.2%} of ham"
            f" flagged, {flagged[True] / totals[True]:4.0%} of spam"
        )


def speed(split: Path, halves: str) -> None:
    """The whole `learn` process, for each class in turn."""
    with TemporaryDirectory() as state:
        start, before = time.monotonic(), os.times()
        for label in ("ham", "spam"):
            command = [sys.executable, "-m", "milter.cli", "learn", f"--{label}", "--state", state]
            folders = map(str, split.glob(f"{halves}/{label}"))
            subprocess.run([*command, *folders], stdout=subprocess.DEVNULL, check=True)
        seconds = time.monotonic() - start
    count = len(in_time_order(split, halves))
    cpu = sum(os.times()[:4]) - sum(before[:4])
    print(f"  bulk learn: {count / seconds:.0f} messages a second, {count / cpu:.0f} a CPU-second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--starters", type=Path, required=True)
    parser.add_argument("--halves", default="*", help="'train' while choosing settings")
    parser.add_argument("--only", choices=("replay", "drift", "speed"))
    arguments = parser.parse_args()
    with unpacked(arguments.corpora) as corpora:
        for name in SPLITS:
            messages = in_time_order(corpora / name, arguments.halves)
            print(f"{name}: {len(messages)} messages", flush=True)
            for measure in (replay, drift):
                if arguments.only in (None, measure.__name__):
                    measure(starter_without(name, corpora, arguments.starters), messages)
            if arguments.only in (None, "speed"):
                speed(corpora / name, arguments.halves)


if __name__ == "__main__":
    main()
