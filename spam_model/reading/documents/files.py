"""The files of a message that can be opened: its parts, and the pictures written into its HTML."""

import binascii
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from spam_model.reading.budget import Budget
from spam_model.reading.documents.kinds import OPENING_BYTES, Kind, kind_of
from spam_model.reading.mime.parts import Part
from spam_model.reading.mime.transfer import decode_base64, decode_body
from spam_model.reading.spans import unix_lines

MAX_DATA_URIS = 30

_DATA_URI = re.compile(r";(?i:base64),([A-Za-z0-9_+/=\t-\r ]{100,}+)", re.ASCII)  # \w is slower


class File(NamedTuple):
    kind: Kind
    source: bytes | memoryview
    encoding: str = ""
    """The transfer encoding, which is undone only if the file is opened."""
    listed_as: tuple[str, str] = ("", "")
    """The entry in `Mail.attachments` that it is, or is part of."""
    depth: int = 0
    """How many files it lies within."""

    def content(self) -> bytes:
        return _decoded(bytes(self.source), self.encoding)


def file_in(part: Part, listed_as: tuple[str, str]) -> File | None:
    if not listed_as[0] and part.content_type.startswith("message/"):
        return None  # the report in a bounce
    source, encoding = memoryview(part.raw)[part.start : part.end], part.encoding
    is_encoded = "base64" in encoding or "uue" in encoding
    opening = part.opening(2 * OPENING_BYTES, Budget()) if is_encoded else b""
    kind = kind_of(opening or _decoded(bytes(source[:OPENING_BYTES]), encoding), *listed_as)
    return File(kind, source, encoding, listed_as) if kind else None


def files_in_markup(markup: str) -> Iterator[File]:
    """Those in data: URIs (RFC 2397)."""
    for found in islice(_DATA_URI.finditer(markup), MAX_DATA_URIS):
        source = found[1].encode()
        if kind := kind_of(decode_base64(source[: 2 * OPENING_BYTES])):
            yield File(kind, source, "base64")


def _decoded(data: bytes, encoding: str) -> bytes:
    """Unlike a text, a file needs its line ends as they were sent."""
    if "base64" in encoding:
        return decode_base64(data)
    if "quoted" in encoding:  # a line break stands for CRLF (RFC 2045, 6.7)
        return binascii.a2b_qp(unix_lines(data).replace(b"\n", b"\r\n"))
    return decode_body(unix_lines(data), encoding, Budget()) if "uue" in encoding else data
