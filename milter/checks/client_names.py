"""The client's two names: the one that its address has in DNS, and the one that it gave in HELO."""

from collections.abc import Collection
from socket import AF_INET, AF_INET6, inet_pton

from milter.checks.dns import Ask, Kind, Records, Unanswered, is_plain_name
from milter.config.networks import IpAddress, parse_ip
from spam_model.addressing.domains import ascii_domain, is_local
from spam_model.findings import Fact

MAX_NAMES = 10
"""Of one address, or of one domain's mail servers. RFC 7208, 4.6.4."""


def address_kind(client: IpAddress) -> Kind:
    return "A" if client.version == 4 else "AAAA"


def address_number(written: str) -> int:
    """Several times as fast as `ipaddress`. Raises OSError."""
    return int.from_bytes(inet_pton(AF_INET6 if ":" in written else AF_INET, written))


def addresses_in(records: Records) -> list[int]:
    """In rising order."""
    return sorted(map(address_number, records))


def leads_to(ask: Ask, name: str, client: IpAddress) -> bool:
    if not is_plain_name(name):
        return False
    return int(client) in ask(address_kind(client), name).parsed(addresses_in)


def reverse_dns(ask: Ask, client: IpAddress) -> tuple[str, str]:
    """The result of iprev (RFC 8601, 2.7.3 and 3), and the name that it rests on.

    pass: a name leads back to the address. fail: none does. permerror: the address has no name.
    """
    try:
        names = ask("PTR", client.reverse_pointer).records[:MAX_NAMES]
    except Unanswered:
        return "temperror", ""
    outcome = ("fail", names[0]) if names else ("permerror", "")
    for name in names:
        try:
            if leads_to(ask, name, client):
                return "pass", name
        except Unanswered:
            outcome = "temperror", ""
    return outcome


def helo_fault(ask: Ask, helo: str, client: IpAddress, own_names: Collection[str]) -> Fact | None:
    """RFC 5321, 4.1.4 asks for a full host name, or else the client's address in brackets."""
    if helo.startswith("["):
        literal = parse_ip(helo.strip("[]").lower().removeprefix("ipv6:"))
        return None if literal == client else Fact.HELO_INVALID
    name = ascii_domain(helo)
    if "." not in name or not is_plain_name(name) or name.rpartition(".")[2].isdigit():
        return Fact.HELO_INVALID
    try:
        if name in own_names:
            return None if leads_to(ask, name, client) else Fact.HELO_INVALID
        exists = not is_local(name) and ask(address_kind(client), name).exists
    except Unanswered:
        return None
    return None if exists else Fact.HELO_UNKNOWN
