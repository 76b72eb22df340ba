"""A throw-away Dovecot 2.3 or 2.4 on loopback. It needs root: use the `dovecot_version` fixture.

One version is this machine's own. The other may lie in the folder that UNPACKED_DEBIAN names, where
.ci/unpack puts it. That one's programs run with the folder's /usr mounted over the machine's.
"""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from smtplib import LMTP
from socket import create_server

from imapclient import IMAPClient

VERSIONS = ("2.3", "2.4")
PASSWORD = "correct-horse"
SENDER = "sender@example.org"
MAIL_UID = 65534
DEADLINE_SECONDS = 30
UNPACKED = Path(os.environ.get("UNPACKED_DEBIAN", os.devnull))
# A file of each package, below /usr.
PARTS = {
    "dovecot-imapd": "lib/dovecot/imap",
    "dovecot-lmtpd": "lib/dovecot/lmtp",
    "dovecot-sieve": "bin/sievec",
}

CONFIG = """
base_dir = {path}/run
state_dir = {path}/state
log_path = {path}/log
protocols = imap
listen = 127.0.0.1
auth_failure_delay = 0
mail_fsync = never
postmaster_address = postmaster@example.test
{tls}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service stats {{
  unix_listener stats-writer {{
    mode = 0666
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
  mailbox Trash {{
    auto = create
    special_use = \\Trash
  }}
}}
"""
JUNK = "namespace inbox {\nmailbox Junk {\nauto = create\nspecial_use = \\Junk\n}\n}"
FIRST_LINES = {
    "2.3": """
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={uid} gid={uid} home={path}/home/%n
}}
""",
    "2.4": """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
mail_driver = maildir
mail_path = ~/Maildir
passdb static {{
  password = {password}
}}
userdb static {{
  fields {{
    uid = {uid}
    gid = {uid}
    home = {path}/home/%{{user | username}}
  }}
}}
""",
}
TLS = {
    "2.3": "ssl = yes\nssl_cert = <{certificate}\nssl_key = <{key}",
    "2.4": "ssl = yes\nssl_server_cert_file = {certificate}\nssl_server_key_file = {key}",
}


@cache
def installed_version():
    if shutil.which("dovecot"):
        return subprocess.check_output(["dovecot", "--version"], text=True)[:3]
    return None


def usr_of(version):
    """The /usr that holds this version, if any does."""
    if version == installed_version():
        return Path("/usr")
    return UNPACKED / "usr" if version == "2.4" and UNPACKED.is_dir() else None


class Dovecot:
    """`with Dovecot("extra = line") as dovecot:` serves any user name with PASSWORD.

    `$DIR` in the extra lines stands for `path`, which is laid out like /etc/dovecot, and which the
    mail user can enter. It exists before the start, so files can be put there first. `programs`
    is a PATH on which this version's commands come first. With `tls`, `certificate` is a
    self-signed one for 127.0.0.1.
    """

    def __init__(self, *extra_lines, version=None, tls=False, lmtp=False, junk=JUNK):
        self.version = version or installed_version()
        # pytest's own temporary folders are closed to the mail user.
        self.path = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.path.chmod(0o755)
        self.home = self.path / "home"
        self.home.mkdir()
        os.chown(self.home, MAIL_UID, MAIL_UID)
        (self.path / "conf.d").mkdir()
        self.certificate = self.path / "certificate.pem"
        self.config = self.path / "dovecot.conf"
        self.programs = self._make_programs()
        with ExitStack() as stack:
            servers = [stack.enter_context(create_server(("127.0.0.1", 0))) for _ in range(3)]
            self.port, self.tls_port, self.lmtp_port = (s.getsockname()[1] for s in servers)
        settings = (FIRST_LINES[self.version] + CONFIG).format(
            path=self.path,
            tls=self._make_certificate() if tls else "ssl = no",
            password=PASSWORD,
            uid=MAIL_UID,
            port=self.port,
            tls_port=self.tls_port if tls else 0,
        )
        if lmtp:
            settings += "protocols = imap lmtp\n"
            settings += f"service lmtp {{\ninet_listener lmtp {{\nport = {self.lmtp_port}\n}}\n}}\n"
        includes = ["!include_try conf.d/*.conf", "!include_try local.conf"]
        extra = "\n".join([junk, *extra_lines, *includes]).replace("$DIR", str(self.path))
        self.config.write_text(f"{settings}{extra}\n")
        self._process = None

    def __enter__(self):
        with (self.path / "log").open("a") as log:
            self._process = subprocess.Popen(
                ["dovecot", "-F", "-c", self.config],
                stderr=log,
                start_new_session=True,
                env=os.environ | {"PATH": self.programs},
            )
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                IMAPClient("127.0.0.1", self.port, ssl=False, timeout=DEADLINE_SECONDS).logout()
                return self
            except (OSError, IMAPClient.Error):
                time.sleep(0.05)
        log = self.log()
        self.close()
        raise RuntimeError(f"Dovecot did not start:\n{log}")

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self._process and self._process.poll() is None:
            # A polite stop takes seconds, and nothing here is worth keeping.
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        shutil.rmtree(self.path, ignore_errors=True)

    def run(self, program, *arguments, message=None):
        """Run one of Dovecot's commands on this instance."""
        command = [program, "-c", self.config, *arguments]
        subprocess.run(command, input=message, env=os.environ | {"PATH": self.programs}, check=True)

    def deliver_by_lmtp(self, message, *users):
        """In one transaction."""
        with LMTP("127.0.0.1", self.lmtp_port, "client.test", timeout=DEADLINE_SECONDS) as lmtp:
            assert not lmtp.sendmail(SENDER, users, message.replace(b"\n", b"\r\n"))
            for _ in users[1:]:  # smtplib has read only the first one's reply
                assert lmtp.getreply()[0] == 250

    def deliver_by_lda(self, message, user):
        """As Postfix's mailbox_command does: as the mail user, with no right to change groups."""
        home = self.maildir(user).parent
        home.mkdir(exist_ok=True)
        os.chown(home, MAIL_UID, MAIL_UID)
        command = ["setpriv", f"--reuid={MAIL_UID}", f"--regid={MAIL_UID}", "--clear-groups"]
        command += ["/usr/lib/dovecot/dovecot-lda", "-c", self.config, "-o", "log_path=/dev/null"]
        command += ["-f", SENDER, "-a", user]
        environment = {"PATH": self.programs, "USER": user, "HOME": str(home)}
        subprocess.run(command, input=message, env=environment, check=True)

    def login(self, user):
        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=DEADLINE_SECONDS)
        client.login(user, PASSWORD)
        return client

    def maildir(self, user):
        return self.home / user.partition("@")[0] / "Maildir"

    def log(self):
        return (self.path / "log").read_text()

    def _make_programs(self):
        if self.version == installed_version():
            return os.environ["PATH"]
        folder = self.path / "programs"
        folder.mkdir()
        usr = usr_of(self.version)
        inside = shlex.quote(f'mount --bind {shlex.quote(str(usr))} /usr && exec "$@"')
        for name in ("sbin/dovecot", "bin/doveconf", "bin/doveadm", "bin/sievec", "bin/setpriv"):
            program = folder / Path(name).name
            program.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {inside} - /usr/{name} "$@"')
            program.chmod(0o755)
        return f"{folder}:{os.environ['PATH']}"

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
        return TLS[self.version].format(certificate=self.certificate, key=key)
