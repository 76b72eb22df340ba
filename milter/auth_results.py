"""What a trusted verifier says about a message, from Authentication-Results (RFC 8601).

A header that names another verifier, or that cannot be parsed, says nothing. A verifier must
remove forged copies of its header, but OpenDKIM leaves those that it cannot parse. It writes its
own above them, so a pass below a verifier's report on DKIM does not count.
"""

import re
from collections.abc import Collection, Iterator

from milter.values import ascii_domain
from spam_model.domains import registered_domain
from spam_model.reading.mail import Mail

PASSES = frozenset({"dkim_pass", "spf_pass", "dmarc_pass"})
MAX_FIELDS = 20
MAX_FIELD_CHARS = 8192

# The properties that name the domain which each method checked, the best first.
_IDENTITIES = {
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom",),
    "dmarc": ("header.from",),
}
_QUOTED = r'"(?:[^"\\]|\\.|(?!))*+"'
_OUTSIDE_COMMENT = re.compile(rf"{_QUOTED}|\\.|.", re.DOTALL)
_INSIDE_COMMENT = re.compile(r"\\.|.", re.DOTALL)
_PAIR = re.compile(rf'([\w.-]+)(?:\s*/\s*\d+)?\s*=\s*((?:{_QUOTED}|[^\s"]|(?!))*+)|{_QUOTED}|\S+')


def trusted_facts(mail: Mail, verifiers: Collection[str]) -> set[str]:
    """Facts such as "dkim_pass". A pass counts only if it is aligned with the From domain."""
    if not verifiers:
        return set()
    author = _author_domain(mail)
    facts = set()
    reported: set[str] = set()
    for value in mail.headers.get("authentication-results", [])[:MAX_FIELDS]:
        if len(value) > MAX_FIELD_CHARS:
            break  # it may be the verifier's own, and those below it forged
        heading, *clauses = _clauses(value.lower())
        name = "".join(heading.split()[:1]).strip('"')
        if name not in verifiers:
            continue
        may_vouch = author and name not in reported
        for method, result, checked in _results(clauses):
            if method == "dkim":
                reported.add(name)
            if result == "pass" and may_vouch and registered_domain(checked) == author:
                facts.add(f"{method}_pass")
            elif result == "fail" and method != "dkim":  # mailing lists break signatures
                facts.add(f"{method}_fail")
    return facts


def _author_domain(mail: Mail) -> str | None:
    """None unless From names one domain: with two, a reader may be shown the unverified one."""
    fields = mail.headers.get("from", [])
    if len(fields) != 1:
        return None
    hosts = re.findall(r"@([\w.-]+)", re.sub(_QUOTED, "", fields[0][:MAX_FIELD_CHARS]))
    author = registered_domain(ascii_domain(mail.sender.rpartition("@")[2]))
    return author if {registered_domain(ascii_domain(h)) for h in hosts} == {author} else None


def _clauses(value: str) -> list[str]:
    """Split at semicolons and drop comments. The sender chooses parts of both, quoted or not."""
    clauses, depth, position = [""], 0, 0
    while match := (_INSIDE_COMMENT if depth else _OUTSIDE_COMMENT).match(value, position):
        token, position = match[0], match.end()
        if token == "(":
            depth += 1
        elif depth:
            depth -= token == ")"
            clauses[-1] += "" if depth else " "
        elif token == ";":
            clauses.append("")
        else:
            clauses[-1] += token
    return clauses


def _results(clauses: list[str]) -> Iterator[tuple[str, str, str]]:
    """(method, result, the domain that was checked) for each method that we know."""
    for clause in clauses:
        pairs = [pair for pair in _PAIR.findall(clause) if pair[0]]
        if pairs and pairs[0][0] in _IDENTITIES:
            method, result = pairs[0]
            properties = dict(pairs)
            identity = next((properties[k] for k in _IDENTITIES[method] if k in properties), "")
            yield method, result, ascii_domain(identity.rpartition("@")[2].strip('"'))
