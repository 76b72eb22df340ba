"""Socket addresses, as administrators write them. Bad text raises ValueError."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from milter.config.networks import domain, parse_ip
from milter.config.values import path, text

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


def parse_tcp_address(written: str) -> TcpAddress:
    """Read HOST:PORT or [IPV6]:PORT. A bare port is on loopback."""
    host, _, port = written.removeprefix("inet:").rpartition(":")
    if not port.isdecimal() or not 0 < int(port) <= MAX_PORT or not _HOST.fullmatch(host):
        raise ValueError(
            f"expected HOST:PORT, such as 127.0.0.1:10025 or [::1]:25, not {written!r}"
        )
    return TcpAddress(host.strip("[]").lower() or LOOPBACK_HOST, int(port))


def parse_address(written: str) -> Address:
    """Read a TCP address or a socket's path, with or without Postfix's `inet:` or `unix:`."""
    file = re.sub(r"^(?:unix|local):", "", written)
    is_file = file != written or re.search(r"/|\.sock(?:et)?$", written)
    return Path(file) if file and is_file and "://" not in written else parse_tcp_address(written)


def tcp_address(value: Any) -> TcpAddress:
    return parse_tcp_address(_text_or_port(value))


def host(value: Any) -> str:
    """A name or an IP address, with no port."""
    written = text(value).strip("[]")
    try:
        return str(parse_ip(written) or domain(written))
    except ValueError:
        raise ValueError(
            f"expected a host's name with no scheme or port, as in mail.example.org, not {value!r}"
        ) from None


def address(value: Any) -> Address:
    found = parse_address(_text_or_port(value))
    return path(str(found)) if isinstance(found, Path) else found


def _text_or_port(value: Any) -> str:
    return str(value) if isinstance(value, int) else text(value)
