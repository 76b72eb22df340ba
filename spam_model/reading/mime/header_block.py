"""The header block of a message or part: where it ends, and its fields.

A junk line among the fields is skipped. Text that follows them with no blank line is the body.
"""

import re
from functools import cache

from spam_model.reading.budget import Budget
from spam_model.reading.charsets import decode_text
from spam_model.reading.mime.field_values import split_parameters
from spam_model.reading.spans import both_ends, unix_lines

Headers = dict[str, list[str]]

MAX_HEADER_BYTES = 10 << 20
"""A header block ends here at the latest."""
PARSED_HEADER_BYTES = 64 << 10
"""Of a longer block, the last so many bytes are parsed, and the essential fields before them.

Counting from the end gives the same fields however many the relays have put on top.
"""
PARSED_PART_BYTES = 4 << 10
"""The same for a part, where only the essential fields matter."""
MAX_JUNK_LINES = 8
"""More lines than this that are no fields are text, whatever follows them."""
MAX_SEARCHED_LINES = 2000
"""Lines searched for text that follows the fields with no blank line."""

_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:)[^\r\n]{0,999}(?:\r\n?|\n))?")
_BLANK_LINES = re.compile(rb"[\r\n]{1,99}")
_BEFORE_BLANK_LINE = re.compile(rb"\n[\r\n]")
# Postfix takes any CRs before an LF for part of that one line end.
_BARE_BLANK_LINE = re.compile(rb"\r\r(?<!\r\r\r)\r*+(?!\n)")
_LINE = re.compile(rb"(?!\Z)[^\r\n]*+(?:\r*+\n|\r++|\Z)")
_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?(?!--|https?:)[!-9;-~\0]+[ \t]*:")
_KNOWN_FIELD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:(?:content|x|list)-[\w-]+|subject|from|to|cc|date|mime-version"
    rb"|message-id|received|reply-to|return-path|delivered-to)[ \t]*:",
    re.I,
)
_READABLE_NAMES = ("subject", "from", "to", "cc", "reply-to", "sender", "organization")
_ESSENTIAL_NAMES = frozenset((
    b"from", b"to", b"reply-to", b"subject",
    b"content-type", b"content-disposition", b"content-transfer-encoding",
))  # fmt: skip
_VALUE = re.compile(rb".*+(?:\n[ \t].*+|(?!))*+")
_LAST_FROM = re.compile(rb".*\nfrom[ \t]*+:", re.I | re.S)
_NAME_AND_VALUE = re.compile(r"\n(?:(?!--|https?:)([!-9;-~]++) *+: *+|)(.*+)")


def read_headers(raw: bytes) -> Headers:
    """Return a message's fields by lower-case name, unfolded, without reading its body.

    Encoded words are left as they are: see `decode_header`.
    """
    headers, body = split_headers(raw, message_start(raw, 0), len(raw), Budget())
    if not raw[:body].isascii():
        _, parameters = split_parameters(first(headers, "content-type"))
        decode_raw_values(headers, parameters.get("charset", ""))
    return headers


def first(headers: Headers, name: str) -> str:
    """Return the first value of a field, or ""."""
    values = headers.get(name)
    return values[0] if values else ""


def message_start(raw: bytes, start: int) -> int:
    """Skip what saving a message puts before it: a BOM, an mbox From line, blank lines."""
    if preamble := _PREAMBLE.match(raw, start):
        start = preamble.end()
    blank = _BLANK_LINES.match(raw, start)
    return blank.end() if blank and _KNOWN_FIELD.match(raw, blank.end()) else start


def split_headers(
    raw: bytes, start: int, end: int, budget: Budget, parsed: int = PARSED_HEADER_BYTES
) -> tuple[Headers, int]:
    """Return the fields at `start`, and the offset of the body.

    Bytes that are not UTF-8 stay escaped until `decode_raw_values` is told their charset.
    """
    block_end = _block_end(raw, start, min(end, start + MAX_HEADER_BYTES))
    size = block_end - start
    headers, clean = _parse(raw[start:block_end], parsed) if size else ({}, True)
    # This is for decoding the values too.
    budget.left -= 0.2 * min(size, parsed)
    if size > parsed:
        budget.skim(size + 8 * raw.count(b"\n", start, block_end))
        budget.left -= 0.4 * sum(len(values[0]) for values in headers.values())
        if size > PARSED_HEADER_BYTES:
            budget.limits.add("structure")
            budget.passed_over |= size >= MAX_HEADER_BYTES
    if not clean and (text_start := _text_start(raw, start, block_end, parsed)) < block_end:
        return _parse(raw[start:text_start], parsed)[0], text_start
    return headers, min(end, block_end + (2 if raw.startswith(b"\r\n", block_end) else 1))


