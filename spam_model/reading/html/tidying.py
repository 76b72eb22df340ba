"""Markup that the parser cannot be given as it stands, as short runs that it can.

In a run, every "<" opens a whole tag with few attributes, and what never shows is gone. A run
holds no <template>, which leaves that element free to mark a place.
"""

import re
from collections.abc import Iterator, Mapping
from html import escape
from itertools import islice

from spam_model.reading.budget import Budget
from spam_model.reading.html import syntax
from spam_model.reading.html.cascade import HINTS
from spam_model.reading.html.styles import UNREAD_STYLE
from spam_model.reading.html.syntax import ATTRIBUTE, GAP, NAME_ENDS, SPACE
from spam_model.reading.spans import both_ends

RUN_TAGS = 16
MAX_ATTRIBUTES = 10
"""Of more, only those are kept that bear on what shows."""
MAX_VALUE_CHARS = 64_000
MAX_SEARCHED_ATTRIBUTES = 20_000
KEPT_BEFORE_TEXT = 20
"""When tags that plainly show nothing are skipped, at least the last so many stay."""
SKIPPED = "<!skipped>"
"""The run that stands for them."""

NEEDED = HINTS | {"style", "class", "id", "src", "width", "height", "media"}
_UNSEEN = "script|title|template|iframe|noembed|noframes"
_VERBATIM = "textarea|xmp|plaintext"
_FOREIGN = ("svg", "math")
_SPECIAL = f"style|{_UNSEEN}|{_VERBATIM}|/?svg|/?math"
_SHORT = r"""(?:"[^"<]{0,4000}+"|'[^'<]{0,4000}+'|(?!["'])[^\t\n\f\r <>]{0,4000}+)"""
_SHORT_NAME = r"[a-z][\w:-]{0,40}+"
_PLAIN_TAG = (
    rf"<(?!(?:{_SPECIAL}){NAME_ENDS})/?{_SHORT_NAME}"
    rf"(?:{SPACE}++[\w:-]{{1,40}}+(?:={_SHORT}|(?!))?+|(?!)){{0,{MAX_ATTRIBUTES}}}+{SPACE}*+/?>"
)
_PLAIN_RUN = re.compile(rf"(?:[^<]{{0,4000}}+{_PLAIN_TAG}|(?!)){{1,{RUN_TAGS}}}+", re.A | re.I)
_TEXT = re.compile(r"(?:[^<]{1,100}+|<(?![a-zA-Z!?/])|(?!)){1,1000}+")
_COMMENTS = re.compile(rf"(?:{syntax.COMMENT}|{syntax.BOGUS_COMMENT}|(?!)){{1,1000}}+")
_TAG_START = re.compile(f"<(/?{syntax.TAG_NAME})")
_ATTRIBUTES = re.compile(rf"{ATTRIBUTE}{{0,{MAX_SEARCHED_ATTRIBUTES}}}+{GAP}")
_NAME_AND_VALUE = re.compile(
    rf"{GAP}({syntax.ATTRIBUTE_NAME})(?:{SPACE}*+={SPACE}*+({syntax.VALUE})|(?!))?+"
)
_RAW_ENDS = {
    name: re.compile(rf"</(?ai:{name}){NAME_ENDS}[^>]*+>?")
    for name in f"style|{_UNSEEN}|{_VERBATIM}".split("|")
}
_BLANK = r"(?:[^<&\w]++|&(?:nbsp|zwn?j|shy|#(?:32|160|173|8[12]\d\d|x20[0-6]\w));|(?!))*+"
_UNSEEN_CONTENT = r"<(?:script|style|title)\b(?:[^<]++|<(?!/[st])|(?!))*+"
_HIDDEN_LEAF = (
    r"""<[^>]{0,200}?(?:display: ?none|font-size: ?0[;p"']| hidden\b)[^>]{0,999}+>[^<]*+"""
)
_ANY_TAG = r"<[a-zA-Z/!][^>]{0,1000}+>"
# None of these fails after a long search, so all that they search is counted.
_FILLER = rf"{syntax.COMMENT}|{_UNSEEN_CONTENT}|{_ANY_TAG}(?=\s?<)|{_HIDDEN_LEAF}|{_ANY_TAG}"
_FILLER_AND_BLANK = f"(?:{_FILLER}){_BLANK}"
_EMPTY_TAGS = re.compile(rf"{_BLANK}(?:{_ANY_TAG + _BLANK}|(?!)){{0,{KEPT_BEFORE_TEXT}}}+")
_FILLERS = re.compile(rf"{_BLANK}(?:{_FILLER_AND_BLANK}|(?!)){{0,{KEPT_BEFORE_TEXT}}}+")


