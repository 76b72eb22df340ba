"""A help desk's main job, with real Postfix and real unbound, on both databases.

All runs in a network namespace that has only loopback: the browser and PostgreSQL too.
"""

import email
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from milter.admin.setups import setup_files
from tests.support.browser import button, card, go, link, log_in, notice, rows, search, watched_page
from tests.support.console import Console
from tests.support.daemon import Daemon, wait_until
from tests.support.network import entered, ip
from tests.support.postfix import Postfix
from tests.support.sender_scenarios import HOSTS, records
from tests.support.signing import signed
from tests.support.smtp import Talk, stuffed
from tests.support.unbound import Unbound

QUARANTINE = Path(__file__).parents[2] / "deploy/quarantine"
SENDER, HOST, BOB = "ann@bank.test", "mail.bank.test", "bob@example.test"
PEST = "pest@forger.test"
OFFER = f"""\
From: Ann <{SENDER}>
To: {BOB}
Subject: Congratulations, you have WON prize {{number}}!
Date: Tue, 3 Mar 2026 10:00:00 +0000
Message-ID: <{{number}}@bank.test>

Dear winner, you have won 1,000,000 dollars in our lottery! Click here to claim your free
prize now. Send your full name, your bank account and the fee today. 100% guaranteed, no risk!
"""


@pytest.fixture(scope="module", autouse=True)
def namespace(require):
    require("chromium", "postfix", "unbound", "ip", root=True)
    with entered():
        ip("route add local 203.0.113.0/24 dev lo")
        yield


@pytest.fixture(scope="module")
def postgres(namespace, new_postgres):
    """The shared one is out of reach from here."""
    with new_postgres() as server:
        yield server


@pytest.fixture
def mail_server(database, tmp_path):
    files = setup_files("milter")
    master = "25 inet n - n - - smtpd\n" + (QUARANTINE / "master.cf").read_text()
    with ExitStack() as stack:
        dns = stack.enter_context(Unbound(tmp_path, records()))
        config = files["postsift.toml"] + (
            f'hostname = "mx.example.test"\ndns = ["{dns.address}"]\n'
            'quarantine_at = 5.0\nreject_at = 100\nrelease_to = "127.0.0.1:10027"\n'
        )
        postfix = stack.enter_context(Postfix(files["main.cf"], master))
        daemon = stack.enter_context(Daemon(tmp_path, "--workers", 1, config=config))
        console = stack.enter_context(Console(daemon))
        assert console.account("add", "desk", "--domain=example.test").returncode == 0
        yield SimpleNamespace(postfix=postfix, daemon=daemon, console=console)


def send(number):
    message = OFFER.format(number=number).replace("\n", "\r\n").encode()
    with Talk(25, source=HOSTS[HOST]) as talk:
        envelope = f"EHLO {HOST}\nMAIL FROM:<{SENDER}>\nRCPT TO:<{BOB}>\nDATA"
        assert talk.say(*envelope.encode().splitlines()).startswith(b"354")
        assert talk.send(stuffed(signed(message, "bank.test"))).startswith(b"250")


def is_pest_refused():
    with Talk(25, source=HOSTS["mail.forger.test"]) as talk:
        envelope = f"EHLO mail.forger.test\nMAIL FROM:<{PEST}>\nRCPT TO:<alice@example.test>"
        return talk.say(*envelope.encode().splitlines()).startswith(b"550")


def arrival(postfix):
    [copy] = postfix.wait_for(1)
    return email.message_from_bytes(copy)


def test_kept_mail_is_found_and_released_and_its_allowed_sender_then_gets_through(
    mail_server, browser
):
    def found(text):
        search(page, SENDER)
        return rows(page, text).count()

    send(1)
    with watched_page(browser, mail_server.console.url) as page:
        page.goto("/")
        log_in(page, "desk")
        wait_until(lambda: found("Quarantined"), "the kept message")
        go(link(page, SENDER))
        expect(page.locator(".top")).to_contain_text("Quarantined It scored")
        expect(card(page, "Who sent it")).to_contain_text("It really comes from bank.test.")
        assert not list(mail_server.postfix.root.glob("mail/*/new/*"))

        go(button(page, "Release only"))  # which teaches nothing, so only the list can help
        expect(notice(page)).to_contain_text(f"to {BOB}")
        released = arrival(mail_server.postfix)
        assert (released["Message-ID"], released["X-Spam-Flag"]) == ("<1@bank.test>", None)

        go(button(page, f"Allow for {BOB}"))
        expect(notice(page)).to_contain_text("allow list")
        # The daemon takes up changes in their order, and a block shows without any mail.
        go(link(page, "Lists"))
        page.get_by_label("Sender").fill(PEST)
        go(button(page, "Block"))
        wait_until(is_pest_refused, "the daemon to read the lists")
        send(2)
        allowed = arrival(mail_server.postfix)
        assert (allowed["Message-ID"], allowed["X-Spam-Flag"]) == ("<2@bank.test>", None)

        go(link(page, "Messages"))
        wait_until(lambda: found("Passed"), "the next message")
        expect(rows(page).locator(".badge")).to_have_text(["Passed", "Released"])
        go(link(page, SENDER).first)
        expect(page.locator(".top")).to_contain_text("The sender is on the allow list")
