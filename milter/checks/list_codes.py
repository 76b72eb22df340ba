"""What each well-known DNS list is about, and which of its answers are listings.

Any other answer is none: lists also answer to refuse a resolver, or a site that is over its quota,
and whoever buys a lapsed list's domain answers everything with a web server's address.
"""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from milter.config.dns import Zone


class Meaning(Enum):
    LISTED = "listed"
    WEAKLY_LISTED = "weakly listed"
    """An honest site that is being abused, or any listing on a lesser list."""
    TRUSTED = "trusted"
    KNOWN = "known"
    """A listing that says too little to count."""


class Codes(NamedTuple):
    meanings: Mapping[str, Meaning]
    lists_domains: bool | None
    """Or else clients. None if only its test points can tell."""
    test_domains: tuple[str, ...] = ("test",)
    """Always listed. RFC 5782, 5 asks for "test", which not every list has."""


def _last_octets(meaning: Meaning, network: str, *octets: int) -> dict[str, Meaning]:
    return {f"{network}.{octet}": meaning for octet in octets}


def _bits(listed: int, weakly: int, known: int) -> dict[str, Meaning]:
    """The last octet is a set of bits. The lowest always means a refusal."""
    order = ((Meaning.KNOWN, known), (Meaning.WEAKLY_LISTED, weakly), (Meaning.LISTED, listed))
    octets = [octet for octet in range(2, 256, 2) if not octet & ~(listed | weakly | known)]
    return {f"127.0.0.{n}": meaning for meaning, mask in order for n in octets if n & mask}


_ZEN = Codes(_last_octets(Meaning.LISTED, "127.0.0", 2, 3, 4, 5, 6, 7, 9, 10, 11), False)
_DBL = Codes(
    _last_octets(Meaning.LISTED, "127.0.1", 2, 4, 5, 6)
    | _last_octets(Meaning.WEAKLY_LISTED, "127.0.1", 102, 103, 104, 105, 106),
    True,
    ("test", "dbltest.com"),
)
# 127.0.CATEGORY.TRUST. A site that is over its quota gets 127.0.10.3 for every client.
_DNSWL = {
    f"127.0.{category}.{trust}": Meaning.TRUSTED if trust > 1 else Meaning.KNOWN
    for category in range(2, 21)
    for trust in range(4)
    if (category, trust) != (10, 3)
}
_ANY_LIST = _last_octets(Meaning.WEAKLY_LISTED, "127.0.0", 2)  # RFC 5782, 2.1
_KNOWN = {
    **{f"{part}.spamhaus.org": _ZEN for part in ("zen", "sbl", "xbl", "sbl-xbl")},
    **{f"*.{part}.dq.spamhaus.net": _ZEN for part in ("zen", "sbl", "xbl", "sbl-xbl")},
    "dbl.spamhaus.org": _DBL,
    "*.dbl.dq.spamhaus.net": _DBL,
    "multi.surbl.org": Codes(_bits(8 | 16 | 64, 128, 2 | 4 | 32), True, ("test", "test.surbl.org")),
    "multi.uribl.com": Codes(_bits(2, 0, 4 | 8), True, ("test", "test.uribl.com")),
    "list.dnswl.org": Codes(_DNSWL, False),
    "bl.spamcop.net": Codes(_ANY_LIST, False),
    **dict.fromkeys(
        ("bl.mailspike.net", "rep.mailspike.net"),
        Codes(_last_octets(Meaning.WEAKLY_LISTED, "127.0.0", 2, 10, 11, 12), False),
    ),
}


def codes_of(zone: Zone) -> Codes:
    """The administrator's own codes replace the documented ones, except at the test points."""
    known = _KNOWN.get(zone.name, Codes(_ANY_LIST, None))
    if not zone.codes:
        return known
    chosen = {code: known.meanings.get(code, Meaning.WEAKLY_LISTED) for code in zone.codes}
    return known._replace(meanings=dict.fromkeys(known.meanings, Meaning.KNOWN) | chosen)
