"""What the HTML parser may take over a piece of markup, judged before it is parsed.

The parser takes quadratic time over deep nesting, over the attributes of one tag, over distinct
attribute names, and over formatting elements left open, which it copies into every later block.
Every "<" is taken for a possible tag, so the bounds hold whatever the parser makes of the rest.
Costs are in the units of `Budget`.
"""

import re
from dataclasses import dataclass
from operator import itemgetter

from spam_model.reading.html.syntax import GAP, NAME_ENDS, TAME_ATTRIBUTE, TAME_NAME

MAX_WHOLE_TAGS = 2500
"""Newsletters have about so many at 100 KB, where Gmail cuts a message off."""
MAX_WHOLE_CHARS = 1_000_000
FEW_ATTRIBUTES = 6
MAX_ATTRIBUTES = 40
MAX_CROWDED_TAGS = 200
"""Those with more than a few attributes."""
MAX_WHOLE_ATTRIBUTES = 8000
"""Of all the tags. If their names collide in the parser's table, so many take it 0.1 s."""
MAX_COPYING = 9000

# Most tags are like this, which is quick to see.
_TIDY_TAG = rf"""/?[a-zA-Z]++(?:>|(?: [a-z-]++="[^"]*+"|(?!)){{0,{FEW_ATTRIBUTES}}}+ ?/?>)"""
_TAG_OF = rf"/?{TAME_NAME}{TAME_ATTRIBUTE}{{0,%d}}+{GAP}>"
# These look ahead without consuming, since what seems a tag may be a comment that holds one.
_UNTIDY_TAG = re.compile(
    rf"<(?!{_TIDY_TAG})(?=/?[a-zA-Z])(?:(?={_TAG_OF % FEW_ATTRIBUTES})"
    rf"|(?={_TAG_OF % MAX_ATTRIBUTES})(?P<crowded>.)|(?P<unbounded>.))"
)
_COPIED = "a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u|body|html"
_ATTRIBUTES = rf"{TAME_ATTRIBUTE}{{0,{MAX_ATTRIBUTES}}}+"
# One that is closed within a few of these is copied a few times at most.
_HARMLESS = "span|a|b|br|p|em|font|i|img|small|strong|sup|u"
_INLINE_TAG = rf"<(?!/?\1{NAME_ENDS})/?(?:{_HARMLESS}){NAME_ENDS}"
_CLOSED_SOON = rf"{GAP}>[^<]*+(?:{_INLINE_TAG}{_ATTRIBUTES}{GAP}>[^<]*+|(?!)){{0,6}}+</\1>"
_LEFT_OPEN = re.compile(
    r"<(?=[abcefhinsuABCEFHINSU]|[tT][tT])(?!(?:span|img|br)[ >])"  # quick to rule most tags out
    rf"(?i:(?=({_COPIED}){NAME_ENDS}({_ATTRIBUTES})(?!{_CLOSED_SOON})))",
    re.A,
)
_ATTRIBUTE = re.compile(TAME_ATTRIBUTE)


@dataclass(slots=True)
class Copies:
    """What it takes the parser to copy the formatting elements that may be open, once."""

    piled: float = 0.0
    anchor: float = 0.0
    """An <a> closes the one before it, so those cannot pile up."""
    dearest: float = 0.0

    def add(self, markup: str) -> None:
        for name, attributes in _LEFT_OPEN.findall(markup):
            cost = 0.25 + 0.12 * len(_ATTRIBUTE.findall(attributes)) + 0.002 * len(attributes)
            self.dearest = max(self.dearest, cost)
            if name in "aA":
                self.anchor = max(self.anchor, cost)
            else:
                self.piled += cost

    def at(self, tags: int) -> float:
        """If each of so many tags has them copied."""
        return tags * (self.piled + self.anchor)


def whole_copies(html: str, tags: int) -> Copies | None:
    """None unless a document can be parsed as it stands."""
    if tags > MAX_WHOLE_TAGS or len(html) > MAX_WHOLE_CHARS:
        return None
    untidy = _UNTIDY_TAG.findall(html)
    crowded = sum(map(any, untidy))
    if crowded > MAX_CROWDED_TAGS or any(map(itemgetter(1), untidy)):
        return None
    room = MAX_WHOLE_ATTRIBUTES - FEW_ATTRIBUTES * len(untidy) - MAX_ATTRIBUTES * crowded
    # Each attribute of a tidy tag has its value in double quotes.
    if FEW_ATTRIBUTES * (tags - len(untidy)) > room and html.count('="') > room:
        return None
    copies = Copies()
    copies.add(html)
    return copies if copies.at(tags) <= MAX_COPYING else None


def parsing_cost(chars: int, tags: int, depth: int = 0) -> float:
    """Without the copies. It includes a visit to each element."""
    in_tags = min(chars, 40 * tags)
    return 100 + 0.008 * chars + 0.07 * in_tags + (tags + depth) * (0.8 + 0.003 * (tags + depth))
