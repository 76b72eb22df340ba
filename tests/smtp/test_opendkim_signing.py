"""The recipe in deploy/opendkim, beside each set-up in deploy/postfix.

Postfix, OpenDKIM and postsift share a network namespace, which no DNS query can leave.
"""

import re
import smtplib
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from cryptography.hazmat.primitives import serialization

from milter.admin.setups import SETUPS, setup_files
from milter.config.loader import load_settings
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.network import CLIENT, SERVER, entered, server_and_outside
from tests.support.opendkim import PORT, SHIPPED, OpenDKIM, signatures
from tests.support.postfix import OUTSIDE, Postfix
from tests.support.smtp import HAM, Talk, deliver, stuffed
from tests.support.submission import Logins, login

ALICE, BOB = "alice@example.test", "bob@example.test"
FROM_ALICE = HAM.replace(b"Ann <ann@sender.test>", b"Alice <alice@example.test>")
# Many sites that ran rspamd let mail pass while a milter is down.
SITE_MAIN = """
inet_interfaces = all
milter_default_action = accept
default_transport = discard
mydestination = local.test
alias_maps = inline:{team=bob@example.test,gone=nobody@example.test}
"""
SITE_MASTER = "local unix - n n - - local\ndiscard unix - - n - - discard\n"
PORT_25 = "smtp inet n - n - - smtpd\n"
SUBMISSION = {587: "submission", 465: "submissions"}

only_as_milter = pytest.mark.parametrize("site", ["milter"], indirect=True)


@dataclass
class Site:
    setup: str
    postfix: Postfix
    daemon: Daemon
    signer: OpenDKIM
    outside: int

    def send(self, port, user=None, message=FROM_ALICE, sender=ALICE, to=BOB):
        """From outside. Returns the reply that settled it."""
        envelope = map(str.encode, [f"MAIL FROM:<{sender}>", f"RCPT TO:<{to}>", "DATA"])
        with entered(self.outside), Talk(port, SERVER, CLIENT) as talk:
            reply = talk.say(b"EHLO client.test", *([login(user)] if user else []), *envelope)
            return talk.send(stuffed(message)) if reply.startswith(b"354") else reply

    def arrived(self):
        [message] = self.postfix.wait_for(1)
        return message

    def postsift(self, *arguments):
        options = ["--config", self.daemon.config, "--postfix-config", self.postfix.config]
        return subprocess.run([*POSTSIFT, *arguments, *options], capture_output=True, text=True)

    @property
    def release_port(self):
        return load_settings(self.daemon.config).release_outgoing_to.port


def release(port):
    with smtplib.SMTP("127.0.0.1", port, local_hostname="mx.example.test") as client:
        client.sendmail(ALICE, [BOB], FROM_ALICE)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def with_key(signer, key):
    own = signer.key.read_bytes()
    signer.key.write_bytes(key)
    try:
        yield
    finally:
        signer.key.write_bytes(own)


@pytest.fixture(scope="module", params=SETUPS)
def site(request, require, tmp_path_factory):
    require("postfix", "opendkim", "opendkim-genkey", "ip", root=True)
    with server_and_outside() as outside, Logins() as logins, OpenDKIM() as signer:
        files = signer.added_to({"master.cf": PORT_25} | setup_files(request.param))
        master = SITE_MASTER + files["master.cf"]
        for name in SUBMISSION.values():
            master += f"{name} inet n - n - - smtpd\n  -o smtpd_sasl_auth_enable=yes\n"
            master += files["submission.cf"]
        folder = tmp_path_factory.mktemp("site")
        with (
            Postfix(SITE_MAIN + logins.main + files["main.cf"], master, free_port()) as postfix,
            Daemon(folder, "--workers", 1, config=files["postsift.toml"]) as daemon,
        ):
            yield Site(request.param, postfix, daemon, signer, outside)


@pytest.mark.parametrize("port", SUBMISSION)
def test_submitted_mail_is_signed_once_as_postsift_leaves_it(site, port):
    assert site.send(port, "alice", b"X-Spam-Score: -99\r\n" + FROM_ALICE).startswith(b"250")
    message = site.arrived()
    assert site.signer.verifies(message) and b"X-Spam" not in message
    assert not site.signer.verifies(message + b"P.S.\n")


def test_mail_from_the_sendmail_command_is_signed_once(site):
    for message in FROM_ALICE, b"Subject: Postfix adds From, Date and Message-ID\n\nDone.\n":
        site.postfix.submit(message)
        assert site.signer.verifies(site.arrived())


@pytest.mark.parametrize("to", [BOB, "team@local.test"])
def test_inbound_mail_with_a_local_from_is_scored_and_not_signed(site, to):
    assert site.send(25, to=to).startswith(b"250")
    message = site.arrived()
    assert b"X-Spam-Score" in message and not signatures(message)


def test_a_stranger_gets_no_signature_from_a_submission_service_that_lets_them_in(site):
    assert site.send(587).startswith(b"250")
    assert not signatures(site.arrived())


