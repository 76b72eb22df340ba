"""Reverse DNS and HELO."""

from ipaddress import ip_address

import pytest

from milter.checks.client_names import MAX_NAMES, helo_fault, reverse_dns
from spam_model.findings import Fact
from tests.support.zone import Zone

V4, V6 = ip_address("192.0.2.1"), ip_address("2001:db8::1")
HOSTS = {
    "mx.bank.test": ["A 192.0.2.9", "A 192.0.2.1", "AAAA 2001:db8::1"],
    "other.test": ["A 192.0.2.2"],
    "site.test": ["A 198.51.100.1"],
}


@pytest.mark.parametrize("client", [V4, V6])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["other.test", "slow.test", "mx.bank.test"], ("pass", "mx.bank.test")),
        (["other.test", "no.test"], ("fail", "other.test")),
        (["a b.slow.test"], ("fail", "a b.slow.test")),
        (["no.test"] * MAX_NAMES + ["mx.bank.test"], ("fail", "no.test")),
        (["other.test", "slow.test"], ("temperror", "")),
        ([], ("permerror", "")),
    ],
)
def test_reverse_dns(client, names, expected):
    records = HOSTS | {client.reverse_pointer: [f"PTR {name}" for name in names]}
    assert reverse_dns(Zone(records, ["slow.test"]), client) == expected


def test_a_silent_reverse_zone_is_unknown():
    assert reverse_dns(Zone(silent=["arpa"]), V4) == ("temperror", "")


@pytest.mark.parametrize(
    ("helo", "client", "fault"),
    [
        ("MX.bank.test.", V4, None),
        ("other.test", V6, None),
        ("slow.test", V4, None),
        ("[192.0.2.1]", V4, None),
        ("[IPv6:2001:DB8:0::1]", V6, None),
        ("[192.0.2.2]", V4, Fact.HELO_INVALID),
        ("[", V4, Fact.HELO_INVALID),
        ("192.0.2.1", V4, Fact.HELO_INVALID),
        ("desktop", V4, Fact.HELO_INVALID),
        ("a b.test", V4, Fact.HELO_INVALID),
        ("site.test", V4, Fact.HELO_INVALID),
        ("site.test", ip_address("198.51.100.1"), None),
        ("no.test", V4, Fact.HELO_UNKNOWN),
        ("pc.local", V4, Fact.HELO_UNKNOWN),
    ],
)
def test_helo(helo, client, fault):
    assert helo_fault(Zone(HOSTS, ["slow.test", "local"]), helo, client, {"site.test"}) is fault
