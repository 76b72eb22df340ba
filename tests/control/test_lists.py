import json
import time
from ipaddress import IPv4Address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.checks.lists.files import parse_list
from milter.checks.lists.senders import Senders
from milter.pipeline.envelope import Envelope
from spam_model.errors import PostsiftError
from tests.control.site import BOB, CLIENT, EVE, OTHER, VERIFIED, Site, done, rule, run
from tests.support import milter_client
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import added_headers, open_socket, packet, scan
from tests.support.samples import HAM, SPAM
from tests.support.sink import Sink
from tests.support.smtp import Talk, stuffed
from tests.support.store import store_at, stored_bytes

pytestmark = pytest.mark.usefixtures("database")

CLEAN = "# Senders\nann@example.net\n\n*.xyz  # cheap\n192.0.2.0/24\nbücher.example for bob\n"


def from_(author):
    return HAM.replace(b"ann@example.net", author.encode())


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, "reject_at = 50")


def test_an_entry_is_added_listed_and_removed(site):
    done(site, "block", "add", "Example.NET", "--for", "Example.org", "--note", "ticket 7")
    assert [site.judge(HAM, to).action for to in (BOB, OTHER)] == ["reject", "accept"]
    row = json.loads(done(site, "block", "list", "--json", "--for", BOB))
    assert (row["entry"], row["for"], row["note"]) == ("example.net", "@example.org", "ticket 7")
    assert done(site, "block", "list", "--for", OTHER) == done(site, "allow", "list") == ""
    wrong = run(site, "block", "remove", "example.net")
    assert wrong.exit_code == 1 and "It is on the block list for example.org" in wrong.stderr
    done(site, "block", "remove", "example.net", "--for", "@example.org")
    assert site.judge().action == "accept"


def test_a_removal_that_fails_says_whether_the_entry_is_there(tmp_path):
    site = Site(tmp_path, 'block = ["example.net"]')
    absent = run(site, "block", "remove", "other.example")
    assert "other.example is not on the block list for the whole site." in absent.stderr
    written = run(site, "block", "remove", "example.net")
    assert "must be removed where it is written" in written.stderr
    assert "in the config" in written.stderr


def test_a_sender_moves_from_one_list_to_the_other(site):
    done(site, "allow", "add", "ann@example.net")
    assert site.judge(SPAM, found=VERIFIED).action == "accept"
    assert site.judge(SPAM).action == "reject"
    assert "no longer on the allow list" in done(site, "block", "add", "ann@example.net")
    assert site.judge(found=VERIFIED).action == "reject"


def test_an_entry_expires_and_is_then_erased(site, monkeypatch):
    done(site, "block", "add", "example.net", "--expires", "2h", "--note", "for a while")
    assert site.judge().action == "reject"
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 2 * 86400)
    assert (site.judge().action, done(site, "block", "list")) == ("accept", "")
    done(site, "block", "add", "other.example")
    assert b"for a while" not in stored_bytes(store_at(site.state))
    assert site.judge(from_("a@other.example")).action == "reject"


@pytest.mark.parametrize("ending", ["*.xyz", ".xyz", "*@*.XYZ", "*.shop.xyz"])
def test_an_ending_holds_for_the_domains_below_it(site, ending):
    done(site, "block", "add", ending)
    assert site.judge(from_("a@b.c.shop.xyz")).action == "reject"
    assert site.judge(from_("a@xyz.example")).action == "accept"
    assert (site.judge(from_("a@shop.xyz")).action == "accept") == ("shop" in ending)


def test_a_domain_can_be_listed_without_its_subdomains(site):
    done(site, "block", "add", "=Bücher.example")
    hosts = ("bücher.example", "xn--bcher-kva.example", "news.bücher.example")
    assert [site.judge(from_(f"a@{host}")).is_spam for host in hosts] == [True, True, False]


@pytest.mark.parametrize(
    ("allowed", "blocked", "cause"),
    [
        (["ann@example.net"], ["example.net", "--for", BOB], "allow-list"),
        (["example.net", "--for", BOB], ["ann@example.net"], "block-list"),
        (["example.net", "--for", BOB], ["example.net"], "allow-list"),
        (["example.net", "--for", "example.org"], ["example.net", "--for", "bob"], "block-list"),
        (["example.net"], ["*.net"], "allow-list"),
        (["example.net"], ["=example.net"], "block-list"),
        (["ann@example.net", "--for", BOB, "--own"], ["*.net"], "block-list"),
        (["example.net"], ["ann@example.net", "--for", BOB, "--own"], "allow-list"),
    ],
)
def test_the_more_exact_entry_wins_and_then_the_narrower_scope(site, allowed, blocked, cause):
    done(site, "allow", "add", *allowed)
    done(site, "block", "add", *blocked)
    assert site.judge(found=VERIFIED).cause == cause


