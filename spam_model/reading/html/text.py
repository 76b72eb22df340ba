"""What an HTML part shows: its text, links and images. Text that no reader sees is left out."""

import re

from selectolax.lexbor import LexborNode

from spam_model.reading.budget import Budget
from spam_model.reading.disguises.cleaning import VISIBLE
from spam_model.reading.html.cascade import HINTS, Attributes, Cascade, Memos, Scope
from spam_model.reading.html.parsing import Piece, parse_html
from spam_model.reading.html.rough import add_roughly
from spam_model.reading.html.sheets import for_media
from spam_model.reading.html.styles import (
    BREAK,
    FOLDED,
    GONE,
    MIN_FONT_PIXELS,
    PLAIN,
    UNREAD_STYLE,
    Look,
)
from spam_model.reading.links import MAX_URL_CHARS, named_host, web_address
from spam_model.reading.mail import Page
from spam_model.reading.redirects import unwrapped

MAX_TAG_NAMES = 200
MAX_SOURCE_CHARS = 500
"""How much of an image's address is kept."""
PREHEADER_LETTERS = 200
"""Honest mail hides about this much text, as the preview line of the inbox."""
MIN_SPLIT_WORDS = 3
"""So many words, cut in two by markup that shows nothing, are no accident."""

_UNSEEN = frozenset((
    "script", "style", "title", "template", "head", "noembed", "noframes", "iframe", "datalist",
    "rp", "meta", "link", "base", "-comment", "-",
))  # fmt: skip
# Marks for the edge of a table cell, and for markup that shows nothing.
_CELL = "\f"
_SEAM = "\0"
_BLOCKS = (
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "div",
    "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hr", "legend", "li", "main", "nav", "ol", "option", "p", "pre", "section",
    "summary", "table", "textarea", "tr", "ul", "xmp",
)  # fmt: skip
_GAPS = dict.fromkeys(_BLOCKS, BREAK) | {"td": _CELL, "th": _CELL}
_INLINE = frozenset(("span", "a", "b", "i", "u", "em", "strong", "font", "small"))
_SVG_NOTES = frozenset(("desc", "metadata"))
_SVG_GROUPS = ("svg", "g")
_SHOWN_EMPTY = ("img", "area")
_LINKS_AND_IMAGES = frozenset(("a", *_SHOWN_EMPTY))
_BLANK_CHARS = 16
_SAMPLE_CHARS = 20_000
_DOT = ("0", "1", "0px", "1px")
_SPLIT_WORD = re.compile(r"\0(?<=[^\W\d]\0)\0*+[^\W\d]")
_LETTERS = re.compile(r"[^\W\d_]{2,}")


def read_html(html: str, budget: Budget) -> Page:
    pieces, rest = parse_html(html, budget)
    page = Page()
    found = {
        tag: nodes
        for tag in ("style", "base", "script")
        if (nodes := [node for piece in pieces for node in piece.tree.tags(tag)])
    }
    page.tags.update(found)
    sheet = "".join(
        [
            for_media(node.text().strip(), node.attributes.get("media"))
            for node in found.get("style", ())
        ]
    )
    base = next(filter(None, (node.attributes.get("href") for node in found.get("base", ()))), None)
    cascade = Cascade(sheet, html, budget)
    shown: list[str] = []
    hidden: list[str] = []
    memos = cascade.memos()
    for piece in pieces:
        _walk(piece, cascade, memos, base and web_address(base, None), page, shown, hidden)
    page.tags -= {"body", "wbr"} if pieces[1:] else {"body"}
    if len(page.tags) > MAX_TAG_NAMES:
        page.tags = set(sorted(page.tags, key=lambda tag: (len(tag), tag))[:MAX_TAG_NAMES])
    text = "".join(shown)
    for large in (shown, pieces, found):
        large.clear()
    if len(_SPLIT_WORD.findall(text, 0, 5 * _SAMPLE_CHARS)) >= MIN_SPLIT_WORDS:
        page.tricks.add("split_words")
    text = text.replace(_SEAM, "").replace(_CELL * 2, " ").replace(_CELL, " ").replace("\n", " ")
    page.text = "\n".join(filter(None, map(str.strip, text.split(BREAK))))
    if hidden and _is_filler(hidden, page.text):
        page.tricks.add("hidden_text")
    if rest:
        page.checked_chars = len(page.text)
        add_roughly(rest, page, budget)
    return page


