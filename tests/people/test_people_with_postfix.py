"""A real Postfix that delivers to a real Dovecot, and a daemon with two workers."""

import json
import shutil
import subprocess
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest

from spam_model.store.folder import Store
from tests.learning.letters import campaign
from tests.people.site import SUPPLIER, answer, enquiry, pitch
from tests.support.daemon import POSTSIFT, free_port, wait_until
from tests.support.dovecot import Dovecot
from tests.support.postfix import DOMAIN, OUTSIDE, Postfix
from tests.support.smtp import Talk, stuffed
from tests.support.submission import Logins
from tests.support.wired_dovecot import GROUP, learning_daemon, move, set_up, take

DOVECOT_PACKAGES = ("dovecot-imapd", "dovecot-lmtpd", "dovecot-sieve")
ANN, BOB, CARL, DORA, INFO = (f"{name}@{DOMAIN}" for name in ("ann", "bob", "carl", "dora", "info"))
NEWS = "news@shop.test"
CONFIG = "workers = 2\nreject_at = 10\n[outgoing]\nrecipients_per_hour = 20"
MAIN = """\
virtual_transport = lmtp:inet:127.0.0.1:{port}
virtual_mailbox_maps = static:all
virtual_alias_maps = inline:{{ {{ {INFO} = {CARL}, {DORA} }} }}
lmtp_dns_support_level = disabled
"""


@pytest.fixture(scope="module")
def site(require, dovecot_version):
    require("postfix", "spamc", "setpriv", root=True)
    with ExitStack() as stack:
        enter = stack.enter_context
        daemon, logins = enter(learning_daemon(CONFIG, delivery=True)), enter(Logins())
        dovecot = enter(closing(Dovecot(version=dovecot_version, lmtp=True)))
        set_up(dovecot, daemon.config)
        enter(dovecot)
        main = MAIN.format(port=dovecot.lmtp_port, INFO=INFO, CARL=CARL, DORA=DORA)
        postfix = enter(Postfix(*logins.milter_site(daemon.port, main)))
        yield SimpleNamespace(daemon=daemon, logins=logins, dovecot=dovecot, postfix=postfix)


def crlf(raw):
    return raw.replace(b"\n", b"\r\n")


def arrive(site, raw, *recipients):
    """In one transaction. Returns the reply's code."""
    envelope = [f"MAIL FROM:<{SUPPLIER}>", *(f"RCPT TO:<{to}>" for to in recipients), "DATA"]
    with Talk(site.postfix.port, source=OUTSIDE) as talk:
        talk.say(b"EHLO mx.supplier.test", *map(str.encode, envelope))
        return int(talk.send(stuffed(crlf(raw)))[:3])


def send(site, user, raw, *recipients):
    return int(site.logins.send(user, crlf(raw), to=recipients)[:3])


def filed(site, user):
    wait_until(lambda: any(site.dovecot.maildir(user).glob("**/new/*")), f"mail for {user}")
    return take(site.dovecot, user)


def command(site, *arguments):
    line = [*POSTSIFT, *arguments, "--config", site.daemon.config, "--state", site.daemon.state]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def in_all_workers(site, condition):
    """New workers begin with all that the store holds."""
    wait_until(lambda: condition(Store(site.daemon.state)))
    old = site.daemon.workers()
    site.daemon.reload()
    shutil.chown(site.daemon.socket, group=GROUP)
    wait_until(lambda: not set(old) & set(site.daemon.workers()), "the old workers to end")


def newsletter(number):
    """No issue is like another."""
    return campaign(number).replace(b"news@sender%d.example" % number, NEWS.encode())


