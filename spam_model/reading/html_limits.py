"""Bounds on HTML, applied before it is parsed.

The parser takes quadratic time over deep nesting, over the attributes of one tag, over distinct
attribute names, and over formatting elements left open. Markup past a limit is simplified; the
text in it is kept.
"""

import re
from collections.abc import Iterable
from itertools import chain

MAX_TAGS = 3600
"""Tags that are parsed, half from each end. Of the markup between them only the text is read."""
MIN_TAGS = 40
"""The same for each of very many HTML parts."""
MAX_MIDDLE_CHARS = 300_000
"""How much of the markup between them is searched for text."""
MAX_ATTRIBUTES = 40
"""A tag ends after so many attributes."""
MAX_RARE_NAMES = 2000
"""Distinct names among the attributes past a tag's first few. With more, tags end after those."""
FEW_ATTRIBUTES = 6
MAX_REOPENED = 60_000
"""Formatting elements that may be open, times the tags at which the parser could reopen them."""
MAX_REOPENED_CHARS = 20_000_000
"""The same for the length of their tags, which it copies each time."""
MAX_MARKUP_CHARS = 500_000
"""How much is read of a document that has more than `MAX_SEARCHED_TAGS`."""
MAX_SEARCHED_TAGS = 200_000

_REPAIRED = (
    "a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u",
    "body", "html",
)  # fmt: skip
RENAMED = {f"{name}-": name for name in _REPAIRED}
"""Under these names, elements that the parser would reopen or merge simply nest."""

_FEW_CHARS = 10_000
"""A shorter document has no room for enough attributes to matter."""
_FEW_TAGS = 400
"""Fewer cannot be reopened often enough to matter, unless they are very long."""
_MAX_ROOTS = 8
_FEW_NAMES_CHARS = 100_000
"""A shorter one has no room for enough attribute names to matter."""
_ATTRIBUTE = r"""[\s/]*+([^\s/<>][^\s/<>=]*+)(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s<>]*+)|(?!))?+"""
_SKIPPED = f"(?:{_ATTRIBUTE.replace('(', '(?:', 1)}|(?!))"
_ATTRIBUTES = f"{_SKIPPED}{{0,{MAX_ATTRIBUTES}}}+"
_TAG_NAME = r"/?[a-zA-Z][^\s/<>]*+"
_TIDY_TAG = r"""/?[a-z]++(?:\s++[a-z-]++="[^"]*+"|(?!)){0,%d}+ ?/?>"""  # Most are, and it is quick.
# These look ahead without consuming, since what seems a tag may be a comment that holds one.
_ENDLESS_TAG = re.compile(
    rf"<(?!{_TIDY_TAG % MAX_ATTRIBUTES})(?=({_TAG_NAME}{_ATTRIBUTES})[\s/]*+[^>])", re.A
)
_CROWDED_TAG = (
    rf"(?a)<(?!{_TIDY_TAG % FEW_ATTRIBUTES})"
    rf"(?=({_TAG_NAME}{_SKIPPED}{{{FEW_ATTRIBUTES}}}+)({_ATTRIBUTES}))"
)
_NAMES = "|".join(_REPAIRED)
_LEFT_OPEN = re.compile(
    rf"<(?=[abcefhinstu]\w*+[\s/])(?=({_NAMES})\b({_ATTRIBUTES})(?!>[^<]*+</\1>))", re.A | re.I
)
_REPAIRED_TAG = re.compile(rf"</?(?:{_NAMES})(?=[\s/>])", re.A | re.I)
_UNSEEN_START = re.compile(r"<(?=[!sStT])(?:!--|(style|script|title)\b)", re.I)
_UNSEEN_END = {
    "": re.compile(r"--!?>(?:\s*+<!--[^>]*+(?<=--)>|(?!))*+"),
    **{name: re.compile(rf"</(?i:{name})>?") for name in ("style", "script", "title")},
}
_MAX_UNSEEN = 10_000
_HIDDEN_LEAF = re.compile(
    r"<\w[^<>]{0,200}?(?:display: ?none|font-size: ?0(?![.\d])|visibility: ?hidden)[^<>]*+>[^<]*+",
    re.I,
)
_BLOCK_TAGS = re.compile(r"</?(?:p|div|br|t[dhr]|li|h\d)\b[^<>]*+>(?:<[^<>]*+>|(?!))*+", re.I)
_TAGS = re.compile(r"<[^<>]*+>(?:<[^<>]*+>|(?!))*+")
_CONTAINERS = ("table", "div", "span", "font")


