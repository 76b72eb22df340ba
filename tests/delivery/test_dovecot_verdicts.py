"""Each mailbox's own verdict, with real Dovecots and a real daemon.

During SMTP the mail is for an alias, and is not tagged. Its mailboxes have thresholds of their own.
"""

import os
import re
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.learning.letters import flagged, missed
from tests.support.daemon import PATIENCE_SECONDS, wait_until
from tests.support.dovecot import SENDER, Dovecot
from tests.support.milter_client import open_socket
from tests.support.sink import Sink
from tests.support.wired_dovecot import GROUP, give_script, learning_daemon, scanned, set_up, take

DOVECOT_PACKAGES = ("dovecot-imapd", "dovecot-lmtpd", "dovecot-sieve")
ALIAS = "info@example.test"
STRICT, LENIENT = "strict@example.test", "lenient@example.test"
CONFIG = f"""
[users."{ALIAS}"]
tag_at = 900
[users."{LENIENT}"]
tag_at = 800
[users."{STRICT}"]
tag_at = 1.5
subject_tag = "[strict]"
"""
MEBIBYTE = 1 << 20
LINE = b"QUJD" * 19 + b"\n"
HEAD = b"From: marta@example.org\nSubject: A note\nMessage-ID: <1@example.org>\n"
OURS = re.compile(rb"(?m)^X-(Spam|Postsift)-\w+:.*\n(?:[ \t].*\n)*")
ID_ALONE = re.compile(rb"(?m)^X-Postsift-Id: \S+\n(?![ \t])")
both_ways = pytest.mark.parametrize("deliver", [Dovecot.deliver_by_lmtp, Dovecot.deliver_by_lda])


@pytest.fixture(scope="module")
def daemon(require):
    require("spamc", "setpriv", root=True)
    with learning_daemon(CONFIG, delivery=True) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def site(dovecot_version, daemon):
    with Sink() as sink:
        sending = f"submission_host = 127.0.0.1:{sink.port}"
        with closing(Dovecot(sending, version=dovecot_version, lmtp=True)) as dovecot:
            dovecot.sent = sink.messages
            set_up(dovecot, daemon.config)
            with dovecot:
                yield dovecot
                assert "Panic" not in dovecot.log()


@pytest.fixture
def script(site):
    """Gives the strict user a script, for one test."""
    yield lambda text: give_script(site, STRICT, text)
    for path in site.maildir(STRICT).parent.glob(".dovecot.s*"):
        path.unlink()


