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


@pytest.mark.parametrize("fact", ["DMARC_PASS", "DKIM_PASS"])
def test_it_spares_mail_whose_key_could_not_be_fetched(site, fact):
    raw, rule = signed(letter("ann@lame.test"), "lame.test"), RULE.replace("DMARC_PASS", fact)
    assert site(f"dns_seconds = 0.5\n{rule}").judge(raw, sender="ann@lame.test").action == "accept"


def test_a_forger_gains_nothing_by_a_silent_domain_of_its_own(site):
    assert (
        site(f"dns_seconds = 0.5\n{RULE}")
        .judge(letter(), sender="a@bank.test", helo="slow.test")
        .action
        == "reject"
    )


@pytest.mark.parametrize(
    ("zone", "action"), [("list.dnswl.org", "reject"), ("slow.test", "accept")]
)
def test_a_silent_list_has_not_left_a_client_out(site, zone, action):
    config = (
        f"dns_seconds = 0.5\ndns_lists = '{zone}'\n{RULE.replace('DMARC_PASS', 'CLIENT_TRUSTED')}"
    )
    assert site(config).judge(letter(), BANK).action == action
