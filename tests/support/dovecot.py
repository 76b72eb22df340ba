"""A throw-away Dovecot 2.3 on loopback. It needs root: call `require("dovecot", root=True)`."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from imapclient import IMAPClient

PASSWORD = "correct-horse"
MAIL_UID = 65534
DEADLINE_SECONDS = 30

CONFIG = """
base_dir = {path}/run
state_dir = {path}/state
log_path = {path}/log
protocols = imap
listen = 127.0.0.1
auth_failure_delay = 0
mail_location = maildir:~/Maildir
{tls}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={uid} gid={uid} home={path}/home/%n
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
namespace inbox {{
  inbox = yes
  mailbox Junk {{
    auto = create
    special_use = \\Junk
  }}
  mailbox Trash {{
    auto = create
    special_use = \\Trash
  }}
}}
"""


class Dovecot:
    """`with Dovecot("extra = line") as dovecot:` serves any user name with PASSWORD.

    `$DIR` in the extra lines stands for `path`, a folder that the mail user can enter. It exists
    before the start, so scripts can be put there first. With `tls`, `certificate` is a
    self-signed one for 127.0.0.1.
    """

    def __init__(self, *extra_lines, tls=False):
        # pytest's own temporary folders are closed to the mail user.
        self.path = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.path.chmod(0o755)
        self.home = self.path / "home"
        self.home.mkdir()
        os.chown(self.home, MAIL_UID, MAIL_UID)
        self.certificate = self.path / "certificate.pem"
        self.config = self.path / "dovecot.conf"
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.port, self.tls_port = a.getsockname()[1], b.getsockname()[1] if tls else 0
        settings = CONFIG.format(
            path=self.path,
            tls=self._make_certificate() if tls else "ssl = no",
            password=PASSWORD,
            uid=MAIL_UID,
            port=self.port,
            tls_port=self.tls_port,
        )
        extra = "\n".join(extra_lines).replace("$DIR", str(self.path))
        self.config.write_text(f"{settings}{extra}\n")

    def __enter__(self):
        with (self.path / "log").open("a") as log:
            self._process = subprocess.Popen(
                ["dovecot", "-F", "-c", self.config], stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                IMAPClient("127.0.0.1", self.port, ssl=False, timeout=DEADLINE_SECONDS).logout()
                return self
            except (OSError, IMAPClient.Error):
                time.sleep(0.05)
        log = self.log()
        self.__exit__()
        raise RuntimeError(f"Dovecot did not start:\n{log}")

    def __exit__(self, *_):
        if self._process.poll() is None:
            # A polite stop takes seconds, and nothing here is worth keeping.
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self.path, ignore_errors=True)

    def login(self, user):
        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=DEADLINE_SECONDS)
        client.login(user, PASSWORD)
        return client

    def maildir(self, user):
        return self.home / user.partition("@")[0] / "Maildir"

    def log(self):
        return (self.path / "log").read_text()

    def _make_certificate(self):
        key = self.path / "key.pem"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
            " -subj /CN=dovecot -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(
            [*command.split(), "-keyout", key, "-out", self.certificate],
            check=True,
            capture_output=True,
        )
        return f"ssl = yes\nssl_cert = <{self.certificate}\nssl_key = <{key}"
