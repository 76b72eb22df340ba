"""The allow and block lists. Where both match, the more exact entry decides, and allow a tie."""

from collections.abc import Collection

from milter.checks.authors import shown_authors
from milter.config.networks import Network, parse_ip
from milter.pipeline.envelope import Envelope
from spam_model.addressing.addresses import all_addresses
from spam_model.addressing.domains import MAX_HOST_CHARACTERS, domain_and_parents, unicode_domain
from spam_model.findings import Fact, Finding, Findings, is_verified
from spam_model.reading.mail import Mail


class SenderLists:
    def __init__(self, allow: Collection[str | Network], block: Collection[str | Network]) -> None:
        self._allowed = {entry for entry in allow if isinstance(entry, str)}
        self._blocked = {entry for entry in block if isinstance(entry, str)}
        hosts = {entry.rpartition("@")[2] for entry in self._allowed | self._blocked}
        self._most_labels = max((host.count(".") + 1 for host in hosts), default=0)
        # Punycode is slow to make, and only a label of some entry can match.
        labels = {label for host in hosts if "xn--" in host for label in host.split(".")}
        self._in_punycode = {unicode_domain(label): label for label in labels}
        entries = dict.fromkeys(block, Fact.BLOCK_LIST) | dict.fromkeys(allow, Fact.ALLOW_LIST)
        self._networks = [(k, fact) for k, fact in entries.items() if not isinstance(k, str)]
        self._networks.sort(key=lambda entry: -entry[0].prefixlen)

    def match(self, mail: Mail, envelope: Envelope, findings: Findings) -> Findings:
        """The one entry that decides, if any: an address, else a domain, else a network.

        Anyone can write any address, so only a verified author is looked up in the allow list.
        """
        found = []
        if self._allowed and is_verified(findings):
            names = self._names_of(mail.author)
            found += [Finding(Fact.ALLOW_LIST, name) for name in names if name in self._allowed]
        if self._blocked:
            for address in dict.fromkeys((*shown_authors(mail), *all_addresses(envelope.sender))):
                names = self._names_of(address)
                found += [Finding(Fact.BLOCK_LIST, name) for name in names if name in self._blocked]
        if found:
            return (max(found, key=lambda finding: _exactness(finding.detail)),)
        if self._networks and (ip := parse_ip(envelope.client)):
            for network, fact in self._networks:
                if ip in network:
                    return (Finding(fact, str(network)),)
        return ()

    def _names_of(self, address: str) -> list[str]:
        """The entries that would match it."""
        local, _, host = address.rpartition("@")
        labels = host.rsplit(".", self._most_labels)
        labels = [self._in_punycode.get(label, label) for label in labels]
        domain = ".".join(labels[-self._most_labels :])
        return [f"{local}@{'.'.join(labels)}", *domain_and_parents(domain)]


def _exactness(name: str) -> int:
    return MAX_HOST_CHARACTERS if "@" in name else name.count(".")
