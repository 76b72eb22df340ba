"""Networks, domains and senders, as administrators write them. Bad text raises ValueError."""

import re
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface
from typing import Any

from milter.config.values import text
from spam_model.addressing.addresses import first_mailbox
from spam_model.addressing.domains import ascii_domain, is_local

IpAddress = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network
_DOMAIN = re.compile(r"(?:[a-z0-9_-]+\.)*[a-z0-9-]*[a-z][a-z0-9-]*")


def network(value: Any) -> Network:
    try:
        # Postfix writes IPv6 networks as [2001:db8::]/32.
        found = ip_interface(text(value).replace("[", "").replace("]", ""))
    except ValueError:
        raise ValueError(f"expected a network such as 192.0.2.0/24, not {value!r}") from None
    # Postfix refuses these too: with one digit lost, 192.0.2.0/2 is a quarter of the internet.
    if int(found.ip) != int(found.network.network_address):
        raise ValueError(
            f"expected the host {found.ip} or the network {found.network}, not {value!r}"
        )
    if (mapped := getattr(found.ip, "ipv4_mapped", None)) and found.network.prefixlen >= 96:
        return IPv4Network((mapped, found.network.prefixlen - 96))  # as clients are compared
    return found.network


def domain(value: Any) -> str:
    name = ascii_domain(text(value))
    if not _DOMAIN.fullmatch(name):
        raise ValueError(f"expected a domain such as example.org, not {value!r}")
    return name


def sender(value: Any) -> str | Network:
    """An entry of an allow or block list: an address, a domain or a network."""
    local, _, host = text(value).lower().rpartition("@")
    if not local and re.fullmatch(r"[\d./]+|.*:.*", host):
        return network(host)
    with suppress(ValueError):
        if local in ("", "*"):
            return domain(host)
        if not re.search(r"[\s<*,]", local):
            return first_mailbox(f"{local}@{domain(host)}").address
    raise ValueError(f"expected ann@example.org, example.org or 192.0.2.0/24, not {value!r}")


def list_entry(value: Any) -> str | Network:
    """A `sender`, *.xyz for the domains below that ending, or =example.org for none below it."""
    written = text(value)
    if ending := re.fullmatch(r"(?:\*?@)?\*?\.([^*@]+)", written):
        return f"*.{domain(ending[1])}"
    if written.startswith("=") and "@" not in written:
        return f"={domain(written[1:])}"
    return sender(written)


def full_entry(value: Any) -> str | Network:
    """A `list_entry` that is no bare word: a heading such as "email" is also a top-level domain."""
    entry = list_entry(value)
    if isinstance(entry, str) and "." not in entry and "@" not in entry:
        raise ValueError(f"expected a whole domain, or the ending *.{entry}, not {value!r}")
    return entry


@lru_cache(maxsize=1024)
def parse_ip(written: str) -> IpAddress | None:
    """None for anything but an IP address. An IPv4 client of an IPv6 socket counts as IPv4."""
    try:
        address = ip_address(written)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(maxsize=1024)
def public_ip(written: str) -> IpAddress | None:
    """None also for an address that holds within one network only, such as loopback."""
    address = parse_ip(written) if "%" not in written else None
    if address is None or address.is_unspecified:
        return None
    return None if is_local(str(address) if address.version == 4 else f"[{address}]") else address


def in_networks(client: str, networks: tuple[Network, ...]) -> bool:
    address = parse_ip(client) if networks else None
    return address is not None and any(address in network for network in networks)
