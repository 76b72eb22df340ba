"""What kind of file a part holds.

Its first bytes decide, as they do for the program that opens it. The content type is the sender's
claim, and many an honest program claims application/octet-stream for everything.
"""

import re
import struct
from enum import StrEnum

OPENING_BYTES = 2048
"""Enough to tell the kind."""
MIN_PICTURE_PIXELS = 50
"""A narrower picture is an icon or a rule. No phone could scan a code in it."""


class Kind(StrEnum):
    PDF = "pdf"
    ZIP = "archive"
    COMPOUND = "compound"
    RTF = "rtf"
    XML = "xml_text"
    MISNAMED_TEXT = "misnamed_text"
    PICTURE = "picture"
    TNEF = "tnef"
    SIGNED = "signed"


WRAPPERS = (Kind.TNEF, Kind.SIGNED)
"""A mail program shows what these hold as the message itself."""
WEB_PAGES = ("htm", "html", "shtml", "xhtml")
"""A browser goes by these suffixes, whatever the file opens with."""

_MAGIC = {
    Kind.ZIP: rb"PK\x03\x04",
    Kind.COMPOUND: rb"\xd0\xcf\x11\xe0",
    Kind.RTF: rb"\s*+\{\\rt",  # Word looks no further
    Kind.PICTURE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}",
    Kind.TNEF: rb"\x78\x9f\x3e\x22",
    # A sequence that opens with the identifier of signed data (RFC 5652, 5.1).
    Kind.SIGNED: rb"\x30.{1,5}\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02",
    # SVG, and the forms of Word and OpenDocument that are one XML file.
    Kind.XML: (
        rb"(?:\xef\xbb\xbf)?(?:\s++|<\?.*?\?>|<!--.*?-->|(?!))*+<(?:!DOCTYPE\s++)?"
        rb"(?:(?:\w++:)?svg|office:document|w:wordDocument|pkg:package)[\s>]"
    ),
    Kind.PDF: rb".{0,1024}?%PDF-",  # viewers pass over so much before it
}
_OPENING = re.compile(b"|".join(b"(?P<%b>%b)" % (k.encode(), v) for k, v in _MAGIC.items()), re.S)
# A zip is read from its end, and anything may stand before an SVG's first element.
_BY_SUFFIX = {
    "svg": Kind.XML,
    **dict.fromkeys(("zip", "docx", "xlsx", "pptx", "odt", "ods", "odp"), Kind.ZIP),
    **dict.fromkeys(("doc", "rtf", "xls", *WEB_PAGES), Kind.MISNAMED_TEXT),
}
_SIZE_FIELDS = {b"\x89PNG": struct.Struct(">16xII"), b"GIF8": struct.Struct("<6xHH")}


def suffix_of(name: str) -> str:
    """Windows drops the dots and spaces at the end of a name."""
    return name.rstrip(". ").rpartition(".")[2].lower()


def kind_of(opening: bytes, name: str = "", content_type: str = "") -> Kind | None:
    """None for a file that holds nothing to read."""
    suffix = "svg" if content_type == "image/svg+xml" else suffix_of(name)
    if suffix in WEB_PAGES or not (found := _OPENING.match(opening, 0, OPENING_BYTES)):
        return _BY_SUFFIX.get(suffix)
    kind = Kind(str(found.lastgroup))
    if kind is Kind.PDF and not opening.startswith(b"%PDF-"):
        return _BY_SUFFIX.get(suffix, kind)  # it may only be mentioned
    if kind is Kind.SIGNED and (content_type.endswith("signature") or suffix == "p7s"):
        return None  # the signature alone, beside a text that is read anyway
    size = _SIZE_FIELDS.get(opening[:4])
    if size and len(opening) >= size.size and min(size.unpack_from(opening)) < MIN_PICTURE_PIXELS:
        return None
    return kind
