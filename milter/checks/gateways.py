"""Finds a gateway that `trusted_relays` does not name, by the mail that it passes on.

Behind a gateway SPF fails for everyone, and so would DMARC for the bank. A forger cannot pose as
one without sending most of the site's mail.
"""

import mmap
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import IntEnum
from ipaddress import ip_address

from milter.config.networks import IpAddress, public_ip
from milter.pipeline.verdict import Cause
from spam_model.addressing.domains import address_host, site
from spam_model.findings import AUTHENTICATION, Fact, unpack_findings
from spam_model.store.history.schema import HistoryRow

WINDOW_MESSAGES = 1000
MIN_FAILURES, MIN_DOMAINS = 30, 10
"""Of each address."""
MIN_SHARE = 0.15
"""A gateway may have many addresses. Those of a network need this share, and all over half."""
STALE_SHARE = 0.02
"""The gateways are worked out again when so much of the window is new."""

_NOT_ARRIVALS = (
    Cause.OUTGOING, Cause.OUTGOING_LIMIT, Cause.EXEMPT_NETWORK, Cause.RELEASED,
    Cause.BLOCK_LIST,  # which may have been refused at RCPT, unchecked
)  # fmt: skip
_COUNT = struct.Struct("Q")
_ARRIVAL = struct.Struct("17pBI")
"""The client's address, its Sign, and a checksum of the sender's domain."""


class Sign(IntEnum):
    """What SPF has said of a message."""

    NEITHER = 0
    PASS = 1
    FAILURE = 2
    UNCHECKED = 3
    """It came before the checks were on. That stands for a failure until more pass than fail."""


class Arrivals:
    """The latest messages from public clients, in memory that the daemon's processes share.

    There is no lock: at worst, two workers count one message.
    """

    def __init__(self) -> None:
        self._ring = mmap.mmap(-1, _COUNT.size + WINDOW_MESSAGES * _ARRIVAL.size)
        self._gateways: list[IpAddress] = []
        self._as_of = 0

    def add(self, client: IpAddress, sign: Sign, domain: str) -> None:
        (count,) = _COUNT.unpack_from(self._ring)
        _COUNT.pack_into(self._ring, 0, count + 1)
        checksum = zlib.crc32(site(domain).domain.encode(errors="replace"))
        offset = _COUNT.size + count % WINDOW_MESSAGES * _ARRIVAL.size
        _ARRIVAL.pack_into(self._ring, offset, client.packed, sign, checksum)

    def recall(self, rows: Iterable[HistoryRow]) -> None:
        """Take in the history, oldest first, so that a start does not begin by tagging the bank."""
        for row in rows:
            client = public_ip(row.client)
            if client and row.cause not in _NOT_ARRIVALS:
                self.add(client, _sign_of(row), address_host(row.sender))

    def gateways(self) -> list[IpAddress]:
        (count,) = _COUNT.unpack_from(self._ring)
        total = min(count, WINDOW_MESSAGES)
        if count - self._as_of > STALE_SHARE * total:
            window = self._ring[_COUNT.size : _COUNT.size + total * _ARRIVAL.size]
            self._gateways, self._as_of = _find_gateways([*_ARRIVAL.iter_unpack(window)]), count
        return self._gateways


def _sign_of(row: HistoryRow) -> Sign:
    facts = {fact for fact, _ in unpack_findings(row.findings)}
    if facts & {Fact.SPF_FAIL, Fact.SPF_SOFTFAIL, Fact.GATEWAY}:
        return Sign.FAILURE
    if Fact.SPF_PASS in facts:
        return Sign.PASS
    return Sign.NEITHER if facts & AUTHENTICATION else Sign.UNCHECKED


def _find_gateways(arrivals: list[tuple[bytes, int, int]]) -> list[IpAddress]:
    networks: dict[bytes, Counter[bytes]] = defaultdict(Counter)
    for client, messages in Counter(client for client, _, _ in arrivals).items():
        if messages >= MIN_FAILURES and _fails_for_many([a for a in arrivals if a[0] == client]):
            networks[client[: 2 if len(client) == 4 else 4]][client] = messages  # a /16, or a /32
    large = [own for own in networks.values() if own.total() >= MIN_SHARE * len(arrivals)]
    if 2 * sum(own.total() for own in large) <= len(arrivals):
        return []
    return [ip_address(client) for own in large for client in sorted(own)]


def _fails_for_many(arrivals: list[tuple[bytes, int, int]]) -> bool:
    signs = Counter(sign for _, sign, _ in arrivals)
    domains = [domain for _, sign, domain in arrivals if sign in (Sign.FAILURE, Sign.UNCHECKED)]
    are_many = len(domains) >= MIN_FAILURES and len(set(domains)) >= MIN_DOMAINS
    return are_many and signs[Sign.PASS] <= signs[Sign.FAILURE]


def gateway_advice(clients: Iterable[str]) -> str:
    quoted = ", ".join(f'"{client}"' for client in clients)
    return (
        "most mail comes through what seems to be a gateway, so forgeries go unrecognised. "
        f"If it is yours, set trusted_relays = [{quoted}]."
    )