def test_the_enquiry_and_its_answer(site):
    assert arrive(site, answer(), ANN) == 550
    assert send(site, ANN, enquiry(), SUPPLIER) == 250
    in_all_workers(site, lambda store: any(store.marks.shards()))
    assert arrive(site, answer(author="stranger@far.test"), ANN) == 550
    assert arrive(site, answer(), BOB) == 550
    assert arrive(site, answer(), ANN, BOB) == 250
    (anns, wanted), (bobs, spam) = filed(site, ANN), filed(site, BOB)
    assert (anns, bobs) == ("INBOX", "Junk")
    assert b"REPLY_TO_US" in wanted and b"REPLY_TO_US" not in spam


def test_a_junked_newsletter_goes_to_junk_for_that_user_alone(site):
    for number in range(3):
        site.dovecot.run("doveadm", "save", "-u", CARL, "-m", "INBOX", message=newsletter(number))
        move(site.dovecot, CARL, ("INBOX", number + 1), "Junk")
    for path in site.dovecot.maildir(CARL).glob("**/new/*"):
        path.unlink()
    in_all_workers(site, lambda store: store.corrections.count() == (0, 3))
    issue = enquiry(author=NEWS, subject="The workshop in May")
    for recipients in ([CARL, DORA], [INFO]):
        assert arrive(site, issue, *recipients) == 250
        (carls, junked), (doras, wanted) = filed(site, CARL), filed(site, DORA)
        assert (carls, doras) == ("Junk", "INBOX")
        assert b"SENDER_JUNKED" in junked and b"dora" not in junked
        assert b"SENDER_JUNKED" not in wanted and b"carl" not in wanted
    command(site, "choices", "undo", NEWS, "--user", CARL)
    in_all_workers(site, lambda store: store.corrections.count() == (0, 0))
    arrive(site, issue, CARL)
    assert filed(site, CARL)[0] == "INBOX"


def test_a_burst_from_one_login_while_another_sends_freely(site):
    def burst(number):
        return send(site, "thief", pitch(), f"a{number}@far.test", f"b{number}@far.test")

    def wanted():
        return send(site, DORA, enquiry(author=DORA), "friend@far.test")

    assert [(burst(n), wanted()) for n in range(13)] == [(250, 250)] * 10 + [(450, 250)] * 3
    assert send(site, "thief", pitch(), f"postmaster@{DOMAIN}") == 250
    for _ in range(21):
        site.postfix.submit(enquiry(), f"thief@{DOMAIN}")
    wait_until(lambda: len([*site.dovecot.maildir(BOB).glob("new/*")]) == 21, "sendmail's mail")

    site.daemon.stop()
    assert send(site, "thief", pitch(), "a@far.test") == 250, "it fails open"
    port = free_port()
    site.daemon.start("--metrics", port)
    assert (burst(99), wanted()) == (450, 250)
    status = command(site, "status")
    assert "'thief' sends spam" in status and "'thief' was deferred" in status
    assert "dora" not in status
    metrics = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read()
    assert b'postsift_outgoing_spam{login="thief"} 1' in metrics
    assert b'postsift_outgoing_blocked{login="thief"} 1' in metrics
    first = json.loads(command(site, "outgoing", "list", "--json").splitlines()[0])
    assert (first["login"], first["recipients"], first["blocked"]) == ("thief", 20, True)
    deferred = json.loads(command(site, "history", "--json", "--action", "defer").splitlines()[0])
    assert (deferred["login"], deferred["cause"]) == ("thief", "outgoing-limit")

    command(site, "outgoing", "clear", "thief")
    assert "thief" not in command(site, "status")
    wait_until(lambda: burst(99) == 250, "the block to end")


def test_mail_that_sieve_redirects_keeps_its_verdict(site):
    flag, redirected = b"X-Spam-Flag: YES\n", b"X-Sieve-Redirected-From: carl@example.test\n"
    for path in site.dovecot.maildir(BOB).glob("**/new/*"):
        path.unlink()
    for head, folder in ((redirected + flag, "Junk"), (flag, "INBOX")):
        site.postfix.submit(head + enquiry())
        assert filed(site, BOB)[0] == folder