def decode_raw_values(headers: Headers, charset: str) -> None:
    """Decode, in place, the values that were sent as 8-bit text other than UTF-8.

    Only the fields that people read are worth finding the charset for.
    """
    for name, values in headers.items():
        written = values[0]
        values[:] = [value.encode("utf-8", "replace").decode() for value in values]
        if name in _READABLE_NAMES:
            values[0] = decode_raw(written, charset)


def decode_raw(value: str, charset: str) -> str:
    """Decode one value of `split_headers`."""
    if value.isascii():
        return value
    if charset.lower().startswith(("utf-16", "utf-32", "iso-2022")):
        charset = ""  # No 8-bit header can be in one of these.
    return decode_text(value.encode("utf-8", "surrogateescape"), charset)


def _block_end(raw: bytes, start: int, end: int) -> int:
    """Return the offset of the first blank line, or `end`."""
    if raw.startswith((b"\n", b"\r"), start):
        return start
    if blank := _BEFORE_BLANK_LINE.search(raw, start, end):
        end = blank.start() + 1
    if raw.find(b"\r", start, end) >= 0 and (bare := _BARE_BLANK_LINE.search(raw, start, end)):
        return bare.start() + 1
    return end


def _parse(block: bytes, parsed: int) -> tuple[Headers, bool]:
    """Return the fields, and whether every line was part of one."""
    while b"\r\r" in block:
        block = block.replace(b"\r\r", b"\r")
    block = unix_lines(block)
    whole = len(block) <= parsed
    if not whole:
        block = _shorten(block, parsed)
    text = block.decode("utf-8", "surrogateescape").replace("\t", " ")
    text = text.replace("\0", "").replace("\ufeff", "").removesuffix("\n")
    headers: Headers = {}
    for name, value in _NAME_AND_VALUE.findall("\n" + text.replace("\n ", " ")):
        headers.setdefault(name.lower(), []).append(value.strip())
    junk = headers.pop("", None)
    return headers, whole and not junk


def _shorten(block: bytes, parsed: int) -> bytes:
    cut = block.find(b"\n", len(block) - parsed)
    if cut < 0:
        cut = len(block)
    lines = b"\n" + block
    kept = []
    missing, position = _ESSENTIAL_NAMES, 0
    while missing and (found := _any_of(missing).search(lines, position, cut + 1)):
        missing, position = missing - {found[1].lower()}, found.end()
        if value := _VALUE.match(lines, position):
            kept.append(b"%b:%b" % (found[1], _without_padding(value[0])))
    # Some clients show the last From, so padding must not hide that one from DMARC either.
    first_from = _any_of(frozenset([b"from"])).search(lines, 0, cut + 1)
    last_from = first_from and _LAST_FROM.match(lines, first_from.end(), cut + 1)
    if last_from and (value := _VALUE.match(lines, last_from.end())):
        kept.append(b"from:" + _without_padding(value[0]))
    # The junk line takes with it the rest of the field that the cut fell in.
    return b"\n".join((*kept, b"(cut)")) + block[cut:]


@cache
def _any_of(names: frozenset[bytes]) -> re.Pattern[bytes]:
    return re.compile(rb"\n(%b)[ \t]*+:" % b"|".join(names), re.I)


def _without_padding(value: bytes) -> bytes:
    if len(value) > PARSED_HEADER_BYTES:
        value = b" ".join(value.split(None, PARSED_HEADER_BYTES // 8))
    return both_ends(value, PARSED_HEADER_BYTES, b" ").replace(b"\n", b" ")


def _text_start(raw: bytes, start: int, end: int, parsed: int) -> int:
    """Return the offset of the first junk line that no well-known field follows, or `end`."""
    junk = None
    junk_lines = 0
    position = start
    window = raw[start : min(end, start + parsed)]
    lines = _LINE.findall(window)
    if start + len(window) < end and len(lines) > 1:
        lines.pop()  # It may be cut short.
    for line in lines[:MAX_SEARCHED_LINES]:
        if _KNOWN_FIELD.match(line):
            junk = None
        elif not _FIELD.match(line):
            folded = position > start and line.startswith((b" ", b"\t")) and not line.isspace()
            if junk is not None or not folded:
                junk = position if junk is None else junk
                junk_lines += 1
                if junk_lines > MAX_JUNK_LINES or line.startswith(b"--"):
                    break
        position += len(line)
    return end if junk is None else junk
