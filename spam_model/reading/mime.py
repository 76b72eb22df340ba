"""The tree of a message's parts, as offsets into its bytes. No content is decoded here.

Broken structure is mended where the intent is plain, and otherwise read as text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from zlib import crc32

from spam_model.reading.fields import decode_header, split_parameters
from spam_model.reading.headers import Headers, decode_raw, first, message_start, split_headers
from spam_model.reading.repeats import drop_repeats
from spam_model.reading.spans import both_ends, find, unix_lines
from spam_model.reading.transfer import decode_body

READ_BYTES = 32 << 20
"""The most of a message that is ever looked at."""
MAX_DEPTH = 100
"""Parts nested deeper than this are read as plain text."""
MAX_PARTS = 600
MAX_SIBLINGS = 150
"""Of more parts side by side, the first, the last and the fullest are read."""
MAX_DELIMITERS = 20_000
"""Boundary lines looked at in one message; past that, only a multipart's last parts are found."""
MAX_SEARCH_BYTES = 4 * READ_BYTES
"""Bytes searched for boundaries in one message. Each level of nesting searches them again."""
MAX_PART_HEADER_BYTES = 256 << 10
"""Header bytes of all parts together; once they are spent, the other parts are read as text."""
MAX_ENCODED_MESSAGE_BYTES = 2 << 20
"""Bytes decoded of all the attached messages that have a transfer encoding."""
LARGE_PART_BYTES = 256 << 10
"""A longer part is searched for repeated filler before it is decoded."""

_DELIMITER_END = re.compile(rb"(--)?[ \t]{0,999}(?:\r\n?|\n|\Z)|(--)[^\w-]")
_LIKELY_DELIMITER = re.compile(rb"(?:\A|\n)--(\S[^\n]{0,200}?)[ \t]{0,99}\ncontent-[\w-]+ ?:", re.I)
_GUESS_BYTES = 8192
_DIGESTED_BYTES = 1024
_TINY_FILE_BYTES = 100
_MESSAGE_TYPES = ("message/rfc822", "message/global", "message/news")
_MEDIA_TYPES = (
    "text/",
    "multipart/",
    "application/",
    "image/",
    "message/",
    "audio/",
    "video/",
    "font/",
    "model/",
)
_DOUBLED_CR = re.compile(rb"[^\r\n]{1,999}+\r\r\n[\w \t]")
_Span = tuple[int, int]


@dataclass(slots=True)
class Part:
    headers: Headers
    content_type: str
    parameters: Mapping[str, str]
    raw: bytes
    start: int
    end: int
    children: list["Part"] = field(default_factory=list)
    """The parts of a multipart, or the one message that this part encloses."""

    @property
    def encoding(self) -> str:
        return first(self.headers, "content-transfer-encoding").lower()

    def content(self, limit: int) -> bytes:
        """Undo the transfer encoding on at most `limit` bytes, from the start and the end."""
        data = unix_lines(self.raw[self.start : self.end])
        if len(data) > LARGE_PART_BYTES:
            data = drop_repeats(data)
        return decode_body(both_ends(data, limit, b"\n"), self.encoding)

    def digest(self) -> str:
        """Tells files apart by both their ends, whatever the line ends. "" for a tiny one."""
        window = 2 * _DIGESTED_BYTES
        head = self.raw[self.start : min(self.end, self.start + window)].translate(None, b"\r\n")
        tail = self.raw[max(self.start, self.end - window) : self.end].translate(None, b"\r\n")
        ends = head[:_DIGESTED_BYTES] + tail[-_DIGESTED_BYTES:]
        return f"{crc32(ends):08x}" if len(head) >= _TINY_FILE_BYTES else ""

    def disposition(self) -> tuple[bool, str]:
        """Return whether the part is marked as an attachment, and its file name."""
        name = self.parameters.get("name", "")
        kind = ""
        if value := first(self.headers, "content-disposition"):
            kind, parameters = split_parameters(value)
            name = parameters.get("filename") or name
        return kind == "attachment", name and decode_header(decode_raw(name, ""))


