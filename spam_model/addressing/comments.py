"""Comments and quoted strings, which all structured header fields share (RFC 5322, 3.2).

A masked value can be split and searched with no regard for either. The bytes that UTF-8 never uses
stand in for its quoted punctuation. A comment or a quote that is never closed hides nothing.
"""

import re
from operator import length_hint

_PUNCTUATION = b'"\\() <>@,;:[]'
_STAND_INS = bytes([0xC0, 0xC1, *range(0xF5, 0x100)])
_HIDE = bytes.maketrans(_PUNCTUATION, _STAND_INS)
_SHOW = bytes.maketrans(_STAND_INS, _PUNCTUATION)
_QUOTED_PAIRS = [(b"\\%c" % byte, bytes([byte]).translate(_HIDE)) for byte in b'\\"()']
_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_FLAT_COMMENT = re.compile(rb"\([^()]*+\)")


def masked(value: str) -> str:
    """The value with a space for each comment, and stand-ins for all quoted punctuation.

    The quotes themselves stay, in pairs. `unmasked` gives the text of any piece of the result.
    """
    data = value.encode("utf-8", "replace").translate(None, _CONTROLS)
    if b"\\" in data:
        for pair, stand_in in _QUOTED_PAIRS:
            data = data.replace(pair, stand_in)
        data = data.replace(b"\\", b"")
    pieces = without_comments(data).split(b'"')
    if len(pieces) % 2 == 0:
        pieces[-2:] = [pieces[-2] + b" " + _FLAT_COMMENT.sub(b" ", pieces[-1])]
    if len(pieces) > 1:
        pieces[1::2] = b"\0".join(pieces[1::2]).translate(_HIDE).split(b"\0")
    return b'"'.join(pieces).decode("utf-8", "surrogateescape")


def unmasked(text: str) -> str:
    data = text.encode("utf-8", "surrogateescape")
    return data.translate(_SHOW, b'"').decode("utf-8", "replace")


def without_comments(data: bytes, parameters: bool = False) -> bytes:
    """Put a space for each comment, however deep.

    Quoted pairs must be masked, except with `parameters`. There a parenthesis within an unquoted
    value is text, as mail clients take it.
    """
    if b"(" not in data:
        return data
    opening, closing, quote, backslash, equals, semicolon, space = b'()"\\=; '
    kept = bytearray()
    rest = iter(data)
    depth = unread = 0
    quoted = in_value = False
    for byte in rest:
        if depth:
            if byte == closing:
                depth -= 1
            elif byte == opening:
                depth += 1
            elif byte == backslash:
                next(rest, None)
        elif byte == opening and not quoted and not (in_value and kept[-1] != equals):
            depth, unread, in_value = 1, length_hint(rest), False
            kept.append(space)
        else:
            kept.append(byte)
            if byte == quote:
                quoted = not quoted
            elif parameters:
                if byte == backslash and quoted:
                    kept.append(next(rest, quote))
                in_value = byte == equals or (in_value and byte != space and byte != semicolon)
    if depth:
        kept += _FLAT_COMMENT.sub(b" ", data[len(data) - unread :])
    return bytes(kept)