def test_a_users_own_entry_only_tags_and_yields_to_the_administrators_correction(tmp_path):
    site = Site(tmp_path, "reject_at = 5\nquarantine_at = 5")
    done(site, "block", "add", "example.net", "--for", BOB, "--own")
    assert site.judge().action == "tag"
    done(site, "learn", "--ham", "-", stdin=HAM)
    assert site.judge().action == "accept"


def test_a_users_own_allowed_sender_passes_only_when_verified(tmp_path):
    site = Site(tmp_path, rule("subject = 'minutes'\npoints = 30"))
    done(site, "allow", "add", "example.net", "--for", BOB, "--own")
    assert [site.judge(found=VERIFIED).action, site.judge().action] == ["accept", "tag"]


def test_shared_mail_is_accepted_and_then_tagged_for_who_blocks_it(site):
    done(site, "block", "add", "mailer.example", "--for", BOB)
    shared = site.judge(HAM, BOB, EVE)
    assert shared.action == "accept"
    assert [site.at_delivery(HAM, shared, to).action for to in (BOB, EVE)] == ["tag", "accept"]


def test_an_aliases_entry_holds_for_its_mailboxes(site):
    done(site, "allow", "add", CLIENT, "--for", "sales@example.org")
    assert site.at_delivery(SPAM, site.judge(SPAM, "sales@example.org"), OTHER).score == -100


