"""The client from the Received chain, and gateways that nobody has named."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from milter.checks.gateways import MIN_DOMAINS, MIN_FAILURES, Arrivals, Sign
from milter.config.networks import network, parse_ip
from milter.pipeline.envelope import Envelope
from milter.pipeline.received import trace_back
from tests.support.senders import BANK, FORGER, facts, letter

RELAY, GATEWAY = "198.51.100.1", "192.0.2.19"
RELAYS = (network("198.51.100.0/24"),)


def hop(address, protocol="ESMTP"):
    return f"from a.test (b.test [{address}])\r\n\tby mx (Postfix) with {protocol} id 1; date"


def traced(*values, client="", top=""):
    raw = top + "".join(f"Received: {value}\r\n" for value in values) + "\r\nReceived: " + hop(BANK)
    envelope = Envelope("any", client, knows_sender=bool(client), is_from_headers=not client)
    trace_back(raw.encode(errors="replace"), envelope, RELAYS)
    return envelope


@pytest.mark.parametrize(
    ("value", "client", "helo"),
    [
        ("from a.test (unknown [192.0.2.4]) by mx (Postfix) with ESMTP", FORGER, "a.test"),
        ("from [192.0.2.1] (unknown [192.0.2.4]) by mx with SMTP", FORGER, "[192.0.2.1]"),
        ("from a (b [IPv6:2001:db8::1])\r\n\t(using TLSv1.3 (256 bits)) by mx", "2001:db8::1", "a"),
        ('from a (b [192.0.2.4]) (Client CN "[192.0.2.1]", Issuer "x") by mx', FORGER, "a"),
        ("from a (b [192.0.2.4] (may be forged)) by mx (8.15/8.15) with ESMTP", FORGER, "a"),
        (
            "from b.test ([192.0.2.4]:4711 helo=[192.0.2.1]) by mx with esmtps",
            FORGER,
            "[192.0.2.1]",
        ),
        ("from [192.0.2.4] (helo=[192.0.2.1]) by mx with esmtp (Exim 4.96)", FORGER, "[192.0.2.1]"),
        ("from [192.0.2.4] (helo=a ident=[192.0.2.1]) by mx with esmtp", FORGER, "a"),
        ("from [192.0.2.4] (ident=[192.0.2.1]) by mx with esmtp", FORGER, "[192.0.2.4]"),
        ("from a ([192.0.2.4]) by mx ([192.0.2.1])\r\n\twith ESMTP", FORGER, "a"),
        ("from [192.0.2.4] (port=1 helo=a) by mx with esmtp", FORGER, "a"),
        ("from unknown (HELO [192.0.2.1]) (192.0.2.4) by mx with SMTP", FORGER, "[192.0.2.1]"),
        ("from a.test (192.0.2.4) by mx (10.0.0.1) with Microsoft SMTP Server", FORGER, "a.test"),
        ("from a ([192.0.2.4]) by mx (postsift) with ESMTP id 1", FORGER, "a"),
        ("from pop.test [192.0.2.4] by localhost with POP3 (fetchmail-6.4)", "", ""),
        ("from pop.test (pop.test [192.0.2.4]) by localhost with IMAP", "", ""),
        (hop(FORGER, "ESMTPSA"), "", ""),
        ("by mx (Postfix, from userid 1000) id 1", "", ""),
        ("from somewhere by mx ([192.0.2.4])", "", ""),
    ],
)
def test_each_mail_servers_header_is_read(value, client, helo):
    envelope = traced(value, hop(BANK))
    assert (envelope.client, envelope.helo) == (client, helo)


@pytest.mark.parametrize(
    ("connected", "chain", "client"),
    [
        (RELAY, [hop(FORGER), hop(BANK)], FORGER),
        (RELAY, [hop(RELAY), hop("127.0.0.1"), hop(FORGER), hop(RELAY), hop(BANK)], FORGER),
        (RELAY, [hop("10.0.0.1"), hop(BANK)], "10.0.0.1"),
        (RELAY, [], ""),
        (FORGER, [hop(RELAY), hop(BANK)], FORGER),
        ("127.0.0.1", [hop(BANK)], "127.0.0.1"),
        ("", [hop("127.0.0.1", "LMTP"), hop(RELAY), hop(FORGER)], FORGER),
        ("", [hop("127.0.0.1"), hop(BANK)], "127.0.0.1"),
    ],
)
def test_the_chain_is_believed_only_through_our_relays(connected, chain, client):
    assert traced(*chain, client=connected).client == client


def test_spamd_takes_the_sender_from_the_headers():
    exim = f"{hop(BANK)} (envelope-from <b@bank.test>)"
    assert traced(exim, top="\ufeffReturn-Path: <a@bank.test>\r\n").sender == "a@bank.test"
    assert traced(exim).sender == "b@bank.test"
    assert traced(hop(BANK), top="Return-Path: <>\r\n").knows_sender
    assert traced(exim.replace("<b", '<"a>b"')).sender == '"a>b"@bank.test'
    assert not traced(hop(FORGER), exim).knows_sender


@pytest.mark.parametrize(("host", "is_undone"), [("in.fwd.test", True), ("gateway.test", False)])
def test_a_relays_own_rewriting_of_the_sender_is_undone(host, is_undone):
    envelope = Envelope("milter", RELAY, rewritten := "SRS0=Ab1=7X=bank.test=a=b@srs.fwd.test")
    trace_back(f"Received: {hop(BANK).replace('mx', host)}\r\n".encode(), envelope, RELAYS)
    assert envelope.sender == ("a=b@bank.test" if is_undone else rewritten)


HELO_PIECES = [f"[{BANK}]", " ", "\xa0", "(", ")", "x" * 1000, " by mx with POP3", "helo=", "é"]


@given(
    st.text("from by with helo=()[]:. 192.0\r\n\t\0é", max_size=80),
    st.lists(st.sampled_from(HELO_PIECES), max_size=6).map("".join),
)
@example("", f"[{BANK}]\xa0x")
@example("", f"[{BANK}]" + "x" * 1978)
@example("", f"x (x [{BANK}])")
def test_nothing_that_the_client_writes_changes_who_it_is(below, helo):
    top = f"from {helo or '?'} (unknown [{FORGER}])\r\n\tby mx (Postfix) with ESMTP id 1"
    assert traced(top, below, client=RELAY).client == FORGER
    assert parse_ip(found := traced(below).client) or not found


def test_mail_is_checked_as_that_of_the_client_before_the_relay(site):
    judge = site(f'trusted_relays = ["{RELAY}"]').judge
    assert "DMARC_PASS" in facts(judge(letter(more=f"Received: {hop(BANK)}\n"), RELAY))
    assert judge(letter(more=f"Received: {hop(FORGER)}\n"), RELAY).cause == "forged"


def arrived(*groups):
    """Each group is a client, its messages, their domains, and what SPF said if it did not fail."""
    arrivals = Arrivals()
    for client, messages, domains, *sign in groups:
        for number in range(messages):
            domain = f"mail{number}.domain{number % domains}.test"
            arrivals.add(parse_ip(client), *sign or [Sign.FAILURE], domain)
    return arrivals


POOL = [f"203.0.{number}.1" for number in range(12)]


@pytest.mark.parametrize(
    ("groups", "gateways"),
    [
        ([(GATEWAY, MIN_FAILURES, MIN_DOMAINS)], [GATEWAY]),
        ([("2001:db8::1", 60, 20), (BANK, 50, 1, Sign.PASS)], ["2001:db8::1"]),
        ([(GATEWAY, MIN_FAILURES - 1, 20)], []),
        ([(GATEWAY, 500, MIN_DOMAINS - 1)], []),
        ([(GATEWAY, 300, 50), (BANK, 300, 1, Sign.NEITHER)], []),
        ([(GATEWAY, 40, 40), (GATEWAY, 200, 50, Sign.NEITHER)], [GATEWAY]),
        ([(GATEWAY, 40, 40), (GATEWAY, 200, 50, Sign.PASS)], []),
        ([(GATEWAY, 500, 50), (POOL[0], 40, 40), (FORGER, 40, 2)], [GATEWAY]),
        ([(RELAY, 200, 50), (GATEWAY, 200, 50), (BANK, 200, 1, Sign.PASS)], [RELAY, GATEWAY]),
        ([(client, 30, 30) for client in POOL], POOL),
        ([(f"203.0.113.{number}", 10, 10) for number in range(50)], []),
        ([(GATEWAY, 1000, 50), (BANK, 600, 1, Sign.PASS)], []),
        ([(GATEWAY, 500, 50, Sign.UNCHECKED)], [GATEWAY]),
        ([(GATEWAY, 500, 50, Sign.UNCHECKED), (GATEWAY, 1, 1, Sign.PASS)], []),
    ],
)
def test_a_gateway_brings_most_mail_from_many_domains(groups, gateways):
    assert list(map(str, arrived(*groups).gateways())) == gateways


def test_mail_from_our_own_network_hides_no_gateway_and_a_named_one_is_not_reported(site):
    arrivals = arrived((GATEWAY, 40, 20))
    running = site(arrivals=arrivals)
    for _ in range(50):
        running.judge(letter(), "10.0.0.5")
    assert running.checks.lookups.condition().gateways == [GATEWAY]
    named = site(f'trusted_relays = ["{GATEWAY}"]', arrivals=arrivals)
    assert named.checks.lookups.condition().gateways == []


def test_a_gateways_failures_are_unknown_and_no_others(site):
    judge = site(arrivals=arrived((GATEWAY, 100, 20))).judge
    through = judge(letter(), GATEWAY)
    assert (through.action, facts(through)) == ("accept", {"AUTH_NONE", "GATEWAY"})
    assert "fail" not in through.stamp.value
    assert judge(letter(), FORGER).cause == "forged"
