"""Which CSS applies to an element: its old-style attributes, the style sheets and its own style.

Only simple selectors can hide text. Once the limits are spent, everything counts as visible.
"""

import re

from spam_model.reading.styles import COMMENT, Look, restyle

MAX_SHEET_CHARS = 100_000
"""Characters read of a document's style sheets."""
MAX_STYLE_CHARS = 2000
"""Characters read of one element's declarations, half from each end."""
MAX_CSS_CHARS = 600_000
"""Characters of declarations read for all the elements of a document."""
MAX_CLASSES = 12

Attributes = dict[str, str | None]

_PAINTED = frozenset(("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"))
_MATTERS = re.compile("color|display|font|background|visibility|opacity|overflow|position|indent")
_SIMPLE_SELECTOR = re.compile(r"[a-z0-9]*+(?:[.#][\w-]++)?")
_SELECTOR_SUBJECT = re.compile(r"[a-z0-9]*+(?:[.#][\w-]++)?(?=[.#\[]|$)")
_REVEALING = {
    "color": "color:unknown;",
    "font-size": "font-size:medium;",
    "background": "background-color:unknown;",
}


class Cascade:
    """The styles of one document, which is one of `share` that divide the limits."""

    def __init__(self, share: int) -> None:
        self.rules: dict[str, str] = {}
        """Declarations under keys like "p", ".a", "p.a" and "#b"."""
        self._sheet_chars = MAX_SHEET_CHARS // share
        self._css_chars = MAX_CSS_CHARS // share

    def add_sheet(self, sheet: str) -> None:
        sheet = sheet.strip()[: self._sheet_chars]
        self._sheet_chars -= len(sheet)
        depth = 0
        for rule in COMMENT.sub("", sheet).replace("<!--", "").lower().split("}"):
            *openers, declarations = rule.split("{")
            # Rules inside @media hold only on some screens, where a background may reveal text.
            always = depth == 0 and len(openers) == 1
            if openers and (
                _MATTERS.search(declarations) if always else "background" in declarations
            ):
                for selector in openers[-1].rpartition(";")[2].split(","):
                    self._add_rule(selector.strip(), declarations[-MAX_STYLE_CHARS:], always)
            depth = max(0, depth + len(openers) - 1)

    def _add_rule(self, selector: str, declarations: str, always: bool) -> None:
        if not (always and _SIMPLE_SELECTOR.fullmatch(selector)):
            # It may or may not match, so it can only cast doubt on what would hide text.
            subject = _SELECTOR_SUBJECT.match(selector.replace(">", " ").rpartition(" ")[2])
            selector = subject[0] if subject else ""
            declarations = "".join(css for name, css in _REVEALING.items() if name in declarations)
        if selector and declarations:
            css = f"{self.rules.get(selector, '')}{declarations};"
            self.rules[selector] = css[-MAX_STYLE_CHARS:]

    def look(self, tag: str, attributes: Attributes, outer: Look) -> Look:
        """Return an element's look, which is `outer` itself if it declares nothing."""
        if self._css_chars < 0:
            return Look()
        rules = self.rules
        css = rules.get(tag, "")
        if attributes:
            get = attributes.get
            if tag in _PAINTED:
                if "bgcolor" in attributes or "background" in attributes or tag == "body":
                    css = _painted(attributes) + css
            elif tag == "a" and "href" in attributes:
                css = "color:unknown;" + css
            elif tag == "font":
                size = "font-size:medium;" if get("size") else ""
                css = f"{size}color:{get('color') or ''};{css}"
            if "hidden" in attributes:
                css = "display:none;" + css
            if rules:
                if classes := get("class"):
                    for name in classes.lower().split(None, MAX_CLASSES):
                        css += rules.get(f".{name}", "") + rules.get(f"{tag}.{name}", "")
                if name := (get("id") or "").lower():
                    css += rules.get(f"#{name}", "") + rules.get(f"{tag}#{name}", "")
            css += get("style") or ""
        if not css:
            return outer
        if len(css) > MAX_STYLE_CHARS:
            css = f"{css[: MAX_STYLE_CHARS // 2]};{css[-MAX_STYLE_CHARS // 2 :]}"
        self._css_chars -= len(css)
        return restyle(outer, css)


def _painted(attributes: Attributes) -> str:
    css = f"background-color:{attributes.get('bgcolor') or ''};"
    if attributes.get("background"):
        css += "background-image:url();"
    if colour := attributes.get("text"):
        css += f"color:{colour};"
    return css
