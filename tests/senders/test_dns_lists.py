import pytest

from milter.config.dns import zones
from tests.support.senders import KEY, LISTED, letter

PLAIN = "ann@plain.test"


def listings(site, lists, client="192.0.2.9", text="", author=PLAIN):
    verdict = site(f"dns_lists = {lists!r}").judge(letter(author, text=text), client, PLAIN)
    return {r.name: r.points for r in verdict.reasons if " lists " in r.detail}


@pytest.mark.parametrize(
    ("zone", "client", "expected"),
    [
        ("recommended", 5, {"CLIENT_LISTED": 3}),
        ("ZEN.Spamhaus.org.", 5, {"CLIENT_LISTED": 3}),
        (f"{KEY}.zen.dq.spamhaus.net", 5, {"CLIENT_LISTED": 3}),
        ("zen.spamhaus.org", 6, {}),  # a refusal
        ("zen.spamhaus.org", 7, {}),  # a web server's address
        ("zen.spamhaus.org=127.0.0.3", 5, {}),
        ("list.dnswl.org", 5, {"CLIENT_TRUSTED": -0.5}),
        ("list.dnswl.org", 6, {}),  # over quota
        ("list.dnswl.org", 7, {}),
        ("bl.small.test", 5, {"WEAK_LISTING": 2}),
        ("bl.small.test", 6, {}),
        ("bl.small.test=127.0.0.3", 6, {"WEAK_LISTING": 2}),
        ("bl.parked.test", 5, {}),
        ("bl.closed.test", 5, {}),
    ],
)
def test_only_a_documented_code_of_a_working_list_counts(site, zone, client, expected):
    assert listings(site, [zone], f"192.0.2.{client}") == expected


@pytest.mark.parametrize(
    ("zone", "host", "expected"),
    [
        ("dbl.spamhaus.org", "www.phish.test", {"LINK_LISTED": 3}),
        ("dbl.spamhaus.org", "hacked.test", {"WEAK_LISTING": 2}),
        ("dbl.spamhaus.org", "quota.test", {}),
        ("multi.surbl.org", "phish.test", {"LINK_LISTED": 3}),
        ("multi.surbl.org", "quota.test", {}),
    ],
)
def test_a_link_is_looked_up_behind_any_padding(site, zone, host, expected):
    padding = "".join(f"https://site{number}.test/\n" for number in range(15))
    assert listings(site, [zone], text=f"{padding}https://{host}/a\n") == expected


def test_a_domain_counts_once_for_the_sender_and_its_links(site):
    found = listings(site, "recommended", text="https://evil.test/\n", author="a@mail.evil.test")
    assert found == {"SENDER_LISTED": 3}


def test_a_list_learns_nothing_by_default_and_little_when_it_is_on(site, unbound):
    def asked(config, client=LISTED):
        before = len(unbound.queries())
        links = (
            "https://a.b.news.test/c https://wiki.example.test/ http://nas.local/ http://192.0.2.8/"
        )
        site(f'local_domains = ["example.test"]\n{config}').judge(
            letter(PLAIN, text=links), client, ""
        )
        names = [name for name, _ in unbound.queries()[before:]]
        points = ("1.0.0.127.", "2.0.0.127.", "test.", "dbltest.", "invalid.")
        return {n for n in names if ("spamhaus" in n or "parked" in n) and not n.startswith(points)}

    assert asked("") == asked('dns_lists = ["bl.parked.test"]') == set()
    domains = {"plain.test.dbl.spamhaus.org", "news.test.dbl.spamhaus.org"}
    assert asked('dns_lists = "recommended"', "10.0.0.1") == domains
    assert asked('dns_lists = "recommended"') == {*domains, "5.2.0.192.zen.spamhaus.org"}


def test_no_single_list_rejects_mail(site):
    raw = letter("a@evil.test", text="https://phish.test/\n")
    unlisted = site().judge(raw, LISTED, PLAIN).score

    def judge(*lists):
        config = f"tag_at = {unlisted + 1:.1f}\nreject_at = {unlisted + 2}\ndns_lists = {[*lists]}"
        return site(config).judge(raw, LISTED, PLAIN)

    alone = judge("dbl.spamhaus.org")
    assert (alone.action, alone.score) == ("tag", pytest.approx(unlisted + 6))
    assert judge("dbl.spamhaus.org", "zen.spamhaus.org").action == "reject"


@pytest.mark.parametrize(
    "zone", ["secret.zen.dq.spamhaus.net", f"{KEY}.bl.example.net", f"bl.{KEY}.example.net"]
)
def test_a_key_is_shown_nowhere(zone):
    assert "secret" not in repr(zones(zone)) and KEY not in repr(zones(zone))
    for faulty in (f"{zone}=1", f"{zone} x", [[zone]]):
        with pytest.raises(ValueError, match="entry 1") as error:
            zones(faulty)
        assert zone not in str(error.value)
