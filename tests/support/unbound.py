"""A throw-away real unbound on loopback. It knows only what it is given, and asks nobody.

with Unbound(tmp_path, {"bank.test": [txt("v=spf1 -all")]}, silent=["slow.test"]) as dns:
    Daemon(tmp_path, "--dns", dns.address, ...)
"""

import socket
import subprocess
from contextlib import suppress

from tests.support.daemon import free_port, wait_until

SETTINGS = """server:
    interface: 127.0.0.1@{port}
    do-ip6: no
    username: ""
    chroot: ""
    pidfile: ""
    use-syslog: no
    log-queries: yes
    module-config: "iterator"
    local-zone: "." static
    local-data: ". 1 SOA ns. hostmaster. 1 300 300 300 1"
"""
# unbound has built-in zones for these, which would hide the root's.
RESERVED = ("test", "2.0.192.in-addr.arpa", "100.51.198.in-addr.arpa", "113.0.203.in-addr.arpa")
ROOT_QUERY = bytes.fromhex("0001 0100 0001 0000 0000 0000 00 0006 0001")


def txt(text):
    """A TXT record of any bytes, in pieces of the greatest length."""
    data = text.encode("latin-1")
    pieces = [data[start : start + 255] for start in range(0, len(data) or 1, 255)]
    return "TXT " + " ".join(f'"{_escaped(piece)}"' for piece in pieces)


def _escaped(data):
    return "".join(chr(b) if b in b".-_=*" or bytes([b]).isalnum() else f"\\{b:03}" for b in data)


class Unbound:
    """`records` has each name's records, such as "A 192.0.2.1".

    Queries within the `silent` domains are dropped, and those within `refusing` refused.
    """

    def __init__(self, folder, records=None, silent=(), refusing=(), port=None):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._config, self._log = folder / f"unbound-{self.port}.conf", folder / f"{self.port}.log"
        lines = [f'local-zone: "{name}." nodefault' for name in RESERVED]
        lines += [f'local-zone: "{name}." deny' for name in silent]
        lines += [f'local-zone: "{name}." refuse' for name in refusing]
        lines += [
            f"local-data: '{_escaped(name.encode())}. 300 {record}'"
            for name, own in (records or {}).items()
            for record in own
        ]
        self._config.write_text(SETTINGS.format(port=self.port) + "\n".join(lines) + "\n")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Return once it answers. It may be started again after `stop`."""
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(["unbound", "-d", "-c", self._config], stderr=log)
        wait_until(self._answers, "unbound")
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def queries(self):
        """(name, type) of each that it has been asked, other than for the root."""
        words = (line.split() for line in self._log.read_text(errors="replace").splitlines())
        return [(w[-3][:-1], w[-2]) for w in words if w[-1:] == ["IN"] and w[-3] != "."]

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        with socket.socket(type=socket.SOCK_DGRAM) as probe, suppress(OSError):
            probe.settimeout(0.2)
            probe.connect(("127.0.0.1", self.port))
            probe.send(ROOT_QUERY)
            return bool(probe.recv(512))
        return False
