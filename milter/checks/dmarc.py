"""DMARC (RFC 9989): whether SPF or DKIM vouches for the From domain, and what it asks for if not.

Records that were written to RFC 7489 rely on the Public Suffix List, and have no `psd` tag. So an
organisation ends at its registered domain, unless a record on the way there says that it ends
sooner. A host of another registered domain is never aligned, and its DNS is never asked. A record
above the registered domain counts only if it says `psd=y`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from milter.checks.dns import Ask, Records, Unanswered, is_plain_name, is_within
from spam_model.addressing.domains import domain_and_parents, site

MAX_WALK_QUERIES = 8
MAX_TAGS = 50
"""Later ones are not read. A dozen are defined."""
POLICIES = ("none", "quarantine", "reject")

_VERSION = re.compile(r"v[ \t]*=[ \t]*(?-i:DMARC1)[ \t]*(?:;|\Z)", re.I)
_REPORT_ADDRESS = re.compile(r"(?:^|,)\s*[a-z][a-z\d+.-]*+:\S")


class Record(NamedTuple):
    policies: tuple[str, ...]
    """For the domain, for its subdomains, and for those that do not exist. Empty if faulty."""
    strict_methods: frozenset[str]
    psd: str


class Identifier(NamedTuple):
    """A domain that SPF or DKIM has vouched for, or might have if DNS had answered."""

    method: str
    domain: str
    is_sure: bool


class Dmarc(NamedTuple):
    author: str
    """The From domain."""
    result: str
    """pass, fail, temperror, or none where no record applies."""
    policy: str
    aligned: list[Identifier]
    """Those that vouch for the author, with or without a record."""
    is_unverified: bool
    """None does, and none could have."""


def parse_record(texts: Records) -> Record | None:
    """The one record among these. A tag that makes no sense keeps its default (4.7)."""
    found = [text for text in texts if _VERSION.match(text)]
    if len(found) != 1:
        return None
    specs = found[0].lower().split(";", MAX_TAGS)[:MAX_TAGS]
    pairs = (spec.partition("=") for spec in reversed(specs))  # of two, the first counts
    tags = {name.strip(): value.strip() for name, _, value in pairs}
    own = tags.get("p", "")
    asked = [own, subdomains := tags.get("sp", own), tags.get("np", subdomains)]
    if all(policy in POLICIES for policy in asked):
        # RFC 7489, 6.6.4 gives the mail outside `pct` the next milder policy. All mail gets it
        # here, so that a verdict is no matter of chance.
        is_trial = tags.get("t") == "y" or bool(re.fullmatch(r"0*\d\d?", tags.get("pct", "")))
        policies = tuple(POLICIES[max(0, POLICIES.index(each) - is_trial)] for each in asked)
    else:
        policies = ("none",) * 3 if _REPORT_ADDRESS.search(tags.get("rua", "")) else ()
    strict = frozenset(method for method in ("dkim", "spf") if tags.get(f"a{method}") == "s")
    return Record(policies, strict, tags.get("psd", ""))


def evaluate(ask: Ask, author: str, identifiers: Sequence[Identifier]) -> Dmarc:
    try:
        record, policy = _find_policy(ask, author)
    except Unanswered:
        record, policy = None, None
    aligned, may_be_aligned = [], False
    for identifier in identifiers:
        try:
            if not _is_aligned(ask, identifier, author, record, is_known=policy is not None):
                continue
            if identifier.is_sure:
                aligned.append(identifier)
                continue
        except Unanswered:
            pass
        may_be_aligned = True
    is_unverified = not (aligned or may_be_aligned)
    if not policy:
        result = "temperror" if policy is None else "none"
    else:
        result = "pass" if aligned else "fail" if is_unverified else "temperror"
    return Dmarc(author, result, policy or "", aligned, is_unverified)


def _find_policy(ask: Ask, author: str) -> tuple[Record | None, str]:
    """The author's own record, else its organisation's, else its public suffix's (4.10.1)."""
    if own := _record(ask, author):
        return (own, own.policies[0]) if own.policies else (None, "")
    names = list(_walk(author))
    for name in names:
        with suppress(Unanswered):
            _record(ask, name)  # so that all are asked for at once
    organisation = _organisation(ask, author)
    within = [name for name in names[::-1] if len(name) >= len(organisation)]
    record = next(filter(None, (_record(ask, name) for name in within)), None)
    record = record or _suffix_record(ask, names[len(within) :])
    if not (record and record.policies):
        return None, ""
    _, existing, missing = record.policies
    if existing == missing:
        return record, existing
    try:
        return record, existing if is_plain_name(author) and ask("A", author).exists else missing
    except Unanswered:
        return record, min(existing, missing, key=POLICIES.index)


def _suffix_record(ask: Ask, suffixes: list[str]) -> Record | None:
    """Hardly any suffix has one, so its silence is taken to say that it has none."""
    with suppress(Unanswered):
        for suffix in suffixes:
            if (record := _record(ask, suffix)) and record.psd == "y":
                return record
    return None


def _is_aligned(
    ask: Ask, identifier: Identifier, author: str, record: Record | None, is_known: bool
) -> bool:
    if identifier.domain == author:
        return True
    if site(identifier.domain).domain != site(author).domain:
        return False
    if not is_known:
        raise Unanswered  # the record may ask for strict alignment
    if record and identifier.method in record.strict_methods:
        return False
    organisation = _organisation(ask, author)
    if not is_within(identifier.domain, organisation):
        return False
    # From the top down: whoever was given a name below a boundary can silence its servers.
    for name in reversed(list(_walk(identifier.domain))):
        if len(name) >= len(organisation) and (found := _record(ask, name)):
            is_boundary = found.psd == "n" and name != organisation
            if is_boundary or (found.psd == "y" and identifier.domain != organisation):
                return False
    return True


def _organisation(ask: Ask, domain: str) -> str:
    """4.10.2."""
    registered = site(domain).domain
    if domain == registered:
        return domain
    for name in _walk(domain):
        if len(name) < len(registered):
            break
        psd = record.psd if (record := _record(ask, name)) else ""
        if psd == "n" or (psd == "y" and name == domain):
            return name
        if psd == "y":
            return ".".join(domain.split(".")[-name.count(".") - 2 :])
    return registered


def _walk(domain: str) -> Iterator[str]:
    """The domain and its parents. Of a deep one, the nearest parents are skipped (4.10)."""
    own, *parents = domain_and_parents(domain)
    yield own
    yield from parents[1 - MAX_WALK_QUERIES :]


def _record(ask: Ask, domain: str) -> Record | None:
    """From may hold any text. A query for what is no host name could fail, so none is made."""
    name = f"_dmarc.{domain}"
    return ask("TXT", name).parsed(parse_record) if is_plain_name(name) else None
