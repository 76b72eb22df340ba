"""The site's own senders on other hosts, such as its shop, which may use its domains and names."""

from collections.abc import Collection

from milter.checks.authentication import Results
from milter.config.networks import Network
from milter.pipeline.envelope import Envelope
from spam_model.addressing.addresses import first_mailbox
from spam_model.addressing.domains import domain_and_parents
from spam_model.findings import Fact, Finding


class OutsideSenders:
    def __init__(self, entries: Collection[str | Network]) -> None:
        self._names = {entry for entry in entries if isinstance(entry, str)}
        self._networks = [entry for entry in entries if not isinstance(entry, str)]

    def match(self, results: Results, envelope: Envelope) -> Finding | None:
        """By the client's network, a domain that SPF or DKIM passes, or a sender that SPF does."""
        for network in self._networks if results.client else ():
            if results.client and results.client.address in network:
                return Finding(Fact.OUTSIDE_SENDER, str(network))
        for method, domain, is_sure in results.identifiers if self._names else ():
            names = list(domain_and_parents(domain))
            if method == "spf":
                names.append(first_mailbox(envelope.sender).address)
            if is_sure and (listed := self._names.intersection(names)):
                return Finding(Fact.OUTSIDE_SENDER, min(listed))
        return None
