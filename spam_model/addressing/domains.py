"""Hosts, the one spelling in which they are compared, and their registered domains.

The `publicsuffixlist` package supplies the Public Suffix List and does the look-ups.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from publicsuffixlist import PSLFILE, PublicSuffixList

MAX_HOST_CHARACTERS = 253
MAX_LABEL_CHARACTERS = 63
MAX_FOLDED_CHARACTERS = 70
"""The end of a host that is normalised, which is slow. It holds the registered domain."""
MAX_PUNYCODE_STEPS = 1000
"""Python's encoder is quadratic. A host that needs more steps than this stays in Unicode."""
# Browsers end the authority at a backslash too, and take the host from after the last "@".
_URL_HOST = re.compile(r"(?:\w+:)?[/\\]*(?:[^/\\?#]*@)?(\[[^\]/]*\]|[^/\\?#:\s]*)")
_IP_ADDRESS = re.compile(r"\[.*|(?:.*\.)?(?:\d+|0x[0-9a-f]+)")
_RULE = re.compile(r"\n([^/\n].*)")
# RFC 6762 and its appendix G, RFC 8375, and the names that routers and installers hand out.
_LOCAL_NAME = re.compile(
    r"[a-z][\w-]*|.+\.(?:local|localdomain|localhost|lan|home|internal|intranet|corp|private"
    r"|home\.arpa)|(?:.+\.)?fritz\.box"
)
_LOCAL_NETWORKS = [
    ip_network(network)
    for network in (
        "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
        "192.168.0.0/16", "::1/128", "fc00::/7", "fe80::/10",
    )
]  # fmt: skip
_DOTS = ".\u3002\uff0e\uff61"
_LONGEST_LIGATURE = "\ufdfa"  # 18 letters when normalised, and in no domain
_INVISIBLE = "[\xad\u034f\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]+"


class Site(NamedTuple):
    domain: str
    """The registered domain, or the whole host where it has none, as `ascii_domain` spells it."""
    real: bool
    """The host lies under a suffix that exists."""
    shared: bool
    """Anyone can have such a name at once: an IP address, or a name at a hosting service."""


def folded_domain(name: str) -> str:
    """In lower case, with no final dot, and with no wide or invisible letters (UTS 46)."""
    if not name.isascii():
        name = re.sub(_INVISIBLE, "", name).rstrip(_DOTS).replace(_LONGEST_LIGATURE, "\ufffd")
        start, end = name[:-MAX_FOLDED_CHARACTERS], name[-MAX_FOLDED_CHARACTERS:]
        name = (start + normalize("NFKC", end)).replace("\u3002", ".")
    return name.lower().rstrip(".")[-MAX_HOST_CHARACTERS:]


def ascii_domain(name: str) -> str:
    """The one spelling in which domains are compared: folded, and in Punycode."""
    name = folded_domain(name)
    return name if name.isascii() else _punycode(name)


@lru_cache(maxsize=256)
def _punycode(name: str) -> str:
    labels = name.split(".")
    steps = sum(30 + len(label) * len(set(label)) for label in labels if not label.isascii())
    if steps > MAX_PUNYCODE_STEPS:
        return name
    # The "idna" codec follows IDNA 2003, which would make faß.de the same as fass.de.
    return ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels
    )


def unicode_domain(name: str) -> str:
    """A folded name as people read it."""
    return ".".join(map(_unicode_label, name.split("."))) if "xn--" in name else name


def _unicode_label(label: str) -> str:
    if not label.startswith("xn--") or len(label) > MAX_LABEL_CHARACTERS:
        return label
    try:
        decoded = label[4:].encode().decode("punycode")
    except UnicodeError:
        return label
    return label if decoded.isascii() else decoded  # xn--com- is no way to spell com


def url_host(url: str) -> str:
    match = _URL_HOST.match(url)
    assert match is not None  # every part of the pattern is optional
    return _link_host(match[1])


_link_host = lru_cache(maxsize=256)(ascii_domain)  # a newsletter's links go to the same few


def address_host(address: str) -> str:
    """The host of a bare address, such as an envelope's, or "" if it has none."""
    _, at, host = address.rpartition("@")  # a quoted local part may hold an "@" too
    return ascii_domain(host) if at else ""


def domain_and_parents(host: str) -> Iterator[str]:
    """For a.example.org: a.example.org, example.org, org."""
    while host:
        yield host
        host = host.partition(".")[2]


@cache
def _suffix_lists() -> list[PublicSuffixList]:
    """The registries' section and the hosting services', apart, since `shared` tells which matched.

    They are asked in Unicode. To add every rule in Punycode would triple the time that they take
    to load.
    """
    sections = Path(PSLFILE).read_text("utf-8").split("// ===BEGIN PRIVATE DOMAINS===")
    return [
        PublicSuffixList(_RULE.findall(section), accept_unknown=False, accept_encoded_idn=False)
        for section in sections
    ]


@lru_cache(maxsize=4096)
def site(host: str) -> Site:
    """Look up a host name, in any spelling."""
    registries, services = _suffix_lists()
    host = folded_domain(host)
    if _IP_ADDRESS.fullmatch(host):
        return Site(host, real=False, shared=True)
    name = host.rpartition("..")[2].lstrip(".")  # the library refuses an empty label
    readable = unicode_domain(name)
    public = registries.publicsuffix(readable) or ""
    private = services.publicsuffix(readable) or ""
    shared = len(private) > len(public)
    labels = name.split(".")
    size = (private if shared else public).count(".") + 2
    real = shared or (public != "" and len(labels) >= size)
    return Site(ascii_domain(".".join(labels[-size:])), real, shared)


def registered_domain(host: str) -> str | None:
    """`mail.example.co.uk` gives `example.co.uk`; an IP address or a single label gives None."""
    domain = site(host).domain
    return domain if "." in domain and not _IP_ADDRESS.fullmatch(domain) else None


def registry_domain(host: str) -> str:
    """The domain that was bought from a registry: `github.io` for `jo.github.io`."""
    name = folded_domain(host).rpartition("..")[2].lstrip(".")
    suffix = _suffix_lists()[0].publicsuffix(unicode_domain(name)) or ""
    return ascii_domain(".".join(name.split(".")[-suffix.count(".") - 2 :]))


def is_local(host: str) -> bool:
    """Whether a folded host is a name or an address that holds within one network only."""
    if not _IP_ADDRESS.fullmatch(host):
        return bool(_LOCAL_NAME.fullmatch(host))
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return False
    return any(address in network for network in _LOCAL_NETWORKS)
