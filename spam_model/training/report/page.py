"""Fills in page.html: one page that loads nothing and runs nothing. Text from mail is escaped."""

from collections import deque

import jinja2

from spam_model.model.score import SPAM_POINTS, Reason
from spam_model.training.evaluation import MEASURES, percent
from spam_model.training.report import charts

SMALLEST_WORD_PIXELS = 12
LARGEST_WORD_PIXELS = 36
SHOWN_REASONS = 8


def render(**content: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters.update(percent=percent, count="{:,.0f}".format)
    templates.globals.update(
        charts=charts,
        cloud=_cloud,
        weightiest=_weightiest,
        measures=MEASURES,
        threshold=SPAM_POINTS,
    )
    return templates.get_template("page.html").render(content).lstrip()


def _weightiest(reasons: list[Reason]) -> list[Reason]:
    """The reasons that moved a score most, and the sum of the others."""
    ranked = sorted(reasons, key=lambda reason: -abs(reason.points))
    shown = sorted(ranked[:SHOWN_REASONS], key=lambda reason: -reason.points)
    if rest := ranked[SHOWN_REASONS:]:
        shown.append(Reason("", sum(reason.points for reason in rest), f"{len(rest)} smaller ones"))
    return shown


def _cloud(words: list[tuple[str, float]]) -> list[tuple[str, int]]:
    """Each word with its size, the strongest in the middle.

    The browser sets them as text, so that it finds a font for any script.
    """
    placed: deque[tuple[str, int]] = deque()
    for rank, (word, strength) in enumerate(words):
        strongest, weakest = words[0][1], words[-1][1]
        share = (strength - weakest) / (strongest - weakest or 1)
        size = SMALLEST_WORD_PIXELS + round(share * (LARGEST_WORD_PIXELS - SMALLEST_WORD_PIXELS))
        placed.insert(0 if rank % 2 else rank, (word, size))
    return list(placed)
