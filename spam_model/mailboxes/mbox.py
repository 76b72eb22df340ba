"""Splits an mbox of any dialect into messages, in bounded memory. No content makes it fail."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

from spam_model.mailboxes.compression import UnreadableError
from spam_model.mailboxes.message import MAX_MESSAGE_BYTES, StoredMessage
from spam_model.mailboxes.roles import gmail_role

# How much must be in hand to tell a separator from a sentence that starts with "From ".
LOOKAHEAD_BYTES = 8 << 10
# How far into a header the fields that mail programs keep are looked for.
MAX_HEADER_BYTES = 128 << 10
# How far past a separator its message is searched for more of its own MIME parts.
MAX_ENCLOSED_BYTES = 1 << 20
# Each costs memory while it is unquoted. Any more in one message keep their ">".
MAX_QUOTED_LINES = 100_000
# Thunderbird leaves moved and deleted mail in place, with one of these bits set.
MOZILLA_DELETED = {b"x-mozilla-status": 0x0008, b"x-mozilla-status2": 0x0020_0000}
MOZILLA_READ = 0x0001

HEADER = re.compile(
    rb"(?:[^\r\n]+\r?\n){0,50}?(?i:from|to|cc|subject|date|received|return-path|delivered-to"
    rb"|message-id|mime-version|content-[\w-]+|dkim-signature|status|reply-to|sender|envelope-to"
    rb"|authentication-results|(?:arc|list|x)-[\w-]+)[ \t]*:"
)
"""Matches where a well-known field comes before the next blank line."""

# A message that came with its own envelope line has two.
_ENVELOPE = re.compile(rb"(From [^\n]*)\n?(?:>?From (?! *:)[^\n]*\n)?")
_DATED = re.compile(
    rb'From +(?:"[^"\n]*"\S*|\S+(?: at \S+)?)?[ \t]+(?:'
    rb"(?:[^\s\d]{2,5} +){1,2}\d\d? +(?:\d{4} )?"  # Tue Mar  5, in any language
    rb"|(?:\w{3},? +)?\d\d?[ -]\w{3}[ -]\d{2,4} +"  # Tue, 5 Mar 2024
    rb"|\d{4}-\d\d-\d\d[ T]"
    rb")\d\d?:\d\d"
)
_CTIME = re.compile(rb"From .* \w{3} +\w{3} +\d\d? +\d\d?:\d\d:\d\d (?:\S+ )?\d{4}")
_BARE = re.compile(rb"From +(?:-|MAILER-DAEMON|\S+@\S+)?(?: +\d+)? *\r?\n")
_MACHINE = (b"From - ", b"From MAILER-DAEMON ")
# The fixed date by which git marks a patch. Such a line is often pasted into a body.
_PATCH_DATE = b" Mon Sep 17 00:00:00 2001"
# "From Berlin 2024-03-05 10:00" may well go on with "To:" and "Date:", but not with one of these.
_ORIGIN = re.compile(rb"(?:[^\r\n]+\r?\n){0,50}?(?i:from|received|return-path|message-id)[ \t]*:")
_BOUNDARY = re.compile(rb'(?i:boundary) *= *(?:"([^"\r\n]{1,200})"|([^\s;"]{1,200}))')
_RECORD = re.compile(
    rb"\n(?=[\r\nCcSsXx])(?:\r?\n|((?i:content-length|status"
    rb"|x-(?:status|imap|mozilla-status2?|gmail-labels))):(.*(?:\n[ \t].*)*))"
)
_BLANK_LINES = re.compile(rb"(?:\r?\n){0,3}")
_QUOTED = re.compile(rb"\n>(?=>*From )")
_PSEUDO_SUBJECT = b"FOLDER INTERNAL DATA"


def top_of(head: bytes) -> bytes:
    """A file's first lines, without the byte order mark and blank lines that editors leave."""
    top = head[:LOOKAHEAD_BYTES].removeprefix(BOM_UTF8).lstrip()
    return top.replace(b"\r", b"\n") if _has_bare_returns(top) else top


