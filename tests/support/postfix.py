"""A throw-away real Postfix in a temporary folder. It needs root.

    with Postfix(main="smtpd_milters = inet:127.0.0.1:8891") as postfix:
        smtplib.SMTP("127.0.0.1", postfix.port, source_address=(OUTSIDE, 0)).sendmail(...)
        [message] = postfix.wait_for(1)

It listens on loopback only, makes no DNS query and has no transport that sends mail out.
Mail for USER@example.test goes to that user's Maildir, with LF line ends.
"""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

from tests.support.daemon import free_port, wait_until

DOMAIN = "example.test"
OUTSIDE = "127.0.0.2"  # a loopback address that is not in mynetworks
USERS = ("alice", "bob", "postmaster")
NOBODY = 65534

MAIN = """\
compatibility_level = 3.6
queue_directory = {root}/queue
data_directory = {root}/data
maillog_file = {root}/log
maillog_file_prefixes = {root}
myhostname = mx.{domain}
inet_protocols = ipv4
inet_interfaces = 127.0.0.1
mynetworks = 127.0.0.1/32
mydestination =
alias_maps =
alias_database =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
smtp_host_lookup = native
smtpd_client_connection_count_limit = 0
smtpd_error_sleep_time = 0
in_flow_delay = 0
default_transport = error:no outbound mail
relay_transport = error:no outbound mail
virtual_mailbox_domains = {domain}
virtual_mailbox_base = {root}/mail
virtual_mailbox_maps = texthash:{root}/etc/mailboxes
virtual_mailbox_limit = 0
virtual_uid_maps = static:{nobody}
virtual_gid_maps = static:{nobody}
"""
MASTER = """\
127.0.0.1:{port} inet n - n - - smtpd
pickup unix n - n 60 1 pickup
qmgr unix n - n 300 1 qmgr
tlsmgr unix - - n 1000? 1 tlsmgr
cleanup unix n - n - 0 cleanup
rewrite unix - - n - - trivial-rewrite
virtual unix - n n - - virtual
lmtp unix - - n - - lmtp
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    """`main` and `master` are added to main.cf and master.cf, and replace what they repeat.

    A plain smtpd listens on `port`. `root` is a folder that every user may enter.
    """

    def __init__(self, main: str = "", master: str = "", port: int | None = None) -> None:
        self.port = port or free_port()
        # Not pytest's tmp_path: Postfix's own user must be able to enter every folder above.
        self.root = Path(tempfile.mkdtemp(prefix="postfix-"))
        self.root.chmod(0o755)
        self.config = self.root / "etc"
        for name in ("etc", "queue", "mail"):
            (self.root / name).mkdir()
        shutil.chown(self.root / "mail", NOBODY)
        (self.config / "mailboxes").write_text("".join(f"{u}@{DOMAIN} {u}/\n" for u in USERS))
        ours = MAIN.format(root=self.root, domain=DOMAIN, nobody=NOBODY)
        (self.config / "main.cf").write_text(_overlay(ours, main, key=r"\w+"))
        ours = MASTER.format(port=self.port)
        (self.config / "master.cf").write_text(_overlay(ours, master, key=r"\S+\s+\w+"))
        settle(self.config)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            shutil.rmtree(self.root)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.root, ignore_errors=True)

    def start(self) -> None:
        """Return once Postfix listens."""
        if (started := self.run("postfix", "start")).returncode:
            raise RuntimeError(f"Postfix did not start:\n{started.stderr}{self.log()}")

    def stop(self) -> None:
        self.run("postfix", "stop")

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run one of Postfix's commands, such as `postqueue -f`, on this instance."""
        command = [program, "-c", str(self.config), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def submit(self, message: bytes, sender: str = f"alice@{DOMAIN}") -> None:
        """Hand in a message for bob, as a local program would."""
        command = ["sendmail", "-C", str(self.config), "-i", "-f", sender]
        subprocess.run([*command, f"bob@{DOMAIN}"], input=message, check=True)

    def log(self) -> str:
        path = self.root / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def wait_for(self, count: int) -> list[bytes]:
        """Wait until bob has at least `count` new messages, and take all that are there."""
        folder = self.root / "mail/bob/new"
        try:
            wait_until(lambda: len(list(folder.glob("*"))) >= count, f"{count} for bob")
        except AssertionError as error:
            error.add_note(self.log()[-4000:])
            raise
        paths = sorted(folder.glob("*"), key=lambda path: path.stat().st_mtime_ns)
        messages = [path.read_bytes() for path in paths]
        for path in paths:
            path.unlink()
        return messages


def settle(config: Path) -> None:
    """Postfix's programs would wait a second or two for a main.cf that is still being edited."""
    for path in config.glob("*.cf"):
        os.utime(path, (time.time() - 60,) * 2)


def _overlay(base: str, extra: str, key: str) -> str:
    """Join two configuration texts, leaving out the lines of `base` that `extra` sets again."""

    def keys(text: str) -> set[tuple[str, ...]]:
        return {tuple(found.split()) for found in re.findall(f"^(?!#){key}", text, re.MULTILINE)}

    taken = keys(extra)
    kept = [line for line in base.splitlines() if not keys(line) & taken]
    return "\n".join([*kept, extra, ""])
