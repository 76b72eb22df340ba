"""What an HTML part shows: its text, links and images. Text that no reader sees is left out."""

import re
from dataclasses import dataclass, field

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spam_model.reading.html_limits import bounded
from spam_model.reading.links import named_host, web_target
from spam_model.reading.styles import MAX_STYLE_CHARS, Look, apply, parse_style, read_sheet

MAX_SHEETS = 20
MAX_CLASSES = 20
MAX_SOURCE_CHARS = 500
"""How much of an image's address is kept."""
PREHEADER_LETTERS = 200
"""Honest mail hides about this much text, as the preview line of the inbox."""
MIN_SPLIT_WORDS = 3
"""So many words, cut in two by markup that shows nothing, are no accident."""

_UNSEEN = frozenset((
    "script", "style", "title", "template", "head", "noembed", "noframes", "iframe", "datalist",
    "rp", "meta", "link", "base", "desc", "metadata",
))  # fmt: skip
_BLOCKS = frozenset((
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "div",
    "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hr", "legend", "li", "main", "nav", "ol", "option", "p", "pre", "section",
    "summary", "table", "td", "textarea", "th", "ul", "xmp",
))  # fmt: skip
_PAINTED = frozenset(("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"))
# Marks for the end of a block, and for markup that shows nothing. The parser lets neither into
# a text node, short of a character reference.
_BREAK = "\r"
_SEAM = "\0"
_SPLIT_WORD = re.compile(r"\0(?<=[^\W\d]\0)\0*+[^\W\d]")
_LETTERS = re.compile(r"[^\W\d_]{2,}")

_Attributes = dict[str, str | None]


@dataclass(slots=True)
class Page:
    """What one part shows."""

    text: str = ""
    links: list[str] = field(default_factory=list)
    named_links: list[tuple[str, str]] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)
    tricks: set[str] = field(default_factory=set)


def read_html(html: str, share: int = 1) -> Page:
    """Read a document that is one of `share` parts among which the limits are divided."""
    tree = LexborHTMLParser(bounded(html, share))
    rules: dict[str, str] = {}
    for sheet in tree.tags("style")[:MAX_SHEETS]:
        read_sheet(sheet.text(), rules)
    page = Page()
    base = tree.tags("base")
    shown, hidden = _walk(tree.body, rules, base[0].attributes.get("href") if base else None, page)
    page.tags -= {"body"}
    text = "".join(shown)
    if _SEAM in text:
        if len(_SPLIT_WORD.findall(text, 0, 100_000)) >= MIN_SPLIT_WORDS:
            page.tricks.add("split_words")
        text = text.replace(_SEAM, "")
    page.text = "\n".join(filter(None, map(str.strip, text.replace("\n", " ").split(_BREAK))))
    if hidden and _is_filler(hidden, text):
        page.tricks.add("hidden_text")
    return page


def _walk(
    node: LexborNode | None, rules: dict[str, str], base: str | None, page: Page
) -> tuple[list[str], list[str]]:
    """Return the pieces of text that show and those that do not; note the rest in `page`."""
    shown: list[str] = []
    hidden: list[str] = []
    look = Look()
    add_tag = page.tags.add
    # For each open element: it, the look around it, whether it is a block, and its link.
    stack: list[tuple[LexborNode, Look, bool, tuple[str, int, int] | None]] = []
    while True:
        while node is not None:
            tag = node.tag
            if tag == "-text":
                text = node.text_content or ""
                if look.shows or text.isspace():
                    shown.append(text)
                else:
                    hidden.append(text)
                    shown.append(_SEAM)
                node = node.next
                continue
            if tag is None or tag in _UNSEEN or tag[0] == "-":
                if tag in _UNSEEN:
                    add_tag(tag)
                shown.append(_SEAM)
                node = node.next
                continue
            add_tag(tag)
            inner, block, link = look, tag in _BLOCKS, None
            attributes = node.attributes
            if (attributes or tag in rules) and (declared := _declarations(tag, attributes, rules)):
                style = parse_style(declared)
                if style.gone:
                    hidden.append(node.text())
                    shown.append(_SEAM)
                    node = node.next
                    continue
                inner = apply(look, style)
                if style.block is not None:
                    block = style.block
            if block:
                shown.append(_BREAK)
            if tag == "a" or tag == "area":
                if target := web_target(attributes.get("href"), base):
                    link = target, len(shown), len(page.images) - (tag == "area")
            elif tag == "img" and inner.visible and (source := _image_source(attributes)):
                page.images.append(source)
            child = node.first_child
            if child is None and link is None:
                if not block and tag != "wbr":
                    shown.append(" " if tag == "img" and not _is_dot(attributes) else _SEAM)
                node = node.next
            else:
                stack.append((node, look, block, link))
                node, look = child, inner
        if not stack:
            return shown, hidden
        node, look, block, link = stack.pop()
        if link:
            _add_link(link[0], shown[link[1] : link[1] + 200], len(page.images) > link[2], page)
        if block:
            shown.append(_BREAK)
        node = node.next if stack else None


def _declarations(tag: str, attributes: _Attributes, rules: dict[str, str]) -> str:
    """Gather an element's CSS from its old-style attributes, the sheets and its own style."""
    css = ""
    get = attributes.get
    if tag in _PAINTED:
        if "bgcolor" in attributes:
            css = f"background-color:{get('bgcolor') or ''};"
        if get("background"):
            css += "background-image:url();"
        if tag == "body" and get("text"):
            css += f"color:{get('text')};"
    elif tag == "font":
        if get("color"):
            css = f"color:{get('color')};"
        if get("size"):
            css += "font-size:medium;"
    elif tag == "a" and "href" in attributes:
        css = "color:link;"
    if "hidden" in attributes:
        css += "display:none;"
    if rules:
        css += rules.get(tag, "")
        if classes := get("class"):
            for name in classes.lower().split(None, MAX_CLASSES):
                css += rules.get(f".{name}", "") + rules.get(f"{tag}.{name}", "")
        if identifier := get("id"):
            name = identifier.lower()
            css += rules.get(f"#{name}", "") + rules.get(f"{tag}#{name}", "")
    css += get("style") or ""
    if len(css) > MAX_STYLE_CHARS:
        css = " ".join(css[: 50 * MAX_STYLE_CHARS].split())
        css = f"{css[: MAX_STYLE_CHARS // 2]};{css[-MAX_STYLE_CHARS // 2 :]}"
    return css


def _is_dot(attributes: _Attributes) -> bool:
    return any(attributes.get(side) in ("0", "1", "0px", "1px") for side in ("width", "height"))


def _image_source(attributes: _Attributes) -> str:
    """Return where an image comes from, or "" for a tracking pixel or spacer."""
    source = (attributes.get("src") or "").strip()
    if _is_dot(attributes):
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
    words = _LETTERS.findall(" ".join(" ".join(hidden)[:200_000].split(None, 2000)[:2000]))
    if sum(map(len, words)) <= PREHEADER_LETTERS:
        return False
    seen = set(shown[:200_000].split())
    return sum(len(word) for word in words if word not in seen) > PREHEADER_LETTERS