def is_mbox(head: bytes) -> bool:
    """Whether a file that starts with these bytes is an mbox."""
    text = top_of(head)
    envelope = _ENVELOPE.match(text)
    if not envelope or text[5:].lstrip(b" ").startswith(b":"):
        return False
    return bool(_DATED.match(text) or HEADER.match(text, envelope.end()))


def read_mbox(head: bytes, rest: Iterator[bytes], source: str) -> Iterator[StoredMessage]:
    """The live messages of a file whose first block passed `is_mbox`."""
    if _has_bare_returns(head):
        head, rest = head.replace(b"\r", b"\n"), (block.replace(b"\r", b"\n") for block in rest)
    number = 0
    for separator, records, raw in _Splitter(head, rest):
        if records and _is_dead(records, raw):
            continue
        number += 1
        message = StoredMessage(raw, f"{source}#{number}", separator)
        if records:
            read_bit = _hex(records.get(b"x-mozilla-status", b"0")) & MOZILLA_READ
            message.flags = "S" if read_bit or b"R" in records.get(b"status", b"") else ""
            if labels := records.get(b"x-gmail-labels"):
                message.role = gmail_role(" ".join(labels.decode(errors="replace").split()))
        yield message


def _has_bare_returns(head: bytes) -> bool:
    """Eudora and other classic Mac programs end lines with CR alone."""
    return head.partition(b"\n")[0].strip().count(b"\r") > 1


def _is_dead(records: dict[bytes, bytes], raw: bytes) -> bool:
    """Deleted, or the dummy message in which UW IMAP and Dovecot keep a folder's counters."""
    return (
        b"D" in records.get(b"x-status", b"")
        or (b"x-imap" in records and _PSEUDO_SUBJECT in raw[:LOOKAHEAD_BYTES].upper())
        or any(
            _hex(records[name]) & bit for name, bit in MOZILLA_DELETED.items() if name in records
        )
    )


def _hex(value: bytes) -> int:
    try:
        return int(value, 16)
    except ValueError:
        return 0


