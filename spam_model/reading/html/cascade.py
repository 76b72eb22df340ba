"""Which CSS applies to an element: its old-style attributes, the style sheets and its own style.

Once the budget is spent, everything counts as visible.
"""

import re
from collections.abc import Callable, Collection, Mapping
from operator import attrgetter
from typing import NamedTuple, TypeVar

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
_CACHED_SHEET_CHARS = 32_000

Attributes = dict[str, str | None]
Scope = frozenset[Step]
"""The selectors that an element's ancestors have matched in part."""
Element = tuple[Scope, str, str | None, str | None, Collection[str]]
"""All that selectors see of one: the scope, its tag, class and id, and `Cascade.tests`."""
Key = TypeVar("Key")
Value = TypeVar("Value")

HINTS = frozenset(("hidden", "color", "size", "href", "bgcolor", "background", "text", "dir"))
"""The attributes besides `style` that may change an element's look."""

_DATA = re.compile(r";base64,[\w+/=\s]++", re.A)
_PADDING = re.compile(r"\s{8,}+")
_PAINTED = frozenset(("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"))


class Memos(NamedTuple):
    matches: Mapping[Element, tuple[str, Scope]]
    """What the style sheets declare for an element, and the scope of its children."""
    styles: Mapping[str, str]
    """What a `style` attribute declares."""
    looks: Mapping[tuple[Look, str], Look]
    """The look inside an element, by the look around it and all that is declared for it."""


class _Memo(dict[Key, Value]):
    """Works a value out when it is first asked for. After that, asking runs no Python."""

    def __init__(self, work_out: Callable[[Key], Value]) -> None:
        self._work_out = work_out

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._work_out(key)
        return value


class Cascade:
    """The styles of one document. Its elements are many, but few of them differ."""

    def __init__(self, sheet: str, html: str, budget: Budget) -> None:
        self.budget = budget
        self._variables: dict[str, str] = {}
        sheet = self._affordable(sheet)
        if "--" in sheet and re.search(r"--\w[\w-]{0,80}+\s*+:", sheet):
            budget.left -= 0.2 * len(sheet) + 0.3 * html.count("--")
            if not budget.is_spent:
                self._variables = set_once(root_variables(sheet), html)
                sheet = both_ends(substitute(sheet, self._variables), MAX_SHEET_CHARS, "}")
        read = read_sheet if len(sheet) <= _CACHED_SHEET_CHARS else read_sheet.__wrapped__
        self.rules, self.tested, count, work = read(sheet, MAX_RULES)
        budget.left -= work
        if count == MAX_RULES:
            budget.limits.add("markup")

    def memos(self) -> Memos:
        """The caller keeps them: if this object did, only the collector could free the two."""
        return Memos(_Memo(self._match), _Memo(self._own_style), _Memo(self._restyle))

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
        return sheet

    def tests(self, attributes: Attributes) -> tuple[str, ...]:
        """The attribute selectors that an element may match."""
        if self.tested.isdisjoint(attributes):
            return ()
        self.budget.left -= len(attributes)
        return tuple(
            f"[{name}={value}]".lower()
            for name in self.tested.intersection(attributes)
            for value in ("", attributes[name] or "")
        )

    def _restyle(self, styled: tuple[Look, str]) -> Look:
        outer, css = styled
        self.budget.left -= 15 + 0.25 * len(css)
        return restyle(outer, css)

    def _own_style(self, style: str) -> str:
        if self.budget.left < 0:
            self.budget.pass_over("markup")
            return UNREAD_STYLE
        self.budget.left -= 3 + 0.1 * len(style)
        return essentials(substitute(style, self._variables) if self._variables else style)

    def _match(self, element: Element) -> tuple[str, Scope]:
        scope, tag, classes, identifier, tested = element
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

    def hints(self, tag: str, attributes: Attributes) -> str:
        """What an element's `HINTS` declare. The style sheets override it."""
        self.budget.left -= 2
        css = ";display:none" if "hidden" in attributes else ""
        if tag == "a":
            return css + ";color:unknown" if "href" in attributes else css
        if self.budget.left < 0:
            self.budget.pass_over("markup")
            return UNREAD_STYLE
        if tag in _PAINTED and (
            "bgcolor" in attributes or "background" in attributes or tag == "body"
        ):
            return css + _painted(attributes)
        if tag == "font":
            return css + _font(attributes.get("size"), attributes.get("color"))
        if tag == "bdo":
            direction = _short(attributes.get("dir"))
            return css + essentials(f"unicode-bidi:bidi-override;direction:{direction}")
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
