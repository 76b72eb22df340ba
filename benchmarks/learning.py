"""Measure learning: a replay against bogofilter, drift from one-sided corrections, and costs.

    python -m benchmarks.learning CORPORA --starters DIR
    python -m benchmarks.learning CORPORA --model FILE --split today --only mixes --seeds 1

CORPORA holds NAME/{train,test}/{ham,spam}/*.eml, with file names that sort in time order.
Starters built without each split are kept in DIR, and are built if they are not there.
The split `today` is the corpora `recent` and `modern` as one site's mail, in no order.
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
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.drift import DEFAULT_GRID, Grid, Site, drift, mixes
from benchmarks.starters import starter_without
from spam_model.learning.learner import Label, Learner
from spam_model.model.classifier import Model
from spam_model.model.file import load_model
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import Mail, read_mail
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from starter.corpora import SPLITS, unpacked

PARTS = ("bogofilter", "replay", "drift", "mixes", "cost", "speed")
LOOK_AHEAD_MESSAGES = 40
TODAY = "today"
COST_CORRECTIONS = 300
COST_MESSAGES = 2000
# As shipped, bogofilter calls spam from 0.99, and its manual says to teach it when it is unsure.
BOGOFILTER_CUTOFFS = {"bogofilter as shipped": "0.99,0.45", "bogofilter cut at 0.5": "0.5,0"}


class Message(NamedTuple):
    path: Path
    spam: bool

    def read(self) -> Mail:
        return read_mail(self.path.read_bytes())


def in_time_order(split: Path, halves: str) -> list[Message]:
    paths = sorted(split.glob(f"{halves}/*/*.eml"), key=lambda path: (path.name, path))
    return [Message(path, path.parent.name == "spam") for path in paths]


def todays_mail(corpora: Path) -> list[Message]:
    paths = sorted(
        path for name in ("recent", "modern") for path in corpora.glob(f"{name}/*/*/*.eml")
    )
    return shuffled([Message(path, path.parent.parent.name == "spam") for path in paths])


def shuffled(messages: list[Message]) -> list[Message]:
    return random.Random(0).sample(messages, len(messages))


class Postsift:
    def __init__(self, model: Model, folder: Path) -> None:
        self._learner = Learner(Store(folder), model)
        self.scorer = Scorer(model, Store(folder))

    def flags(self, mail: Mail) -> bool:
        return self.scorer.score_mail(mail)[0].points >= SPAM_POINTS

    def teach(self, messages: Sequence[Message]) -> None:
        for label, spam in ((Label.HAM, False), (Label.SPAM, True)):
            if raws := [m.path.read_bytes() for m in messages if m.spam == spam]:
                self._learner.learn(raws, label)
        self.scorer.refresh()


@contextmanager
def fresh_postsift(model: Model) -> Iterator[Postsift]:
    with TemporaryDirectory() as folder:
        yield Postsift(model, Path(folder))


def replay_postsift(model: Model, messages: list[Message]) -> Counter[bool]:
    """Mistakes by the class of the message."""
    mistakes: Counter[bool] = Counter()
    with fresh_postsift(model) as postsift:
        for message in messages:
            if postsift.flags(message.read()) != message.spam:
                mistakes[message.spam] += 1
                postsift.teach([message])
    return mistakes


def replay_bogofilter(cutoffs: str, messages: list[Message]) -> Counter[bool]:
    mistakes: Counter[bool] = Counter()
    with TemporaryDirectory() as folder:

        def run(flag: str, batch: list[Message]) -> list[str]:
            command = ["bogofilter", "-C", "-d", folder, "-o", cutoffs, flag, "-b"]
            names = "".join(f"{message.path}\n" for message in batch)
            done = subprocess.run(command, input=names, text=True, capture_output=True)
            return [line.split()[-2] for line in done.stdout.splitlines()]

        run("-n", [])  # creates the word list
        # Until it has seen both classes it gives all mail 0.52, so it could never miss a spam.
        taught: set[bool] = set()
        position = 0
        while ahead := messages[position : position + LOOK_AHEAD_MESSAGES]:
            # Verdicts hold until it is taught, so one process can judge several messages.
            for message, verdict in zip(ahead, run("-T", ahead), strict=True):
                position += 1
                mistakes[message.spam] += (verdict == "S") != message.spam
                if verdict != ("S" if message.spam else "H") or message.spam not in taught:
                    taught.add(message.spam)
                    run("-s" if message.spam else "-n", [message])
                    break
    return mistakes


def show_mistakes(name: str, mistakes: Counter[bool]) -> None:
    print(
        f"  replay, {name:22} {mistakes.total():5} mistakes"
        f" ({mistakes[False]} ham flagged, {mistakes[True]} spam missed)"
    )


def replay(model: Model, messages: list[Message]) -> None:
    show_mistakes("postsift", replay_postsift(model, messages))


def bogofilter(messages: list[Message]) -> None:
    for name, cutoffs in BOGOFILTER_CUTOFFS.items():
        show_mistakes(name, replay_bogofilter(cutoffs, messages))


def cost(model: Model, messages: list[Message]) -> None:
    """What stored corrections add to reading and scoring a message."""
    messages = shuffled(messages)
    seconds: list[list[float]] = [[], []]
    with fresh_postsift(model) as postsift:
        postsift.teach(messages[:COST_CORRECTIONS])
        scorers = [*zip((Scorer(model), postsift.scorer), seconds, strict=True)]
        for message in messages[-COST_MESSAGES:]:
            raw = message.path.read_bytes()
            scorers.reverse()  # the second to see a message finds it in the cache
            for scorer, taken in scorers:
                start = time.perf_counter()
                scorer.score(raw, user="bob@example.org")
                taken.append(time.perf_counter() - start)
    extra = [corrected - plain for plain, corrected in zip(*seconds, strict=True)]
    added = (median(extra[::2]) + median(extra[1::2])) / 2
    print(f"  corrections add {added * 1e6:.0f} µs to a median {median(seconds[0]) * 1e6:.0f} µs")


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


def measure(name: str, corpora: Path, arguments: argparse.Namespace) -> None:
    parts, halves = set(arguments.only or PARTS), arguments.halves
    messages = todays_mail(corpora) if name == TODAY else in_time_order(corpora / name, halves)
    print(f"{name}: {len(messages)} messages", flush=True)
    if "bogofilter" in parts:
        bogofilter(messages)
    if "speed" in parts and name != TODAY:
        speed(corpora / name, halves)
    if parts <= {"bogofilter", "speed"}:
        return
    if arguments.model:
        model = load_model(arguments.model)
    else:
        model = starter_without(name, corpora, arguments.starters)
    if "replay" in parts:
        replay(model, messages)
    if "cost" in parts:
        cost(model, messages)
    if parts & {"drift", "mixes"}:
        site = Site(model, messages)
        if "drift" in parts:
            drift(site)
        if "mixes" in parts:
            mixes(site, Grid(arguments.ham, arguments.spam, arguments.seeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    models = parser.add_mutually_exclusive_group(required=True)
    models.add_argument("--starters", type=Path)
    models.add_argument("--model", type=Path, help="one model for every split")
    parser.add_argument("--halves", default="*", help="'train' while choosing settings")
    parser.add_argument("--split", choices=(*SPLITS, TODAY), action="append")
    parser.add_argument("--only", choices=PARTS, action="append")
    grid = parser.add_argument_group("the mixes of corrections")
    grid.add_argument("--ham", type=int, nargs="+", default=DEFAULT_GRID.ham, metavar="COUNT")
    grid.add_argument("--spam", type=int, nargs="+", default=DEFAULT_GRID.spam, metavar="COUNT")
    grid.add_argument("--seeds", type=int, default=DEFAULT_GRID.seeds)
    arguments = parser.parse_args()
    names = arguments.split or SPLITS
    if TODAY in names and not arguments.model:
        parser.error(f"--split {TODAY} needs a --model, best one that was built without that mail")
    with unpacked(arguments.corpora) as corpora:
        for name in names:
            measure(name, corpora, arguments)


if __name__ == "__main__":
    main()
