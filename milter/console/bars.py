"""A score's reasons as a waterfall: each bar starts where the last ended, and the last ends it."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from milter.pipeline.verdict import shown_score
from spam_model.model.score import Reason

LEAST_POINTS = 0.05
MAX_BARS = 30
LEAST_WIDTH = 0.4


class Bar(NamedTuple):
    reason: Reason
    start: float
    width: float
    """Both are in percent of the scale."""


class Waterfall(NamedTuple):
    bars: list[Bar]
    total: Bar
    zero: float
    threshold: float
    """Both are places on the scale."""
    tag_at: float


def waterfall(reasons: Iterable[Reason], score: float, tag_at: float) -> Waterfall:
    """The points, as they are shown, add up to the score as it is shown."""
    score = float(shown_score(score))
    heaviest = sorted(reasons, key=lambda each: -abs(each.points))[:MAX_BARS]
    shown = [
        each._replace(points=round(each.points, 1))
        for each in heaviest
        if abs(each.points) >= LEAST_POINTS
    ]
    shown.sort(key=lambda each: (each.name != "BASE", -each.points))
    if abs(rest := score - sum(each.points for each in shown)) >= LEAST_POINTS:
        shown.append(Reason("REST", rest, "smaller parts, and rounding"))
    sums = list(accumulate((each.points for each in shown), initial=0.0))
    low, high = min(*sums, tag_at), max(*sums, tag_at)
    margin = 0.03 * (high - low) or 1

    def place(points: float) -> float:
        return round(100 * (points - low + margin) / (high - low + 2 * margin), 2)

    def bar(reason: Reason, start: float, end: float) -> Bar:
        left, right = sorted((place(start), place(end)))
        return Bar(reason, left, max(round(right - left, 2), LEAST_WIDTH))

    bars = [bar(each, *span) for each, span in zip(shown, pairwise(sums), strict=True)]
    return Waterfall(bars, bar(Reason("", score), 0, score), place(0), place(tag_at), tag_at)
