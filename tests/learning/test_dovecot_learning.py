"""The files in deploy/dovecot, with real Postfix and Dovecot. The mail user is not the daemon's."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from smtplib import SMTP
from types import SimpleNamespace

import pytest

from spam_model.state import State
from tests.learning.letters import missed
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.dovecot import Dovecot
from tests.support.postfix import OUTSIDE, Postfix

DEPLOY = Path(__file__).parents[2] / "deploy" / "dovecot"
BOB, ALICE = "bob@example.test", "alice@example.test"
GROUP = "daemon"  # stands in for the group postsift


@pytest.fixture
def site(require, tmp_path):
    require("postfix", "dovecot", "sievec", "spamc", root=True)
    milter, lmtp = free_port(), free_port()
    wiring = (DEPLOY / "95-postsift.conf").read_text()
    dovecot = Dovecot(
        "protocols = imap lmtp",
        "postmaster_address = postmaster@example.test",
        f"service lmtp {{\ninet_listener lmtp {{\naddress = 127.0.0.1\nport = {lmtp}\n}}\n}}",
        wiring.replace("/etc/dovecot", "$DIR").replace("groups = postsift", f"groups = {GROUP}"),
    )
    socket = dovecot.path / "learn.sock"
    scripts = shutil.copytree(DEPLOY, dovecot.path / "postsift")
    scripts.chmod(0o755)
    caller = scripts / "postsift-learn"
    caller.write_text(caller.read_text().replace("/run/postsift/learn.sock", str(socket)))
    with ExitStack() as stack:
        stack.enter_context(dovecot)
        subprocess.run(["sievec", "-c", dovecot.config, scripts], check=True)
        config = f'learn_socket = "{socket}"'
        daemon = stack.enter_context(
            Daemon(tmp_path, "--milter", f"127.0.0.1:{milter}", "--workers", 2, config=config)
        )
        shutil.chown(socket, group=GROUP)
        main = (
            f"smtpd_milters = inet:127.0.0.1:{milter}\nvirtual_transport = lmtp:[127.0.0.1]:{lmtp}"
        )
        postfix = stack.enter_context(Postfix(main))
        yield SimpleNamespace(
            postfix=postfix,
            dovecot=dovecot,
            daemon=daemon,
            caller=caller,
            state=State(daemon.state),
        )


def deliver(site, raw, user):
    """Send a message from outside. Returns the folder in which it arrives, and its UID there."""
    with site.dovecot.login(user) as imap:

        def held():
            return {
                (f, uid)
                for f in ("INBOX", "Junk")
                if imap.select_folder(f)
                for uid in imap.search()
            }

        before = held()
        with SMTP(
            "127.0.0.1", site.postfix.port, "client.test", source_address=(OUTSIDE, 0)
        ) as smtp:
            smtp.sendmail("marta@example.org", user, raw.replace(b"\n", b"\r\n"))
        return wait_until(lambda: held() - before, "delivery").pop()


def move(site, place, target):
    with site.dovecot.login(BOB) as imap:
        imap.select_folder(place[0])
        imap.move([place[1]], target)


def arrives_in(site, folder):
    """Workers take up to two seconds to see a correction, so send until one has."""

    def arrived():
        place = deliver(site, missed(1), BOB)
        return place if place[0] == folder else None

    return wait_until(arrived, f"a copy in {folder}")


def test_moving_a_message_to_junk_has_its_near_copy_tagged_and_filed(site):
    first = deliver(site, missed(0), BOB)
    assert first[0] == "INBOX"
    move(site, first, "Junk")
    assert [(c.user, c.spam) for c in site.state.corrections()] == [(BOB, True)], site.dovecot.log()

    copy = arrives_in(site, "Junk")
    assert deliver(site, missed(2), ALICE)[0] == "INBOX"

    move(site, copy, "Trash")
    assert site.state.count_corrections() == (0, 1)
    move(site, ("Junk", 1), "INBOX")
    assert site.state.count_corrections() == (1, 0)
    last = arrives_in(site, "INBOX")

    # The same Unix user, outside Dovecot, lacks the group.
    outsider = subprocess.run(
        [site.caller, "spam", BOB], input=missed(), user=65534, group=65534, extra_groups=[]
    )
    assert outsider.returncode != os.EX_OK
    assert site.state.count_corrections() == (1, 0)

    site.daemon.kill()
    move(site, last, "Junk")  # raises if the user's move fails with the daemon
