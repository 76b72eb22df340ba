"""Hosts and their registered domains, by the Public Suffix List.

The `publicsuffixlist` package supplies the list. Its own parser is not used: it takes over 20 ms
at every start, and does not say whether a rule comes from the list's private section.
"""

import re
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

MAX_HOST_CHARACTERS = 253
# Browsers end the authority at a backslash too, and take the host from after the last "@".
_URL_HOST = re.compile(r"(?:\w+:)?[/\\]*(?:[^/\\?#]*@)?(\[[^\]/]*\]|[^/\\?#:\s]*)")
_IP_ADDRESS = re.compile(r"\[.*|(?:.*\.)?(?:\d+|0x[0-9a-f]+)")


class Site(NamedTuple):
    domain: str
    """The registered domain, or the whole host where it has none."""
    real: bool
    """The host lies under a suffix that exists."""
    shared: bool
    """Anyone can have such a name at once: an IP address, or a name at a hosting service."""


def _rules() -> list[frozenset[str]]:
    package = PathFinder.find_spec("publicsuffixlist")
    assert package is not None and package.origin is not None
    text = Path(package.origin).with_name("public_suffix_list.dat").read_text("utf-8")
    sections = text.split("===BEGIN PRIVATE DOMAINS===")
    # Comments stay in, since they equal no host's name and take longer to filter than to keep.
    return [frozenset(section.splitlines()) for section in sections]


_ICANN, _PRIVATE = _rules()


def url_host(url: str) -> str:
    match = _URL_HOST.match(url)
    assert match is not None  # every part of the pattern is optional
    return match[1][-MAX_HOST_CHARACTERS:].lower().rstrip(".")


def address_host(address: str) -> str:
    return address.partition("@")[2][-MAX_HOST_CHARACTERS:].rstrip(".")


@lru_cache(maxsize=4096)
def site(host: str) -> Site:
    """Look up a host name in lower case."""
    if _IP_ADDRESS.fullmatch(host):
        return Site(host, real=False, shared=True)
    longer, name = "", host
    while name:
        parent = name.partition(".")[2]
        if f"!{name}" in _ICANN:
            return Site(name, real=True, shared=False)
        if name in _PRIVATE or f"*.{parent}" in _PRIVATE:
            return Site(longer or name, real=True, shared=True)
        if name in _ICANN or f"*.{parent}" in _ICANN or (not parent and name.startswith("xn--")):
            return Site(longer or name, real=bool(longer), shared=False)
        longer, name = name, parent
    return Site(".".join(host.split(".")[-2:]), real=False, shared=False)


def registered_domain(host: str) -> str | None:
    """`mail.example.co.uk` gives `example.co.uk`; an IP address or a single label gives None."""
    host = host.lower().rstrip(".")
    found = site(host)
    return found.domain if "." in host and not _IP_ADDRESS.fullmatch(host) else None