def bounded(html: str, share: int) -> str:
    """Bound a document that is one of `share` among which the limits are divided."""
    limit = max(MIN_TAGS, MAX_TAGS // share)
    tags = html.count("<")
    if tags > limit:
        if tags * share > MAX_SEARCHED_TAGS:
            html = _outer_parts(html, MAX_MARKUP_CHARS // share)
        html = _thin(_drop_unseen(html, _MAX_UNSEEN // share), limit, MAX_MIDDLE_CHARS // share)
        tags = limit
    if len(html) * share > _FEW_CHARS:
        html = _end_tags(html, _ENDLESS_TAG.finditer(html))
    if len(html) * share > _FEW_NAMES_CHARS:
        crowded = list(re.finditer(_CROWDED_TAG, html))
        if _has_many_names(crowded, max(MAX_ATTRIBUTES, MAX_RARE_NAMES // share)):
            html = _end_tags(html, (tag for tag in crowded if tag[2]))
    return _REPAIRED_TAG.sub(r"\g<0>-", html) if _is_costly_to_repair(html, tags * share) else html


def _is_costly_to_repair(html: str, tags: int) -> bool:
    if tags <= _FEW_TAGS and tags * len(html) <= 2 * MAX_REOPENED_CHARS:
        return False
    lengths: dict[str, list[int]] = {"a": [0], "body": [], "html": []}
    for name, attributes in _LEFT_OPEN.findall(html):
        lengths.setdefault(name.lower(), []).append(len(attributes))
    roots = lengths.pop("body") + lengths.pop("html")
    # An <a> closes the one before it, so those cannot pile up.
    piled = [max(lengths.pop("a")), *chain.from_iterable(lengths.values())]
    return (
        len(roots) > _MAX_ROOTS
        or tags * len(piled) > MAX_REOPENED
        or tags * sum(piled) > MAX_REOPENED_CHARS
    )


def _has_many_names(crowded: list[re.Match[str]], limit: int) -> bool:
    names: set[str] = set()
    for tag in crowded:
        names.update(re.findall(_ATTRIBUTE, tag[2], re.A))
        if len(names) > limit:
            return True
    return False


def _end_tags(html: str, tags: Iterable[re.Match[str]]) -> str:
    ends = sorted({tag.end(1) for tag in tags})
    return ">".join(html[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))


def _drop_unseen(html: str, limit: int) -> str:
    """Empty up to `limit` comments and scripts, and take "<" out of style sheets."""
    pieces: list[str] = []
    position = 0
    while len(pieces) < limit and (start := _UNSEEN_START.search(html, position)):
        name = (start[1] or "").lower()
        end = _UNSEEN_END.get(name, _UNSEEN_END[""]).search(html, start.start() + 2)
        if end is None:
            break
        pieces.append(html[position : start.start()])
        if name == "style":
            pieces.append(f"<{html[start.start() + 1 : end.start()].replace('<', ' ')}</style>")
        position = end.end()
    return "".join((*pieces, html[position:]))


def _thin(html: str, limit: int, middle_chars: int) -> str:
    """Reduce what lies between the first and the last tags to its text."""
    if html.count("<") <= limit:
        return html
    start = len(html) - len(html.split("<", limit // 2)[-1]) - 1
    end = len(html.rsplit("<", limit // 2)[0])
    middle = _outer_parts(html[start:end], middle_chars)
    text = _TAGS.sub("", _BLOCK_TAGS.sub("\n", _HIDDEN_LEAF.sub("", middle))).replace("<", " ")
    return html[:start] + text + _balance(middle, limit // 8) + html[end:]


def _outer_parts(html: str, limit: int) -> str:
    """Cut the middle out of markup over the limit, between two tags."""
    if len(html) <= limit:
        return html
    start = html.rfind("<", 0, limit // 2)
    end = html.find("<", -limit // 2)
    if start < 0 or end < 0:
        start, end = limit // 2, -limit // 2
    return html[:start] + _balance(html[start:end], MIN_TAGS) + html[end:]


def _balance(cut: str, limit: int) -> str:
    """Return tags that open and close what the cut markup did.

    Without them a hidden element could end early, or swallow the rest of the document.
    """
    cut = cut.lower()
    tags = ""
    for name in _CONTAINERS:
        if name in cut:
            opened = cut.count(f"<{name}") - cut.count(f"</{name}")
            tags += (f"<{name}>" if opened > 0 else f"</{name}>") * min(abs(opened), limit)
    return tags
