"""The ticket that carries findings from SMTP to delivery, and the socket that reads it."""

import socket
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.pipeline import headers
from milter.pipeline.envelope import Envelope
from milter.pipeline.tickets import Tickets
from spam_model.findings import Fact, Finding
from tests.people.site import ANN, BOB, SUPPLIER, answer, enquiry, pitch
from tests.support.daemon import Daemon, free_port
from tests.support.milter_client import added_headers, open_socket, scan
from tests.support.samples import HAM, verdict
from tests.support.wired_dovecot import scanned

TICKETS = Tickets(bytes(32))
ALLOWED = (Finding(Fact.ALLOW_LIST, "example.net"),)


def ticketed(raw=HAM, **more):
    found = verdict(9, findings=ALLOWED, **more)
    found.ticket = TICKETS.issue(raw, Envelope("milter", recipients=[ANN, BOB]), found)
    return headers.rewrite(raw, found)


@pytest.mark.parametrize(
    "raw",
    [HAM, HAM.replace(b"Subject", b"Topic"), b"\r\nBare\r\n", HAM + b"      <td>\r\n" * 40_000],
    ids=len,
)
@pytest.mark.parametrize("tag", [None, "[SPAM]", "Junk?"])
def test_a_ticket_outlasts_the_way_to_delivery(raw, tag):
    delivered = b"Return-Path: <a@b.test>\n" + ticketed(raw, subject_tag=tag).replace(
        b"\r\n", b"\n"
    )
    assert TICKETS.redeem(delivered).findings == ALLOWED


def test_a_tag_that_the_sender_wrote_is_not_ours_to_take_off():
    assert TICKETS.redeem(ticketed(subject_tag="[SPAM]")).subject_tag == "[SPAM]"
    assert TICKETS.redeem(ticketed(subject_tag="Minutes")).subject_tag == ""


def test_a_ticket_holds_for_one_message_one_site_and_30_days(wait):
    raw = ticketed()
    assert not TICKETS.redeem(raw + b"Buy now")
    assert not TICKETS.redeem(raw.replace(b"Ann <ann@", b"Ann <anne@"))
    assert not Tickets(b"x" * 32).redeem(raw)
    wait(days=31)
    assert not TICKETS.redeem(raw)


@given(st.binary())
def test_no_made_up_ticket_is_taken(value):
    assert TICKETS.redeem(b"X-Postsift-Id: 1 %b\r\n%b" % (value, HAM)) is None


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("run"), free_port()
    folder.chmod(0o750)
    config = f"""milter = {port}
        spamd = "{folder}/spamd.sock"
        delivery_socket = "delivery.sock"
        allow = ["192.0.2.1"]
        block = ["bad@evil.test"]
        [domains."strict.test"]
        tag_at = -50
        [[rules]]
        name = "ANNS_RULE"
        for = "ann@rules.test"
        sender = "^ann@example.net$"
        client = "192.0.2.0/24"
        action = "tag"
    """
    with Daemon(folder, config=config, env={"RUNTIME_DIRECTORY": str(folder)}) as daemon:
        daemon.port, daemon.folder = port, folder
        yield daemon


def ask(daemon, raw, user, verb=b"PROCESS"):
    with open_socket(daemon.folder / "delivery.sock") as link:
        link.sendall(b"%b SPAMC/1.5\r\nUser: %b\r\n" % (verb, user.encode()))
        link.sendall(b"Content-length: %d\r\n\r\n%b" % (len(raw), raw))
        link.shutdown(socket.SHUT_WR)
        head, _, body = link.makefile("rb").read().partition(b"\r\n\r\n")
    return body or head


def test_allowed_mail_stays_allowed_and_blocked_mail_blocked(daemon):
    assert b"score=-100.0 required=-50.0" in ask(
        daemon, scanned(daemon, pitch(), ANN), "x@strict.test"
    )
    blocked = scanned(daemon, enquiry(author="bad@evil.test"), ANN)
    assert b"X-Spam-Flag: YES" in ask(daemon, blocked, BOB)


def test_a_mailboxs_own_list_and_rule_see_the_envelope(daemon):
    raw = scanned(daemon, enquiry(), ANN, BOB)
    assert b"ANNS_RULE" in ask(daemon, raw, "ann@rules.test")
    assert b"ANNS_RULE" not in ask(daemon, raw, "bob@rules.test")


def test_a_senders_copy_of_a_ticket_is_removed(daemon):
    replies = scan(daemon.port, scanned(daemon, answer(), ANN).replace(b"\n", b"\r\n"), ANN)
    assert b"m\0\0\0\x01x-postsift-id\0\0" in [reply.lower() for reply in replies]


def test_mail_with_no_ticket_comes_back_as_it_is_and_nothing_else_is_served(daemon):
    raw = b"X-Spam-Flag: YES\nX-Postsift-Id: 1 forged\n" + enquiry()
    assert ask(daemon, raw, ANN) == raw
    assert all(b"PROCESS only" in ask(daemon, raw, ANN, verb) for verb in (b"CHECK", b"TELL"))


def test_outgoing_mail_gets_no_ticket(daemon):
    raw = enquiry().replace(b"\n", b"\r\n")
    assert added_headers(scan(daemon.port, raw, SUPPLIER, sender=ANN, login=ANN)) == {}


def test_opening_the_services_folder_opens_only_the_delivery_socket(daemon):
    paths = daemon.folder, daemon.folder / "delivery.sock", daemon.folder / "spamd.sock"
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o751, 0o666, 0o660]


def test_a_flood_of_forged_headers_gets_no_ticket_that_could_clear_it(tmp_path):
    port = free_port()
    config = f'milter = {port}\ndelivery_socket = "{tmp_path}/delivery.sock"'
    with Daemon(tmp_path, config=config):
        assert "X-Postsift-Id" in added_headers(scan(port, HAM))
        added = added_headers(scan(port, b"X-Spam-Flag: NO\r\n" * 23_000 + HAM))
    assert added["X-Spam-Flag"] == "YES" and "X-Postsift-Id" not in added
