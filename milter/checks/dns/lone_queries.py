"""The queries that c-ares cannot make, each on a socket of its own.

It will not send a name that is no host name, and SPF macros make those, such as
`bounce+ann=example.org._spf.example.net`. And at one answer that it cannot parse it fails all its
open queries, so a forger's own domain could make the bank's DMARC record unknown. Both are rare, so
dnspython is loaded only for the first.
"""

from collections.abc import Sequence
from contextlib import suppress

import dns.asyncresolver
import dns.exception
import dns.name
import dns.nameserver
import dns.resolver

from milter.checks.dns import Answer, Kind
from milter.config.endpoints import TcpAddress


async def ask_alone(
    servers: Sequence[TcpAddress], kind: Kind, name: str, seconds: float
) -> Answer | None:
    """None if the query has failed. The answer is not to be cached."""
    with suppress(dns.exception.DNSException, OSError):
        resolver = dns.asyncresolver.Resolver(configure=not servers)
        if servers:
            resolver.nameservers = [dns.nameserver.Do53Nameserver(s.host, s.port) for s in servers]
        try:
            found = await resolver.resolve(
                dns.name.Name([*name.split("."), ""]),
                kind,
                raise_on_no_answer=False,
                lifetime=seconds,
            )
        except dns.resolver.NXDOMAIN:
            return Answer(exists=False)
        if kind == "TXT":
            return Answer(tuple(b"".join(each.strings).decode("latin-1") for each in found))
        values = (each.exchange if kind == "MX" else each for each in found)
        return Answer(tuple(str(value).lower().removesuffix(".") for value in values))
    return None
