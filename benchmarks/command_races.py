"""The speed benchmark's rows on commands, each timed as a whole process with the starter."""

import statistics
import sys
from collections.abc import Iterable, Iterator

from benchmarks.bench import MAIN_SPLIT, ROUNDS, Bench
from benchmarks.processes import POSTSIFT, Command, Cost, measure
from benchmarks.sample_mail import training, write_mbox
from benchmarks.table import Row, milliseconds, times

START_UP_RUNS = 15
TAUGHT_CLASS_MESSAGES = 100
MBOX_SAMPLES = 10


def _medians(rounds: Iterable[Iterable[Command]]) -> list[Cost]:
    """Of each place in a round."""
    costs = [[measure(command) for command in commands] for commands in rounds]
    return [
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*costs, strict=True)
    ]


def _shown(cost: Cost) -> str:
    return f"{milliseconds(cost.seconds)} ({milliseconds(cost.cpu_seconds)} CPU)"


def start_up(bench: Bench) -> Iterator[Row]:
    """Each run has a file of its own, since `learn` has little to do for one that it knows."""
    split, work = bench.corpora / MAIN_SPLIT, bench.work
    for label in ("ham", "spam"):
        taught = write_mbox(work / f"{label}.mbox", training(split, label, TAUGHT_CLASS_MESSAGES))
        measure([POSTSIFT, "learn", f"--{label}", "--state", work / "taught", taught])
    after = f"after {2 * TAUGHT_CLASS_MESSAGES} corrections"
    commands: dict[str, Command] = {
        "`check`, one file": ["check", "--state", work / "unused"],
        "`learn`, one file": ["learn", "--spam", "--state", work / "new"],
        f"`check`, one file, {after}": ["check", "--state", work / "taught"],
        f"`learn`, one file, {after}": ["learn", "--spam", "--state", work / "taught"],
    }
    imports: Command = [sys.executable, "-c", "import numpy"]
    files = sorted(split.glob("test/spam/*.eml"))[:START_UP_RUNS]
    floor, *costs = _medians(
        [imports, *([POSTSIFT, *command, file] for command in commands.values())] for file in files
    )
    against = f"`import numpy` {_shown(floor)}"
    for what, cost in zip(commands, costs, strict=True):
        yield Row(what, _shown(cost), against, times(cost.seconds / floor.seconds, "long"))


def mbox(bench: Bench) -> Iterator[Row]:
    """`check` uses every core and bogofilter one, so the clock and the CPU each get a row."""
    split, work = bench.corpora / MAIN_SPLIT, bench.work
    bogofilter: Command = ["bogofilter", "-C", "-d", work, "-M"]
    for flag, label in (("-n", "ham"), ("-s", "spam")):
        measure([*bogofilter, flag, "-I", write_mbox(work / "known.mbox", training(split, label))])
    mail = bench.mail() * MBOX_SAMPLES
    large = write_mbox(work / "large.mbox", mail)
    check: Command = [POSTSIFT, "check", "--state", work / "unused", large]
    ours, theirs = _medians([[check, [*bogofilter, "-T", "-I", large]]] * ROUNDS)
    for measured, our, their in (
        ("by the clock", ours.seconds, theirs.seconds),
        ("in CPU time", ours.cpu_seconds, theirs.cpu_seconds),
    ):
        figures = f"{our:.2f} s", f"`bogofilter -M` {their:.2f} s", times(their / our, "fast")
        yield Row(f"`check`, an mbox of {len(mail):,}, {measured}", *figures)
