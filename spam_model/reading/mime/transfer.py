"""Transfer encodings, undone as leniently as mail clients do. Damage costs only its own bytes."""

import binascii
import re
from collections.abc import Iterator
from itertools import islice

from spam_model.reading.budget import Budget
from spam_model.reading.charsets import CONTROL_BYTES

MAX_BASE64_CHUNKS = 100_000
"""Separately padded pieces of one base64 text; the rest is decoded as one piece."""
MAX_UUENCODED_LINES = 20_000
MAX_FOOTER_BYTES = 8000
MAX_FOOTED_BYTES = 2 << 20
"""Only a shorter base64 text is searched for a footer, since it is then decoded twice."""
MAX_PROSE_BYTES = 200_000
_WINDOW_BYTES = 1 << 18

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_BASE64 = bytes(set(range(256)) - set(_ALPHABET))
_CAPITALS = bytes(range(ord("A"), ord("Z") + 1))
_PADDING = re.compile(rb"=++")
_TEXT = re.compile(rb"[\t-~]{24}|(?:[\xc2-\xef][\x80-\xbf]{1,2}[ -~]{0,3}){8}")
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++\n(?:=[ \t]*+\n|(?!))*+")
_UU_BEGIN = re.compile(rb"begin [0-7]{3,4} .{0,255}\n")
_UU_LINE = re.compile(rb"\n([!-_e].*+)")  # Any other is empty.
_FOOTER = re.compile(rb"\n(?:-- ?\n|[-_]{10,80}\n|\n[^\n ]{1,30} [^\n ]{1,30} \w)")


def decode_body(data: bytes, encoding: str, budget: Budget) -> bytes:
    """Undo a Content-Transfer-Encoding, given in lower case, on lines that end in LF."""
    if "base64" in encoding:
        pieces = min(data.count(b"="), MAX_BASE64_CHUNKS)
        budget.left -= 0.008 * len(data) + 0.6 * pieces
        if pieces == MAX_BASE64_CHUNKS:
            budget.pass_over("structure")
        return _base64_body(data, budget)
    if "quoted" in encoding:
        budget.left -= 0.008 * len(data)
        return binascii.a2b_qp(b"".join(_without_padded_breaks(data, budget)))
    if "uue" in encoding:
        return _uudecode(data, budget)
    return data


def decode_base64(data: bytes) -> bytes:
    """Decode despite junk, missing padding, or padding in the middle."""
    data = data.translate(None, _NOT_BASE64).rstrip(b"=")
    chunks = _PADDING.split(data, MAX_BASE64_CHUNKS) if b"=" in data else [data]
    chunks[-1] = chunks[-1].replace(b"=", b"")
    return b"".join(
        binascii.a2b_base64((chunk[:-1] if len(chunk) % 4 == 1 else chunk) + b"==")
        for chunk in chunks
    )


def _without_padded_breaks(data: bytes, budget: Budget) -> Iterator[bytes]:
    """Relays may add white space after a soft line break (RFC 2045, 6.7)."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _WINDOW_BYTES) + 1 or len(data)
        mended, count = _PADDED_SOFT_BREAK.subn(b"", data[start:end])
        budget.left -= 0.05 * count
        yield mended
        start = end


def _base64_body(data: bytes, budget: Budget) -> bytes:
    """Clients skip white space in base64, so only what is plainly prose is left undecoded."""
    decoded = decode_base64(data)
    if len(data) > MAX_FOOTED_BYTES or b" " not in data:
        return decoded
    budget.left -= 0.06 * min(len(data), MAX_PROSE_BYTES)
    # Mailing lists append their footer without encoding it.
    footer = _FOOTER.search(data, max(0, len(data) - MAX_FOOTER_BYTES))
    if _is_prose(data[: footer.start()] if footer else data, decoded):
        return data  # Plain words under a wrong label.
    if footer:
        body, rest = decode_base64(data[: footer.start()]), data[footer.start() :]
        if _is_prose(rest, decoded[len(body) :]):
            return body + rest
    return decoded


def _is_prose(data: bytes, decoded: bytes) -> bool:
    """Base64 has about as many capitals as small letters, and prose decodes to no text."""
    if len(data) > MAX_PROSE_BYTES:
        return False
    letters = data.translate(None, _NOT_BASE64)
    capitals = len(letters) - len(letters.translate(None, _CAPITALS))
    mixed = len(letters) < 4 * capitals < 3 * len(letters)
    spaced = 40 * letters.count(b"/") > len(letters) or 80 * data.count(b" ") > len(letters)
    return spaced and not mixed and not _TEXT.search(decoded.translate(None, CONTROL_BYTES))


def _uudecode(data: bytes, budget: Budget) -> bytes:
    begin = _UU_BEGIN.search(data)
    if begin is None:
        return data
    decoded = []
    for found in islice(_UU_LINE.finditer(data, begin.end() - 1), MAX_UUENCODED_LINES):
        line = found[1]
        if line.strip() == b"end":
            break
        budget.left -= 1.5
        # Some encoders write more characters than the line's length byte calls for.
        length = 1 + (((line[0] - 32) & 63) * 4 + 2) // 3
        try:
            decoded.append(binascii.a2b_uu(line[:length]))
        except binascii.Error:
            continue
    budget.left -= 0.015 * len(data)
    if len(decoded) == MAX_UUENCODED_LINES:
        budget.pass_over("size")
    return b"".join(decoded)
