"""Who sent a message: SPF, DKIM, DMARC and the client's names, run together on its queries."""

from collections.abc import Collection
from typing import NamedTuple

from milter.checks import dmarc
from milter.checks.client_names import helo_fault, reverse_dns
from milter.checks.dkim.keys import verify
from milter.checks.dkim.message import Candidate, Outcome
from milter.checks.dmarc import Dmarc, Identifier
from milter.checks.dns import Ask, is_within
from milter.checks.dns.queries import Queries
from milter.checks.spf.evaluation import check_host
from milter.config.networks import IpAddress
from milter.pipeline.envelope import Envelope
from spam_model.addressing.domains import address_host, ascii_domain, site
from spam_model.findings import Fact


class Spf(NamedTuple):
    result: str
    domain: str
    is_of_helo: bool


class ClientResults(NamedTuple):
    address: IpAddress
    spf: Spf | None
    """None if the envelope's sender is unknown."""
    iprev: str
    name: str
    helo_fault: Fact | None


class Results(NamedTuple):
    client: ClientResults | None
    """None unless it is known, and public."""
    dkim: list[Outcome]
    dmarc: list[Dmarc]
    """One for each domain in From."""

    @property
    def spf(self) -> Spf | None:
        return self.client and self.client.spf

    @property
    def identifiers(self) -> list[Identifier]:
        """DKIM's first."""
        found = [("dkim", s.domain, result) for result, s, _ in self.dkim if s]
        if spf := self.spf:
            found.append(("spf", spf.domain, spf.result))
        return [
            Identifier(method, domain, result == "pass")
            for method, domain, result in found
            if result in ("pass", "temperror")
        ]


class Authentication:
    """Of one message. Each method may be run again and again, as answers come in."""

    def __init__(
        self,
        queries: Queries,
        envelope: Envelope,
        client: IpAddress | None,
        own_names: Collection[str],
        authors: Collection[str] = (),
    ) -> None:
        self._queries = queries
        self._envelope = envelope
        self._client = client
        self._own_names = own_names
        self._authors = authors
        self._organisations = {site(author).domain for author in authors}

    def is_authors(self, domain: str) -> bool:
        """Whether it could be aligned with From."""
        is_below = any(is_within(domain, each) for each in self._organisations)  # site() is slow
        return is_below and site(domain).domain in self._organisations

    def of_client(self) -> ClientResults | None:
        client = self._client
        return self._queries.once("client", self._of_client, client) if client else None

    def of_message(self, signatures: list[Candidate | Outcome]) -> Results:
        queries = self._queries
        outcomes = [
            each
            if isinstance(each, Outcome)
            else queries.once(place, verify, self._asking_for(each.signature.domain), each)
            for place, each in enumerate(signatures)
        ]
        results = Results(self.of_client(), outcomes, [])
        identifiers = results.identifiers
        if self._client or any(self.is_authors(each.domain) for each in identifiers):
            for author in self._authors:
                results.dmarc.append(dmarc.evaluate(queries.ask_reserved, author, identifiers))
        return results

    def _of_client(self, client: IpAddress) -> ClientResults:
        queries, envelope = self._queries, self._envelope
        iprev, name = "pass", envelope.client_name  # which Postfix has confirmed
        if not name:
            iprev, name = reverse_dns(queries.ask, client)
        fault = None
        if envelope.helo and not (iprev == "pass" and envelope.helo.lower() == name.lower()):
            fault = helo_fault(queries.ask, envelope.helo, client, self._own_names)
        return ClientResults(client, queries.once("spf", self._spf, client), iprev, name, fault)

    def _spf(self, client: IpAddress) -> Spf | None:
        """A bounce has no sender, so the name in HELO stands in for it (RFC 7208, 2.4)."""
        sender, helo = self._envelope.sender, ascii_domain(self._envelope.helo)
        if not self._envelope.knows_sender or (
            self._envelope.is_from_headers and not sender + helo
        ):
            return None
        domain = address_host(sender) if sender else helo
        local = sender.rpartition("@")[0]
        result = check_host(self._asking_for(domain), client, local, domain, helo)
        return Spf(result, domain, not sender)

    def _asking_for(self, domain: str) -> Ask:
        return self._queries.ask_reserved if self.is_authors(domain) else self._queries.ask
