"""Which CSS applies to an element: its old-style attributes, the style sheets and its own style.

Once the budget is spent, everything counts as visible.
"""

import re
from operator import attrgetter

from spam_model.reading.budget import Budget
from spam_model.reading.html.sheets import Step, read_sheet, root_variables
from spam_model.reading.html.styles import (
    COMMENT,
    UNREAD_STYLE,
    Look,
    essentials,
    last_of_each,
    restyle,
)
from spam_model.reading.html.variables import set_once, substitute
from spam_model.reading.spans import both_ends

MAX_SHEET_CHARS = 250_000
"""Characters read of a document's style sheets, less their padding: half from each end."""
MAX_RULES = 3000
"""Selectors kept of them."""
_CACHED_SHEET_CHARS = 50_000

Attributes = dict[str, str | None]
Scope = frozenset[Step]
"""The selectors that an element's ancestors have matched in part."""
_Element = tuple[Scope, str, str | None, str | None, tuple[str, ...]]

STYLING = frozenset(
    ("style", "hidden", "color", "size", "href", "bgcolor", "background", "text", "dir")
)
"""The attributes that may change an element's look."""

_DATA = re.compile(r";base64,[\w+/=\s]++", re.A)
_PADDING = re.compile(r"\s{8,}+")
_PAINTED = frozenset(("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"))


class Cascade:
    """The styles of one document."""

    def __init__(self, sheet: str, html: str, budget: Budget) -> None:
        self.budget = budget
        self._variables: dict[str, str] = {}
        self._matches: dict[_Element, tuple[str, Scope]] = {}
        self._styles: dict[str, str] = {}
        self.looks: dict[tuple[Look, str], Look] = {}
        """What `restyle` has given so far."""
        sheet = self._affordable(sheet)
        if "--" in sheet and re.search(r"--\w[\w-]{0,80}+\s*+:", sheet):
            budget.left -= 0.2 * len(sheet) + 0.3 * html.count("--")
            if not budget.is_spent:
                self._variables = set_once(root_variables(sheet), html)
                sheet = both_ends(substitute(sheet, self._variables), MAX_SHEET_CHARS, "}")
        read = read_sheet if len(sheet) <= _CACHED_SHEET_CHARS else read_sheet.__wrapped__
        self.rules, self._tested, count = read(sheet, MAX_RULES)
        budget.left -= 12 * count
        if count == MAX_RULES:
            budget.limits.add("markup")

    def _affordable(self, sheet: str) -> str:
        budget = self.budget
        if len(sheet) > MAX_SHEET_CHARS:
            budget.left -= 0.02 * len(sheet)
            sheet = _DATA.sub("", sheet, 1000)
            sheet = _PADDING.sub(" ", COMMENT.sub("", both_ends(sheet, 8 * MAX_SHEET_CHARS, "}")))
        most = max(0, min(MAX_SHEET_CHARS, int(budget.left * 4)))
        if len(sheet) > most:
            budget.limits.add("markup")
            sheet = both_ends(sheet, most, "}") if most > 1 else ""
        budget.left -= 0.08 * len(sheet) + 1.5 * sheet.count("}") + 0.3 * sheet.count(",")
        budget.left -= 0.8 * (sheet.count(" ") - 2 * sheet.count("  ") + 2 * sheet.count(">"))
        return sheet

    def restyle(self, outer: Look, css: str) -> Look:
        self.budget.left -= 15 + 0.25 * len(css)
        inner = self.looks[outer, css] = restyle(outer, css)
        return inner

    def match(self, tag: str, attributes: Attributes, scope: Scope) -> tuple[str, Scope]:
        """Return what the style sheets declare for an element, and the scope of its children."""
        tested: tuple[str, ...] = ()
        if self._tested and not self._tested.isdisjoint(attributes):
            self.budget.left -= len(attributes)
            tested = tuple(
                f"[{name}={value}]".lower()
                for name in self._tested.intersection(attributes)
                for value in ("", attributes[name] or "")
            )
        key = scope, tag, attributes.get("class"), attributes.get("id"), tested
        return self._matches.get(key) or self._matches.setdefault(key, self._match(*key))

    def _match(
        self,
        scope: Scope,
        tag: str,
        classes: str | None,
        identifier: str | None,
        tested: tuple[str, ...],
    ) -> tuple[str, Scope]:
        self.budget.left -= 3 + 0.1 * len(classes or "")
        names = {"*", tag, *tested}
        if classes:
            names.update(["." + name for name in classes.lower().split()])
        if identifier:
            names.add("#" + identifier.lower())
        steps = [*scope]
        for name in self.rules.keys() & names:
            steps += self.rules[name]
        if not steps:
            return "", scope
        self.budget.left -= 0.5 * len(steps)
        if self.budget.is_spent:
            self.budget.pass_over("markup")
            self.rules = {}
            return "", frozenset()
        inner = [step for step in scope if not step.child_only]
        matched = []
        for step in steps:
            if names.issuperset(step.names):
                if step.following:
                    inner.append(step.following)
                else:
                    matched.append(step)
        matched.sort(key=attrgetter("weight"))
        css = "".join([step.css for step in matched])
        self.budget.left -= 0.03 * len(css)
        return last_of_each(css), frozenset(inner)

    def declared(self, tag: str, attributes: Attributes, css: str) -> str:
        """Put what an element declares itself around the `css` from the style sheets."""
        budget = self.budget
        budget.left -= 2
        if budget.left < 0:
            budget.pass_over("markup")
            return UNREAD_STYLE
        if tag == "font":
            css = _font(attributes.get("size"), attributes.get("color")) + css
        elif tag == "a" and "href" in attributes:
            css = ";color:unknown" + css
        elif tag in _PAINTED and (
            "bgcolor" in attributes or "background" in attributes or tag == "body"
        ):
            css = _painted(attributes) + css
        elif tag == "bdo":
            direction = _short(attributes.get("dir"))
            css = essentials(f"unicode-bidi:bidi-override;direction:{direction}") + css
        if "hidden" in attributes:
            css = ";display:none" + css
        if style := attributes.get("style"):
            if (own := self._styles.get(style)) is None:
                budget.left -= 3 + 0.1 * len(style)
                own = self._styles[style] = essentials(substitute(style, self._variables))
            css += own
        return css


def _short(value: str | None) -> str:
    return value.strip()[:40] if value else ""


def _font(size: str | None, colour: str | None) -> str:
    return (";font-size:medium" if size else "") + (
        essentials(f"color:{_short(colour)}") if colour else ""
    )


def _painted(attributes: Attributes) -> str:
    css = f"background-color:{_short(attributes.get('bgcolor'))};"
    if attributes.get("background"):
        css += "background-image:url();"
    if colour := attributes.get("text"):
        css += f"color:{_short(colour)};"
    return essentials(css)
