"""Who the proxy's client is, and for whom it speaks if it is our own Postfix."""

from dataclasses import dataclass, field
from functools import lru_cache

from milter.config.networks import parse_ip
from milter.frontends.smtp.host_names import UNAVAILABLE, is_host_name
from milter.frontends.smtp.wire import from_xtext

POSTFIXS_UNKNOWN = b"unknown"
"""What Postfix calls a client that has no name, where it does not say UNAVAILABLE."""


@dataclass(slots=True)
class ClientInfo:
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
    name: bytes = UNAVAILABLE
    """Its host name, which we look up only for XCLIENT."""

    @property
    def origin(self) -> str:
        """The address of the client that the message first came from, or "" if there was none."""
        if not self.forwarded:
            return self.address
        return plain_address(self._known(b"ADDR").lower().removeprefix("ipv6:"))

    @property
    def origin_helo(self) -> str:
        helo = from_xtext(self._known(b"HELO").encode()) if self.forwarded else self.helo
        return helo.decode(errors="replace")

    @property
    def origin_name(self) -> str:
        """Its host name, if that leads back to its address. Else ""."""
        name = self.forwarded.get(b"NAME", UNAVAILABLE) if self.forwarded else self.name
        return name.decode() if is_host_name(name) and name != POSTFIXS_UNKNOWN else ""

    @property
    def queue_id(self) -> str:
        """Set if the message lies in Postfix's queue already, so that a refusal would bounce."""
        return self._known(b"IDENT").removeprefix("NOQUEUE")

    @property
    def is_local_source(self) -> bool:
        """Postfix has it from the sendmail command, or from its local_header_rewrite_clients."""
        return self._known(b"SOURCE").upper() == "LOCAL"

    def _known(self, name: bytes) -> str:
        value = self.forwarded.get(name, UNAVAILABLE)
        return "" if value.upper() == UNAVAILABLE else value.decode()


@lru_cache(maxsize=1024)
def plain_address(text: str) -> str:
    """An IP address as Postfix takes it, with no zone and no IPv4 inside IPv6. Else ""."""
    return str(parse_ip(text.partition("%")[0]) or "")
