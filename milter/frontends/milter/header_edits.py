"""The header edits that the milter asks for, which do what `headers.rewrite` does elsewhere.

An edit names a header by its name and by its place, from 1, among the headers of that name.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from milter.pipeline import headers
from milter.pipeline.verdict import Stamp, Verdict

CHANGE, INSERT = b"m", b"i"
MAX_HEADERS_SEARCHED = 500_000_000
"""Postfix searches the headers from the top for each change, some ten million a second.

A flood of forged headers would keep it busy for hours, and the message would then pass unscored.
So they are left, and the message is tagged.
"""

Edit = tuple[bytes, int, bytes, bytes]
"""The command, the place, the name and the value. An empty value deletes."""

_EDITED_FIELD = headers.field_pattern(b"subject", headers.RESULTS_FIELD, *headers.REMOVED_FIELDS)
_NAME = re.compile(rb"^[!-9;-~]++(?=:)", re.MULTILINE)


class InboundHeaders:
    """What the edits need to know of one message's own headers."""

    def __init__(self) -> None:
        self._count = 0
        self._forged: dict[bytes, int] = {}
        self._results: list[bytes] = []
        """The start of each Authentication-Results value."""
        self._subject: bytes | None = None
        self._mended: list[Edit] = []
        self._copies: Counter[bytes] | None = None
        """Of each name. Counted only once a header has needed mending."""

    def add(self, fields: list[bytes], earlier: Callable[[], bytes]) -> bytes:
        """Take note of `fields`, which follow the lines `earlier()`. Returns them as lines."""
        self._count += len(fields)
        block = b"\n".join(fields)
        # Postfix has made each bare CR a space, unless it is older than 2024 or is told not to.
        if self._copies is None and b"\r" in block and headers.CR_BEFORE_FORGED.search(block):
            self._copies = Counter(_NAME.findall(earlier().lower()))
        if self._copies is not None:
            block = b"\n".join([self._mend(field, self._copies) for field in fields])
        for name, value in _EDITED_FIELD.findall(b"\n" + block):
            if (key := name.title()) == headers.RESULTS_FIELD:
                self._results.append(value[: headers.MAX_HEADING_BYTES + 1])
            elif key != b"Subject":
                self._forged[key] = self._forged.get(key, 0) + 1
            elif self._subject is None:
                self._subject = value
        return block + b"\n"

    def _mend(self, field: bytes, copies: Counter[bytes]) -> bytes:
        field, changes = headers.CR_BEFORE_FORGED.subn(b" ", field)
        name, _, value = field.partition(b":")
        copies[name.lower()] += 1
        if changes:
            self._mended.append((CHANGE, copies[name.lower()], name, value))
        return field

    @property
    def is_flood(self) -> bool:
        """Whether there may be too many to delete. Any Authentication-Results may be forged."""
        return self._are_too_many(len(self._results))

    def _are_too_many(self, results: int) -> bool:
        changes = len(self._mended) + sum(self._forged.values()) + results
        return changes * self._count > MAX_HEADERS_SEARCHED

    def edits(self, verdict: Verdict) -> Iterator[Edit]:
        if verdict.keeps_headers:
            return
        results = self._forged_results(verdict.stamp) if verdict.stamp else []
        if not self._are_too_many(len(results)):
            yield from self._mended
            for name, copies in self._forged.items():
                # From the last to the first, since each deletion renumbers those behind it.
                yield from ((CHANGE, place, name, b"") for place in range(copies, 0, -1))
            yield from ((CHANGE, place, headers.RESULTS_FIELD, b"") for place in results[::-1])
        if verdict.subject_tag:
            subject = headers.tagged_subject(self._subject or b"", verdict.subject_tag)
            yield CHANGE, 1, b"Subject", subject  # which adds it, if there is none
        # Each goes on top, as in the other front ends. Below, a broken header could hide it.
        for name, value in reversed(headers.our_fields(verdict)):
            yield INSERT, 0, name, value

    def _forged_results(self, stamp: Stamp) -> list[int]:
        """The places of those in our name."""
        places = enumerate(self._results, 1)
        return [n for n, value in places if headers.claims_name(value, stamp.name)][stamp.kept :]
