"""All that is looked up in DNS for a message, and the findings and the header that come of it."""

import asyncio
import time
from functools import partial

from milter.checks.auth_results import Verifiers
from milter.checks.authentication import Authentication, Results
from milter.checks.authors import author_domains
from milter.checks.dkim.message import examine
from milter.checks.dns.queries import Queries
from milter.checks.dns.resolver import Resolver
from milter.checks.dns_lists import FAULTS, DnsList, domains_to_ask
from milter.checks.gateways import Arrivals, Sign
from milter.checks.local_domains import LocalDomains
from milter.checks.results_header import results_value
from milter.checks.sender_findings import SenderFindings, mailing_list, merged
from milter.config.networks import IpAddress, in_networks, public_ip
from milter.config.settings import Settings
from milter.pipeline.checking import LookedUp, Lookups, Pending
from milter.pipeline.condition import Condition
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Stamp
from spam_model.findings import Coverage, Fact, Finding, is_verified
from spam_model.reading.mail import Mail

MAX_ON_LOOP_BYTES = 256 << 10
"""A larger message is hashed in a thread."""
PROBE_SECONDS, SUSPENDED_PROBE_SECONDS = 300, 30
ALL_FIELDS = 1 << 30
_SIGNS = {"pass": Sign.PASS, "fail": Sign.FAILURE, "softfail": Sign.FAILURE}


class DnsLookups(Lookups):
    def __init__(
        self, settings: Settings, local_domains: LocalDomains, arrivals: Arrivals | None
    ) -> None:
        """With no `arrivals`, no client is taken for a gateway."""
        self._resolver = Resolver(settings.dns or (), settings.dns_seconds)
        self._lists = list(map(DnsList, settings.dns_lists))
        self._name = settings.own_name
        self._own_names = frozenset((self._name, *settings.local_domains))
        self._relays = settings.trusted_relays
        self._local_domains = local_domains
        self._sender_findings = SenderFindings(local_domains, settings.outside_senders)
        self._verifiers = Verifiers(settings.trusted_verifiers)
        self._arrivals = arrivals
        # Unread, a verifier's header under our name cannot be told from a forged one.
        self.blank_stamp = Stamp(self._name, "", ALL_FIELDS if self._name in self._verifiers else 0)

    def anticipate(self, envelope: Envelope) -> None:
        if not (client := public_ip(envelope.client)):
            return
        envelope.head_start = queries = Queries(self._resolver)
        authentication = Authentication(queries, envelope, client, self._own_names)

        def checks() -> None:
            authentication.of_client()
            self._listings(queries, client, [])

        checks()
        if queries.are_open:
            self._resolver.in_background(queries.settle(checks))

    def look_up(self, raw: bytes, mail: Mail, envelope: Envelope) -> LookedUp | Pending:
        if envelope.outgoing:
            return LookedUp()
        begun, envelope.head_start = envelope.head_start, None
        queries = begun if isinstance(begun, Queries) else Queries(self._resolver)
        client = public_ip(envelope.client)
        authors, is_one_author = author_domains(mail)
        authentication = Authentication(queries, envelope, client, self._own_names, authors)
        domains = domains_to_ask(mail, envelope, self._local_domains) if self._lists else []
        examining = partial(examine, raw, authentication.is_authors, time.time(), envelope.is_cut)
        is_large = len(raw) > MAX_ON_LOOP_BYTES
        signatures = [] if is_large else examining()

        def checks() -> tuple[Results, list[Finding]]:
            return authentication.of_message(signatures), self._listings(queries, client, domains)

        conclude = partial(self._conclude, mail, envelope, is_one_author, authentication, queries)

        async def later() -> LookedUp:
            if is_large:
                signatures.extend(await asyncio.to_thread(examining))
            return conclude(*await queries.settle(checks))

        outcome = checks()
        if is_large or queries.are_open:
            return later()
        return conclude(*outcome)

    async def probe(self) -> None:
        async def probe_list(dns_list: DnsList) -> None:
            queries = Queries(self._resolver)
            state = await queries.settle(partial(dns_list.probe, queries.ask_reserved))
            if not self._resolver.is_down:  # for then its silence says nothing of a list
                dns_list.adopt(state)

        await self._resolver.probe()
        await asyncio.gather(*map(probe_list, self._lists))

    async def watch(self) -> None:
        while self._lists:
            await self.probe()
            are_sound = all(each.state and each.state not in FAULTS for each in self._lists)
            await asyncio.sleep(PROBE_SECONDS if are_sound else SUSPENDED_PROBE_SECONDS)

    async def close(self) -> None:
        await self._resolver.close()

    def condition(self) -> Condition:
        # The window still holds a relay's mail from before it was named.
        gateways = map(str, self._arrivals.gateways() if self._arrivals else ())
        return Condition(
            self._resolver.is_down,
            {each.name: FAULTS.get(each.state, "") for each in self._lists},
            [client for client in gateways if not in_networks(client, self._relays)],
        )

    def _listings(
        self, queries: Queries, client: IpAddress | None, domains: list[tuple[str, Fact]]
    ) -> list[Finding]:
        found = []
        for each in self._lists:
            found += queries.once(
                (each, bool(domains)), each.findings, queries.ask, client, domains
            )
        return found

    def _conclude(
        self,
        mail: Mail,
        envelope: Envelope,
        is_one_author: bool,
        authentication: Authentication,
        queries: Queries,
        results: Results,
        listings: list[Finding],
    ) -> LookedUp:
        reported = self._verifiers.findings(mail, envelope)
        is_gateway = self._note_arrival(results)
        may_fail = bool(results.spf) and not (
            is_gateway or envelope.is_cut or is_verified(reported)
        )
        found = self._sender_findings.of(results, envelope, is_one_author, is_gateway, may_fail)
        findings = merged(found, reported, (*mailing_list(mail, results), *listings))
        value = results_value(self._name, results, findings, may_fail, not is_gateway)
        kept = self._verifiers.own_fields(self._name, mail, envelope)
        coverage = self._coverage(results, authentication, queries) if may_fail else Coverage.NONE
        return LookedUp(findings, Stamp(self._name, value, kept), coverage)

    def _coverage(
        self, results: Results, authentication: Authentication, queries: Queries
    ) -> Coverage:
        if queries.are_all_answered:
            are_lists_sound = not any(each.state in FAULTS for each in self._lists)
            return Coverage.ALL if are_lists_sound else Coverage.AUTHOR
        unsure = (each.domain for each in results.identifiers if not each.is_sure)
        is_open = any(map(authentication.is_authors, unsure)) or any(
            each.result == "temperror" or not (each.is_unverified or each.aligned)
            for each in results.dmarc
        )
        return Coverage.NONE if is_open else Coverage.AUTHOR

    def _note_arrival(self, results: Results) -> bool:
        """Returns whether its client is a gateway."""
        if not (self._arrivals and results.client and (spf := results.spf)):
            return False
        client = results.client.address
        if spf.result != "temperror":
            self._arrivals.add(client, _SIGNS.get(spf.result, Sign.NEITHER), spf.domain)
        is_plain = spf.result == "pass" and all(each.aligned for each in results.dmarc)
        return not is_plain and client in self._arrivals.gateways()
