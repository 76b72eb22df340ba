"""Each login's recipients within the last hour, in memory that the daemon's processes share.

Workers that only met in the store would each let a burst through before they heard of the others.
"""

import fcntl
import mmap
import os
import struct
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b

from spam_model.store.outgoing.logins import PERIOD_SECONDS, PERIODS, period_of

SLOTS = 1 << 15
PROBED_SLOTS = 16
"""If all of these are in use, the login that has sent least gives way."""

_SLOT = struct.Struct(f"QdI{PERIODS}I")
"""The login's hash, and then a _Counts."""


@dataclass(slots=True)
class _Counts:
    cleared: float
    period: int
    recipients: list[int]
    """From that period backwards."""


class HourlyCounts:
    """Make it before the first fork."""

    def __init__(self) -> None:
        self._slots = mmap.mmap(-1, SLOTS * _SLOT.size)
        # A record lock ends with its process, so a killed worker frees it. Linux takes one on a
        # pipe, which unlike a file needs no folder to write in.
        unused, self._pipe = os.pipe()
        os.close(unused)
        weakref.finalize(self, os.close, self._pipe)
        self._thread_lock = threading.Lock()

    def take(self, login: str, recipients: int, limit: int | None) -> bool:
        """Count them, unless that would pass the limit."""
        with self._counts_of(login) as counts:
            if fits := limit is None or sum(counts.recipients) + recipients <= limit:
                counts.recipients[0] += recipients
            return fits

    def restore(self, login: str, period: int, recipients: int, cleared: float) -> None:
        """What the store held, with the last clearing that it knew. Twice changes nothing."""
        with self._counts_of(login) as counts:
            is_outdated = counts.cleared > max(cleared, time.time() - PERIOD_SECONDS)
            if (age := max(0, counts.period - period)) < PERIODS and not is_outdated:
                counts.recipients[age] = max(counts.recipients[age], recipients)

    def clear(self, login: str, when: float) -> None:
        """Every worker hears of a clearing, and only the first acts on it."""
        with self._counts_of(login) as counts:
            if when > counts.cleared:
                counts.cleared, counts.recipients = when, [0] * PERIODS

    @contextmanager
    def _counts_of(self, login: str) -> Iterator[_Counts]:
        key = int.from_bytes(blake2b(login.encode(errors="replace"), digest_size=8).digest())
        with self._thread_lock:
            fcntl.lockf(self._pipe, fcntl.LOCK_EX)
            try:
                offset, counts = self._find(key, period_of(time.time()))
                yield counts
                fields = key, counts.cleared, counts.period, *counts.recipients
                _SLOT.pack_into(self._slots, offset, *fields)
            finally:
                fcntl.lockf(self._pipe, fcntl.LOCK_UN)

    def _find(self, key: int, now: int) -> tuple[int, _Counts]:
        others = []
        for slot in range(key, key + PROBED_SLOTS):
            offset = slot % SLOTS * _SLOT.size
            found, cleared, period, *recipients = _SLOT.unpack_from(self._slots, offset)
            passed = min(max(0, now - period), PERIODS)
            recipients = [0] * passed + recipients[: PERIODS - passed]
            if found in (key, 0):
                return offset, _Counts(cleared, now, recipients)
            others.append((sum(recipients), offset))
        return min(others)[1], _Counts(0.0, now, [0] * PERIODS)