@contextmanager
def edited(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    try:
        yield
    finally:
        path.write_text(text)


def without_trace(stored):
    """Less the id and the time in Dovecot's Received header."""
    return re.sub(rb"\tid \S+\n|(?<=>); .*(?=\n)", b"", stored, count=2)


def assert_arrives_as_sent(site, deliver, raw, user=LENIENT, folder="Junk"):
    deliver(site, raw, user)
    found, stored = take(site, user)
    assert (found, stored.endswith(raw)) == (folder, True)


def tagged(daemon, lines=0):
    """Tagged during SMTP. The lenient user's own verdict would put it into the inbox."""
    raw = scanned(daemon, flagged() + LINE * lines, "other@example.test")
    assert b"X-Spam-Flag: YES" in raw and b"X-Postsift-Id:" in raw
    return raw


@pytest.mark.parametrize("users", [(STRICT, LENIENT), (LENIENT, STRICT)])
@pytest.mark.parametrize("smtp_recipient", [ALIAS, "other@example.test"], ids=["clear", "tagged"])
def test_one_transaction_gives_each_mailbox_its_own_verdict(site, daemon, users, smtp_recipient):
    site.deliver_by_lmtp(scanned(daemon, flagged(), smtp_recipient), *users)
    folders, (strict, lenient) = zip(take(site, STRICT), take(site, LENIENT), strict=True)
    assert folders == ("Junk", "INBOX"), site.log()
    assert re.findall(rb"X-Spam-Status: (\w+).*required=(\S+)", strict) == [(b"Yes", b"1.5")]
    assert re.findall(rb"X-Spam-Status: (\w+).*required=(\S+)", lenient) == [(b"No", b"800.0")]
    assert b"Subject: [strict] YOU" in strict and b"lenient" not in strict
    assert b"X-Spam-Flag" not in lenient and b"strict" not in lenient.replace(b"strictly", b"")
    assert ID_ALONE.search(strict) and ID_ALONE.search(lenient)


@pytest.mark.parametrize(("user", "folder"), [(STRICT, "Junk"), (LENIENT, "INBOX")])
def test_lda_gives_the_mailbox_its_own_verdict(site, daemon, user, folder):
    for raw in (scanned(daemon, flagged(), ALIAS), tagged(daemon)):
        site.deliver_by_lda(raw, user)
        assert take(site, user)[0] == folder


ODD_MAIL = {
    "plain": lambda: missed(),
    "8-bit": lambda: HEAD + b"\n" + bytes(range(128, 256)) + b"\n",
    "NUL": lambda: HEAD + b"\nbefore\0after\nand more\n",
    "bare CR": lambda: HEAD + b"X-Bare: a\rb\n\none\rtwo\r\r\nthree\n\r\n",
    "no body": lambda: HEAD,
    "empty body": lambda: HEAD + b"\n",
    "no last line end": lambda: HEAD + b"\nend",
    "long lines": lambda: HEAD + b"X-Long: %b\n\n%b\n" % (b"x" * 20_000, b"y" * 200_000),
    "From and dots": lambda: HEAD + b"\nFrom here\n>From there\n.\n..\n",
    "30 MB": lambda: HEAD + b"\n" + LINE * (30 * MEBIBYTE // len(LINE)),
}


@pytest.mark.parametrize("name", ODD_MAIL)
def test_all_but_the_verdict_is_stored_as_without_the_step(site, daemon, name):
    raw = b"X-Odd: \xe9\0x\n" + scanned(daemon, ODD_MAIL[name](), ALIAS)
    mbox_line = b"From marta@example.org Fri Jan  1 10:00:00 2027\n"  # as from Postfix's local
    for deliver, start in (site.deliver_by_lmtp, b""), (site.deliver_by_lda, mbox_line):
        deliver(start + raw, LENIENT)
        asked = take(site, LENIENT)[1]
        deliver(start + raw.replace(b"X-Postsift-Id", b"X-Postsift-No"), LENIENT)
        unasked = take(site, LENIENT)[1]
        assert b"required=800.0" in asked[:5000] and b"required=900.0" in unasked[:5000]
        same = without_trace(OURS.sub(b"", asked)) == without_trace(OURS.sub(b"", unasked))
        assert same, (asked[:1000], unasked[:1000])


@both_ways
def test_mail_with_no_valid_ticket_keeps_its_smtp_verdict(site, daemon, deliver):
    raw = tagged(daemon).replace(b"Subject: YOU", b"Subject: WE") + b"a NUL: \0, and more\n"
    assert_arrives_as_sent(site, deliver, raw)


@both_ways
def test_mail_too_large_for_spamc_keeps_its_smtp_verdict(site, daemon, deliver):
    with edited(site.path / "postsift/postsift-verdict", "67108864", str(MEBIBYTE)):
        assert_arrives_as_sent(site, deliver, tagged(daemon, lines=40_000))


@both_ways
def test_the_users_script_sees_their_verdict_and_the_envelope(site, daemon, script, deliver):
    script(f"""require ["copy", "envelope", "fileinto", "mailbox", "vacation"];
        if allof (header :is "X-Spam-Flag" "YES", header :contains "Subject" "[strict]",
                  envelope "from" "{SENDER}", envelope "to" "{STRICT}",
                  address "from" "claims@lottery.invalid") {{
            vacation :handle "{deliver.__name__}" :addresses "bob@example.test" "Away";
            redirect :copy "{deliver.__name__}@example.net";
            fileinto :create "Mine";
        }}""")
    site.sent.clear()
    deliver(site, scanned(daemon, flagged(), ALIAS), STRICT)
    assert take(site, STRICT)[0] == "Mine"
    wait_until(lambda: len(site.sent) == 2, "the reply and the copy")
    sent = {re.search(rb"TO:<(.*?)>", b"".join(m.commands))[1].decode(): m for m in site.sent}
    assert b"Away" in sent[SENDER].data
    copy = sent[f"{deliver.__name__}@example.net"]
    assert f"MAIL FROM:<{SENDER}>".encode() in b"".join(copy.commands)
    assert ID_ALONE.search(copy.data.replace(b"\r", b""))


@both_ways
@pytest.mark.parametrize(
    "text", ["no Sieve", 'require "fileinto"; fileinto "Missing";'], ids=["syntax", "action"]
)
def test_a_users_broken_script_loses_nothing(site, daemon, script, deliver, text):
    script(text)
    deliver(site, scanned(daemon, flagged(), ALIAS), STRICT)
    assert take(site, STRICT)[1].endswith(flagged().partition(b"\n\n")[2])


def test_delivery_goes_on_while_postsift_is_stopped(site, daemon):
    small, large = tagged(daemon), tagged(daemon, lines=20_000)
    daemon.stop()
    try:
        for deliver in (Dovecot.deliver_by_lmtp, Dovecot.deliver_by_lda):
            assert_arrives_as_sent(site, deliver, small)
            assert_arrives_as_sent(site, deliver, large)
    finally:
        daemon.start()
        shutil.chown(daemon.socket, group=GROUP)
    site.deliver_by_lmtp(small, LENIENT)
    assert take(site, LENIENT)[0] == "INBOX"  # the ticket has outlived the restart


def test_delivery_goes_on_while_postsift_hangs(site, daemon):
    # A large message fills the socket, so spamc waits to write and not to read.
    mail = tagged(daemon), tagged(daemon, lines=20_000)
    cases = [
        (way, raw) for way in (Dovecot.deliver_by_lmtp, Dovecot.deliver_by_lda) for raw in mail
    ]
    os.killpg(daemon.process.pid, signal.SIGSTOP)
    try:
        with ThreadPoolExecutor(len(cases)) as pool:
            for job in [
                pool.submit(assert_arrives_as_sent, site, *case, f"waiting{number}@example.test")
                for number, case in enumerate(cases)
            ]:
                job.result()
    finally:
        os.killpg(daemon.process.pid, signal.SIGCONT)


@both_ways
@pytest.mark.parametrize("cut", [0, 10, 38, 50, 300, 500_000, -1])
def test_an_answer_that_breaks_off_is_not_delivered(site, daemon, deliver, cut):
    """To spamc, this is the daemon being killed after `cut` bytes."""
    raw, relay = tagged(daemon, lines=10_000), site.path / "relay.sock"
    relay.unlink(missing_ok=True)

    def pass_on(server):
        with server.accept()[0] as client, open_socket(daemon.delivery_socket) as real:
            real.sendall(b"".join(iter(lambda: client.recv(MEBIBYTE), b"")))
            answer = b"".join(iter(lambda: real.recv(MEBIBYTE), b""))
            client.sendall(answer[:cut])
        return answer

    with (
        socket.create_server(str(relay), family=socket.AF_UNIX) as server,
        edited(site.path / "postsift/postsift-verdict", str(daemon.delivery_socket), str(relay)),
        ThreadPoolExecutor(1) as pool,
    ):
        relay.chmod(0o666)
        server.settimeout(PATIENCE_SECONDS)
        answer = pool.submit(pass_on, server)
        assert_arrives_as_sent(site, deliver, raw)
        assert b"required=800.0" in answer.result()


@both_ways
def test_delivery_goes_on_without_spamc_or_our_program(site, daemon, deliver):
    program = site.path / "postsift/postsift-verdict"
    with edited(program, "spamc -F", "missing-spamc -F"):
        assert_arrives_as_sent(site, deliver, tagged(daemon))
        assert_arrives_as_sent(site, deliver, tagged(daemon, lines=20_000))
    away = program.rename(site.path / "away")
    try:
        assert_arrives_as_sent(site, deliver, tagged(daemon))
    finally:
        away.rename(program)
