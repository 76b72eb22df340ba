"""The tree of a message's parts, as offsets into its bytes. No content is decoded here.

Broken structure is mended where the intent is plain, and otherwise read as text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from zlib import crc32

from spam_model.reading.budget import Budget
from spam_model.reading.mime.field_values import decode_header, split_parameters
from spam_model.reading.mime.header_block import (
    PARSED_HEADER_BYTES,
    PARSED_PART_BYTES,
    Headers,
    decode_raw,
    first,
    message_start,
    split_headers,
)
from spam_model.reading.mime.loose_parts import Span, loose_parts
from spam_model.reading.mime.transfer import decode_body
from spam_model.reading.repeats import drop_repeats
from spam_model.reading.spans import MAX_COPY_BYTES, both_ends, stretch, unix_lines

READ_BYTES = 64 << 20
"""The most of a message that is ever looked at."""
MAX_DEPTH = 100
MAX_PARTS = 700
"""What lies deeper, or has more parts, is searched for loose parts."""
MAX_FALSE_DELIMITERS = 20_000
"""The same if a boundary occurs so often in one multipart and begins no part."""
MAX_ENCODED_MESSAGE_BYTES = 10 << 20
"""Bytes decoded of all the attached messages that have a transfer encoding."""
LARGE_PART_BYTES = 256 << 10
"""A longer part is searched for repeated filler before it is decoded."""
KEPT_FOR_CONTENT = 50_000
"""Of the budget, since the parts are read only once all are split."""

_SEARCH_WINDOW_BYTES = 64 << 10
_BLANK = re.compile(rb"\s+")
_COMMENT = re.compile(r"\([^()]*+\)")
_DELIMITER_END = re.compile(rb"(--)?[ \t]*+(?:\r\n?|\n|\Z)|(--)[^\w-]")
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
        value = next(filter(None, self.headers.get("content-transfer-encoding", ())), "").lower()
        return _COMMENT.sub("", value) if "(" in value else value

    def content(self, limit: int, budget: Budget) -> bytes:
        """Undo the transfer encoding on at most `limit` bytes, from the start and the end."""
        data = stretch(self.raw, self.start, self.end)
        budget.left -= 0.001 * len(data)
        if len(data) > LARGE_PART_BYTES:
            data = drop_repeats(data)
        is_cut = len(data) > limit or self.end - self.start > MAX_COPY_BYTES
        data = unix_lines(both_ends(data, limit, b"\n"))
        budget.left -= 0.004 * len(data)
        data = decode_body(data, self.encoding, budget)
        if is_cut:
            budget.limits.add("size")
            # A picture that is written into the page may honestly be that large.
            budget.passed_over |= b";base64," not in data
        return data

    def opening(self, size: int, budget: Budget) -> bytes:
        """The start of the content, after any white space."""
        blank = _BLANK.match(self.raw, self.start, self.end)
        start = blank.end() if blank else self.start
        data = unix_lines(self.raw[start : min(self.end, start + size)])
        return decode_body(data, self.encoding, budget)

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

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._parts = 0
        self._encoded_bytes = MAX_ENCODED_MESSAGE_BYTES

    def split(self, raw: bytes) -> Part:
        doubled = _DOUBLED_CR.match(raw)
        if len(raw) > (MAX_COPY_BYTES if doubled else READ_BYTES):
            self._budget.limits.add("size")
        if doubled:
            # Line ends that were converted twice. Postfix takes each for one.
            raw = stretch(raw, 0, len(raw)).replace(b"\r\r\n", b"\n")
        end = min(len(raw), READ_BYTES)
        # Mailboxes and relays add and drop blank lines at the end.
        last = raw[max(0, end - 256) : end]
        end -= len(last) - len(last.rstrip(b"\r\n"))
        return self._part(raw, min(message_start(raw, 0), end), end, 0, "text/plain")

    def _part(self, raw: bytes, start: int, end: int, depth: int, default_type: str) -> Part:
        self._parts += 1
        parsed = PARSED_PART_BYTES if depth else PARSED_HEADER_BYTES
        headers, start = split_headers(raw, start, end, self._budget, parsed)
        self._budget.left -= 15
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
            if depth <= MAX_DEPTH:
                split = self._enclosed if content_type in _MESSAGE_TYPES else self._children
                part.children = split(part, depth + 1)
            if not part.children:
                part.content_type = "text/plain"
        return part

    def _enclosed(self, part: Part, depth: int) -> list[Part]:
        if "base64" in part.encoding or "quoted" in part.encoding:
            # RFC 2046 forbids this, but clients send it and open it.
            raw = part.content(max(_GUESS_BYTES, self._encoded_bytes // 2), self._budget)
            part.raw, part.start, part.end = raw, 0, len(raw)
            self._encoded_bytes -= len(raw)
        if self._is_past_limits(depth):
            return self._loose(part)
        start = min(message_start(part.raw, part.start), part.end)
        return [self._part(part.raw, start, part.end, depth, "text/plain")]

    def _children(self, part: Part, depth: int) -> list[Part]:
        if self._is_past_limits(depth):
            return self._loose(part)
        boundary = part.parameters.get("boundary", "").rstrip().encode("utf-8", "surrogateescape")
        spans = self._spans(part, boundary) if boundary else []
        if spans == []:
            opening = unix_lines(
                part.raw[part.start : min(part.end, part.start + 2 * _GUESS_BYTES)]
            )
            self._budget.left -= 0.1 * len(opening)
            if likely := _LIKELY_DELIMITER.search(opening, 0, _GUESS_BYTES):
                spans = self._spans(part, likely[1])
        if spans is None:
            return self._loose(part)
        default_type = "message/rfc822" if part.content_type == "multipart/digest" else "text/plain"
        return self._each(part.raw, spans, depth, default_type)

    def _is_past_limits(self, depth: int) -> bool:
        is_short = self._budget.left < 1.5 * KEPT_FOR_CONTENT
        return depth > MAX_DEPTH or self._parts >= MAX_PARTS or is_short

    def _loose(self, part: Part) -> list[Part]:
        self._budget.limits.add("structure")
        part.content_type = "multipart/mixed"
        raw, spans = loose_parts(part.raw, part.start, part.end, self._budget)
        return self._each(raw, spans, MAX_DEPTH + 1, "text/plain") or [_NOTHING]

    def _each(self, raw: bytes, spans: list[Span], depth: int, default_type: str) -> list[Part]:
        """The smallest are split first, so that long headers of others cannot keep them out."""
        parts: dict[Span, Part] = {}
        for span in sorted(spans, key=lambda span: span[1] - span[0]):
            if parts and self._budget.left < KEPT_FOR_CONTENT:
                self._budget.pass_over("structure")
                break
            parts[span] = self._part(raw, *span, depth, default_type)
        return [parts[span] for span in spans if span in parts]

    def _spans(self, part: Part, boundary: bytes) -> list[Span] | None:
        """Return what lies between the delimiter lines, or None if they are too many.

        A closing delimiter does not end the search: a nested part may have reused the boundary.
        """
        raw, position, end = part.raw, part.start, part.end
        delimiter = b"--" + boundary
        spans: list[Span] = []
        opened = None
        for _ in range(MAX_PARTS + MAX_FALSE_DELIMITERS):
            if (found := self._find(raw, delimiter, position, end)) < 0:
                return [*spans, (opened, end)] if opened is not None and opened < end else spans
            position = found + len(delimiter)
            line_end = _DELIMITER_END.match(raw, position, end)
            if line_end and (found == part.start or raw[found - 1] in b"\r\n"):
                if opened is not None and found > opened:
                    spans.append((opened, found))
                opened = None if line_end.lastindex else line_end.end()
            if self._parts + len(spans) > MAX_PARTS:
                break
        return None

    def _find(self, raw: bytes, delimiter: bytes, start: int, end: int) -> int:
        """Base64 has no hyphen, and a search for one byte is many times faster than for more."""
        self._budget.left -= 2
        while (hyphen := raw.find(b"-", start, end)) >= 0:
            window_end = min(end, hyphen + _SEARCH_WINDOW_BYTES + len(delimiter))
            found = raw.find(delimiter, hyphen, window_end)
            searched = (window_end if found < 0 else found) - hyphen
            self._budget.left -= 0.002 * searched + 0.0001 * (hyphen - start)
            if found >= 0:
                return found
            start = hyphen + _SEARCH_WINDOW_BYTES
        return -1


_NOTHING = Part({}, "text/plain", {}, b"", 0, 0)
