"""The allow and block lists. Where both match, the more exact entry decides, and allow a tie."""

from collections.abc import Collection, Iterator

from milter.addresses import Network, parse_ip
from milter.values import ascii_domain
from milter.verdict import Cause

MAX_DOMAIN_CHARS = 255


def domain_and_parents(address: str) -> Iterator[str]:
    """For ann@a.example.org: a.example.org, example.org, org."""
    _, at, host = address.rpartition("@")
    name = ascii_domain(host[-MAX_DOMAIN_CHARS:]) if at else ""
    while name:
        yield name
        name = name.partition(".")[2]


class SenderLists:
    def __init__(self, allow: Collection[str | Network], block: Collection[str | Network]) -> None:
        self._allowed, self._blocked = set(allow), set(block)
        entries = dict.fromkeys(block, Cause.BLOCK_LIST) | dict.fromkeys(allow, Cause.ALLOW_LIST)
        self._networks = [(k, cause) for k, cause in entries.items() if not isinstance(k, str)]
        self._networks.sort(key=lambda entry: -entry[0].prefixlen)

    def match(
        self, author: str, verified: bool, sender: str, client: str
    ) -> tuple[Cause, str] | None:
        """The list and the entry that decide: an address, else a domain, else a network.

        Anyone can write any address, so only a `verified` author is looked up in the allow list.
        """
        if not self._allowed and not self._blocked:
            return None
        names = _names_of(author)
        found = [(Cause.ALLOW_LIST, n) for n in names if verified and n in self._allowed]
        found += [(Cause.BLOCK_LIST, n) for n in names + _names_of(sender) if n in self._blocked]
        if found:
            return max(found, key=lambda entry: _exactness(entry[1]))
        if self._networks and (ip := parse_ip(client)):
            return next(((cause, str(n)) for n, cause in self._networks if ip in n), None)
        return None


def _exactness(name: str) -> int:
    return MAX_DOMAIN_CHARS if "@" in name else name.count(".")


def _names_of(address: str) -> list[str]:
    domains = list(domain_and_parents(address))
    return [f"{address.rpartition('@')[0].lower()}@{domains[0]}", *domains] if domains else []
