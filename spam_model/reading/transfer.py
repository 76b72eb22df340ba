"""Transfer encodings, undone as leniently as mail clients do. Damage costs only its own bytes."""

import binascii
import re

MAX_BASE64_CHUNKS = 20_000
"""Separately padded pieces of one base64 text; the rest is decoded as one piece."""
MAX_UUENCODED_LINES = 10_000

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_BASE64 = bytes(set(range(256)) - set(_ALPHABET))
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++\n(?:=[ \t]*+\n|(?!))*+")
_UU_BEGIN = re.compile(rb"begin [0-7]{3,4} .{0,255}\n")
_FOOTER = re.compile(rb"\n(?:-- ?\n|[-_]{10,80}\n|\n[^\n ]{1,30} [^\n ]{1,30} \w)")


def decode_body(data: bytes, encoding: str) -> bytes:
    """Undo a Content-Transfer-Encoding, given in lower case, on lines that end in LF."""
    if "base64" in encoding:
        return _base64_body(data)
    if "quoted" in encoding:
        # Relays may add white space after a soft line break (RFC 2045, 6.7).
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"", data))
    if "uue" in encoding:
        return _uudecode(data)
    return data


def decode_base64(data: bytes) -> bytes:
    """Decode despite junk, missing padding, or padding in the middle."""
    chunks = data.translate(None, _NOT_BASE64).split(b"=", MAX_BASE64_CHUNKS)
    chunks[-1] = chunks[-1].replace(b"=", b"")
    return b"".join(
        binascii.a2b_base64((chunk[:-1] if len(chunk) % 4 == 1 else chunk) + b"==")
        for chunk in chunks
        if chunk
    )


def _base64_body(data: bytes) -> bytes:
    start = data[:400].strip()
    words = start.split(b"\n\n")[0].split(b" ")
    if len(words) > 4 and len({len(word) for word in words if len(word) < 12}) > 3:
        return data  # Plain words under a wrong label.
    # Mailing lists append their footer without encoding it.
    footer = _FOOTER.search(data, len(start) // 4)
    if footer and b" " in data[footer.start() :]:
        return decode_base64(data[: footer.start()]) + data[footer.start() :]
    return decode_base64(data)


def _uudecode(data: bytes) -> bytes:
    begin = _UU_BEGIN.search(data)
    if begin is None:
        return data
    decoded = []
    for line in data[begin.end() :].split(b"\n", MAX_UUENCODED_LINES)[:MAX_UUENCODED_LINES]:
        if line.strip() == b"end":
            break
        if line:
            # Some encoders write more characters than the line's length byte calls for.
            length = 1 + (((line[0] - 32) & 63) * 4 + 2) // 3
            try:
                decoded.append(binascii.a2b_uu(line[:length]))
            except binascii.Error:
                continue
    return b"".join(decoded)