@pytest.mark.parametrize(
    "words", [["email"], ["a b"], ["ann@"], ["10.1.2.3/8"], ["a.example", "--for", "x y"], []]
)
def test_a_bad_entry_changes_nothing(site, words):
    result = run(site, "block", "add", *(["good.example"] if words else []), *words)
    assert result.exit_code and "Error" in result.stderr and not site.state.exists()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.upper().replace("CHEAP", "cheap").rstrip().encode(),
        CLEAN.replace("\n", " \t\n\n\xa0").encode(),
        CLEAN.replace("ann@example.net", '"ann@example.net";;').encode(),
        CLEAN.encode().replace(b"Senders", b"Abs\xe4nder"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(content):
    clean = parse_list("f", CLEAN.encode(), False)
    assert len(clean.entries) == 4 and not clean.faults
    assert parse_list("f", content, False) == clean


@given(st.binary() | st.text('a@.*/:#\n\r ,1for"<>').map(str.encode))
def test_any_bytes_give_entries_that_a_table_takes(content):
    senders = Senders()
    for entry in parse_list("f", content, False).entries:
        senders.put(entry.name)
        senders.drop(entry.name)
    assert senders.exactnesses == ()


@given(st.sets(st.tuples(st.integers(0, 255), st.integers(0, 32))), st.integers(0, 255))
def test_networks_are_found_as_by_trying_each(pairs, last):
    networks = {ip_network((f"192.0.2.{n}", length), strict=False) for n, length in pairs}
    senders, client = Senders(), IPv4Address(f"192.0.2.{last}")
    for network in [*networks, "::/0"]:
        senders.put(str(network))
    assert set(senders.among([], client)) == {str(each) for each in networks if client in each}


def test_a_file_is_imported_whole_or_not_at_all(site):
    result = run(site, "block", "add", "--file", "-", stdin="Email\nexample.net\n")
    assert result.exit_code == 1 and "line 1: expected a whole domain" in result.stderr
    done(site, "block", "add", "--file", "-", stdin=CLEAN)
    assert len(done(site, "block", "list").splitlines()) == 4


@pytest.mark.parametrize("text", ["OLD.ex", "example 100%", "СЧЁТ", "a_b"])
def test_a_list_is_searched_by_name_and_note_in_any_case(site, text):
    done(site, "block", "add", "old.example", "--note", "100% счёт A_B")
    done(site, "block", "add", "new.example", "--note", "1000 axb")
    done(site, "allow", "add", "gold.example", "--note", "100% счёт A_B")
    assert json.loads(done(site, "block", "list", "--json", text))["entry"] == "old.example"


def test_a_missing_file_stops_the_start(tmp_path):
    with pytest.raises(PostsiftError, match=r"gone\.txt: cannot read the list"):
        Site(tmp_path, "allow_files = 'gone.txt'")


def test_a_daemon_follows_commands_and_files_on_an_open_connection(tmp_path):
    port, file = free_port(), tmp_path / "block.txt"
    file.write_text("")
    with (
        Daemon(tmp_path, "--milter", port, config="block_files = 'block.txt'") as daemon,
        milter_client.MilterClient(port) as client,
    ):

        def is_spam():
            return "X-Spam-Flag" in added_headers(client.scan(HAM))

        done(daemon, "block", "add", "example.net")
        wait_until(is_spam)
        done(daemon, "block", "remove", "example.net")
        wait_until(lambda: not is_spam())
        file.write_text("two words\nexample.net\n")
        wait_until(is_spam)
        daemon.wait_for_log("block.txt, line 1: expected one entry")
        wait_until(lambda: "line 1" in done(daemon, "status"))
        file.unlink()
        daemon.wait_for_log("Its old entries stay in use")
        assert is_spam()


@pytest.mark.parametrize(
    ("config", "other", "is_refused"),
    [
        ("", [], True),
        ("", ["other.example", "--for", OTHER], True),
        ("", ["other.example"], True),
        ("", ["198.51.100.1", "--for", BOB], True),
        ("", ["ann@example.net"], False),
        (rule("verified = 'example.net'\naction = 'accept'"), [], False),
        (rule("client = '198.51.100.1'\naction = 'accept'"), [], True),
        (rule("finding = 'ALLOW_LIST'\naction = 'accept'"), [], True),
        (rule("verified = 'example.net'\nnot_finding = 'BLOCK_LIST'\naction = 'accept'"), [], True),
        (rule("sender = 'mailer'\naction = 'quarantine'"), [], False),
        (rule("attachment = 'exe'\naction = 'quarantine'"), [], True),
    ],
)
def test_the_envelope_is_enough_only_if_no_from_could_overrule_it(
    tmp_path, config, other, is_refused
):
    site = Site(tmp_path, config)
    done(site, "block", "add", "mailer.example", "--for", BOB)
    if other:
        done(site, "allow", "add", *other)
    assert (site.judge(found=VERIFIED).cause == "block-list") == is_refused
    block = site.checks.orders.block_of(Envelope("smtp", CLIENT, "x@mailer.example"), BOB)
    assert bool(block) == is_refused


def test_a_blocked_recipient_is_refused_at_rcpt_and_the_others_get_the_mail(tmp_path):
    port, milter = free_port(), free_port()
    (tmp_path / "block.txt").write_text("sender.test for example.org")
    config = "reject_at = 10\nblock_files = 'block.txt'\n[users.eve]\nreject_at = 'off'"
    everyone = [BOB, EVE, "postmaster@example.org", OTHER]
    flags = "--listen", port, "--milter", milter, "--relay"
    with Sink() as sink, Daemon(tmp_path, *flags, sink.port, config=config) as daemon:
        with Talk(port) as talk:
            talk.say(b"EHLO a.test", b"MAIL FROM:<ann@sender.test>")
            replies = [talk.say(f"RCPT TO:<{to}>".encode()) for to in everyone]
            assert [reply[:3] for reply in replies] == [b"550", b"250", b"250", b"250"]
            talk.say(b"DATA")
            assert talk.send(stuffed(HAM)).startswith(b"250")
        assert b"X-Spam-Flag" not in sink.messages[0].data
        assert f"RCPT TO:<{BOB}>".encode() not in sink.commands
        id_ = replies[0].split()[-1].decode()
        assert "reject (block-list)" in wait_until(lambda: done(daemon, "history", id_))

        def milter_replies(sender="ann@sender.test", **more):
            with open_socket(milter) as link:
                envelope = milter_client.envelope(*everyone, sender=sender, **more)
                link.sendall(
                    milter_client.offer() + milter_client.connect() + envelope + packet(b"Q")
                )
                return [p[:4] for p in milter_client.split_packets(link.makefile("rb").read())[1:]]

        assert milter_replies() == [b"y550", b"c", b"c", b"c", b"c"]
        assert milter_replies(sender="Ann<ann@sender.test>")[0] == b"y550"
        assert milter_replies(login="ann") == [b"c"] * 5
        daemon.config.write_text(f"trial = true\n{config}")
        daemon.reload()
        wait_until(lambda: milter_replies() == [b"c"])
        assert "X-Spam-Flag" in added_headers(scan(milter, HAM, BOB, sender="ann@sender.test"))
