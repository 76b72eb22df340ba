"""Text parts other than HTML: flowed text, calendar invitations and enriched text."""

import re
from collections.abc import Mapping

from spam_model.reading.budget import Budget
from spam_model.reading.spans import both_ends

MAX_MARKED_UP_CHARS = 500_000
"""How much of an invitation or of enriched text is read."""

_HTML_START = re.compile(
    r"\s{0,2000}+(?:<!--.{0,2000}?-->\s*+)?"
    r"<(?:!doctype html|html|head|body|meta|table|center|div|font|p|a href)[\s>=]",
    re.I | re.S,
)
_EVENT_VALUE = r'(?:;(?:"[^"\n]*+"|[^":\n]|(?!))*+)?:(.*)'
_EVENT_TEXT = re.compile(rf"\n(?:SUMMARY|DESCRIPTION|LOCATION|COMMENT|URL){_EVENT_VALUE}", re.I)
_EVENT_HTML = rf"(?i)\nX-ALT-DESC{_EVENT_VALUE}"
_EVENT_ESCAPE = re.compile(r"\\([\\;,nN])")
_ENRICHED_COMMAND = re.compile(r"<param>[^<]*+</param>|</?[a-z-]{1,60}>", re.I)


def is_html(text: str) -> bool:
    """Whether a text that is not labelled as HTML opens as an HTML document does."""
    return _HTML_START.match(text) is not None


def read_plain(text: str, content_type: str, parameters: Mapping[str, str], budget: Budget) -> str:
    """Return what a client shows of a text part."""
    if content_type in ("text/calendar", "application/ics"):
        return _invitation(_bounded(text, budget), budget)
    if content_type in ("text/enriched", "text/richtext"):
        return _ENRICHED_COMMAND.sub("", _bounded(text, budget))
    if "delsp" in parameters and parameters["delsp"].lower() == "yes":
        # The space before a soft line break is not part of the text (RFC 3676, 4.2).
        return text.replace("\r\n", "\n").replace("\n-- \n", "\n--\n").replace(" \n", "")
    return text


def _bounded(text: str, budget: Budget) -> str:
    if len(text) > MAX_MARKED_UP_CHARS:
        budget.pass_over("size")
        text = both_ends(text, MAX_MARKED_UP_CHARS, "\n")
    budget.left -= 0.15 * len(text)
    return text


def _invitation(text: str, budget: Budget) -> str:
    """Return the fields of an event that people read (RFC 5545, 3.1 and 3.3.11)."""
    unfolded = text.replace("\r\n", "\n").replace("\n ", "").replace("\n\t", "")
    shown = _unescape("\n".join(_EVENT_TEXT.findall(unfolded)))
    if html := re.search(_EVENT_HTML, unfolded):
        from spam_model.reading.html.text import read_html  # slow to import, for plain mail

        # Outlook shows this in place of the description, which mostly says the same.
        rich = read_html(_unescape(html[1]), budget).text
        words = set(rich.split())
        if 2 * len(words.intersection(shown.split())) < len(words):
            shown += "\n" + rich
    return shown or text


def _unescape(value: str) -> str:
    return _EVENT_ESCAPE.sub(lambda pair: "\n" if pair[1] in "nN" else pair[1], value)
