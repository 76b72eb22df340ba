"""Finds a gateway that `trusted_relays` does not name, by the mail that it passes on.

Behind a gateway SPF fails for everyone, and so would DMARC for the bank. A forger cannot pose as
one without sending most of the site's mail.
"""

import mmap
import zlib
from collections.abc import Iterable
from ipaddress import IPv6Address

import numpy as np

from milter.config.networks import IpAddress, Network, public_ip
from milter.pipeline.verdict import Cause
from spam_model.addressing.domains import address_host, site
from spam_model.findings import AUTHENTICATION, Fact, unpack_findings
from spam_model.store.history.schema import HistoryRow

WINDOW_MESSAGES = 1000
MIN_FAILURES, MIN_DOMAINS = 30, 10
MIN_SHARE = 0.15
"""A gateway may have several addresses. Each needs this share, and all together over half."""

_SIGNS = {Fact.SPF_FAIL, Fact.SPF_SOFTFAIL, Fact.GATEWAY}
_IPV4_IN_IPV6 = 0xFFFF << 32


class Arrivals:
    """The latest inbound messages, in memory that the daemon's processes share.

    There is no lock: at worst, two workers count one message.
    """

    def __init__(self) -> None:
        cells = np.frombuffer(mmap.mmap(-1, 8 + 3 * 8 * WINDOW_MESSAGES), np.uint64)
        self._count = cells[:1]
        self._high, self._low, self._domains = cells[1:].reshape(3, WINDOW_MESSAGES)
        """The halves of the client's address, and the sender. Zeros unless SPF failed."""

    def add(self, failing_client: IpAddress | None, domain: str = "") -> None:
        count = int(self._count[0])
        self._count[0], slot = count + 1, count % WINDOW_MESSAGES
        number = self._domains[slot] = 0
        if failing_client:
            number = int(failing_client) | (_IPV4_IN_IPV6 if failing_client.version == 4 else 0)
            self._domains[slot] = zlib.crc32(site(domain).domain.encode(errors="replace")) + 1
        self._high[slot], self._low[slot] = divmod(number, 1 << 64)

    def recall(self, rows: Iterable[HistoryRow]) -> None:
        """Take in the history, oldest first, so that a start does not begin by tagging the bank.

        Mail whose sender was not checked counts as failing: most of that from one client, in the
        names of many domains, is sign enough.
        """
        for row in rows:
            if row.cause not in (Cause.OUTGOING, Cause.EXEMPT_NETWORK):
                facts = {fact for fact, _ in unpack_findings(row.findings)}
                fails = bool(facts & _SIGNS) or not facts & AUTHENTICATION
                self.add(public_ip(row.client) if fails else None, address_host(row.sender))

    def gateways(self, relays: tuple[Network, ...]) -> list[IpAddress]:
        """Other than those among the `relays`, whose mail from before they were named is here."""
        total = min(int(self._count[0]), WINDOW_MESSAGES)
        if 2 * np.count_nonzero(self._domains) <= total:
            return []  # as at nearly every site
        clients = self._high ^ self._low
        keys, slots, counts = np.unique(clients, return_index=True, return_counts=True)
        found, failures = [], 0
        for place in np.flatnonzero((keys != 0) & (counts >= max(MIN_FAILURES, MIN_SHARE * total))):
            slot = slots[place]
            address = IPv6Address(int(self._high[slot]) << 64 | int(self._low[slot]))
            client = address.ipv4_mapped or address
            if len(set(self._domains[clients == keys[place]].tolist())) >= MIN_DOMAINS:
                failures += counts[place]
                if not any(client in network for network in relays):
                    found.append(client)
        return found if 2 * failures > total else []


def gateway_advice(client: str) -> str:
    return (
        f"most mail comes from {client} and fails SPF, so it is taken for a gateway, and forged "
        f'mail is not recognised. If it is yours, set trusted_relays = ["{client}"].'
    )
