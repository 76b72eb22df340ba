"""Blocking, keeping and releasing in each set-up, on a real Postfix, in network namespaces."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import dkim
import pytest

from milter.admin.setups import SETUPS, setup_files
from tests.control.site import done, rule
from tests.support.daemon import POSTSIFT, wait_until
from tests.support.opendkim import OpenDKIM
from tests.support.signing import key_pair, signed
from tests.support.site import running
from tests.support.smtp import HAM, stuffed

SHIPPED = Path(__file__).parents[2] / "deploy/quarantine"
BOB = "bob@example.test"
WANTED = HAM.replace(b"Minutes of", b"Keep: minutes of") + b".dot\r\n8 bits \xff\r\n"
OUTGOING = HAM.replace(b"ann@sender.test", b"alice@example.test")
TABLES = "[outgoing.logins.alice]\nhold_at = -100\n" + rule(
    "subject = 'keep'\naction = 'quarantine'"
)
# What the shipped unit takes away: a setgid program such as postdrop then gains nothing.
HARDENED = ["setpriv", "--no-new-privs", "--bounding-set=-all"]


@pytest.fixture(scope="module", params=[*SETUPS, "milter with release"])
def site(request, require, tmp_path_factory):
    require("postfix", "ip", "opendkim", "setpriv", root=True)
    setup, _, own_service = request.param.partition(" with ")
    files = {"master.cf": "smtp inet n - n - - smtpd\n"} | setup_files(setup)
    if own_service:
        for name in ("master.cf", "postsift.toml"):
            files[name] += (SHIPPED / name).read_text()
    signer = OpenDKIM()
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("site")
        site = stack.enter_context(running(setup, signer.added_to(files), folder, TABLES))
        site.signer, site.has_own_service = stack.enter_context(signer), bool(own_service)
        yield site


def kept_id(site):
    return json.loads(wait_until(lambda: done(site.daemon, "quarantine", "list", "--json")))["id"]


def release(site, id_):
    options = "--config", site.daemon.config, "--state", site.daemon.state
    subprocess.run([*HARDENED, *POSTSIFT, "quarantine", "release", id_, *options], check=True)


def is_intact(message):
    return dkim.verify(message, dnsfunc=lambda *_, **__: key_pair("rsa")[1].encode())


def test_kept_mail_is_released_once_with_its_signature_and_cannot_be_replayed(site):
    site.send("ann@sender.test", message=signed(WANTED, "sender.test", forms="simple/simple"),
              to=b"info@example.test")  # fmt: skip
    release(site, kept_id(site))
    [message] = site.postfix.wait_for(1)
    assert is_intact(message) and b"X-Spam" not in message and b"X-Postsift-Id" not in message
    assert message.count(b"DKIM-Signature") == 1 and b"Return-Path: <ann@sender.test>" in message
    replay = message[message.index(b"X-Postsift-Released") :].replace(b"\n", b"\r\n")
    site.send("ann@sender.test", message=replay, to=b"info@example.test")
    done(site.daemon, "quarantine", "delete", kept_id(site))


def test_the_services_of_our_own_leave_even_odd_headers_as_they_were(site):
    if not (site.has_own_service or site.setup.endswith("queue")):
        assert "as a local program's" in site.doctor().stdout
        return
    odd = WANTED.replace(b"To: bob@example.test", b"To: bob").replace(b"Message-ID", b"X-Id")
    covered = [b"from", b"to", b"subject", b"message-id"]
    site.send("ann@sender.test", message=signed(odd, "sender.test", include_headers=covered))
    release(site, kept_id(site))
    assert is_intact(site.postfix.wait_for(1)[0])
    assert "as a local program's" not in site.doctor().stdout


@pytest.mark.parametrize("form", ["Ann<{}>", "<Ann <{}>>", "<<{}>>", "{}", "<@relay.test:{}>"])
def test_any_envelope_that_postfix_takes_can_be_released(site, form):
    with site.talk() as talk:
        commands = f"MAIL FROM:{form}".format("ann@sender.test"), f"RCPT TO:{form}".format(BOB)
        talk.say(b"EHLO client.test", *map(str.encode, commands), b"DATA")
        assert talk.send(stuffed(WANTED)).startswith(b"250")
    done(site.daemon, "quarantine", "release", kept_id(site))
    assert b"Return-Path: <ann@sender.test>" in site.postfix.wait_for(1)[0]


def test_held_outgoing_mail_is_signed_when_it_is_released(site):
    site.send("alice@example.test", 587, "alice", OUTGOING)
    release(site, kept_id(site))
    [message] = site.postfix.wait_for(1)
    assert site.signer.verifies(message) and b"192.0.2." not in message


def test_a_digest_that_quotes_kept_mail_is_not_kept_itself(site):
    site.send("ann@sender.test", message=WANTED)
    id_ = kept_id(site)
    done(site.daemon, "quarantine", "digest", "--send", "--each-user")
    [digest] = site.postfix.wait_for(1)
    assert id_.encode() in digest and b"X-Spam" not in digest
    done(site.daemon, "quarantine", "delete", id_)


def test_a_blocked_recipient_is_refused_or_gets_the_mail_but_is_never_dropped(site):
    def attempt():
        with site.talk() as talk:
            talk.say(b"EHLO client.test", b"MAIL FROM:<pest@pest.test>")
            return talk.say(b"RCPT TO:<alice@example.test>")

    site.send("pest@pest.test", message=WANTED, to=b"alice@example.test")
    done(site.daemon, "block", "add", "pest.test", "--for", "alice@example.test")
    at_rcpt = site.setup in ("milter", "front")
    wait_until(lambda: attempt().startswith(b"550 5.7.1 This rec" if at_rcpt else b"250"))
    with site.talk() as talk:
        talk.say(
            b"EHLO client.test", b"MAIL FROM:<pest@pest.test>", b"RCPT TO:<alice@example.test>"
        )
        talk.say(f"RCPT TO:<{BOB}>".encode(), b"DATA")
        assert talk.send(stuffed(HAM)).startswith(b"250")
    assert b"X-Spam-Flag" not in site.postfix.wait_for(1)[0]
    alices = site.postfix.root / "mail/alice/new"
    assert not alices.exists() if at_rcpt else wait_until(lambda: list(alices.glob("*")))
    release(site, kept_id(site))
    wait_until(lambda: any(b"Keep: minutes" in path.read_bytes() for path in alices.glob("*")))
