"""Where a letter comes from, and what DNS would have said of it. All of this is made up."""

from random import Random
from typing import NamedTuple
from zlib import crc32

from milter.admin.demo_site.letters import Letter
from milter.checks.recorded_findings import as_comment
from milter.pipeline.checking import LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Stamp
from spam_model.findings import Coverage, Fact, Finding

_FAILS = (Fact.SPF_FAIL, Fact.DMARC_FAIL)
RESULTS: dict[str, tuple[str, tuple[Fact, ...]]] = {
    "pass": ("spf=pass dkim=pass dmarc=pass", (Fact.DKIM_PASS, Fact.SPF_PASS, Fact.DMARC_PASS)),
    "spf": ("spf=pass dkim=none dmarc=none", (Fact.SPF_PASS,)),
    "none": ("spf=none dkim=none dmarc=none", (Fact.AUTH_NONE,)),
    "nameless": ("spf=none dkim=none dmarc=none", (Fact.AUTH_NONE, Fact.REVERSE_DNS_NONE)),
    "softfail": ("spf=softfail dkim=none dmarc=none", (Fact.SPF_SOFTFAIL,)),
    "fail": ("spf=fail dkim=fail dmarc=fail", (*_FAILS, Fact.DKIM_FAIL)),
    "spoofed": ("spf=fail dkim=none dmarc=fail", (*_FAILS, Fact.DMARC_REJECT)),
    "forged": ("spf=fail dkim=none dmarc=fail", (*_FAILS, Fact.LOCAL_FORGED)),
}
"""What Authentication-Results says, and the findings."""


class Client(NamedTuple):
    address: str
    helo: str
    name: str = ""


def client_of(letter: Letter, chance: Random) -> Client:
    """The networks are those for documentation (RFC 5737)."""
    if letter.is_outgoing:
        address = f"192.0.2.{_host_number(letter.address)}"
        return Client(address, f"[{address}]")
    if letter.dns in ("pass", "spf", "none"):
        name = f"mail.{letter.domain}"
        return Client(f"198.51.100.{_host_number(name)}", name, name)
    number = chance.randrange(1, 255)
    name = f"host{number}.pool.test"
    return Client(f"203.0.113.{number}", name, "" if letter.dns == "nameless" else name)


def looked_up(letter: Letter, envelope: Envelope, own_name: str) -> LookedUp:
    if letter.is_outgoing:
        return LookedUp()
    clauses, facts = RESULTS[letter.dns]
    details = {Fact.AUTH_NONE: "", Fact.REVERSE_DNS_NONE: envelope.client}
    findings = tuple(Finding(fact, details.get(fact, letter.domain)) for fact in facts)
    value = ";\n\t".join([own_name, *clauses.split()]) + f"\n\t{as_comment(findings)}"
    return LookedUp(findings, Stamp(own_name, value), Coverage.ALL)


def _host_number(name: str) -> int:
    return 1 + crc32(name.encode()) % 254
