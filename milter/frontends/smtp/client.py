"""Who the client is, and the three ways of telling Postfix: PROXY protocol, XCLIENT, XFORWARD.

Postfix's XCLIENT_README and XFORWARD_README define the last two.
"""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from milter.addresses import parse_ip
from milter.frontends.smtp.wire import xtext

DECIDING_IDENTITIES = ("proxy", "xclient")
"""Postfix decides on relaying by these. XFORWARD changes only its log."""
XFORWARD_NAMES = b"NAME ADDR PORT PROTO HELO IDENT SOURCE"
MAX_NAME_BYTES = 255
UNAVAILABLE = b"[UNAVAILABLE]"
TEMPORARILY_UNAVAILABLE = b"[TEMPUNAVAIL]"

_ATTRIBUTE = re.compile(rb"(%b)=([!-~]+)" % XFORWARD_NAMES.replace(b" ", b"|"), re.IGNORECASE)
_HOST_NAME = re.compile(r"(?:[\w-]+\.)*[\w-]*[a-zA-Z][\w-]*", re.ASCII)


@dataclass(slots=True)
class Client:
    """The host that speaks SMTP to us, seen through any load balancer."""

    address: str = ""
    port: int = 0
    server_address: str = ""
    server_port: int = 0
    helo: bytes = b""
    extended: bool = False
    """It said EHLO."""
    forwarded: dict[bytes, bytes] = field(default_factory=dict)
    """If it is our own Postfix: what XFORWARD said of the next message's client, as xtext."""

    @property
    def origin(self) -> str:
        """The address of the client that the message first came from, or "" if there was none."""
        if not self.forwarded:
            return self.address
        return plain_address(self._known(b"ADDR").lower().removeprefix("ipv6:"))

    @property
    def queue_id(self) -> str:
        """Set if the message lies in Postfix's queue already, so that a refusal would bounce."""
        return self._known(b"IDENT").removeprefix("NOQUEUE")

    @property
    def submitted_locally(self) -> bool:
        return self._known(b"SOURCE").upper() == "LOCAL" and not self.origin

    def _known(self, name: bytes) -> str:
        value = self.forwarded.get(name, UNAVAILABLE)
        return "" if value.upper() == UNAVAILABLE else value.decode()


@lru_cache(maxsize=1024)
def plain_address(text: str) -> str:
    """An IP address as Postfix takes it, with no zone and no IPv4 inside IPv6. Else ""."""
    return str(parse_ip(text.partition("%")[0]) or "")


def parse_xforward(argument: bytes) -> dict[bytes, bytes] | None:
    found = {}
    for word in argument.split():
        if not (match := _ATTRIBUTE.fullmatch(word)):
            return None
        found[match[1].upper()] = match[2]
    return found or None


def proxy_header(client: Client) -> bytes:
    family = 6 if ":" in client.address else 4
    ends = f"{client.address} {client.server_address} {client.port} {client.server_port}"
    return f"PROXY TCP{family} {ends}\r\n".encode()


def xforward_command(client: Client, offered: Sequence[bytes]) -> bytes:
    attributes = client.forwarded or {
        **_socket_attributes(client),
        b"HELO": xtext(client.helo[:MAX_NAME_BYTES]),
        b"PROTO": b"ESMTP" if client.extended else b"SMTP",
        b"SOURCE": b"REMOTE",
    }
    return _command(b"XFORWARD", {k: v for k, v in attributes.items() if k in offered})


def xclient_command(client: Client, offered: Sequence[bytes]) -> bytes:
    """This waits for DNS. Postfix looks up no names after XCLIENT, but its checks need them."""
    name, reverse_name = _host_names(client.address)
    attributes = {**_socket_attributes(client), b"NAME": name, b"REVERSE_NAME": reverse_name}
    # Without these two Postfix would keep our own, so it must refuse rather than miss them.
    wanted = [b"ADDR", b"NAME", *offered]
    return _command(b"XCLIENT", {k: v for k, v in attributes.items() if k in wanted})


def _socket_attributes(client: Client) -> dict[bytes, bytes]:
    prefix = b"IPV6:" if ":" in client.address else b""
    return {b"ADDR": prefix + client.address.encode(), b"PORT": b"%d" % client.port}


def _command(verb: bytes, attributes: dict[bytes, bytes]) -> bytes:
    return b" ".join([verb, *map(b"=".join, attributes.items())])


def _host_names(address: str) -> tuple[bytes, bytes]:
    """The name of `address` if that name leads back to it, and its name whether or not."""
    reverse_name = None
    try:
        name = socket.getnameinfo((address, 0), socket.NI_NAMEREQD)[0]
        if not _HOST_NAME.fullmatch(name):
            return UNAVAILABLE, UNAVAILABLE
        reverse_name = name.encode()
        confirmed = any(found[4][0] == address for found in socket.getaddrinfo(reverse_name, 0))
    except socket.gaierror as error:
        unknown = TEMPORARILY_UNAVAILABLE if error.errno == socket.EAI_AGAIN else UNAVAILABLE
        return unknown, reverse_name or unknown
    return reverse_name if confirmed else UNAVAILABLE, reverse_name
