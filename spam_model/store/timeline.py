"""The history or the quarantine by spans of time, for a reader that keeps an index of it.

A span includes its start and not its end. Every query here follows the index on time, and is short,
so that no writer waits for it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import nextafter
from typing import Any, NamedTuple

Span = tuple[float, float]
Fingerprint = tuple[int, ...]

SPANS_A_QUERY = 8

_WITHIN = "time >= ? AND time < ?"


class Outline(NamedTuple):
    """What a verdict can be found or counted by. Most fields are as in a HistoryRow."""

    time: float
    score: float | None
    id: str
    queue_id: str
    message_id: str
    via: str
    client: str
    client_name: str
    sender: str
    author: str
    login: str
    recipients: str
    action: str
    cause: str
    outcome: str
    """Its first digit."""
    subject: str
    reasons: str
    """Empty for mail that was accepted."""
    findings: str
    """Empty unless a rule is among them."""
    waiting: str
    """In the quarantine: as `recipients`, those to whom it has not been released."""


class Timeline:
    def __init__(
        self,
        query: Callable[[str, list[Any]], list[Any]],
        waiting: str,
        mutable: str,
        rows_a_query: int,
    ) -> None:
        """In a query, {rows} stands for the table.

        `waiting` is that column. `mutable` selects a number that changes when any row does.
        """
        self._query = query
        self._mutable = mutable
        self._rows_a_query = rows_a_query
        texts = {name: name for name in Outline._fields[2:]} | {
            "reasons": "CASE WHEN action != 'accept' THEN reasons END",
            "findings": "CASE WHEN instr(findings, ?) > 0 THEN findings END",
            "outcome": "substr(outcome, 1, 1)",
            "waiting": waiting,
        }
        # A damaged row may hold any type in any column.
        self._columns = "time, CAST(score AS REAL), " + ", ".join(
            f"CAST(coalesce({each}, '') AS TEXT)" for each in texts.values()
        )

    def outlines(self, span: Span) -> list[Outline]:
        """The oldest first."""
        query = f"SELECT {self._columns} FROM {{rows}} WHERE {_WITHIN} ORDER BY time"
        spans = self.cut(span, self._rows_a_query)
        pieces = (self._query(query, ["RULE ", *each]) for each in spans)
        return list(map(Outline._make, chain.from_iterable(pieces)))

    def cut(self, span: Span, rows: int) -> Iterator[Span]:
        """Into spans of about so many. Rows of one time stay together."""
        start, end = span
        while start < end:
            following = max(self._time_at((start, end), rows, "ASC") or end, nextafter(start, end))
            yield start, following
            start = following

    def time_before(self, span: Span, rows: int) -> float | None:
        """That of the row before the newest so many, if the span has one."""
        return self._time_at(span, rows, "DESC")

    def fingerprints(self, spans: Sequence[Span]) -> list[Fingerprint]:
        """Each changes when its span's rows do, and starts with their number."""
        # The sum of the times shows where as many rows have gone as have come.
        one = f"""SELECT CAST(? AS INTEGER), count(*), sum(CAST(time * 1e6 AS INTEGER) % 999999937),
            ({self._mutable} AND {_WITHIN}) FROM {{rows}} WHERE {_WITHIN}"""
        found: dict[int, Fingerprint] = {}
        for start in range(0, len(spans), SPANS_A_QUERY):
            some = list(enumerate(spans[start : start + SPANS_A_QUERY], start))
            values = [value for place, span in some for value in (place, *span, *span)]
            rows = self._query(" UNION ALL ".join([one] * len(some)), values)
            found |= {place: tuple(numbers) for place, *numbers in rows}
        return [found.get(place, (0,)) for place in range(len(spans))]

    def _time_at(self, span: Span, offset: int, order: str) -> float | None:
        query = f"SELECT time FROM {{rows}} WHERE {_WITHIN} ORDER BY time {order} LIMIT 1 OFFSET ?"
        return next((time for (time,) in self._query(query, [*span, offset])), None)
