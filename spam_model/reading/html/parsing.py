"""HTML to trees, in linear time.

An ordinary document is parsed as it stands. Any other is tidied and parsed in pieces, each opened
with the elements that the parser had open at the end of the one before.
"""

from collections.abc import Collection
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spam_model.reading.budget import Budget
from spam_model.reading.html.costs import (
    MAX_COPYING,
    MAX_WHOLE_TAGS,
    Copies,
    parsing_cost,
    whole_copies,
)
from spam_model.reading.html.tidying import SKIPPED, Tidier, start_tag

PIECE_TAGS = 256
PIECE_CHARS = 200_000
MAX_DEPTH = 256
"""Open elements that are carried from one piece to the next, half from each end."""
MAX_OPENING_CHARS = 100_000
KEPT_FOR_STYLES = 40_000
"""Of the budget, since the styles are followed only once all the pieces are parsed."""

# The first has the parser reopen its formatting elements. It leaves the second in place anywhere.
_MARK = "<wbr><template></template>"


class Piece(NamedTuple):
    tree: LexborHTMLParser
    continued: Collection[int] = ()
    """The `mem_id` of each element that began in an earlier piece."""
    unfinished: Collection[int] = ()
    """The same for those that end in a later one."""


def parse_html(html: str, budget: Budget) -> tuple[list[Piece], str]:
    """The pieces, and the markup after them that the budget did not reach."""
    tags = html.count("<")
    if budget.left > KEPT_FOR_STYLES and (copies := whole_copies(html, tags)):
        return [Piece(_parse(html, tags, 0, copies, budget))], ""
    if tags <= MAX_WHOLE_TAGS:
        budget.left -= 0.05 * min(len(html), 200 * tags)  # for the look at it
    pieces: list[Piece] = []
    tidier = Tidier(html, budget)
    runs = tidier.runs()
    opened: list[str] = []
    while tidier.position < len(html) and budget.left > KEPT_FOR_STYLES:
        markup, copies, tags, chars = [*opened, _MARK] if opened else [], Copies(), 0, 0
        copies.add("".join(markup))
        for run in runs:
            if run is SKIPPED:
                break
            markup.append(run)
            copies.add(run)
            tags, chars = tags + run.count("<"), chars + len(run)
            full = tags >= PIECE_TAGS or chars >= PIECE_CHARS or copies.at(tags) >= MAX_COPYING
            if full or budget.left < KEPT_FOR_STYLES:
                break
        goes_on = tidier.position < len(html) and run is not SKIPPED
        if goes_on:
            markup.append(_MARK)
        tree = _parse("".join(markup), tags, len(opened), copies, budget)
        marks = tree.tags("template")
        continued = _ancestors(marks[0]) if opened and marks else []
        unfinished = _ancestors(marks[-1]) if goes_on and len(marks) > bool(opened) else []
        pieces.append(Piece(tree, *({n.mem_id for n in ns} for ns in (continued, unfinished))))
        opened = _start_tags(unfinished, budget)
        for mark in marks:
            mark.decompose()
    return pieces, html[tidier.position :]


def parse_text(markup: str) -> str:
    """Decode the entities of a text that has no "<"."""
    return _tree(markup).text()


def _tree(html: str) -> LexborHTMLParser:
    # These two alone are longer decoded than written, and overflow a buffer in selectolax 1.0.
    html = html.replace("&nGt;", "\u226b\u20d2").replace("&nLt;", "\u226a\u20d2")
    # Events only serve live forms, and make a long <select> take quadratic time.
    return LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)


def _parse(html: str, tags: int, depth: int, copies: Copies, budget: Budget) -> LexborHTMLParser:
    tree = _tree(html)
    budget.left -= parsing_cost(len(html), tags, depth)
    if "\0" in html:
        budget.left -= 0.05 * html.count("\0")
    if copies.at(tags) > 100 * copies.dearest + MAX_COPYING / 10:
        made = len(tree.css("*"))
        budget.left -= max(0, made - tags // 2 - depth) * (1.5 + 2 * copies.dearest)
    else:
        budget.left -= min(copies.at(tags), MAX_COPYING)
    return tree


def _ancestors(node: LexborNode) -> list[LexborNode]:
    """The outermost first, from <body> on."""
    found = []
    while (parent := node.parent) is not None and parent.tag != "html":
        found.append(node := parent)
    return found[::-1]


def _start_tags(elements: list[LexborNode], budget: Budget) -> list[str]:
    """If they are too long to carry on, there are none, and so what follows counts as visible."""
    if len(elements) > MAX_DEPTH:
        budget.limits.add("markup")
        del elements[MAX_DEPTH // 2 : -MAX_DEPTH // 2]
    tags = []
    chars = 0
    for element in elements:
        attributes = element.attributes
        tags.append(start_tag(element.tag or "span", attributes, escaped=False))
        budget.left -= 3 + len(attributes)
        if (chars := chars + len(tags[-1])) > MAX_OPENING_CHARS:
            budget.pass_over("markup")
            return []
    return tags
