"""Slowing failed logins, by the name that is tried and by the client that tries it.

An attempt counts as failed until it succeeds, so many at once gain nothing. A client that has
logged in under a name has a count of its own for it, so a stranger cannot lock that person out.
"""

import time
from threading import Lock
from typing import NamedTuple

from milter.config.networks import parse_ip

FREE_FOR_A_NAME = 3
FREE_FOR_A_CLIENT = 10
FIRST_WAIT_SECONDS = 2
MAX_WAIT_SECONDS = 900
FORGOTTEN_SECONDS = 3600
MAX_COUNTS = 100_000

Key = tuple[str | None, str | None]
"""A name, a client, or both."""


class _Count(NamedTuple):
    failures: int = 0
    last: float = 0.0


class Throttle:
    def __init__(self) -> None:
        self._counts: dict[Key, _Count] = {}
        self._known: set[Key] = set()
        self._lock = Lock()

    def attempt(self, name: str, client: str) -> float:
        """The seconds still to wait. If there are none, the attempt has been counted."""
        now = time.time()
        with self._lock:
            allowances = self._allowances(name, client)
            counts = {key: self._count(key, now) for key in allowances}
            wait = max(_open_at(counts[key], free) for key, free in allowances.items()) - now
            if wait > 0:
                return wait
            for key, count in counts.items():
                self._counts.pop(key, None)  # so that the oldest comes first
                self._counts[key] = _Count(count.failures + 1, now)
            while len(self._counts) > MAX_COUNTS:
                del self._counts[next(iter(self._counts))]
        return 0

    def succeeded(self, name: str, client: str) -> None:
        with self._lock:
            for key in self._allowances(name, client):
                # One's own password must not wipe out the guesses at other names.
                count = self._counts.pop(key, _Count(1))
                if key[0] is None:
                    self._counts[key] = count._replace(failures=count.failures - 1)
            self._known.add((name, _network(client)))

    def _allowances(self, name: str, client: str) -> dict[Key, int]:
        if (both := (name, _network(client))) in self._known:
            return {both: FREE_FOR_A_NAME}
        return {(name, None): FREE_FOR_A_NAME, (None, both[1]): FREE_FOR_A_CLIENT}

    def _count(self, key: Key, now: float) -> _Count:
        count = self._counts.get(key, _Count())
        return count if now - count.last < FORGOTTEN_SECONDS else _Count()


def _open_at(count: _Count, free: int) -> float:
    if count.failures < free:
        return 0
    doublings = min(count.failures - free, MAX_WAIT_SECONDS.bit_length())
    return count.last + min(FIRST_WAIT_SECONDS << doublings, MAX_WAIT_SECONDS)


def _network(client: str) -> str:
    """An IPv4 address, or the /64 that one subscriber has in IPv6."""
    address = parse_ip(client)
    return address.packed[:8].hex() if address else ""
