"""Socket addresses and networks, as administrators write them. Bad text raises ValueError."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from pathlib import Path

Network = IPv4Network | IPv6Network
LOOPBACK_HOST = "127.0.0.1"
MAX_PORT = 65535
_HOST = re.compile(r"\[?(?:[\w-]{1,63}(?:\.|(?![\w-])))*\]?|\[[\w:.%-]+\]", re.ASCII)


@dataclass(frozen=True, slots=True)
class TcpAddress:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        address = parse_ip(self.host)
        return address.is_loopback if address else self.host == "localhost"


Address = TcpAddress | Path
"""A path is a Unix socket."""


def parse_tcp_address(text: str) -> TcpAddress:
    """Read HOST:PORT or [IPV6]:PORT. A bare port is on loopback."""
    host, _, port = text.removeprefix("inet:").rpartition(":")
    if not port.isdecimal() or not 0 < int(port) <= MAX_PORT or not _HOST.fullmatch(host):
        raise ValueError(f"expected HOST:PORT, such as 127.0.0.1:10025 or [::1]:25, not {text!r}")
    return TcpAddress(host.strip("[]").lower() or LOOPBACK_HOST, int(port))


def parse_address(text: str) -> Address:
    """Read a TCP address or a socket's path, with or without Postfix's `inet:` or `unix:`."""
    path = re.sub(r"^(?:unix|local):", "", text)
    if path and "://" not in text and (path != text or re.search(r"/|\.sock(?:et)?$", text)):
        return Path(path)
    return parse_tcp_address(text)


def parse_ip(text: str) -> IPv4Address | IPv6Address | None:
    """None for anything but an IP address. An IPv4 client of an IPv6 socket counts as IPv4."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def in_networks(client: str, networks: tuple[Network, ...]) -> bool:
    address = parse_ip(client) if networks else None
    return address is not None and any(address in network for network in networks)
