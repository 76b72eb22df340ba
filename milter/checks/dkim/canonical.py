"""The forms in which a message is hashed (3.4). A bare LF is taken for the CRLF that it was."""

import re
from collections.abc import Iterator
from hashlib import sha256

import numpy as np

PIECE_BYTES = 256 << 10
"""A body is hashed in pieces of this size, so that a large one is never copied whole."""
CR, LF, SPACE = b"\r\n "

_NOT_BLANK = re.compile(rb"[^ \t\r]")


def relaxed_field(field: bytes) -> bytes:
    """`field` is folded with bare LFs, and has no line end."""
    name, _, value = field.partition(b":")
    words = filter(None, value.replace(b"\n", b"").replace(b"\t", b" ").split(b" "))
    return b"%b:%b" % (name.rstrip(b" \t").lower(), b" ".join(words))


def simple_field(field: bytes) -> bytes:
    return field.replace(b"\n", b"\r\n")


def hash_body(raw: bytes, start: int, relaxed: bool) -> tuple[bytes, int]:
    """The SHA-256 of the body that begins at `start`, and the length of what was hashed."""
    digest, length = sha256(), 0
    end = _content_end(raw, start, b" \t\n" if relaxed else b"\n")
    for piece in _pieces(raw, start, end):
        canonical = _canonical(piece, relaxed)
        digest.update(canonical)
        length += len(canonical)
    if length or not relaxed:
        digest.update(b"\r\n")
        length += 2
    return digest.digest(), length


def _content_end(raw: bytes, start: int, blank: bytes) -> int:
    """Where the empty lines at the end begin."""
    end, size = len(raw), 256
    while end > start:
        first = max(start, end - size)
        # A CR is blank only before an LF, which may lie just past this window.
        tail = raw[first : end + 1].replace(b"\r\n", b"\n\n")[: end - first]
        kept = len(tail.rstrip(blank))
        end, size = first + kept, PIECE_BYTES
        if kept:
            break
    return end


def _pieces(raw: bytes, start: int, end: int) -> Iterator[bytes]:
    """None ends within white space or a CRLF."""
    while start < end:
        last = _NOT_BLANK.search(raw, start + PIECE_BYTES, end)
        cut = last.end() if last else end
        yield raw[start:cut]
        start = cut


def _canonical(piece: bytes, relaxed: bool) -> memoryview:
    """Patterns would take five times as long as these few passes."""
    text = np.frombuffer(piece.replace(b"\t", b" ") if relaxed else piece, np.uint8)
    line_feeds = (text == LF).nonzero()[0]
    if text[0] == LF or np.count_nonzero(text[line_feeds - 1] != CR):
        return _canonical(piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"), relaxed)
    if not relaxed:
        return text.data
    # A space stays only before text. No piece ends in one, so its last byte stays.
    stays = text != SPACE
    last_in_line = line_feeds[line_feeds > 1] - 2
    is_text = stays[last_in_line]
    stays[:-1] = stays[:-1] | stays[1:]
    stays[last_in_line] = is_text
    return text[stays].data
