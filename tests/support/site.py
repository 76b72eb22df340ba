"""A set-up of deploy/postfix on a real Postfix, and an outside client, in network namespaces."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

from spam_model.store.folder import Store
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.network import CLIENT, SERVER, entered, ip, server_and_outside
from tests.support.postfix import Postfix
from tests.support.smtp import HAM, Talk, stuffed
from tests.support.submission import Logins, login

EXEMPT_CLIENT = "192.0.2.98"
SIZE_LIMIT = 100_000
# What a usual server has before postsift comes.
SITE_MAIN = f"""
inet_interfaces = all
message_size_limit = {SIZE_LIMIT}
smtpd_sasl_auth_enable = yes
virtual_alias_maps = inline:{{info@example.test=bob@example.test}}
mydestination = local.test
alias_maps = inline:{{team=bob@example.test,gone=nobody@example.test}}
"""
SITE_MASTER = "local unix - n n - - local\n"
SUBMISSION = {587: "submission", 465: "submissions"}
PORT_25 = "smtp inet n - n - - smtpd\n"
POLICY = f'reject_at = 100\nexempt_networks = ["{EXEMPT_CLIENT}"]\n'
LOGIN = login("alice")
ENVELOPE = [b"MAIL FROM:<ann@sender.test>", b"RCPT TO:<bob@example.test>", b"DATA"]


@dataclass
class Site:
    setup: str
    postfix: Postfix
    daemon: Daemon
    outside: int

    def talk(self, port=25, source=CLIENT):
        with entered(self.outside):
            return Talk(port, SERVER, source)

    def history(self, sender):
        """The newest row from this sender."""
        return wait_until(lambda: Store(self.daemon.state).history.find(1, sender=sender))[0]

    def recorded(self, sender):
        """Every row from this sender. A later message shows that no more are on their way."""
        last = f"last-{uuid4().hex}@sender.test"
        with self.talk() as talk:
            talk.say(b"EHLO client.test", f"MAIL FROM:<{last}>".encode(), *ENVELOPE[1:])
            talk.send(stuffed(HAM))
        self.postfix.wait_for(1)
        self.history(last)
        return Store(self.daemon.state).history.find(1000, sender=sender)

    def send(self, sender, port=25, user=None, message=HAM, to=b"bob@example.test"):
        envelope = [f"MAIL FROM:<{sender}>".encode(), b"RCPT TO:<%b>" % to, b"DATA"]
        with self.talk(port) as talk:
            reply = talk.say(b"EHLO client.test", *([login(user)] if user else []), *envelope)
            assert reply.startswith(b"354") and talk.send(stuffed(message)).startswith(b"250")

    def doctor(self):
        options = ["--config", self.daemon.config, "--state", self.daemon.state]
        options += ["--postfix-config", self.postfix.config, "--to", "postmaster@example.test"]
        return subprocess.run([*POSTSIFT, "doctor", *options], capture_output=True, text=True)


@contextmanager
def running(setup, files, folder, tables=""):
    spare = free_port()
    master = f"127.0.0.1:{spare} inet n - n - - smtpd -o smtpd_sasl_auth_enable=no\n"
    master += SITE_MASTER + files.get("master.cf", PORT_25)
    for name in SUBMISSION.values():
        if f"\n{name} inet" not in master:
            master += f"{name} inet n - n - - smtpd\n{files['submission.cf']}"
    with (
        server_and_outside() as outside,
        Logins() as logins,
        Postfix(SITE_MAIN + logins.main + files["main.cf"], master, spare) as postfix,
        Daemon(folder, "--workers", 1, config=files["postsift.toml"] + POLICY + tables) as daemon,
    ):
        with entered(outside):
            ip(f"address add {EXEMPT_CLIENT}/24 dev eth0")
        yield Site(setup, postfix, daemon, outside)
