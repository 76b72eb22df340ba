"""Rich Text Format, through striprtf."""

import binascii
import re
from collections.abc import Iterator
from itertools import islice

from striprtf.striprtf import charset_map, rtf_to_text

from spam_model.reading.documents.formats import code_pages  # noqa: F401  each font names one
from spam_model.reading.documents.formats.fields import field_links
from spam_model.reading.documents.pieces import Piece, Role

MAX_RTF_CHARS = 300_000
"""Counted without pictures and embedded objects."""
MAX_PICTURES = 4

_HEX_DATA = re.compile(r"[\s}][0-9a-fA-F]{32}[0-9a-fA-F\s]{200,}+")
_PICTURE = re.compile(r"\s*(?:89504e47|ffd8ff)", re.I)
_HIDDEN = re.compile(r"\{(?:\\[a-z]++-?\d*+ ?){0,20}?\\v(?![a-z0])(?:(?!\\v0|\\plain)[^{}])*\}")
# The library raises at these, and then gives no text at all.
_BAD_NUMBER = re.compile(r"\\uc(?![a-z\d])|\\u(?:-\d{6,}|-[7-9]\d{4}|-6[6-9]\d{3}|\d{7,})")

# For the Mac's fonts it names codecs that Python lacks. These are the specification's \fcharset.
charset_map.update({
    78: "cp932", 79: "cp949", 80: "gbk", 81: "cp950", 82: "johab", 83: "cp1255", 84: "mac_arabic",
    85: "mac_greek", 86: "mac_turkish", 87: "cp874", 88: "mac_latin2", 89: "mac_cyrillic",
})  # fmt: skip


def read(data: bytes) -> Iterator[Piece]:
    source = data.decode("cp1252", "replace")
    rtf = _HIDDEN.sub("", _HEX_DATA.sub(lambda found: found[0][0], source)[:MAX_RTF_CHARS])
    yield from field_links(rtf.replace("\r", "").replace("\n", ""))
    # The library's own search for these takes quadratic time, and writes them into the text.
    text = rtf_to_text(_BAD_NUMBER.sub("", re.sub("(?i)HYPERLINK", "", rtf)), errors="replace")
    # Characters beyond the first plane are written as two halves.
    halves = text.encode("utf_16_le", "surrogatepass")
    yield Piece.of(Role.TEXT, halves.decode("utf_16_le", "replace"))
    digits = (found[0][1:] for found in _HEX_DATA.finditer(source))
    for picture in islice(filter(_PICTURE.match, digits), MAX_PICTURES):
        picture = "".join(picture.split())
        yield Piece(Role.FILE, binascii.a2b_hex(picture[: len(picture) // 2 * 2]))
