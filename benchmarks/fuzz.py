"""Fuzzes the reader for time and memory.

    python -m benchmarks.fuzz [--seeds 2000] [--first 0] [--kilobytes 60 --kilobytes 10000]

Each known hostile shape, and each generated message, is read in a process of its own. The run
fails if one raises, or takes more than 0.5 s of CPU or 200 MB.
"""

import os
import pickle
import resource
import signal
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from tests.support import hostile

MAX_SECONDS, MAX_MEGABYTES = 0.5, 200
STOP_SECONDS, STOP_BYTES = 20, 4 << 30
SHOWN = 5


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    name: str


def _megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def measure(name: str, make: Callable[[], bytes]) -> Cost:
    """A message that raises, or has to be stopped, costs without end."""
    ours, theirs = os.pipe()
    if not (child := os.fork()):
        try:
            raw = make()
            resource.setrlimit(resource.RLIMIT_DATA, (STOP_BYTES, STOP_BYTES))
            signal.setitimer(signal.ITIMER_PROF, STOP_SECONDS)
            Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
            held, began = _megabytes("VmRSS"), time.process_time()
            read_mail(raw)
            cost = Cost(time.process_time() - began, _megabytes("VmHWM") - held, name)
            os.write(theirs, pickle.dumps(tuple(cost)))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(theirs)
    with os.fdopen(ours, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return Cost(*pickle.loads(answer)) if answer else Cost(float("inf"), float("inf"), name)


@click.command(help=__doc__)
@click.option("--seeds", default=2000, help="Generated messages of each size.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--kilobytes", multiple=True, type=int, default=(60, 1000, 10_000))
def main(seeds: int, first: int, kilobytes: tuple[int, ...]) -> None:
    Scorer.open().warm_up()
    failed = False
    for size in (1000 * each for each in kilobytes):
        makers = {name: partial(hostile.shape, name, size) for name in hostile.SHAPES}
        for seed in range(first, first + seeds):
            makers[f"seed {seed}"] = partial(hostile.generated, seed, size)
        costs = sorted((measure(name, make) for name, make in makers.items()), reverse=True)
        over = [c for c in costs if c.seconds > MAX_SECONDS or c.megabytes > MAX_MEGABYTES]
        largest = max(costs, key=lambda cost: cost.megabytes)
        print(f"{len(costs):,} messages of {size:,} bytes, {len(over)} over the bounds")
        for cost in dict.fromkeys([*costs[:SHOWN], largest, *over]):
            print(
                f"  {cost.seconds * 1000:6.0f} ms {cost.megabytes:5.0f} MB  {cost.name}", flush=True
            )
        failed |= bool(over)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