class Tidier:
    def __init__(self, html: str, budget: Budget) -> None:
        self._html = html
        self._budget = budget
        self.position = 0
        self._foreign = 0
        """How many <svg> and <math> are open."""
        self._searched = 0
        """How far the search for filler has come."""

    def runs(self) -> Iterator[str]:
        while self.position < len(self._html):
            start = self.position
            if self._budget.is_low and self._skip_filler():
                yield SKIPPED
            else:
                run = self._next_run()
                self._budget.left -= 2
                self._budget.skim((self.position - start) // 2)
                yield run

    def _skip_filler(self) -> bool:
        if self.position < self._searched:
            return False
        if self._skip(_EMPTY_TAGS):
            self._budget.limits.add("markup")
        elif self._skip(_FILLERS):
            self._budget.pass_over("markup")  # that text only seems to be hidden
        else:
            return False
        return True

    def _skip(self, pattern: re.Pattern[str]) -> bool:
        html, budget = self._html, self._budget
        start = resume = last = end = self.position
        limit = start + budget.may_skim
        while (fillers := pattern.match(html, end, limit)) and fillers.end() > end:
            resume, last, end = last, end, fillers.end()
        budget.skim(end - start)
        budget.left -= 5
        self.position, self._searched = resume, end
        return resume > start

    def _next_run(self) -> str:
        html, position = self._html, self.position
        if plain := _PLAIN_RUN.match(html, position):
            self.position = plain.end()
            return plain[0]
        if text := _TEXT.match(html, position):
            self.position = text.end()
            self._budget.left -= 0.1 * text[0].count("<")
            return text[0].replace("<", "&lt;")
        if comments := _COMMENTS.match(html, position):
            self.position = comments.end()
            self._budget.skim(html.count("-", position, self.position))
            return "<!>"
        start = _TAG_START.match(html, position)
        assert start is not None  # nothing else is left that a "<" can open
        name = start[1][:80].lower()
        attributes = self._attributes(start.end())
        if html[self.position - 1] != ">":
            return ""
        closes_itself = html[self.position - 2] == "/"
        if name.lstrip("/") in _FOREIGN and not closes_itself:
            self._foreign = max(0, self._foreign + (-1 if name[0] == "/" else 1))
        if name in _RAW_ENDS:
            return self._raw_text(name, attributes, closes_itself)
        tag = start_tag(name, attributes)
        return f"{tag[:-1]}/>" if closes_itself else tag

    def _raw_text(self, name: str, attributes: dict[str, str], closes_itself: bool) -> str:
        """An element whose content is text up to its end tag, though not within SVG or MathML."""
        html, start, ending = self._html, self.position, _RAW_ENDS[name]
        if self._foreign:
            following = max(start, html.find("<", start))
            is_text = ending.match(html, following) or html.startswith("<![CDATA[", following)
            if closes_itself or not is_text:
                return "<!>"
        end = ending.search(html, start)
        content = html[start : end.start() if end else None]
        self.position = end.end() if end else len(html)
        if name in _VERBATIM.split("|"):
            content = both_ends(content, 4 * MAX_VALUE_CHARS, " ").replace("<", "&lt;")
            name = "textarea"
        elif name == "style":
            content = content.replace("<!--", "").replace("<", " ")
        else:
            # In these two, the parser would not take such an end tag for the end.
            if name in ("script", "template") and content.rfind("<!--") > content.rfind("-->"):
                self._budget.pass_over("markup")
            if name != "script":  # whose presence is a feature
                return "<!>"
            content = ""
        return f"{start_tag(name, attributes)}{content}</{name}>"

    def _attributes(self, start: int) -> dict[str, str]:
        """Those of the tag whose name ends at `start`. Moves on to the end of that tag."""
        found = _ATTRIBUTES.match(self._html, start)
        assert found is not None  # it may be empty
        pairs = _NAME_AND_VALUE.findall(self._html, start, found.end())
        self._budget.left -= 6 + 0.7 * len(pairs)
        self.position = self._html.find(">", found.end()) + 1 or len(self._html)
        if self.position > found.end() + 1 and len(pairs) == MAX_SEARCHED_ATTRIBUTES:
            self._budget.pass_over("markup")
        attributes: dict[str, str] = {}
        for name, value in pairs:
            attributes.setdefault(name.lower(), value[1:-1] if value[:1] in "\"'" else value)
        return attributes


def start_tag(name: str, attributes: Mapping[str, str | None], escaped: bool = True) -> str:
    """`escaped` says that the values are as they stood in markup, with their entities."""
    names = [each for each in attributes if each in NEEDED]
    others = (each for each in attributes if each not in NEEDED and _is_plain(each))
    names += islice(others, max(0, MAX_ATTRIBUTES - len(names)))
    written = []
    for each in names:
        value = attributes[each] or ""
        if len(value) > MAX_VALUE_CHARS:
            value = UNREAD_STYLE if each == "style" else both_ends(value, MAX_VALUE_CHARS, " ")
        value = value.replace('"', "&quot;").replace("<", "&lt;") if escaped else escape(value)
        written.append(f' {each}="{value}"')
    return f"<{name.replace('<', '-')}{''.join(written)}>"


def _is_plain(name: str) -> bool:
    return len(name) <= 40 and name.replace("-", "").isalnum()
