"""What processes cost: a command from start to end, or a server's whole tree while it runs."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from tests.support.network import entered

POSTSIFT = Path(sys.executable).with_name("postsift")
MEGABYTE = 1 << 20

Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""


@contextmanager
def workplace() -> Iterator[Path]:
    """A scratch folder, in a network that has only loopback: no peer reaches DNS or a feed."""
    if os.geteuid():
        raise click.ClickException("run this as root: it makes a network namespace of its own")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has compiled files
    with entered(), tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def measure(command: Command, env: Mapping[str, str] | None = None) -> Cost:
    # A child's peak starts at its parent's, so ours is set back to what we hold now.
    Path("/proc/self/clear_refs").write_text("5")
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=log, env={**os.environ, **(env or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        # bogofilter's exit status is its verdict.
        if process.returncode not in ((0, 1, 2) if command[0] == "bogofilter" else (0,)):
            log.seek(0)
            said = log.read().decode(errors="replace")
            raise click.ClickException(f"{' '.join(map(str, command))} failed: {said}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


class Tree:
    """Some processes and all that descend from them."""

    def __init__(self, *pids: int) -> None:
        self._roots = [psutil.Process(pid) for pid in pids]

    def _members(self) -> list[psutil.Process]:
        return [process for root in self._roots for process in (root, *root.children(True))]

    def cpu_seconds(self) -> float:
        """With that of children that have ended: SpamAssassin replaces its own as it goes."""
        total = 0.0
        for process in self._members():
            with suppress(psutil.NoSuchProcess, OSError):
                times = process.cpu_times()
                # The clock of clock_getcpuclockid(3). /proc counts only hundredths of a second.
                own = time.clock_gettime(~process.pid << 3 | 2)
                total += own + times.children_user + times.children_system
        return total

    def pss_megabytes(self) -> float:
        return sum(process.memory_full_info().pss for process in self._members()) / MEGABYTE

    def peak_megabytes(self) -> float:
        """The peak resident memory of the largest process."""
        status = "".join(Path(f"/proc/{p.pid}/status").read_text() for p in self._members())
        return max(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) / 1024
