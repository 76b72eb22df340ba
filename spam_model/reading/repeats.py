"""Filler that says the same thing over and over, found without looking at what it says.

Comparing a text with itself is many times faster than decoding it, so this goes first.
"""

from typing import AnyStr

MIN_DROPPED = 12_000
"""A shorter run of copies is left alone: it may be an honest table."""
MAX_PERIOD = 64_000
"""The longest stretch whose copies are found."""

_PROBES = 50
_PROBE_LENGTH = 256  # A multiple of four, so that base64 stays aligned.


def drop_repeats(text: AnyStr) -> AnyStr:
    """Shorten each long run of copies. Only whole copies go, so markup and encodings hold."""
    pieces: list[AnyStr] = []
    kept = start = 0
    while start < len(text):
        if period := _period(text, start):
            end = _end_of_copies(text, start, period)
            pieces.append(text[kept : start + period])
            kept = start = end
        start += max(MIN_DROPPED // 2, len(text) // _PROBES)
    pieces.append(text[kept:])
    shorter = text[:0].join(pieces)
    # A run is found some way after its start. In a shorter text the probes lie closer.
    return drop_repeats(shorter) if len(shorter) < len(text) // 2 else shorter


def _period(text: AnyStr, start: int) -> int:
    """Return how far on the text at `start` comes again, or 0."""
    copy = start + _PROBE_LENGTH
    # The short probe is quick to rule that out. The long one sees past repeats within a copy.
    for length in (_PROBE_LENGTH, MIN_DROPPED):
        copy = text.find(text[start : start + length], copy, start + MAX_PERIOD + length)
        if copy < 0:
            return 0
    return copy - start


def _end_of_copies(text: AnyStr, start: int, period: int) -> int:
    end = start + period
    size = period
    while size >= period:
        if text.startswith(text[start : start + size], end):
            end += size
            size *= 2 if size < MAX_PERIOD else 1
        else:
            size //= 2
    return end