def _walk(
    piece: Piece,
    cascade: Cascade,
    memos: Memos,
    base: str | None,
    page: Page,
    shown: list[str],
    hidden: list[str],
) -> None:
    """Add the text that shows and the text that does not; note the rest in `page`.

    It is one loop with a stack of its own, as elements are many and may nest deeply.
    """
    node: LexborNode | None = piece.tree.body
    _, continued, unfinished = piece
    tags, images, rules, tested = page.tags, page.images, cascade.rules, cascade.tested
    matches, styles, looks = memos
    look = PLAIN
    scope = matches[frozenset(), "html", None, None, ()][1] if rules else frozenset()
    chars = 0  # of the text that shows
    href: str | None = None
    address = last_shown = target = ""
    budget = cascade.budget
    hurried = budget.is_low
    # For each open element: it, the look and scope around it, its gap, and where its link began.
    stack: list[tuple[LexborNode, Look, Scope, str, tuple[str, int, int, int] | None]] = []
    while True:
        while node is not None:
            if (text := node.text_content) is not None:
                if text.isspace():
                    shown.append(text[:2])  # Two spaces part the words of spaced-out letters.
                elif look.shows:
                    if "!" <= text < "~" or VISIBLE.search(text):
                        chars += len(text)
                    elif len(text) > _BLANK_CHARS:
                        text = " " if " " in text else text[0]
                    shown.append(text)
                elif look.turned:
                    chars += len(text)
                    shown.append(f"\u202e{text}\u202c")
                else:
                    hidden.append(text[:_SAMPLE_CHARS])
                    shown.append(_SEAM)
                node = node.next
                continue
            tag, child = node.tag or "-", node.first_child
            if (gap := _GAPS.get(tag)) is None:
                gap = ""
                if tag in _UNSEEN or (
                    tag in _SVG_NOTES and stack and stack[-1][0].tag in _SVG_GROUPS
                ):
                    shown.append(_SEAM)
                    node = node.next
                    continue
            if hurried and child is None and tag not in _SHOWN_EMPTY:
                shown.append(gap or _SEAM)
                node = node.next
                continue
            tags.add(tag)
            css, inner, inner_scope, link = "", look, scope, None
            if attributes := node.attributes:
                if rules:
                    css, inner_scope = matches[
                        scope, tag, attributes.get("class"), attributes.get("id"),
                        tested and cascade.tests(attributes),
                    ]  # fmt: skip
                if not HINTS.isdisjoint(attributes) or tag == "bdo":
                    css = cascade.hints(tag, attributes) + css
                if style := attributes.get("style"):
                    css += styles[style]
            elif rules:
                css, inner_scope = matches[scope, tag, None, None, ()]
            if css:
                if budget.left < 0:  # the memos know what hides, but may not know what reveals
                    budget.pass_over("markup")
                    css = UNREAD_STYLE
                inner = looks[look, css]
                if not inner.shows:
                    if tag in _INLINE and inner.gone:
                        inner = looks[look, ";display:inline" + css]
                    elif tag in _INLINE and inner.font_pixels < MIN_FONT_PIXELS and _is_blank(node):
                        inner = GONE
                    if inner.gone:
                        if inner is not FOLDED:
                            hidden.append(node.text()[:_SAMPLE_CHARS])
                        shown.append(_SEAM)
                        node = node.next
                        continue
                if inner.gap is not None:
                    gap = inner.gap
            if tag in _LINKS_AND_IMAGES:
                if tag != "img":
                    # The parser copies an anchor that was left open into every later block.
                    if (written := attributes.get("href")) != href:
                        href, address = written, web_address(written, base)
                    if address:
                        link = address, len(shown), chars, len(images) - (tag == "area")
                elif inner.visible and (source := _image_source(attributes)):
                    images.append(source)
                    gap = gap or " "
            if child is None and not link:
                shown.append(gap or ("" if tag == "wbr" else _SEAM))
                node = node.next
                continue
            shown.append("" if continued and node.mem_id in continued else gap)
            if unfinished and node.mem_id in unfinished:
                gap = ""
            stack.append((node, look, scope, gap, link))
            node, look, scope = child, inner, inner_scope
        if not stack:
            return
        node, look, scope, gap, link = stack.pop()
        if link and (chars > link[2] or len(images) > link[3]):
            if link[0] != last_shown:
                last_shown, target = link[0], unwrapped(link[0], cascade.budget)
            label = shown[link[1] :] if chars - link[2] < MAX_URL_CHARS else []
            _add_link(target, label, page, cascade.budget)
        shown.append(gap)
        node = node.next if stack else None


def _is_blank(element: LexborNode) -> bool:
    """Whether it holds white space alone. Between elements that still parts words: columns."""
    child = element.first_child
    return child is not None and child.next is None and (child.text_content or "").isspace()


def _image_source(attributes: Attributes) -> str:
    """Return where an image comes from, or "" for a tracking pixel or spacer."""
    source = (attributes.get("src") or "").strip()
    if attributes.get("width") in _DOT or attributes.get("height") in _DOT:
        return ""
    return source[:40] if source.startswith("data:") else source[:MAX_SOURCE_CHARS]


def _add_link(target: str, pieces: list[str], page: Page, budget: Budget) -> None:
    page.links.append(target)
    if host := named_host("".join(pieces).replace(_SEAM, "").strip(), budget):
        page.named_links.append((host, target))


def _is_filler(hidden: list[str], shown: str) -> bool:
    """Whether more is hidden than a preview line, or a second layout of the same words."""
    text = " ".join(hidden)
    if len(text) <= PREHEADER_LETTERS:
        return False
    words = _LETTERS.findall(text.strip(), 0, _SAMPLE_CHARS)
    if sum(map(len, words)) <= PREHEADER_LETTERS:
        return False
    seen = set(_LETTERS.findall(shown, 0, _SAMPLE_CHARS))
    return sum(len(word) for word in words if word not in seen) > PREHEADER_LETTERS
