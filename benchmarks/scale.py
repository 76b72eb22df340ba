"""Time and memory of `check`, `evaluate` and `train`, as whole processes, as their input grows.

    python -m benchmarks.scale SPLIT [check] [growth] [train] [--messages 100000]

SPLIT holds train/{ham,spam}/*.eml. Larger sets repeat that mail with a line added to each copy,
so they measure cost, not accuracy. `check` needs bogofilter.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import click

POSTSIFT = Path(sys.executable).with_name("postsift")
START_UP_RUNS = 15
MBOX_RUNS = 3
MBOX_MESSAGES = 10_000
USUAL_MESSAGES = 2000
MESSAGE_SIZES_BYTES = (1000, 100_000, 25_000_000)
SIZED_CLASS_MESSAGES = 10
SEPARATOR = b"From - Thu Jan  1 00:00:00 1970\n"

Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s {self.cpu_seconds:8.3f} s CPU {self.megabytes:6.0f} MB"


def measure(command: Command) -> Cost:
    began = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        # bogofilter's exit status is its verdict.
        if process.returncode not in ((0, 1, 2) if command[0] == "bogofilter" else (0,)):
            log.seek(0)
            raise click.ClickException(f"{command} failed: {log.read().decode()}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - began, cpu_seconds, usage.ru_maxrss / 1024)


def race(runs: int, commands: dict[str, Command]) -> None:
    """Run two commands in turn, and compare the best run of each."""
    rounds = [[measure(command) for command in commands.values()] for _ in range(runs)]
    ours, theirs = best = [min(costs) for costs in zip(*rounds, strict=True)]
    for name, cost in zip(commands, best, strict=True):
        click.echo(f"{name:44}{cost}")
    ratios = ours.seconds / theirs.seconds, ours.cpu_seconds / theirs.cpu_seconds
    click.echo("{:44}{:8.2f} x {:8.2f} x".format("  ratio", *ratios))


def write_mbox(path: Path, messages: Iterator[bytes]) -> Path:
    """Each message gets an id and a last line of its own, so that none is a duplicate."""
    with path.open("wb") as mbox:
        for number, raw in enumerate(messages):
            quoted = re.sub(rb"(?m)^(>*From )", rb">\1", raw)
            own = f"{path.stem}{number}".encode()
            mbox.write(SEPARATOR + b"Message-ID: <%b@example.org>\n%b\n%b\n\n" % (own, quoted, own))
    return path


def corpus(split: Path, name: str, count: int | None = None) -> Iterator[bytes]:
    """The training mail of the classes that `name` matches: all once, or else `count` messages."""
    paths = sorted(split.glob(f"train/{name}/*.eml"))
    return (path.read_bytes() for path in islice(cycle(paths), count or len(paths)))


def sorted_mail(split: Path, work: Path, count: int) -> Command:
    arguments: Command = []
    for name in ("ham", "spam"):
        messages = corpus(split, name, count // 2)
        arguments += [f"--{name}", write_mbox(work / f"{name}.mbox", messages)]
    return arguments


def sized_mail(split: Path, work: Path, size: int) -> Command:
    """Messages of plain text, all of one size."""
    arguments: Command = []
    for name in ("ham", "spam"):
        texts = (raw.partition(b"\n\n")[2] + b"\n" for raw in corpus(split, name))
        messages = (
            b"Subject: text\n\n" + (text * (size // len(text) + 1))[:size] for text in texts
        )
        path = write_mbox(work / f"{name}.mbox", islice(messages, SIZED_CLASS_MESSAGES))
        arguments += [f"--{name}", path]
    return arguments


def time_check(split: Path, work: Path) -> None:
    check: Command = [POSTSIFT, "check", "--state", work / "state"]
    one = min((split / "train" / "spam").iterdir())
    floor: Command = [sys.executable, "-c", "import numpy, onnxruntime"]
    race(START_UP_RUNS, {"check, one file": [*check, one], "import numpy, onnxruntime": floor})

    bogofilter: Command = ["bogofilter", "-C", "-d", work, "-M"]
    for flag, name in (("-n", "ham"), ("-s", "spam")):
        training = write_mbox(work / "training.mbox", corpus(split, name))
        measure([*bogofilter, flag, "-I", training])
    large = write_mbox(work / "large.mbox", corpus(split, "*", MBOX_MESSAGES))
    racers = {
        f"check, mbox of {MBOX_MESSAGES:,}": [*check, large],
        "bogofilter -M": [*bogofilter, "-T", "-I", large],
    }
    race(MBOX_RUNS, racers)


def time_commands(title: str, mail: Command, work: Path) -> None:
    state: Command = ["--state", work / "state"]
    commands: dict[str, Command] = {
        "check": ["check", *state, *mail[1::2]],
        "check --explain": ["check", "--explain", *state, *mail[1::2]],
        "evaluate": ["evaluate", *state, *mail],
        "evaluate --report": ["evaluate", *state, *mail, "--report", work / "report.html"],
        "train --arch linear": ["train", "--arch", "linear", *mail, "--out", work / "new.model"],
    }
    for name, command in commands.items():
        click.echo(f"{title:22}{name:22}{measure([POSTSIFT, *command])}")


@click.command(help=__doc__)
@click.argument("split", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(["check", "growth", "train"]))
@click.option("--messages", default=100_000, help="The size of the large training set.")
def main(split: Path, parts: tuple[str, ...], messages: int) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has compiled files
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if "check" in parts or not parts:
            time_check(split, work)
        if "growth" in parts or not parts:
            for count in (USUAL_MESSAGES, 10 * USUAL_MESSAGES):
                time_commands(f"{count:,} messages", sorted_mail(split, work, count), work)
            for size in MESSAGE_SIZES_BYTES:
                title = f"{2 * SIZED_CLASS_MESSAGES} of {size // 1000:,} KB"
                time_commands(title, sized_mail(split, work, size), work)
        if "train" in parts or not parts:
            mail = sorted_mail(split, work, messages)
            cost = measure([POSTSIFT, "train", *mail, "--state", work / "trained"])
            click.echo(f"{f'train, {messages:,} messages':44}{cost}")


if __name__ == "__main__":
    main()
