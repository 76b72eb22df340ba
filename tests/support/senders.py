"""A small internet for the sender checks: a bank, a list, a shop, a forger and some DNS lists."""

from tests.support.signing import key_records
from tests.support.unbound import txt

BANK, LIST, SHOP, FORGER, LISTED = (f"192.0.2.{n}" for n in (1, 2, 3, 4, 5))
SILENT = ["slow.test", "99.2.0.192.in-addr.arpa", "_domainkey.lame.test"]
KEY = "k3y0fth3s1t3k3y0fth3s1t3ab"


def _client_list(zone, **answers):
    found = {f"{n[1:]}.2.0.192.{zone}": [f"A {code}"] for n, code in answers.items()}
    return found | {f"2.0.0.127.{zone}": ["A 127.0.0.2"]}


RECORDS = {
    **key_records(
        "bank.test", "lists.test", "dept.lists.test", "evil.test", "example.test", "paypal.com"
    ),
    **{f"{n}.2.0.192.in-addr.arpa": ["PTR mx.other.test."] for n in range(1, 20)},
    "mx.other.test": [f"A 192.0.2.{n}" for n in range(1, 20)],
    "bank.test": [txt(f"v=spf1 ip4:{BANK} exists:%{{l}}.users.bank.test -all")],
    "a+b=c.users.bank.test": ["A 127.0.0.2"],
    "_dmarc.bank.test": [txt("v=DMARC1; p=reject")],
    "_dmarc.careful.test": [txt("v=DMARC1; p=quarantine")],
    "_dmarc.easy.test": [txt("v=DMARC1; p=none")],
    "_dmarc.lame.test": [txt("v=DMARC1; p=reject")],
    "paypal.com": [txt(f"v=spf1 ip4:{BANK} -all")],
    "lists.test": [txt(f"v=spf1 ip4:{LIST} -all")],
    "shop.test": [txt(f"v=spf1 ip4:{SHOP} -all")],
    "evil.test": [txt(f"v=spf1 ip4:{FORGER} -all")],
    "greedy.test": [txt("v=spf1 " + " ".join(f"mx:{n}.greedy.test" for n in range(10)))],
    **{f"{n}.greedy.test": [f"MX 1 {n}-{m}.greedy.test." for m in range(10)] for n in range(10)},
    "30.2.0.192.in-addr.arpa": ["PTR a\\013\\010X-Spam-Flag\\058\\032NO\\059\\041.test."],
    **_client_list("zen.spamhaus.org", _5="127.0.0.4", _6="127.255.255.254", _7="198.51.100.7"),
    **_client_list(f"{KEY}.zen.dq.spamhaus.net", _5="127.0.0.11"),
    **_client_list("list.dnswl.org", _5="127.0.5.3", _6="127.0.10.3", _7="127.0.0.255"),
    "2.0.0.127.list.dnswl.org": ["A 127.0.10.0"],
    **_client_list("bl.small.test", _5="127.0.0.2", _6="127.0.0.3"),
    **_client_list("bl.parked.test", _5="127.0.0.2"),
    "1.0.0.127.bl.parked.test": ["A 127.0.0.2"],
    "5.2.0.192.bl.closed.test": ["A 127.0.0.2"],
    "test.dbl.spamhaus.org": ["A 127.0.1.2"],
    "evil.test.dbl.spamhaus.org": ["A 127.0.1.2"],
    "phish.test.dbl.spamhaus.org": ["A 127.0.1.4"],
    "hacked.test.dbl.spamhaus.org": ["A 127.0.1.102"],
    "quota.test.dbl.spamhaus.org": ["A 127.255.255.255"],
    "test.surbl.org.multi.surbl.org": ["A 127.0.0.254"],
    "phish.test.multi.surbl.org": ["A 127.0.0.72"],
    "quota.test.multi.surbl.org": ["A 127.0.0.1"],
}


def letter(author="Ann <ann@bank.test>", more="", text=""):
    """Wanted mail, by its looks."""
    return (
        (
            f"{more}From: {author}\nTo: bob@example.test\nSubject: Minutes of the meeting\n"
            "Date: Mon, 4 May 2026 10:00:00 +0000\nMessage-ID: <1@bank.test>\n\n"
            "Hi Bob,\n\nI have put the notes from this morning in our folder. Could you look over\n"
            f"the second section before Thursday? I am not sure that I got your point.\n{text}"
        )
        .replace("\n", "\r\n")
        .encode()
    )


def facts(verdict):
    return {str(fact) for fact, _ in verdict.findings}