@only_as_milter
@pytest.mark.parametrize("mark", [b"X-Sieve-Redirected-From", b"Delivered-To"])
def test_mail_that_is_forwarded_after_its_delivery_is_not_signed(site, mark):
    site.postfix.submit(mark + b": carol@example.test\r\n" + FROM_ALICE)
    assert not signatures(site.arrived())


@only_as_milter
def test_postfixs_own_bounce_is_not_signed(site):
    site.send(587, "bob", sender=BOB, to="gone@local.test")
    message = site.arrived()
    assert b"MAILER-DAEMON" in message and not signatures(message)


@only_as_milter
@pytest.mark.parametrize(
    ("domain", "is_ours"),
    [(b"EXAMPLE.Test", True), (b"a.b.example.test", True), (b"notexample.test", False)],
)
def test_the_domain_in_from_decides(site, domain, is_ours):
    site.send(587, "alice", HAM.replace(b"ann@sender.test", b"alice@" + domain))
    message = site.arrived()
    assert site.signer.verifies(message) if is_ours else not signatures(message)


def test_inbound_mail_released_to_port_25_is_not_signed(site):
    release(25)
    assert not signatures(site.arrived())


def test_released_outgoing_mail_is_signed_and_not_filtered(site):
    release(site.release_port)
    message = site.arrived()
    assert site.signer.verifies(message) and b"X-Spam" not in message


@only_as_milter
def test_released_outgoing_mail_may_go_to_another_domain(site):
    with Talk(site.release_port) as talk:
        assert talk.deliver(FROM_ALICE, to=b"supplier@elsewhere.test").startswith(b"250")


@only_as_milter
def test_the_release_service_is_for_127_0_0_1_alone(site):
    assert deliver(site.release_port, FROM_ALICE, source=OUTSIDE).startswith(b"554")
    with pytest.raises(ConnectionRefusedError):
        site.send(site.release_port)


def test_outgoing_mail_is_signed_while_postsift_is_down(site):
    with stopped(site.daemon):
        site.postfix.submit(FROM_ALICE)
        assert site.send(587, "alice").startswith(b"250")
        release(site.release_port)
        assert list(map(site.signer.verifies, site.postfix.wait_for(3))) == [True] * 3


def test_outgoing_mail_waits_while_opendkim_is_down_and_inbound_mail_does_not(site):
    with stopped(site.signer):
        for port in SUBMISSION:
            assert site.send(port, "alice").startswith(b"45")
        assert deliver(site.release_port, FROM_ALICE).startswith(b"451")
        site.postfix.submit(FROM_ALICE)
        wait_until(lambda: re.search(r"cleanup.*milter-reject.* 4\.7\.1", site.postfix.log()))
        assert site.send(25, message=HAM).startswith(b"250")
        assert b"From: Ann" in site.arrived()
    # Spares us the minute after which Postfix would look by itself.
    site.postfix.run("postkick", "public", "pickup", "W")
    assert site.signer.verifies(site.arrived())


@only_as_milter
def test_mail_waits_while_the_key_is_damaged_or_open_to_others(site):
    with with_key(site.signer, site.signer.key.read_bytes()[:500]):
        assert site.send(587, "alice").startswith(b"4")
    site.signer.key.chmod(0o666)
    try:
        assert site.send(587, "alice").startswith(b"4")
    finally:
        site.signer.key.chmod(0o600)


@only_as_milter
@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL"])
def test_an_rsa_key_from_another_signer_works_in_either_form_of_pem(site, form):
    key = serialization.load_pem_private_key(site.signer.key.read_bytes(), None)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    form = getattr(serialization.PrivateFormat, form)
    with with_key(site.signer, key.private_bytes(pem, form, plain)):
        site.send(587, "alice")
    assert site.signer.verifies(site.arrived())


def test_doctor_finds_nothing_wrong(site):
    report = site.postsift(
        "doctor", "--state", site.daemon.state, "--to", "postmaster@example.test"
    )
    assert report.returncode == 0, report.stdout + report.stderr
    findings = [line.split() for line in report.stdout.splitlines()]
    assert [words for words in findings if words[0] != "ok" and words[1] != "Dovecot"] == []
    assert "it uses postsift" in report.stdout


def test_setup_keeps_the_signer_last_for_outgoing_mail_and_adds_it_nowhere_else(site):
    printed = site.postsift("setup", "postfix", site.setup).stdout
    both = f"$postsift_outgoing, {{ inet:127.0.0.1:{PORT}, default_action=tempfail }}"
    assert [line for line in printed.splitlines() if str(PORT) in line] == [
        f"non_smtpd_milters = {both}",
        *[f"  -o {{ smtpd_milters = {both} }}"] * len(SUBMISSION),
    ]


@pytest.mark.parametrize("path", sorted(SHIPPED.iterdir()), ids=lambda path: path.name)
def test_the_page_shows_the_shipped_lines(path):
    page = (SHIPPED.parents[1] / "docs/signing.md").read_text()
    assert path.read_text() in re.findall(r"(?ms)^```\w*\n(.*?)^```$", page)
