"""What an HTML part shows: its text, links and images. Text that no reader sees is left out."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spam_model.reading.cascade import STYLING, Attributes, Cascade, Scope
from spam_model.reading.html_limits import RENAMED, bounded
from spam_model.reading.links import named_host, web_target
from spam_model.reading.mail import Page
from spam_model.reading.sheets import for_media
from spam_model.reading.styles import BREAK, FOLDED, GONE, MIN_FONT_PIXELS, PLAIN, Look, restyle

MAX_ELEMENTS = 8000
"""Elements visited in a document. Only a parser's repairs make more than it has tags."""
MAX_SOURCE_CHARS = 500
"""How much of an image's address is kept."""
PREHEADER_LETTERS = 200
"""Honest mail hides about this much text, as the preview line of the inbox."""
MIN_SPLIT_WORDS = 3
"""So many words, cut in two by markup that shows nothing, are no accident."""

_UNSEEN = frozenset((
    "script", "style", "title", "template", "head", "noembed", "noframes", "iframe", "datalist",
    "rp", "meta", "link", "base", "desc", "metadata", "-comment", "-",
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
_SAMPLE_CHARS = 20_000
_DOT = ("0", "1", "0px", "1px")
_SPLIT_WORD = re.compile(r"\0(?<=[^\W\d]\0)\0*+[^\W\d]")
_LETTERS = re.compile(r"[^\W\d_]{2,}")


def read_html(html: str, share: int = 1) -> Page:
    """Read a document that is one of `share` parts among which the limits are divided."""
    html = bounded(html, share)
    # Events only serve live forms, and make a long <select> take quadratic time.
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    page = Page()
    found = {tag: nodes for tag in ("style", "base", "script") if (nodes := tree.tags(tag))}
    page.tags.update(found)
    sheet = "".join(
        [
            for_media(node.text().strip(), node.attributes.get("media"))
            for node in found.get("style", ())
        ]
    )
    base = next(filter(None, (node.attributes.get("href") for node in found.get("base", ()))), None)
    shown, hidden = _walk(tree.body, Cascade(sheet, html, share), base, page)
    page.tags.discard("body")
    text = "".join(shown)
    if len(_SPLIT_WORD.findall(text, 0, 5 * _SAMPLE_CHARS)) >= MIN_SPLIT_WORDS:
        page.tricks.add("split_words")
    text = text.replace(_SEAM, "").replace(_CELL * 2, " ").replace(_CELL, " ").replace("\n", " ")
    page.text = "\n".join(filter(None, map(str.strip, text.split(BREAK))))
    if hidden and _is_filler(hidden, page.text):
        page.tricks.add("hidden_text")
    return page


def _walk(
    node: LexborNode | None, cascade: Cascade, base: str | None, page: Page
) -> tuple[list[str], list[str]]:
    """Return the pieces of text that show and those that do not; note the rest in `page`.

    It is one loop with a stack of its own, as elements are many and may nest without end.
    """
    shown: list[str] = []
    hidden: list[str] = []
    tags, images, body = page.tags, page.images, node
    look = PLAIN
    scope = cascade.match("html", {}, frozenset())[1]
    elements = 0
    # For each open element: it, the look and scope around it, its gap, and where its link began.
    stack: list[tuple[LexborNode, Look, Scope, str, tuple[str, int, int] | None]] = []
    while True:
        while node is not None:
            if (text := node.text_content) is not None:
                if text.isspace():
                    shown.append(text[:2])  # Two spaces part the words of spaced-out letters.
                elif look.shows:
                    shown.append(text)
                elif look.turned:
                    shown.append(f"\u202e{text}\u202c")
                else:
                    hidden.append(text)
                    shown.append(_SEAM)
            elif (tag := node.tag or "-") in _UNSEEN:
                shown.append(_SEAM)
            elif (elements := elements + 1) > MAX_ELEMENTS and body:
                return [body.text()], []
            else:
                if tag in RENAMED:
                    tag = RENAMED[tag]
                tags.add(tag)
                attributes = node.attributes
                css, inner_scope = "", scope
                if cascade.rules:
                    css, inner_scope = cascade.match(tag, attributes, scope)
                inner, gap, link = look, _GAPS.get(tag, ""), None
                if attributes and not STYLING.isdisjoint(attributes):
                    css = cascade.declared(tag, attributes, css)
                if css:
                    inner = restyle(look, css)
                    if not inner.shows and tag in _INLINE:
                        if inner.gone:
                            inner = restyle(look, ";display:inline" + css)
                        elif inner.font_pixels < MIN_FONT_PIXELS and _is_blank(node):
                            inner = GONE
                    if inner.gone:
                        if inner is not FOLDED:
                            hidden.append(node.text())
                        shown.append(_SEAM)
                        node = node.next
                        continue
                    if inner.gap is not None:
                        gap = inner.gap
                if tag == "a" or tag == "area":
                    if target := web_target(attributes.get("href"), base):
                        link = target, len(shown), len(images) - (tag == "area")
                elif tag == "img" and inner.visible and (source := _image_source(attributes)):
                    images.append(source)
                    gap = gap or " "
                child = node.first_child
                if child is not None or link:
                    shown.append(gap)
                    stack.append((node, look, scope, gap, link))
                    node, look, scope = child, inner, inner_scope
                    continue
                shown.append(gap or ("" if tag == "wbr" else _SEAM))
            node = node.next
        if not stack:
            return shown, hidden
        node, look, scope, gap, link = stack.pop()
        if link:
            _add_link(link[0], shown[link[1] : link[1] + 200], len(images) > link[2], page)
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


def _add_link(target: str, pieces: list[str], has_image: bool, page: Page) -> None:
    label = "".join(pieces).replace(_SEAM, "").strip()
    if label or has_image:
        page.links.append(target)
        if host := named_host(label):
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
