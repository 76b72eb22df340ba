"""A set of addresses, domains, endings and networks. A look-up costs the same at any size.

One thread may change it while another looks things up.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import ip_network

from milter.config.networks import IpAddress, Network
from spam_model.addressing.domains import domain_and_parents, unicode_domain

MAX_NETWORK_EXACTNESS = 128
_DOMAIN_EXACTNESS, _ADDRESS_EXACTNESS = 200, 1000


def is_network(name: str) -> bool:
    return "/" in name and "@" not in name


def exactness(name: str) -> int:
    """An address comes first, then the longest domain or ending, then the smallest network."""
    if "@" in name:
        return _ADDRESS_EXACTNESS
    if "/" in name:
        return int(name.rpartition("/")[2])
    return _DOMAIN_EXACTNESS + 3 * name.count(".") - name.startswith("*") + name.startswith("=")


class Spellings:
    """The names under which an address could be listed, given those that are."""

    def __init__(self) -> None:
        self._most_labels = 0
        self._has_endings = self._has_lone_domains = False
        # Punycode is slow to make, and only a label of some entry can match.
        self._in_punycode: dict[str, str] = {}

    def add(self, name: str) -> None:
        if is_network(name):
            return
        host = name.rpartition("@")[2]
        self._most_labels = max(self._most_labels, host.count(".") + 1)
        self._has_endings |= host.startswith("*")
        self._has_lone_domains |= host.startswith("=")
        if "xn--" in host:
            labels = host.removeprefix("=").split(".")
            self._in_punycode.update({unicode_domain(label): label for label in labels})

    def of(self, addresses: Iterable[str]) -> list[str]:
        names: list[str] = []
        for address in addresses if (most := self._most_labels) else ():
            local, _, host = address.rpartition("@")
            labels = [self._in_punycode.get(label, label) for label in host.rsplit(".", most)]
            domains = list(domain_and_parents(".".join(labels[-most:])))
            host = ".".join(labels)
            names += f"{local}@{host}", *domains
            if self._has_lone_domains:
                names.append(f"={host}")
            if self._has_endings:
                names += [f"*.{parent}" for parent in domains[1:]]
        return names


class Senders:
    def __init__(self) -> None:
        self._expiry: dict[str | int, float] = {}
        self._by_exactness: Counter[int] = Counter()
        self.exactnesses: tuple[int, ...] = ()
        """Those that occur, the highest first."""

    def put(self, name: str, expires: float = math.inf) -> None:
        if (key := _key(name)) not in self._expiry:
            self._count(name, 1)
        self._expiry[key] = expires

    def drop(self, name: str) -> None:
        if self._expiry and self._expiry.pop(_key(name), None) is not None:
            self._count(name, -1)

    def among(self, names: list[str], client: IpAddress | None) -> Iterator[str]:
        """The entries in force that are one of `names`, or a network of the client."""
        expiry, now = self._expiry, time.time()
        for name in names:
            if expiry.get(name, 0) > now:
                yield name
        if client:
            number, bits = int(client), client.max_prefixlen
            for length in self.exactnesses:
                if length <= bits and expiry.get(_network_key(number, bits, length), 0) > now:
                    yield str(ip_network((client, length), strict=False))

    def _count(self, name: str, step: int) -> None:
        self._by_exactness[level := exactness(name)] += step
        if self._by_exactness[level] <= 1:
            self.exactnesses = tuple(sorted(+self._by_exactness, reverse=True))


def _key(name: str) -> str | int:
    if not is_network(name):
        return name
    network: Network = ip_network(name)
    return _network_key(int(network.network_address), network.max_prefixlen, network.prefixlen)


def _network_key(number: int, bits: int, length: int) -> int:
    return number >> (bits - length) << 16 | bits << 8 | length