class _Splitter:
    """A window on the file that always starts at a separator."""

    def __init__(self, head: bytes, rest: Iterator[bytes]) -> None:
        self._window = bytearray(head.removeprefix(BOM_UTF8).lstrip())
        self._rest = rest
        self._damage: UnreadableError | None = None
        self._fill(LOOKAHEAD_BYTES)
        self._first_line = self._window[:LOOKAHEAD_BYTES].partition(b"\n")[0]
        self._dated = bool(_DATED.match(self._first_line))
        self._ctime = bool(_CTIME.match(self._first_line))

    def __iter__(self) -> Iterator[tuple[bytes, dict[bytes, bytes], bytes]]:
        """(separator line, the fields that mail programs keep, message) for each entry."""
        window = self._window
        while True:
            self._fill(MAX_HEADER_BYTES)
            envelope = _ENVELOPE.match(window, 0, LOOKAHEAD_BYTES)
            if not envelope:
                if self._damage:
                    raise self._damage
                return
            separator, start = envelope[1], envelope.end()
            records, body = self._records(start)
            if span := self._declared_span(body, records.get(b"content-length")):
                end, following = span
            else:
                following = self._next_separator(start - 1)
                while resumed := self._next_part(start, body, following):
                    following = self._next_separator(resumed)
                end = self._without_blank_line(following)
            raw = bytes(window[start : min(end, start + MAX_MESSAGE_BYTES)])
            del window[:following]
            # A bare "From " line shows that the writer quotes nothing (mboxcl2).
            if b">From " in raw and not (span and b"\nFrom " in raw):
                raw = _QUOTED.sub(b"\n", raw, count=MAX_QUOTED_LINES)
            if raw:
                yield separator, records, raw

    def _fill(self, size: int) -> bool:
        """Read until the window has that size. False if the file ends first."""
        while len(self._window) < size:
            try:
                block = next(self._rest, None)
            except UnreadableError as error:
                block, self._damage = None, error  # The messages before it still count.
            if block is None:
                return False
            self._window += block
        return True

    def _records(self, start: int) -> tuple[dict[bytes, bytes], int]:
        """The store's own fields in the header at `start`, and where the body begins."""
        records: dict[bytes, bytes] = {}
        for found in _RECORD.finditer(self._window, start - 1, MAX_HEADER_BYTES):
            if not found[1]:
                return records, found.end()
            records.setdefault(found[1].lower(), found[2])
        return records, start

    def _declared_span(self, body: int, length: bytes | None) -> tuple[int, int] | None:
        """(end of message, next separator) by Content-Length, if that lands on one or the end."""
        if not length or not (length := length.strip()).isdigit() or len(length) > 9:
            return None
        end = body + int(length)
        if end > MAX_MESSAGE_BYTES:
            return None
        window = self._window
        self._fill(end + LOOKAHEAD_BYTES)
        blank = _BLANK_LINES.match(window, end)
        if not blank or end > len(window):
            return None
        following = blank.end()
        if following == len(window) or (
            window.startswith(b"\nFrom ", following - 1) and self._is_separator(following)
        ):
            return end, following
        return None

    def _next_separator(self, position: int) -> int:
        """Where the next separator starts, or the end of the file."""
        window, kept = self._window, position + 1 + MAX_MESSAGE_BYTES
        while True:
            found = window.find(b"\nFrom ", position)
            position = found + 1 if found >= 0 else max(position, len(window) - len(b"From "))
            # Drop the middle of a giant message, keeping the line ends before `position`.
            if position > kept + LOOKAHEAD_BYTES:
                del window[kept : position - LOOKAHEAD_BYTES]
                position = kept + LOOKAHEAD_BYTES
            more = self._fill(position + LOOKAHEAD_BYTES)
            if found >= 0 and self._is_separator(position):
                return position
            if found < 0 and not more and window.find(b"\nFrom ", position) < 0:
                return len(window)

    def _next_part(self, start: int, body: int, separator: int) -> int | None:
        """Where a multipart message goes on, if `separator` lies in one of its attachments."""
        window = self._window
        declared = _BOUNDARY.search(window, start, body)
        if not declared or separator > MAX_MESSAGE_BYTES:
            return None
        boundary = declared[1] or declared[2]
        last = window.rfind(b"\n--" + boundary, start, separator)
        if last < 0 or window.startswith(b"--", last + 3 + len(boundary)):
            return None
        # Mail is often cut short, and programs reuse boundaries. But a later message would name
        # this one in its header before it used it.
        self._fill(separator + MAX_ENCLOSED_BYTES)
        found = window.find(boundary, separator, separator + MAX_ENCLOSED_BYTES)
        return found if found >= 0 and window.endswith(b"\n--", 0, found) else None

    def _is_separator(self, at: int) -> bool:
        """Many writers leave a body's "From " unquoted, so the line alone proves nothing."""
        window, limit = self._window, at + LOOKAHEAD_BYTES
        dated, bare = _DATED.match(window, at, limit), _BARE.match(window, at, limit)
        after_blank = self._without_blank_line(at) < at
        if not dated and not (after_blank and (bare or not self._dated)):
            return False
        envelope = _ENVELOPE.match(window, at, limit)
        if not envelope or (_PATCH_DATE in envelope[1] and _PATCH_DATE not in self._first_line):
            return False
        line = envelope[1]
        usual = (
            _CTIME.match(line) or line == self._first_line or (not self._ctime and (dated or bare))
        )
        if (HEADER if usual else _ORIGIN).match(window, envelope.end(), limit):
            return True
        return bool(dated) and after_blank and line.startswith(_MACHINE)

    def _without_blank_line(self, end: int) -> int:
        """`end` moved back over the blank line that closes a message, if there is one."""
        if self._window.endswith(b"\n\n", 0, end):
            return end - 1
        return end - 2 if self._window.endswith(b"\n\r\n", 0, end) else end