class Splitter:
    """Splits one message, within limits that all its parts share."""

    def __init__(self) -> None:
        self.text_parts = 0
        self._parts = 0
        self._delimiters = MAX_DELIMITERS
        self._search_bytes = MAX_SEARCH_BYTES
        self._header_bytes = MAX_PART_HEADER_BYTES
        self._encoded_bytes = MAX_ENCODED_MESSAGE_BYTES

    def split(self, raw: bytes) -> Part:
        if _DOUBLED_CR.match(raw):
            # Line ends that were converted twice. Postfix takes each for one.
            raw = raw[:READ_BYTES].replace(b"\r\r\n", b"\n")
        end = min(len(raw), READ_BYTES)
        # Mailboxes and relays add and drop blank lines at the end.
        last = raw[max(0, end - 256) : end]
        end -= len(last) - len(last.rstrip(b"\r\n"))
        return self._part(raw, min(message_start(raw, 0), end), end, 0, "text/plain")

    def _part(self, raw: bytes, start: int, end: int, depth: int, default_type: str) -> Part:
        self._parts += 1
        headers: Headers = {}
        if self._header_bytes > 0:
            headers, body = split_headers(raw, start, end)
            if depth:
                self._header_bytes -= min(body - start, MAX_PART_HEADER_BYTES // 4)
            start = body
        content_type, parameters = split_parameters(first(headers, "content-type"))
        if "/" not in content_type:
            content_type = default_type
        part = Part(headers, content_type, parameters, raw, start, end)
        if content_type == "application/octet-stream":
            if part.disposition()[1].lower().endswith(".eml"):
                part.content_type = content_type = "message/rfc822"
        elif not (depth or content_type.startswith(_MEDIA_TYPES) or part.disposition()[1]):
            part.content_type = "text/html" if "html" in content_type else "text/plain"
        if content_type.startswith("multipart/") or content_type in _MESSAGE_TYPES:
            if depth < MAX_DEPTH:
                split = self._enclosed if content_type in _MESSAGE_TYPES else self._children
                part.children = split(part, depth + 1)
            if not part.children:
                part.content_type = "text/plain"
        self.text_parts += not part.children and part.content_type.startswith("text/")
        return part

    def _enclosed(self, part: Part, depth: int) -> list[Part]:
        raw, start, end = part.raw, part.start, part.end
        if "base64" in part.encoding or "quoted" in part.encoding:
            # RFC 2046 forbids this, but clients send it and open it.
            if self._encoded_bytes < _GUESS_BYTES:
                return []
            raw = part.content(self._encoded_bytes // 2)
            start, end = 0, len(raw)
            self._encoded_bytes -= end
        return [self._part(raw, min(message_start(raw, start), end), end, depth, "text/plain")]

    def _children(self, part: Part, depth: int) -> list[Part]:
        boundary = part.parameters.get("boundary", "").rstrip().encode("utf-8", "surrogateescape")
        spans = self._spans(part, boundary) if boundary else []
        if not spans:
            opening = unix_lines(
                part.raw[part.start : min(part.end, part.start + 2 * _GUESS_BYTES)]
            )
            if likely := _LIKELY_DELIMITER.search(opening, 0, _GUESS_BYTES):
                spans = self._spans(part, likely[1])
        default_type = "message/rfc822" if part.content_type == "multipart/digest" else "text/plain"
        return [
            self._part(part.raw, start, end, depth, default_type)
            for start, end in _choose(part.raw, spans)
            if self._parts < MAX_PARTS
        ]

    def _spans(self, part: Part, boundary: bytes) -> list[_Span]:
        """Return what lies between the delimiter lines.

        A closing delimiter does not end the search: a nested part may have reused the boundary.
        """
        raw, position, end = part.raw, part.start, part.end
        self._search_bytes -= end - position
        if self._search_bytes < 0:
            return []
        delimiter = b"--" + boundary
        spans: list[_Span] = []
        opened = None
        skipped = False
        while (found := find(raw, delimiter, position, end)) >= 0:
            position = found + len(delimiter)
            line_end = _DELIMITER_END.match(raw, position, end)
            if line_end and (found == part.start or raw[found - 1] in b"\r\n"):
                if opened is not None and found > opened:
                    spans.append((opened, found))
                opened = None if line_end.lastindex else line_end.end()
            self._delimiters -= 1
            if self._delimiters < 0 and not skipped:
                skipped = True
                last = _last_delimiters(raw, delimiter, position, end)
                if find(raw, delimiter, position, end) < last:
                    position, opened = last, None
            elif self._delimiters < -MAX_DELIMITERS:
                break
        if opened is not None and opened < end:
            spans.append((opened, end))
        return spans


def _last_delimiters(raw: bytes, delimiter: bytes, start: int, end: int) -> int:
    """Return an offset from which only the last few delimiters remain."""
    start = max(start, end - (1 << 20))
    for _ in range(MAX_SIBLINGS // 3):
        found = raw.rfind(delimiter, start, end)
        if found < 0:
            break
        end = found
    return end


def _choose(raw: bytes, spans: list[_Span]) -> list[_Span]:
    if len(spans) <= MAX_SIBLINGS:
        return spans

    def fullness(span: _Span) -> int:
        return min(512, len(raw[span[0] : min(span[1], span[0] + 1024)].translate(None, b"\r\n")))

    third = MAX_SIBLINGS // 3
    fullest = sorted(spans[third:-third], key=fullness)[-third:]
    return spans[:third] + sorted(fullest) + spans[-third:]
