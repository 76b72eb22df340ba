"""How far a server is behind the shared database. Its courier writes this down each second."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from spam_model.store.folder import FRESHNESS_FILE
from spam_model.store.ownership import as_owner, create_folder

STALE_SECONDS = 5


class Waiting(NamedTuple):
    """In one lane of the outbox."""

    rows: int = 0
    size: int = 0
    since: float | None = None
    is_closed: bool = False
    refused: int = 0
    """Files that the database would not take."""


class Freshness(NamedTuple):
    followed: dict[str, float]
    """For each part of the mirror, when it was last known to be current. 0 if it never was."""
    waiting: dict[str, Waiting]
    faults: list[str]

    @classmethod
    def read(cls, state: Path) -> "Freshness":
        with suppress(OSError, ValueError, TypeError), as_owner(state):
            followed, waiting, faults = json.loads((state / FRESHNESS_FILE).read_bytes())
            return cls(followed, {name: Waiting(*each) for name, each in waiting.items()}, faults)
        return cls({}, {}, [])

    def write(self, state: Path) -> None:
        """It is not worth a wait for the disk."""
        path = state / FRESHNESS_FILE
        for folder in (state, path.parent):
            create_folder(folder)
        draft = path.with_suffix(f".{os.getpid()}")
        with as_owner(state):
            try:
                draft.touch(0o600)
                draft.write_text(json.dumps(self))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def gauges(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily as Gauge

        now = time.time()
        yield Gauge(
            "postsift_database_faults", "What keeps the database from use", len(self.faults)
        )
        stale = Gauge("postsift_stale_seconds", "Since the mirror was current", labels=["part"])
        for part, followed in self.followed.items():
            stale.add_metric([part], max(0, now - followed))
        yield stale
        for name, meaning, value_of in _OUTBOX_GAUGES:
            gauge = Gauge(f"postsift_outbox_{name}", meaning, labels=["lane"])
            for lane, waiting in self.waiting.items():
                gauge.add_metric([lane], value_of(waiting))
            yield gauge


def _age(waiting: Waiting) -> float:
    return max(0, time.time() - waiting.since) if waiting.since else 0


_OUTBOX_GAUGES: tuple[tuple[str, str, Callable[[Waiting], float]], ...] = (
    ("rows", "What waits to be written to the database", attrgetter("rows")),
    ("seconds", "How long the oldest has waited", _age),
    ("closed", "1 while it takes no more", attrgetter("is_closed")),
    ("refused", "Files that are damaged, or that the database refused", attrgetter("refused")),
)
