"""The text and links of markup that the budget does not reach: no tree, and next to no styles."""

import re

from spam_model.reading.budget import Budget
from spam_model.reading.html.parsing import parse_text
from spam_model.reading.links import MAX_LINKS, web_target
from spam_model.reading.mail import Page
from spam_model.reading.spans import both_ends

MAX_CHARS = 400_000
"""Of such markup, half from each end."""

_UNSEEN = re.compile(
    r"<(?=[!st])(?:!--(?:[^-]++|-(?!->)|(?!))*+(?:-->)?"
    r"|(style|script|title)\b(?:[^<]++|<(?!/\1)|(?!))*+)",
    re.I,
)
_HIDDEN_LEAF = re.compile(
    r"<\w[^<>]{0,200}?(?: hidden\b|display: ?none|font-size: ?0(?![.\d])|visibility: ?hidden)"
    r"[^<>]*+>?[^<]*+",
    re.I,
)
_TARGET = re.compile(r"""href=["']?([^\s"'<>]++)""", re.I)
_BLOCK_TAGS = re.compile(r"</?(?:p|div|br|t[dhr]|li|h\d)\b[^<>]*+>(?:<[^<>]*+>|(?!))*+", re.I)
_TAGS = re.compile(r"<[^<>]*+>(?:<[^<>]*+>|(?!))*+")


def add_roughly(html: str, page: Page, budget: Budget) -> None:
    budget.pass_over("markup")
    html = both_ends(html, MAX_CHARS, ">")
    budget.left -= 0.1 * len(html)
    html = _HIDDEN_LEAF.sub("", _UNSEEN.sub("", html))
    targets = _TARGET.findall(html)[:MAX_LINKS]
    page.links += filter(None, (web_target(target, None, budget) for target in targets))
    text = _TAGS.sub("", _BLOCK_TAGS.sub("\n", html)).replace("<", " ")
    page.text += parse_text(f"x{text}")[1:] if "&" in text else text
