"""The parts that hold something, found without regard to boundaries or nesting.

This is for a multipart that is too deep or too crowded to follow. Any line that opens with two
hyphens is taken for a delimiter, and one search passes over all the empty parts and containers.
"""

import re

from spam_model.reading.budget import SKIMMED_CHARS, Budget
from spam_model.reading.repeats import drop_repeats
from spam_model.reading.spans import MAX_COPY_BYTES, both_ends, stretch, unix_lines

MAX_LINES = 1_400_000
MAX_FOUND = 40_000
MAX_KEPT = 300
"""Of more parts, the first, the last and the fullest are read. Text comes before files."""

Span = tuple[int, int]

_FIELDS = rb"(?:[!-9;-~]++[ \t]*+:.*+\n|[ \t].*+\n|(?!))++"
_ENCLOSED_FIELDS = rb"(?=(?:.++\n){0,50}?(?i:content-t))" + _FIELDS
# A thousand at a time, since a group that can be read back takes memory for every round.
_SCAFFOLDING = re.compile(
    rb"(?:--.*+\n?((?:%b)?)|(?=[\w-]++:)(%b)|\s++){1,1000}" % (_FIELDS, _ENCLOSED_FIELDS)
)
_FILE = re.compile(rb"(?i)content-type:\s*+(?:application|audio|image|video)/")
_SAMPLE_BYTES = 1024


def loose_parts(raw: bytes, start: int, end: int, budget: Budget) -> tuple[bytes, list[Span]]:
    """A copy of that stretch of a message, and where the parts lie in the copy."""
    data = drop_repeats(stretch(raw, start, end))
    most = max(_SAMPLE_BYTES, min(SKIMMED_CHARS, budget.may_skim))
    most = min(most, len(data) * MAX_LINES // (data.count(b"\n") + data.count(b"\r") // 2 + 1) + 2)
    if len(data) > most or end - start > MAX_COPY_BYTES:
        budget.pass_over("structure")
    data = unix_lines(both_ends(data, most, b"\n"))
    budget.left -= 0.002 * min(end - start, MAX_COPY_BYTES)
    budget.skim(len(data))
    spans: list[Span] = []
    position = 0
    while position < len(data) and len(spans) < MAX_FOUND:
        opened = position
        while scaffolding := _SCAFFOLDING.match(data, position):
            opened = max(opened, scaffolding.start(1), scaffolding.start(2))
            position = scaffolding.end()
        if position < len(data):
            position = data.find(b"\n--", position) + 1 or len(data)
            spans.append((opened, position))
    budget.left -= 3 * len(spans)
    if position < len(data):
        budget.limits.add("padding")
    if len(spans) > MAX_KEPT:
        budget.pass_over("structure")
        spans = _chosen(data, spans)
    return data, spans


def _chosen(data: bytes, spans: list[Span]) -> list[Span]:
    def fullness(span: Span) -> int:
        sample = data[span[0] : min(span[1], span[0] + _SAMPLE_BYTES)]
        return 0 if _FILE.search(sample, 0, 200) else len(sample.partition(b"\n\n")[2] or sample)

    third = MAX_KEPT // 3
    fullest = sorted(spans[third:-third], key=fullness)[-third:]
    return spans[:third] + sorted(fullest) + spans[-third:]
