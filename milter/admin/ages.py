"""Spans of time and counts, in words."""

import time
from collections.abc import Sequence

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def age(since: float) -> str:
    seconds = max(1, time.time() - since)
    return next(plural(int(seconds / size), unit) for unit, size in _UNITS if seconds >= size)


def plural(count: int, noun: str, several: str = "") -> str:
    return f"{count:,} {noun if count == 1 else several or noun + 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")
