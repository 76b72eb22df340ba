"""The site's own senders on other hosts, such as its shop, which may use its domains and names."""

import re
from collections.abc import Collection

from milter.checks.authentication import Results
from milter.config.networks import Network
from milter.pipeline.envelope import Envelope
from spam_model.addressing.addresses import first_mailbox
from spam_model.addressing.domains import domain_and_parents


class OutsideSenders:
    def __init__(self, entries: Collection[str | Network]) -> None:
        self._names = {entry for entry in entries if isinstance(entry, str)}
        self._networks = [entry for entry in entries if not isinstance(entry, str)]

    def match(self, results: Results, envelope: Envelope) -> tuple[str, bool]:
        """The entry or "", and whether it is sure. It is not if that sender's DNS did not answer.

        It is the client's network, a domain that SPF or DKIM passes, or a sender that SPF does.
        """
        for network in self._networks:
            if results.client and results.client.address in network:
                return str(network), True
        identifiers = results.identifiers if self._names else []
        for method, domain, is_sure in sorted(identifiers, key=lambda each: not each.is_sure):
            names = list(domain_and_parents(domain))
            if method == "spf":
                names += _with_stems(first_mailbox(envelope.sender).address)
            if listed := self._names.intersection(names):
                return min(listed), is_sure
        return "", False


def _with_stems(address: str) -> list[str]:
    """A mailing service adds each recipient to its customer's address: bounces-4711-ann@."""
    local, _, host = address.rpartition("@")
    return [f"{local[: end.start()]}@{host}" for end in re.finditer(r"[-+=]|$", local)]
