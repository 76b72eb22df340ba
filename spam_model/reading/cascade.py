"""Which CSS applies to an element: its old-style attributes, the style sheets and its own style.

Once the limits are spent, everything counts as visible.
"""

import re
from operator import attrgetter

from spam_model.reading.sheets import Step, read_sheet, root_variables
from spam_model.reading.spans import both_ends
from spam_model.reading.styles import MAX_STYLE_CHARS, essentials
from spam_model.reading.variables import set_once, substitute

MAX_SHEET_CHARS = 100_000
"""Characters read of a document's style sheets, half from each end."""
MAX_RULES = 1500
"""Selectors kept of them."""
MAX_STEPS = 25_000
"""Times that a selector is tried on an element of a document."""
MAX_CSS_CHARS = 250_000
"""Characters of the declarations that bear on what shows, for all the elements of a document."""
MAX_CLASSES = 12

Attributes = dict[str, str | None]
Scope = frozenset[Step]
"""The selectors that an element's ancestors have matched in part."""
_Element = tuple[Scope, str, str | None, str | None, tuple[str, ...]]

STYLING = frozenset(
    ("style", "hidden", "color", "size", "href", "bgcolor", "background", "text", "dir")
)
"""The attributes that may change an element's look."""

_VISIBLE = ";visibility:visible;font-size:medium;color:unknown"
_PAINTED = frozenset(("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"))


class Cascade:
    """The styles of one document, which is one of `share` that divide the limits."""

    def __init__(self, sheet: str, html: str, share: int) -> None:
        sheet = both_ends(sheet, MAX_SHEET_CHARS // share, "}")
        self._variables: dict[str, str] = {}
        if "--" in sheet and re.search(r"--\w[\w-]{0,80}+\s*+:", sheet):
            self._variables = set_once(root_variables(sheet), html)
            sheet = both_ends(substitute(sheet, self._variables), MAX_SHEET_CHARS // share, "}")
        self.rules, self._tested = read_sheet(sheet, MAX_RULES // share)
        self._matches: dict[_Element, tuple[str, Scope]] = {}
        self._steps = MAX_STEPS // share
        self._css_chars = MAX_CSS_CHARS // share

    def match(self, tag: str, attributes: Attributes, scope: Scope) -> tuple[str, Scope]:
        """Return what the style sheets declare for an element, and the scope of its children."""
        tested: tuple[str, ...] = ()
        if self._tested and not self._tested.isdisjoint(attributes):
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
        names = {"*", tag, *tested}
        if classes:
            names.update(["." + name for name in classes.lower().split(None, MAX_CLASSES)])
        if identifier:
            names.add("#" + identifier.lower())
        steps = [*scope]
        for name in self.rules.keys() & names:
            steps += self.rules[name]
        if not steps:
            return "", scope
        self._steps -= len(steps)
        if self._steps < 0:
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
        return "".join([step.css for step in matched])[-MAX_STYLE_CHARS:], frozenset(inner)

    def declared(self, tag: str, attributes: Attributes, css: str) -> str:
        """Put what an element declares itself around the `css` from the style sheets."""
        if self._css_chars < 0:
            return _VISIBLE
        if tag == "font":
            css = _font(attributes.get("size"), attributes.get("color")) + css
        elif tag == "a" and "href" in attributes:
            css = ";color:unknown" + css
        elif tag in _PAINTED and (
            "bgcolor" in attributes or "background" in attributes or tag == "body"
        ):
            css = _painted(attributes) + css
        elif tag == "bdo":
            css = essentials(f"unicode-bidi:bidi-override;direction:{attributes.get('dir')}") + css
        if "hidden" in attributes:
            css = ";display:none" + css
        if style := attributes.get("style"):
            css += essentials(substitute(style, self._variables) if self._variables else style)
        self._css_chars -= len(css)
        return css


def _font(size: str | None, colour: str | None) -> str:
    return (";font-size:medium" if size else "") + (essentials(f"color:{colour}") if colour else "")


def _painted(attributes: Attributes) -> str:
    css = f"background-color:{attributes.get('bgcolor') or ''};"
    if attributes.get("background"):
        css += "background-image:url();"
    if colour := attributes.get("text"):
        css += f"color:{colour};"
    return essentials(css)
