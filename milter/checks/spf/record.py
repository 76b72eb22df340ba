"""The syntax of an SPF record (section 12). One fault anywhere spoils the whole record (4.6)."""

import re
from sys import intern
from typing import NamedTuple

from milter.checks.client_names import address_number
from milter.checks.dns import Records

MAX_RECORD_CHARACTERS = 8192
MAX_ASKING_TERMS = 10
"""Terms that need DNS, in a record and in all that it leads to (4.6.4)."""
MAX_MACROS = 16
"""In one name. Real ones have up to five or so."""
RESULTS = {"": "pass", "+": "pass", "-": "fail", "~": "softfail", "?": "neutral"}
"""By a mechanism's qualifier."""

_VERSION = re.compile(r"v=spf1(?: |\Z)", re.I)
_DIRECTIVE = re.compile(r"([+~?-]?)(all|include|a|mx|ptr|ip4|ip6|exists)((?:[:/].*)?)", re.I)
_MODIFIER = re.compile(r"([a-z][\w.-]*+)=(.*)", re.I)
_PREFIXES = re.compile(r"(?:/(0|[1-9]\d?))?(?://(0|[1-9]\d{0,2}))?\Z")
_NETWORK = re.compile(r":([\da-f:.]++)(?:/(0|[1-9]\d{0,2}))?", re.I)
# c, r and t are letters too, but only in the text of an explanation, which we do not fetch.
MACRO = re.compile(r"%(?:\{([slodiphv])(0*+[1-9]\d{0,8}|)(r?)([.+,/_=-]*+)\}|([%_-]))", re.I)
_TOP_LABEL = re.compile(r"(?!\d+\Z)[a-z\d](?:[a-z\d-]*[a-z\d])?", re.I)


class Mechanism(NamedTuple):
    result: str
    """If it matches."""
    name: str
    domain: str = ""
    """With its macros. "" for the record's own."""
    ip4_prefix: int = 32
    """How many bits of the client's address must agree."""
    ip6_prefix: int = 128
    network: int = 0


class Record(NamedTuple):
    mechanisms: tuple[Mechanism, ...] = ()
    redirect: str = ""
    is_valid: bool = True


def parse_record(texts: Records) -> Record | None:
    """The record among a domain's TXT records, if there is one. Two are a fault (4.5)."""
    if not (found := [text for text in texts if _VERSION.match(text)]):
        return None
    try:
        (text,) = found
        return _parse(text)
    except (ValueError, OSError):
        return Record(is_valid=False)


def _parse(text: str) -> Record:
    _require(len(text) <= MAX_RECORD_CHARACTERS and text.isascii() and text.isprintable())
    mechanisms = []
    modifiers: dict[str, str] = {}
    asking_terms = 0
    for term in text.split()[1:]:
        if directive := _DIRECTIVE.fullmatch(term):
            name = intern(directive[2].lower())
            mechanism = _mechanism(RESULTS[directive[1]], name, directive[3])
            if asking_terms <= MAX_ASKING_TERMS:  # the rest is never reached, so it is not cached
                mechanisms.append(mechanism)
            asking_terms += name not in ("ip4", "ip6")
        elif not (modifier := _MODIFIER.fullmatch(term)):
            raise ValueError
        elif (name := modifier[1].lower()) in ("redirect", "exp"):
            _require(name not in modifiers)
            modifiers[name] = _domain(modifier[2])
        else:
            _require("%" not in MACRO.sub("", modifier[2]))
    return Record(tuple(mechanisms), modifiers.get("redirect", ""))


def _mechanism(result: str, name: str, rest: str) -> Mechanism:
    if name in ("ip4", "ip6"):
        network = _NETWORK.fullmatch(rest)
        if not network or (":" in network[1]) != (name == "ip6"):
            raise ValueError
        bits = 32 if name == "ip4" else 128
        prefix = int(network[2] or bits)
        _require(prefix <= bits)
        return Mechanism(result, name, "", prefix, prefix, address_number(network[1]))
    prefixes = 32, 128
    if name in ("a", "mx") and "/" in rest and (written := _PREFIXES.search(rest)):
        rest, prefixes = rest[: written.start()], (int(written[1] or 32), int(written[2] or 128))
        _require(prefixes[0] <= 32 and prefixes[1] <= 128)
    if not rest:
        _require(name not in ("include", "exists"))
        return Mechanism(result, name, "", *prefixes)
    _require(name != "all" and rest.startswith(":"))
    return Mechanism(result, name, _domain(rest[1:]), *prefixes)


def _domain(written: str) -> str:
    """It ends in a macro, or in a dot and a label that is no number (7.1)."""
    outline, macros = MACRO.subn(" ", written)
    _, dot, last = outline.removesuffix(".").rpartition(".")
    _require("%" not in outline and macros <= MAX_MACROS)
    _require(outline.endswith(" ") or (dot and _TOP_LABEL.fullmatch(last)))
    return written


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
