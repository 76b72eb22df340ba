"""Mail that passes SPF, DKIM and DMARC, and the DNS records that make it so."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

import click

from spam_model.addressing.domains import address_host
from spam_model.findings import Fact
from spam_model.reading import read_unopened
from spam_model.store.folder import Store
from tests.support.daemon import Daemon
from tests.support.sender_scenarios import Arrival
from tests.support.signing import key_pair, signed
from tests.support.unbound import txt

LIST_ZONES = ("zen.spamhaus.org", "dbl.spamhaus.org")
TEST_POINTS = {
    "2.0.0.127.zen.spamhaus.org": ["A 127.0.0.2"],
    "test.dbl.spamhaus.org": ["A 127.0.1.2"],
}
FIRST_CLIENT = ip_address("198.18.0.1")
MAILING_SERVICE = "mailer.example.net"

_SIGNATURE = re.compile(rb"^DKIM-Signature:.*\n(?:[ \t].*\n)*", re.I | re.M)

Records = dict[str, list[str]]


def sender_records(domain: str, number: int, client: IPv4Address | IPv6Address) -> Records:
    """Shared with no sender of another number. The client is in the last include."""
    includes = [f"_spf.{service}{number}.test" for service in ("office", "desk", "mailer")]
    networks = " ".join(f"ip4:198.51.{n}.0/24 ip6:2001:db8:{n + 1}::/48" for n in range(6))
    terms = " ".join(f"include:{name}" for name in includes)
    return {
        domain: [txt(f"v=spf1 ip4:192.0.2.7 {terms} -all"), txt("site-verification=4f1a2b")],
        **{name: [txt(f"v=spf1 {networks} ~all")] for name in includes},
        includes[-1]: [txt(f"v=spf1 {networks} ip4:{client} ~all")],
        f"_dmarc.{domain}": [txt(f"v=DMARC1; p=reject; rua=mailto:reports@{domain}")],
        f"rsa._domainkey.{domain}": [txt(key_pair("rsa")[1])],
        f"mail.{domain}": [f"A {client}"],
        client.reverse_pointer: [f"PTR mail.{domain}."],
    }


def signed_anew(mail: Iterable[bytes]) -> tuple[list[Arrival], Records]:
    """Real mail, signed by its From domain, and by a mailing service if it had two signatures."""
    records = TEST_POINTS | {f"rsa._domainkey.{MAILING_SERVICE}": [txt(key_pair("rsa")[1])]}
    numbers: dict[str, int] = {}
    arrivals = []
    for raw in mail:
        domain = address_host(read_unopened(raw).author)
        number = numbers.setdefault(domain, len(numbers))
        records |= sender_records(domain, number, client := FIRST_CLIENT + number)
        raw, signatures = _SIGNATURE.subn(b"", b"\r\n".join(raw.splitlines()) + b"\r\n")
        for signer in (domain, MAILING_SERVICE)[: max(1, signatures)]:
            raw = signed(raw, signer)
        arrivals.append(Arrival(raw, f"bounces@{domain}", f"mail.{domain}", str(client)))
    return arrivals, records


def ensure_verified(daemon: Daemon) -> None:
    """Or else it would have been fast for the wrong reason."""
    rows = Store(daemon.state).history.find(daemon.log().count("action="))
    facts = Fact.SPF_PASS, Fact.DKIM_PASS, Fact.DMARC_PASS
    if not (rows and all(fact in row.findings for row in rows for fact in facts)):
        raise click.ClickException("a message was not verified")
    if "suspended" in daemon.log():
        raise click.ClickException("a DNS list was not in use")
