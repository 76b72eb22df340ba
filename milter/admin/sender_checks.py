"""What `postsift doctor` says of the sender checks: the resolver, the DNS lists, any gateway."""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from milter.admin.diagnosis import Diagnosis, Level
from milter.checks import site_checks
from milter.checks.gateways import MIN_DOMAINS, WINDOW_MESSAGES, gateway_advice
from milter.config.dns import described_resolvers, resolvers
from milter.config.networks import in_networks, network, parse_ip, public_ip
from milter.config.settings import Settings
from milter.config.stores import BRIEF_WAIT_SECONDS, site_store
from milter.config.values import or_off
from milter.pipeline.checking import Lookups
from milter.pipeline.condition import Condition
from milter.pipeline.verdict import Cause
from spam_model.addressing.domains import address_host
from spam_model.errors import PostsiftError

LISTS_ADVICE = (
    'dns_lists = "recommended" catches more spam. It tells Spamhaus each client and domain, and '
    "is free only on their terms: see docs/dns-lists.md."
)
RESOLV_CONF = Path("/etc/resolv.conf")
SYSTEMD_RESOLV_CONF = Path("/run/systemd/resolve/resolv.conf")
"""It names the resolvers behind systemd-resolved."""
SYSTEMD_STUB = "127.0.0.53"
_PUBLIC_RESOLVERS = {
    "Google": "8.8.8.8 8.8.4.4 2001:4860:4860::/48",
    "Cloudflare": "1.1.1.0/24 1.0.0.0/24 2606:4700:4700::/48",
    "Quad9": "9.9.9.0/24 149.112.112.0/24 2620:fe::/48",
    "OpenDNS": "208.67.222.0/24 208.67.220.0/24 2620:119:35::/48 2620:119:53::/48",
    "AdGuard": "94.140.14.0/23",
    "Level 3": "4.2.2.0/29",
}


def examine(settings: Settings, daemons: list[dict[str, Any]]) -> Iterator[Diagnosis]:
    if daemons and "dns" in daemons[0]:  # which a flag may have set
        settings = replace(settings, dns=or_off(resolvers)(daemons[0]["dns"]))
    if settings.dns is None:
        yield Diagnosis(Level.OK, "dns", "off, so postsift checks no SPF, DKIM or DMARC")
        return
    if not (daemons or settings.dns or settings.dns_lists):
        yield from examine_lists(settings, Condition())
        return  # only a running daemon can tell whether a flag names another resolver
    condition = asyncio.run(_probed(site_checks(settings).lookups))
    resolver = described_resolvers(settings.dns)
    if condition.resolver_down:
        text = (
            f"the resolver ({resolver}) does not answer, so senders go unchecked. Start one such "
            'as unbound, name another in dns, or set dns = "off".'
        )
        yield Diagnosis(Level.WARNING, "dns", text)
    else:
        yield Diagnosis(Level.OK, "dns", f"the resolver ({resolver}) answers")
    yield from examine_lists(settings, condition)
    gateways = [client for daemon in daemons for client in daemon.get("gateways", ())]
    if gateways := gateways or _private_gateways(settings):
        yield Diagnosis(Level.WARNING, "gateway", gateway_advice(dict.fromkeys(gateways)))


def _private_gateways(settings: Settings) -> list[str]:
    """The daemon need not watch for these, since mail from a private network never fails."""
    try:
        rows = site_store(settings, BRIEF_WAIT_SECONDS).history.find(
            WINDOW_MESSAGES, warn=lambda _: None
        )
    except PostsiftError:
        return []
    inbound = [row for row in rows if row.cause not in (Cause.OUTGOING, Cause.EXEMPT_NETWORK)]
    for client, messages in Counter(row.client for row in inbound).most_common(1):
        address = parse_ip(client)
        is_private = address and not (address.is_loopback or public_ip(client))
        domains = {address_host(row.sender) for row in inbound if row.client == client}
        if is_private and 2 * messages > len(inbound) and len(domains) >= MIN_DOMAINS:
            return [] if in_networks(client, settings.trusted_relays) else [client]
    return []


async def _probed(lookups: Lookups) -> Condition:
    logging.disable(logging.WARNING)  # the diagnoses say it
    try:
        await lookups.probe()
    finally:
        await lookups.close()
        logging.disable(logging.NOTSET)
    return lookups.condition()


def examine_lists(settings: Settings, condition: Condition) -> Iterator[Diagnosis]:
    if not settings.dns_lists:
        yield Diagnosis(Level.OK, "dns lists", f"off. {LISTS_ADVICE}")
    if public := _public_resolver([server.host for server in settings.dns or ()]):
        needs_own = any("*" not in zone.name for zone in settings.dns_lists)
        text = (
            f"{public} is a public resolver, which DNS lists refuse unless the zone has a key. "
            "For those, run your own, such as unbound with no forwarder, and name it in dns."
        )
        yield Diagnosis(Level.WARNING if needs_own else Level.OK, "dns lists", text)
    for zone, fault in () if condition.resolver_down else condition.dns_lists.items():
        if fault:
            yield Diagnosis(Level.WARNING, "dns lists", f"{zone} is suspended, since {fault}")
        else:
            yield Diagnosis(Level.OK, "dns lists", f"{zone} passes its test points")


def _public_resolver(hosts: list[str]) -> str:
    hosts = hosts or _name_servers(RESOLV_CONF)
    if SYSTEMD_STUB in hosts:
        hosts += _name_servers(SYSTEMD_RESOLV_CONF)
    for owner, networks in _PUBLIC_RESOLVERS.items():
        for host in hosts:
            if in_networks(host, tuple(map(network, networks.split()))):
                return f"{host} ({owner})"
    return ""


def _name_servers(path: Path) -> list[str]:
    with suppress(OSError):
        found = re.findall(r"(?m)^nameserver\s+(\S+)", path.read_text(errors="replace"))
        return list(filter(parse_ip, found))
    return []
