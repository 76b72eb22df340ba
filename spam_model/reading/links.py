"""Web addresses: in an anchor's target, in its text, and written out in plain text.

A link that only passes its reader on is given as the target that it carries.
"""

import re

from spam_model.reading.budget import Budget
from spam_model.reading.redirects import unwrapped

MAX_URL_CHARS = 2000
MAX_LINKS = 500
"""Links and images kept, of each; half come from the start and half from the end."""

# Both patterns open with a literal, which the regular expression engine finds quickly.
_AFTER_SCHEME = re.compile(r"://(?:(?<=(?i:http)://)|(?<=(?i:https)://))[^\s<>\"　-〿！-？]+")
_WWW = re.compile(r"www\.(?<![\w/.@=-]www\.)[\w-]+\.\w[^\s<>\"　-〿！-？]*")
_SCHEME = re.compile(r"(https?):[/\\]*|[/\\]{2}|(?=www\.)", re.I)
_NAMED_HOST = re.compile(r"(?:https?://)?((?:[\w-]{1,63}\.){1,9}[^\W\d_]{2,24})(?:[/:?#]\S*)?\.?")
_PADDED_START = re.compile(r"(https?):[/\\]*+((?:[^/\\?#]*@)?)", re.I)
_CONTROLS = bytes((*range(32), 127))
_BASE_CHARS = 400
_CLOSING = ".,;:!?)]}'*>"


def written_links(text: str) -> list[str]:
    """Return the addresses that a mail client would make clickable."""
    links = [
        ("https" if text[found.start() - 1] in "sS" else "http") + found[0]
        for found in _AFTER_SCHEME.finditer(text)
    ]
    links += ["http://" + found for found in _WWW.findall(text)]
    return [unwrapped(link[:MAX_URL_CHARS].rstrip(_CLOSING)) for link in links]


def web_target(href: str | None, base: str | None, budget: Budget | None = None) -> str:
    """Return where an anchor leads, or "" unless that is an http(s) address."""
    return unwrapped(web_address(href, base), budget)


def web_address(href: str | None, base: str | None) -> str:
    """Return an anchor's target as a browser reads it, or "" unless it is http(s).

    `base` is the document's, as this function gave it.
    """
    if not href:
        return ""
    href = href.strip()
    if len(href) > MAX_URL_CHARS or not href.isprintable():
        href = _without_padding(href)
    if scheme := _SCHEME.match(href):
        return f"{(scheme[1] or 'http').lower()}://{href[scheme.end() :]}"
    if base and ":" not in href and not href.startswith("#"):
        return f"{base[:_BASE_CHARS].rstrip('/')}/{href.lstrip('/')}"
    return ""


def _without_padding(href: str) -> str:
    """Browsers ignore line ends, further slashes and a user name, however long they are."""
    href = href.encode(errors="replace").translate(None, _CONTROLS).decode().strip()
    if padded := _PADDED_START.match(href):
        href = f"{padded[1]}://{padded[2][-100:]}{href[padded.end() :]}"
    start = "".join(filter(str.isprintable, href[:100]))  # the scheme and the host
    return start + href[100:MAX_URL_CHARS]


def named_host(label: str, budget: Budget | None = None) -> str:
    """Return the host if an anchor's text is a web address, else ""."""
    if "." not in label:
        return ""
    named = _NAMED_HOST.fullmatch(unwrapped(label[:MAX_URL_CHARS], budget).lower())
    return named[1] if named else ""
