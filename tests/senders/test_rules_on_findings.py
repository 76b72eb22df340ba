"""A rule that asks that DMARC did not pass, against real DNS."""

import pytest

from tests.support.senders import BANK, FORGER, letter
from tests.support.signing import signed

RULE = "[[rules]]\nname = 'UNPROVEN'\nnot_finding = 'DMARC_PASS'\naction = 'reject'"


@pytest.mark.parametrize(
    ("author", "client", "action"),
    [
        ("ann@bank.test", BANK, "accept"),
        ("ann@bank.test", FORGER, "reject"),
        ("ann@shop.test", FORGER, "reject"),
        ("ann@slow.test", FORGER, "accept"),
        ("ann@bank.test", "10.0.0.1", "accept"),
    ],
    ids=["genuine", "forged", "no record", "no answer", "no public client"],
)
def test_it_hits_only_where_dns_has_answered(site, author, client, action):
    assert site(f"dns_seconds = 0.5\n{RULE}").judge(letter(author), client, author).action == action


def test_it_spares_mail_whose_key_could_not_be_fetched(site):
    raw = signed(letter("ann@lame.test"), "lame.test")
    assert site(f"dns_seconds = 0.5\n{RULE}").judge(raw, sender="ann@lame.test").action == "accept"
