"""Daemons that share a database, each with a folder of its own."""

import json
from contextlib import ExitStack, contextmanager
from urllib.request import ProxyHandler, build_opener

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from milter.cli import postsift
from tests.support.daemon import Daemon, free_port
from tests.support.milter_client import added_headers, open_socket, scan

TELLS = {
    "spam": "Message-class: spam\r\nSet: local",
    "ham": "Message-class: ham\r\nSet: local",
    "forget": "Remove: local",
}


class Server(Daemon):
    def __init__(self, folder, url, config="", *flags):
        folder.mkdir()
        self.port, self.spamd, self._metrics = free_port(), free_port(), free_port()
        own = f'database = "{url}"\nmilter = {self.port}\nspamd = {self.spamd}\nallow_tell = true\n'
        super().__init__(folder, "--metrics", self._metrics, *flags, config=own + config)

    def run(self, *words, stdin=None):
        arguments = [*map(str, words), "--config", str(self.config), "--state", str(self.state)]
        return CliRunner().invoke(postsift, arguments, input=stdin, catch_exceptions=False)

    def done(self, *words, stdin=None):
        result = self.run(*words, stdin=stdin)
        assert result.exit_code == 0, result.output
        return result.stdout

    def rows(self, *words):
        return list(map(json.loads, self.done(*words, "--json").splitlines()))

    def scan(self, raw, *to, **more):
        return scan(self.port, raw, *to, **more)

    def score(self, raw, *to, **more):
        return float(added_headers(self.scan(raw, *to, **more))["X-Spam-Score"])

    def tell(self, raw, label, user):
        """The daemon's reply."""
        head = f"TELL SPAMC/1.5\r\n{TELLS[label]}\r\nUser: {user}\r\n"
        head += f"Content-length: {len(raw)}\r\n\r\n"
        with open_socket(self.spamd) as client, client.makefile("rb") as reply:
            client.sendall(head.encode() + raw)
            return reply.read()

    def metrics(self):
        with build_opener(ProxyHandler({})).open(
            f"http://127.0.0.1:{self._metrics}/metrics"
        ) as page:
            families = text_string_to_metric_families(page.read().decode())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@contextmanager
def cluster(folder, url, count=2, config=""):
    with ExitStack() as stack:
        yield [stack.enter_context(Server(folder / f"mx{n}", url, config)) for n in range(count)]
