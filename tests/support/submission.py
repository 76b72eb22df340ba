"""A submission service for tests.support.postfix, where any user can log in with any password.

    with Logins() as logins, Daemon(tmp_path, "--milter", milter_port):
        with Postfix(*logins.milter_site(milter_port)) as postfix:  # inbound: postfix.port
            reply = logins.send("alice", MESSAGE, to=["supplier@elsewhere.test"])

Mail for other domains is accepted and discarded.
"""

import base64
import socketserver
import threading
from collections.abc import Sequence
from typing import Self

from milter.admin.setups import setup_files
from tests.support.daemon import free_port
from tests.support.postfix import DOMAIN, OUTSIDE
from tests.support.smtp import Talk, stuffed


def login(user: str) -> bytes:
    return b"AUTH PLAIN " + base64.b64encode(f"\0{user}\0secret".encode())


class _AnyLogin(socketserver.StreamRequestHandler):
    """Just enough of Dovecot's authentication protocol to let Postfix's clients log in."""

    def handle(self) -> None:
        self.wfile.write(b"VERSION\t1\t2\nMECH\tPLAIN\tplaintext\nSPID\t1\nCUID\t1\nDONE\n")
        for line in self.rfile:
            if line.startswith(b"AUTH"):
                user = base64.b64decode(line.rpartition(b"resp=")[2]).split(b"\0")[1]
                self.wfile.write(b"OK\t%b\tuser=%b\n" % (line.split(b"\t")[1], user))


class Logins:
    """`main` holds the lines for main.cf that let a service with SASL ask this server."""

    def __init__(self) -> None:
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _AnyLogin)
        self._server.daemon_threads = True
        path = f"inet:127.0.0.1:{self._server.server_address[1]}"
        self.main = f"smtpd_sasl_type = dovecot\nsmtpd_sasl_path = {path}\n"
        self.port = free_port()

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def milter_site(self, milter_port: int, main: str = "") -> tuple[str, str]:
        """main.cf and master.cf of the milter set-up, with a submission service on `port`."""
        files = setup_files("milter")
        shipped = files["main.cf"].replace(":8891", f":{milter_port}")
        master = (
            "discard unix - - n - - discard\n"
            f"127.0.0.1:{self.port} inet n - n - - smtpd -o smtpd_sasl_auth_enable=yes\n"
        )
        main = f"{self.main}{shipped}default_transport = discard\n{main}"
        return main, master + files["submission.cf"]

    def send(self, user: str, message: bytes, to: Sequence[str] = (f"bob@{DOMAIN}",)) -> bytes:
        """Log in and send, from `user` or USER@example.test. Returns the reply that settled it."""
        sender = user if "@" in user else f"{user}@{DOMAIN}"
        envelope = [f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{address}>" for address in to), "DATA"]
        with Talk(self.port, source=OUTSIDE) as talk:
            reply = talk.say(b"EHLO client.test", login(user), *map(str.encode, envelope))
            return talk.send(stuffed(message)) if reply.startswith(b"354") else reply
