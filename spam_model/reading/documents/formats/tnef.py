"""winmail.dat ([MS-OXTNEF]): the body and the attachments of a message from Outlook.

Each becomes a MIME entity, so that it is read as it would be in any other message.
"""

import struct
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

import compressed_rtf

from spam_model.reading.documents.formats import rtf
from spam_model.reading.documents.formats.code_pages import codec_of
from spam_model.reading.documents.pieces import Piece, Role

MAX_ATTACHMENTS = 100

# Attributes, without the half that gives their type.
_BODY, _DATA, _TITLE, _NEW_ATTACHMENT, _CODE_PAGE = 0x800C, 0x800F, 0x8010, 0x9002, 0x9007
_PROPERTY_LISTS = (0x9003, 0x9005)
# Properties ([MS-OXPROPS]).
_PLAIN, _RTF, _HTML, _HTML_CODE_PAGE = 0x1000, 0x1009, 0x1013, 0x3FDE
_CONTENT, _LONG_NAME = 0x3701, 0x3707
_FIRST_NAMED = 0x8000
# Their types. Any that is not listed has a length before each value.
_OBJECT, _UNICODE, _MULTIPLE = 0x000D, 0x001F, 0x1000
_FIXED_BYTES = {
    **dict.fromkeys((0x01, 0x02, 0x03, 0x04, 0x0A, 0x0B), 4),
    **dict.fromkeys((0x05, 0x06, 0x07, 0x14, 0x40), 8),
    0x48: 16,
}
_GUID_BYTES = 16
_ATTRIBUTE = struct.Struct("<xH2xI")
_ATTRIBUTES_START, _CHECKSUM_BYTES = 6, 2

Values = dict[int, bytes | str]
"""By the number of an attribute or a property; the two do not overlap."""


def read(data: bytes) -> Iterator[Piece]:
    message, *attachments = _objects(data)
    codec = _codec(message.get(_CODE_PAGE))
    for each in attachments[:MAX_ATTACHMENTS]:
        name = _text(each.get(_LONG_NAME) or each.get(_TITLE, ""), codec)
        if isinstance(content := each.get(_CONTENT) or each.get(_DATA, b""), bytes):
            disposition = f"Content-Disposition: attachment; filename*=utf-8''{quote(name)}"
            yield _entity(f"application/octet-stream\n{disposition}", content)
    if html := message.get(_HTML):
        html = _text(html, _codec(message.get(_HTML_CODE_PAGE) or message.get(_CODE_PAGE)))
        yield _entity("text/html; charset=utf-8", html.encode())
    elif pieces := _rich_text(message.get(_RTF)):
        yield from pieces
    elif plain := message.get(_PLAIN) or message.get(_BODY):
        yield _entity("text/plain; charset=utf-8", _text(plain, codec).encode())


def _rich_text(packed: bytes | str | None) -> list[Piece]:
    """Empty if it is missing or damaged, for which the library raises a bare Exception."""
    with suppress(Exception):
        return list(rtf.read(compressed_rtf.decompress(packed)))
    return []


def _objects(data: bytes) -> list[Values]:
    """The message, and then each attachment."""
    objects: list[Values] = [{}]
    at = _ATTRIBUTES_START
    while at + _ATTRIBUTE.size <= len(data):
        attribute, length = _ATTRIBUTE.unpack_from(data, at)
        if attribute == _NEW_ATTACHMENT:
            objects.append({})
        values = objects[0 if data[at] == 1 else -1]  # by its level
        at += _ATTRIBUTE.size
        if attribute in _PROPERTY_LISTS:
            with suppress(struct.error):
                values.update(_properties(data[at : at + length]))
        else:
            values[attribute] = data[at : at + length]
        at += length + _CHECKSUM_BYTES
    return objects


def _properties(data: bytes) -> Iterator[tuple[int, bytes | str]]:
    at = 0

    def take(length: int) -> bytes:
        nonlocal at
        if at >= len(data) and length:
            raise struct.error("the list is cut off")
        value, at = data[at : at + length], at + length + -length % 4
        return value

    def number() -> int:
        return struct.unpack("<I", take(4))[0]

    for _ in range(number()):
        name, kind = divmod(number(), 1 << 16)
        if name >= _FIRST_NAMED:
            take(_GUID_BYTES)
            take(number() if number() else 4)  # its name, as a string or as a number
        fixed = _FIXED_BYTES.get(kind & ~_MULTIPLE)
        for _ in range(number() if kind & _MULTIPLE or not fixed else 1):
            value = take(fixed or number())
            if kind == _OBJECT:
                value = value[_GUID_BYTES:]
            if name < _FIRST_NAMED:
                yield name, value.decode("utf_16_le", "replace") if kind == _UNICODE else value


def _codec(code_page: bytes | str | None) -> str:
    return codec_of(int.from_bytes(code_page[:4], "little") if isinstance(code_page, bytes) else 0)


def _text(value: bytes | str, codec: str) -> str:
    return (value if isinstance(value, str) else value.decode(codec, "replace")).rstrip("\0")


def _entity(content_type: str, content: bytes) -> Piece:
    headers = f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n"
    return Piece(Role.ENTITY, headers.encode() + b64encode(content))
