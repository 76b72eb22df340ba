"""What the results of authentication amount to, as findings.

A pass counts only for the From domain. A failure counts only if we have seen the client that the
message came from, and all of its body: whoever stood between may have broken SPF and DKIM alike.
"""

import re
from collections.abc import Iterator, Sequence

from milter.checks.authentication import Results
from milter.checks.dmarc import Dmarc
from milter.checks.local_domains import LocalDomains
from milter.pipeline.envelope import Envelope
from spam_model.addressing.domains import ascii_domain, site
from spam_model.features.evidence.hosts import place
from spam_model.findings import Fact, Finding
from spam_model.reading.mail import Mail

_PASSES = {"dkim": Fact.DKIM_PASS, "spf": Fact.SPF_PASS}
SPF_FAILURES = {"fail": Fact.SPF_FAIL, "softfail": Fact.SPF_SOFTFAIL}
_IPREV_FAILURES = {"permerror": Fact.REVERSE_DNS_NONE, "fail": Fact.REVERSE_DNS_WRONG}
_POLICIES = {"quarantine": Fact.DMARC_QUARANTINE, "reject": Fact.DMARC_REJECT}
_LIST_ID = re.compile(r"(?:.*<|\A)\s*+([\w.+=/-]{3,200}+)\s*+(?:>|\Z)", re.ASCII)  # RFC 2919


def passes(dmarc: Dmarc) -> Iterator[Finding]:
    """Of a message that has one author."""
    for method, domain, _ in dmarc.aligned:
        yield Finding(_PASSES[method], domain)
    if dmarc.result == "pass":
        yield Finding(Fact.DMARC_PASS, dmarc.author)


def client_failures(results: Results, envelope: Envelope) -> Iterator[Finding]:
    if not (client := results.client):
        return
    if client.spf and (fact := SPF_FAILURES.get(client.spf.result)):
        yield Finding(fact, client.spf.domain)
    if fact := _IPREV_FAILURES.get(client.iprev):
        yield Finding(fact, client.name or str(client.address))
    if client.helo_fault:
        yield Finding(client.helo_fault, envelope.helo)


def author_failures(results: Results, local_domains: LocalDomains) -> Iterator[Finding]:
    for dmarc in results.dmarc:
        if not dmarc.is_unverified:
            continue
        for result, signature, _ in results.dkim:
            if result == "fail" and signature and _are_kin(signature.domain, dmarc.author):
                yield Finding(Fact.DKIM_FAIL, signature.domain)
        if dmarc.result == "fail":
            yield Finding(Fact.DMARC_FAIL, dmarc.author)
            if dmarc.policy in _POLICIES:
                yield Finding(_POLICIES[dmarc.policy], dmarc.author)
        if dmarc.author in local_domains:
            yield Finding(Fact.LOCAL_FORGED, dmarc.author)


def mailing_list(mail: Mail, verified: Sequence[str]) -> Iterator[Finding]:
    """The list that passed the message on, with the one of the `verified` domains that is its own.

    Strangers share a free mail service's domain, so that is no list's own.
    """
    if not (verified and (found := _LIST_ID.match(mail.header_start("list-id")))):
        return
    name = ascii_domain(found[1])
    domains = [domain for domain in verified if not place(domain).free_mail]
    if domains:
        own = next((domain for domain in domains if _are_kin(domain, name)), domains[-1])
        yield Finding(Fact.LIST_VERIFIED, f"{name}/{site(own).domain}")


def _are_kin(one: str, other: str) -> bool:
    return site(one).domain == site(other).domain
