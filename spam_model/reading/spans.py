"""Bounded work on a stretch of a message, whatever its line ends.

The message is never copied whole: its parts are offsets into the bytes that arrived.
"""

from typing import AnyStr

WINDOW_BYTES = 2 << 20
"""The most that one search covers, since other threads wait while it runs."""


def find(raw: bytes, needle: bytes, start: int, end: int) -> int:
    """Return the first offset of `needle` between `start` and `end`, or -1."""
    while end - start > WINDOW_BYTES:
        found = raw.find(needle, start, min(end, start + WINDOW_BYTES + len(needle)))
        if found >= 0:
            return found
        start += WINDOW_BYTES
    return raw.find(needle, start, end)


def unix_lines(data: bytes) -> bytes:
    """End every line in LF. A bare CR counts as a line end, as it does once relayed."""
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def both_ends(text: AnyStr, limit: int, separator: AnyStr) -> AnyStr:
    """Cut the middle out of a text over the limit, so filler on one side hides nothing.

    The cuts fall on a separator where one is near.
    """
    if len(text) <= limit:
        return text
    half = limit // 2
    head, tail = text[:half], text[-half:]
    near = min(half // 2, 1000)
    last = head.rfind(separator, half - near)
    first = tail.find(separator, 0, near)
    return (head if last < 0 else head[:last]) + separator + tail[first + 1 :]


def excerpt(raw: bytes, start: int, end: int, limit: int) -> bytes:
    """Return at most about `limit` bytes of a stretch: the same ones for LF as for CRLF."""
    # Line ends at most double the length, so this much holds all that is kept of either end.
    reach = limit + 4
    if end - start > 2 * reach:
        data = unix_lines(raw[start : start + reach]) + unix_lines(raw[end - reach : end])
    else:
        data = unix_lines(raw[start:end])
    return both_ends(data, limit, b"\n")
