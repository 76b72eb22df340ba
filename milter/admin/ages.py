"""Spans of time and counts, in words."""

import time

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def age(since: float) -> str:
    seconds = max(1, time.time() - since)
    return next(plural(int(seconds / size), unit) for unit, size in _UNITS if seconds >= size)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
