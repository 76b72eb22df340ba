"""Bounded work on a stretch of a message, whatever its line ends.

Only text is copied: the parts are offsets into the bytes that arrived.
"""

from io import IncrementalNewlineDecoder
from typing import AnyStr

MAX_COPY_BYTES = 32 << 20
WINDOW_BYTES = 2 << 20
"""The most that one step covers, since other threads wait while it runs."""


def unix_lines(data: bytes) -> bytes:
    """End every line in LF. A bare CR counts as a line end, as it does once relayed."""
    if data.find(b"\r") < 0:  # For bytes, `in` takes longer than this.
        return data
    translate = IncrementalNewlineDecoder(None, translate=True).decode
    pieces = []
    for start in range(0, len(data), WINDOW_BYTES):
        window = data[start : start + WINDOW_BYTES].decode("latin-1")
        pieces.append(translate(window, start + WINDOW_BYTES >= len(data)).encode("latin-1"))
    return b"".join(pieces)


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


def stretch(raw: bytes, start: int, end: int) -> bytes:
    """A copy, without its middle if it is longer than anything that is searched for filler."""
    if end - start <= MAX_COPY_BYTES:
        return raw[start:end]
    view, half = memoryview(raw), MAX_COPY_BYTES // 2
    tail = max(end - half, raw.find(b"\n", end - half, end - half + 1000))
    return b"".join((view[start : start + half], view[tail:end]))


def shorten_evenly(texts: list[str], limit: int) -> list[str]:
    """Cut the longest texts until all fit the limit, so that none crowds out another."""
    for count, length in enumerate(sorted(map(len, texts))):
        share = limit // (len(texts) - count)
        if length > share:
            return [both_ends(text, share, " ") for text in texts]
        limit -= length
    return texts
