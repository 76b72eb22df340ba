"""A bank that publishes p=reject, and four ways in which mail in its name arrives."""

import re
from ipaddress import ip_address
from typing import NamedTuple

from tests.support.signing import key_records, signed
from tests.support.unbound import txt

HOSTS = {
    "mail.bank.test": "203.0.113.9",
    "mail.college.test": "203.0.113.20",
    "mail.club.test": "203.0.113.30",
    "mail.forger.test": "203.0.113.66",
}
LETTER = (
    b"From: Ann <ann@bank.test>\r\nTo: bob@example.test\r\nSubject: Minutes of Tuesday\r\n"
    b"Date: Tue, 3 Mar 2026 10:00:00 +0000\r\nMessage-ID: <1@bank.test>\r\n\r\n"
    b"Hi Bob,\r\n\r\nI have put the minutes in the usual folder. See you on Friday.\r\n\r\nAnn\r\n"
)


class Arrival(NamedTuple):
    message: bytes
    sender: str = "ann@bank.test"
    helo: str = "mail.bank.test"
    address: str = ""
    """Of a client that is not in HOSTS."""

    @property
    def client(self):
        return self.address or HOSTS[self.helo]


def records():
    """For `Unbound`. Each domain sends from its one host."""
    found = key_records("bank.test", "club.test", "forger.test")
    found["_dmarc.bank.test"] = [txt("v=DMARC1; p=reject")]
    for host, address in HOSTS.items():
        found[host] = [f"A {address}"]
        found[ip_address(address).reverse_pointer] = [f"PTR {host}."]
        found[host.removeprefix("mail.")] = [txt(f"v=spf1 ip4:{address} -all")]
    return found


def four_ways():
    true = signed(LETTER, "bank.test")
    altered = true.replace(b"Subject: ", b"Subject: [club] ") + b"-- \r\nThe club's list\r\n"
    listed = signed(b"List-Id: <talk.club.test>\r\n" + altered, "club.test")
    return {
        "true": Arrival(true),
        "forwarded": Arrival(true, helo="mail.college.test"),
        "list-altered": Arrival(listed, "talk-bounces@club.test", "mail.club.test"),
        "forged": Arrival(LETTER, helo="mail.forger.test"),
    }


def results_in(value):
    """What an Authentication-Results value says of each method, as in {"dkim": "pass fail"}."""
    found = {}
    for method, result in re.findall(r";\s*(spf|dkim|dmarc)=(\w+)", value):
        found[method] = f"{found.get(method, '')} {result}".lstrip()
    return found
