"""What the results of authentication amount to, as findings.

A pass counts only for the From domain. A failure counts only if we have seen the client that the
message came from, and all of its body: whoever stood between may have broken SPF and DKIM alike.
"""

from collections.abc import Collection, Iterator

from milter.checks.authentication import Results
from milter.checks.dmarc import Dmarc
from milter.checks.local_domains import LocalDomains
from milter.checks.outside_senders import OutsideSenders
from milter.config.networks import Network
from milter.pipeline.envelope import Envelope
from spam_model.addressing.domains import site
from spam_model.features.evidence.hosts import place
from spam_model.findings import AUTHENTICATION, Fact, Finding, Findings, is_verified
from spam_model.learning.origins import list_id
from spam_model.reading.mail import Mail

_PASSES = {"dkim": Fact.DKIM_PASS, "spf": Fact.SPF_PASS}
_SPF_FAILURES = {"fail": Fact.SPF_FAIL, "softfail": Fact.SPF_SOFTFAIL}
_IPREV_FAILURES = {"permerror": Fact.REVERSE_DNS_NONE, "fail": Fact.REVERSE_DNS_WRONG}
_POLICIES = {"quarantine": Fact.DMARC_QUARANTINE, "reject": Fact.DMARC_REJECT}
_LIST_FACTS = {"pass": Fact.LIST_VERIFIED, "temperror": Fact.LIST_UNSURE}


class SenderFindings:
    def __init__(
        self, local_domains: LocalDomains, outside_senders: Collection[str | Network]
    ) -> None:
        self._local_domains = local_domains
        self._outside_senders = OutsideSenders(outside_senders)

    def of(
        self,
        results: Results,
        envelope: Envelope,
        is_one_author: bool,
        is_gateway: bool,
        may_fail: bool,
    ) -> Findings:
        """`may_fail` says whether enough was seen for the From domain to fail."""
        found = [*_passes(results.dmarc[0])] if is_one_author and results.dmarc else []
        if is_gateway:
            return (*found, Finding(Fact.GATEWAY, envelope.client))
        entry, is_sure = self._outside_senders.match(results, envelope)
        if is_sure:
            found.append(Finding(Fact.OUTSIDE_SENDER, entry))
        else:
            found += _client_failures(results, envelope)
        for dmarc in results.dmarc if may_fail else ():
            is_local = dmarc.author in self._local_domains
            if dmarc.is_unverified and not (is_local and entry):
                found += _author_failures(results, dmarc, is_local)
        return tuple(found)


def merged(ours: Findings, reported: Findings, others: Findings) -> Findings:
    """The first of each fact. Another verifier's DMARC failure yields to a pass of ours."""
    left_out = (Fact.AUTH_NONE, Fact.DMARC_FAIL) if is_verified(ours) else (Fact.AUTH_NONE,)
    first: dict[Fact, Finding] = {}
    for finding in (*ours, *reported, *others):
        if finding.fact not in left_out:
            first.setdefault(finding.fact, finding)
    if AUTHENTICATION.isdisjoint(first):
        return (Finding(Fact.AUTH_NONE), *first.values())
    return tuple(first.values())


def _passes(dmarc: Dmarc) -> Iterator[Finding]:
    for method, domain, _ in dmarc.aligned:
        yield Finding(_PASSES[method], domain)
    if dmarc.result == "pass":
        yield Finding(Fact.DMARC_PASS, dmarc.author)


def _client_failures(results: Results, envelope: Envelope) -> Iterator[Finding]:
    if not (client := results.client):
        return
    if client.spf and (fact := _SPF_FAILURES.get(client.spf.result)):
        yield Finding(fact, client.spf.domain)
    if fact := _IPREV_FAILURES.get(client.iprev):
        yield Finding(fact, client.name or str(client.address))
    if client.helo_fault:
        yield Finding(client.helo_fault, envelope.helo)


def _author_failures(results: Results, dmarc: Dmarc, is_local: bool) -> Iterator[Finding]:
    for result, signature, _ in results.dkim:
        if result == "fail" and signature and _are_kin(signature.domain, dmarc.author):
            yield Finding(Fact.DKIM_FAIL, signature.domain)
    if dmarc.result == "fail":
        yield Finding(Fact.DMARC_FAIL, dmarc.author)
        if dmarc.policy in _POLICIES:
            yield Finding(_POLICIES[dmarc.policy], dmarc.author)
    if is_local:
        yield Finding(Fact.LOCAL_FORGED, dmarc.author)


def mailing_list(mail: Mail, results: Results) -> Iterator[Finding]:
    """The list that passed the message on, and the domain that SPF or DKIM passes for it.

    Anyone can write a List-Id. So a signature must cover it, and SPF counts only for the domain
    that the List-Id names: a forwarder's passes for all that is sent through it.
    """
    if not (name := list_id(mail)):
        return
    vouching = [
        (result, signature.domain)
        for result, signature, _ in results.dkim
        if signature and b"list-id" in signature.signed_names
    ]
    if (spf := results.spf) and _are_kin(spf.domain, name):
        vouching.append((spf.result, spf.domain))
    vouching.sort(key=lambda each: (not _are_kin(each[1], name), each[0] != "pass"))
    for result, domain in vouching:
        if result in _LIST_FACTS and not place(domain).free_mail:  # which strangers share
            yield Finding(_LIST_FACTS[result], f"{name}/{domain}")
            return


def _are_kin(one: str, other: str) -> bool:
    return site(one).domain == site(other).domain
