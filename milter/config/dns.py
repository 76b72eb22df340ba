"""Resolvers and DNS lists, as administrators write them. Bad text raises ValueError.

A list's zone may hold the site's key, so no error and no repr shows a zone as it was written.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from milter.config import networks
from milter.config.endpoints import TcpAddress, parse_tcp_address
from milter.config.values import OFF, list_of, seconds, text

SYSTEM = "system"
DNS_PORT = 53
RECOMMENDED_LISTS = ("zen.spamhaus.org", "dbl.spamhaus.org")
MAX_WAIT_SECONDS = 60
"""Well within the time that Postfix gives a filter."""
MAX_LISTS = 10
MAX_ZONE_CHARACTERS = 150

_PLAIN_LABEL = re.compile(r"[a-z-]{1,14}\d?")
_KEYED = re.compile(r"[^.]+(?=\.[a-z-]+\.(?:dq\.spamhaus\.net|mail\.abusix\.zone)$)")
_CODE = re.compile(r"127\.0\.(\d{1,3})\.(\d{1,3})")


@dataclass(frozen=True, slots=True)
class Zone:
    domain: str = field(repr=False)
    name: str
    """The domain with a star for anything that could be a key."""
    codes: frozenset[str]
    """The answers that the administrator says are listings. Empty for the documented ones."""


def resolvers(value: Any) -> tuple[TcpAddress, ...]:
    """Empty for the machine's own."""
    if isinstance(value, str):
        if value.strip().lower() == SYSTEM:
            return ()
        value = value.split(",")
    if not (found := list_of(_resolver)(value)):
        raise ValueError(f'expected "{SYSTEM}" or at least one resolver')
    return found


def wait_seconds(value: Any) -> float:
    if seconds(value) > MAX_WAIT_SECONDS:
        raise ValueError(f"expected at most {MAX_WAIT_SECONDS} seconds, not {value!r}")
    return float(value)


def described_resolvers(servers: tuple[TcpAddress, ...] | None) -> str:
    return OFF if servers is None else ", ".join(map(str, servers)) or SYSTEM


def _resolver(value: Any) -> TcpAddress:
    try:
        written = text(value)
        is_bare = networks.parse_ip(bare := written.strip("[]")) is not None
        found = TcpAddress(bare, DNS_PORT) if is_bare else parse_tcp_address(written)
        if networks.parse_ip(found.host) and "%" not in found.host:
            return found
    except ValueError:
        pass
    raise ValueError(
        f'expected "{SYSTEM}", or IP addresses such as ["127.0.0.1", "[::1]:5353"], not {value!r}'
    )


def zones(value: Any) -> tuple[Zone, ...]:
    entries = value if isinstance(value, list) else [value]
    found: dict[str, Zone] = {}
    for number, entry in enumerate(entries, 1):
        word = "" if entry is False else str(entry).strip().lower()
        for written in {"recommended": RECOMMENDED_LISTS, OFF: (), "": ()}.get(word, (word,)):
            try:
                zone = _zone(written)
            except ValueError:
                raise ValueError(
                    f'entry {number} is no zone. Write "{OFF}", "recommended", or a list such as '
                    '["zen.spamhaus.org", "bl.example.net=127.0.0.2,127.0.0.3"].'
                ) from None
            found[zone.domain] = zone
    if len(found) > MAX_LISTS:
        raise ValueError(f"expected at most {MAX_LISTS} lists")
    return tuple(found.values())


def _zone(written: str) -> Zone:
    domain, equals, rest = written.partition("=")
    domain = networks.domain(domain)
    codes = frozenset(map(str.strip, rest.split(","))) if equals else frozenset()
    are_codes = all(_CODE.fullmatch(code) and networks.parse_ip(code) for code in codes)
    if "." not in domain or len(domain) > MAX_ZONE_CHARACTERS or not are_codes:
        raise ValueError
    *labels, owner, ending = _KEYED.sub("*", domain).split(".")
    shown = [label if _PLAIN_LABEL.fullmatch(label) else "*" for label in labels]
    return Zone(domain, ".".join([*shown, owner, ending]), codes)
