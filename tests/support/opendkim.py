"""A throw-away real OpenDKIM that runs the files of deploy/opendkim. It needs root.

    with OpenDKIM() as signer:
        files = signer.added_to(setup_files("milter"))
        ...  # start Postfix and postsift with these files, and send mail from example.test
        assert signer.verifies(message)

It only signs, so it makes no DNS query. Outside tests.support.network, give it free ports.
"""

import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import dkim

from tests.support.daemon import wait_until
from tests.support.postfix import DOMAIN

SHIPPED = Path(__file__).parents[2] / "deploy/opendkim"
OWN_FILES = ("opendkim.conf", "key.table", "signing.table", "setup.lua")
PORT, RELEASE_PORT = 8892, 10028
SELECTOR = "dkim"
USER = "opendkim"


def signatures(message):
    """How many DKIM-Signature headers a message has."""
    head = re.split(rb"\n\r?\n", message)[0]
    return len(re.findall(rb"(?im)^DKIM-Signature:", head))


class OpenDKIM:
    """It signs with the file `key`, whose DNS record has the text `record`.

    `release_port` is that of the Postfix service that signs mail from this machine.
    """

    def __init__(self, port=PORT, release_port=RELEASE_PORT):
        self.port, self.release_port = port, release_port
        # Not under /tmp: OpenDKIM refuses a key below a folder that everyone may write to.
        self.root = Path(tempfile.mkdtemp(prefix="opendkim-", dir="/run"))
        self.key = self.root / f"{SELECTOR}.private"

    def __enter__(self):
        try:
            self._install()
            return self.start()
        except BaseException:
            shutil.rmtree(self.root)
            raise

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.root)

    def shipped(self, name):
        """A file of deploy/opendkim, with this instance's paths, ports and domain."""
        text = (SHIPPED / name).read_text().replace("example.org", DOMAIN)
        ports = {str(PORT): self.port, str(RELEASE_PORT): self.release_port}
        text = re.sub("|".join(ports), lambda found: str(ports[found[0]]), text)
        return re.sub(r"/(?:etc/opendkim|etc/dkimkeys|run/opendkim)(?=/)", str(self.root), text)

    def added_to(self, files):
        """The files of a set-up, as `setup_files` gives them, with the lines for signing."""
        files = files | {
            "main.cf": re.sub(r"(?m)^non_smtpd_milters .*\n", "", files["main.cf"]),
            "submission.cf": "",
        }
        names = ("postsift.toml", "main.cf", "master.cf", "submission.cf")
        return {name: files.get(name, "") + self.shipped(name) for name in names}

    def start(self):
        """Return once it listens. It may be started again after `stop`."""
        command = ["opendkim", "-f", "-x", self.root / "opendkim.conf"]
        with (self.root / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._listens, "OpenDKIM")
        return self

    def stop(self):
        self.process.kill()  # after SIGTERM it takes up to five seconds
        self.process.wait()

    def verifies(self, message):
        """Whether it has exactly one signature, and dkimpy finds that good for our record."""
        records = {f"{SELECTOR}._domainkey.{DOMAIN}.".encode(): self.record.encode()}
        return signatures(message) == 1 and dkim.verify(
            message, dnsfunc=lambda name, **_: records.get(name)
        )

    def _install(self):
        for name in OWN_FILES:
            (self.root / name).write_text(self.shipped(name))
        command = ["opendkim-genkey", "-D", self.root, "-d", DOMAIN, "-s", SELECTOR]
        subprocess.run(command, check=True)
        self.record = "".join(re.findall(r'"(.*?)"', self.key.with_suffix(".txt").read_text()))
        for path in self.root, self.key:
            shutil.chown(path, USER, USER)

    def _listens(self):
        assert self.process.poll() is None, (self.root / "log").read_text()
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
