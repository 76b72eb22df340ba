"""rspamd and SpamAssassin, trained and at their best, from the packages' own configuration.

Start them only in `processes.workplace`: they take their usual ports, and rspamd would fetch its
feeds from any network that it could reach.
"""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import conversations
from benchmarks.processes import Command, Tree, measure
from benchmarks.sample_mail import training_paths
from benchmarks.servers import Server

LABELS = ("ham", "spam")
DNS_PORT, REDIS_PORT, MILTER_PORT, CONTROLLER_PORT, SPAMD_PORT = 53, 6379, 11332, 11334, 783
COMPILE_SECONDS = 600
QUIET_SECONDS = 3
QUIET_SHARE_OF_A_CORE = 0.03
# With no network these could only wait and fail, which would count against rspamd.
NETWORK_MODULES = (
    "arc", "asn", "dkim", "dkim_signing", "dmarc", "fuzzy_check", "greylist", "hfilter",
    "history_redis", "mx_check", "neural", "ratelimit", "rbl", "replies", "reputation",
    "rspamd_update", "spf", "url_redirector", "whitelist",
)  # fmt: skip
RSPAMD_SETTINGS = {
    **{f"{module}.conf": "enabled = false;" for module in NETWORK_MODULES},
    "logging.inc": 'level = "error";',
    "options.inc": 'dns { nameserver = ["127.0.0.1"]; }',
    "redis.conf": f'servers = "127.0.0.1:{REDIS_PORT}";',
    "worker-normal.inc": "count = 1;",
    "worker-proxy.inc": 'count = 1; upstream "local" { self_scan = yes; }',
}
SENDER_CHECKS = dict.fromkeys(("spf.conf", "dkim.conf", "dmarc.conf"), "")
"""As the package sets them."""
# The two lists that postsift recommends, asked about what postsift asks them, and no others.
TWO_LISTS = """url_whitelist = []; rbls {
    client { rbl = "zen.spamhaus.org"; checks = ["from"]; }
    domains {
        rbl = "dbl.spamhaus.org"; checks = ["urls", "dkim", "replyto"]; no_ip = true;
        emails_domainonly = true;
    }
}"""
# Some of rspamd's rules ask DNS even so. With no server it would wait and ask again, at a cost in
# time and CPU. This one knows an empty root zone, so it says "no such name" at once.
UNBOUND_SETTINGS = """server:
    local-zone: "." static
    interface: 127.0.0.1
    do-ip6: no
    chroot: ""
    pidfile: ""
    use-syslog: no
"""
# The answer to REPORT is then these two numbers and nothing else.
SPAMASSASSIN_REPORT = ("--cf=clear_report_template", "--cf=report _SCORE_ _BAYES_")


class Scores(NamedTuple):
    """What a peer makes of one message. Higher means more like spam."""

    whole: float
    bayes: float
    """Its classifier alone, from 0 to 1. It is 0.5 if the classifier gives no opinion."""


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def listening(command: Command, port: int) -> Iterator[int]:
    """Yields the process id once the port is open."""
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as peer:
        try:
            deadline = time.monotonic() + COMPILE_SECONDS  # rspamd compiles before it listens, too
            while not _is_open(port):
                if peer.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise click.ClickException(f"{command[0]} did not start: {log.read().decode()}")
                time.sleep(0.1)
            yield peer.pid
        finally:
            peer.terminate()


class Rspamd:
    """One milter worker that scans by itself. Its tree includes Redis."""

    def __init__(self, redis: int, folder: Path, scanner: ExitStack) -> None:
        self._redis = redis
        self._folder = folder
        self._scanner = scanner
        self._split: Path | None = None
        self._restart(RSPAMD_SETTINGS)

    def _restart(self, settings: Mapping[str, str]) -> None:
        """It keeps its training and its compiled rules."""
        self._scanner.close()
        pid = self._scanner.enter_context(_rspamd_in(self._folder, settings))
        self._tree = Tree(self._redis, pid)

    @contextmanager
    def checking_senders(self, split: Path, resolver: str) -> Iterator[Server]:
        """With SPF, DKIM, DMARC and two DNS lists."""
        self.trained_on(split)
        (self._folder / "override.d").mkdir(exist_ok=True)
        (lists := self._folder / "override.d" / "rbl.conf").write_text(TWO_LISTS)
        dns = {"rbl.conf": "", "options.inc": f'dns {{ nameserver = ["{resolver}"]; }}'}
        self._restart(RSPAMD_SETTINGS | SENDER_CHECKS | dns)
        self._wait_for_hyperscan()
        yield self.trained_on(split)
        lists.unlink()
        self._restart(RSPAMD_SETTINGS)
        self._wait_for_hyperscan()

    def trained_on(self, split: Path) -> Server:
        """It forgets any other split."""
        if split != self._split:
            measure(["redis-cli", "-p", str(REDIS_PORT), "flushall"])
            paths = training_paths(split, "*")
            for path in paths:
                _ask_controller(f"/learn{path.parent.name}", path.read_bytes())
            self._wait_for_hyperscan()
            if not any(rspamd_scores(path).bayes != 0.5 for path in paths):
                raise click.ClickException(f"rspamd has learnt nothing from {split}")
            self._split = split
        return Server(MILTER_PORT, self._tree, conversations.Milter(MILTER_PORT))

    def _wait_for_hyperscan(self) -> None:
        """Until its rules are compiled and loaded, rspamd matches them one by one."""
        for _ in range(COMPILE_SECONDS // QUIET_SECONDS):
            before = self._tree.cpu_seconds()
            time.sleep(QUIET_SECONDS)
            share = (self._tree.cpu_seconds() - before) / QUIET_SECONDS
            if share < QUIET_SHARE_OF_A_CORE and any(self._folder.glob("*.hs")):
                return
        raise click.ClickException("rspamd has not compiled its rules; has it Hyperscan?")


def _ask_controller(action: str, message: bytes, **headers: str) -> bytes:
    with closing(HTTPConnection("127.0.0.1", CONTROLLER_PORT)) as controller:
        controller.request("POST", action, message, headers)
        return controller.getresponse().read()


def rspamd_scores(message: Path) -> Scores:
    reply = json.loads(_ask_controller("/checkv2", message.read_bytes()))
    if "error" in reply:
        raise click.ClickException(f"rspamd could not scan {message}: {reply['error']}")
    bayes = 0.5
    for name, sign in (("BAYES_HAM", -1), ("BAYES_SPAM", 1)):
        if symbol := reply["symbols"].get(name):
            # Its option, such as "98.50%", is how far the probability is from 0.5 towards 0 or 1.
            bayes += sign * 0.5 * float(symbol["options"][0].removesuffix("%")) / 100
    return Scores(reply["score"], bayes)


def rspamd_symbols(message: bytes, client: str, helo: str, sender: str) -> set[str]:
    reply = _ask_controller("/checkv2", message, IP=client, Helo=helo, From=f"<{sender}>")
    return set(json.loads(reply)["symbols"])


def _rspamd_in(folder: Path, settings: Mapping[str, str]) -> AbstractContextManager[int]:
    (folder / "local.d").mkdir(exist_ok=True)
    for file, text in settings.items():
        (folder / "local.d" / file).write_text(f"{text}\n")
    folders = [f"--var={kind}DIR={folder}" for kind in ("LOCAL_CONF", "DB", "RUN", "LOG")]
    return listening(["rspamd", "--no-fork", "--insecure", *folders], CONTROLLER_PORT)


@contextmanager
def rspamd() -> Iterator[Rspamd]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "unbound.conf").write_text(UNBOUND_SETTINGS)
        redis: Command = ["redis-server", "--bind", "127.0.0.1", "--dir", folder, "--save", ""]
        with (
            listening(["unbound", "-d", "-c", folder / "unbound.conf"], DNS_PORT),
            listening(redis, REDIS_PORT) as store,
            ExitStack() as scanner,
        ):
            yield Rspamd(store, folder, scanner)


@contextmanager
def verifying_rspamd(resolver: str) -> Iterator[None]:
    """For `rspamd_symbols`: untrained, and with SPF, DKIM and DMARC as the package sets them."""
    with tempfile.TemporaryDirectory() as name:
        # Under a suffix that it does not know, it finds no organisation for a subdomain.
        (suffixes := Path(name) / "suffixes.dat").write_text("test\n")
        options = [
            f'dns {{ nameserver = ["{resolver}"]; timeout = 1s; retransmits = 2; }}',
            f'url_tld = "{suffixes}"; disable_monitoring = true; disable_hyperscan = true;',
        ]
        own = {"redis.conf": "", "options.inc": "\n".join(options)}
        with _rspamd_in(Path(name), RSPAMD_SETTINGS | SENDER_CHECKS | own):
            yield


def _bayes_in(folder: Path) -> list[str]:
    settings = f"path {folder}/bayes", "file_mode 0777", "auto_learn 0", "auto_expire 0"
    return [f"--cf=bayes_{setting}" for setting in settings]


def train_spamassassin(split: Path, bayes: Path) -> None:
    """Make the folder `bayes`, whole or not at all."""
    with tempfile.TemporaryDirectory(dir=bayes.parent) as name:
        (new := Path(name) / "new").mkdir()
        for label in LABELS:
            options = ["--local", f"--prefspath={name}/prefs", *_bayes_in(new), f"--{label}"]
            measure(["sa-learn", *options, split / "train" / label])
        new.rename(bayes)


@contextmanager
def spamassassin(bayes: Path, learnt: Path) -> Iterator[Server]:
    """`learnt` is a message of its training, with which to see that the classifier is in use."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(bayes, name, dirs_exist_ok=True))
        folder.chmod(0o777)  # it scans as nobody
        options = ["--local", "--nouser-config", "--max-children=2", "--syslog=null"]
        options += [f"--listen=127.0.0.1:{SPAMD_PORT}", *SPAMASSASSIN_REPORT, *_bayes_in(folder)]
        with listening(["spamd", *options], SPAMD_PORT) as pid:
            if spamassassin_scores(learnt).bayes == 0.5:
                raise click.ClickException(f"SpamAssassin does not use {bayes}; delete it")
            yield Server(SPAMD_PORT, Tree(pid), conversations.spamd)


def spamassassin_scores(message: Path) -> Scores:
    with socket.create_connection(("127.0.0.1", SPAMD_PORT)) as link, link.makefile("rb") as reply:
        link.sendall(conversations.spamd(message.read_bytes(), b"REPORT")[0].data)
        head, _, report = reply.read().partition(b"\r\n\r\n")
    if b"EX_OK" not in head:
        raise click.ClickException(f"SpamAssassin could not scan {message}: {head!r}")
    return Scores(*map(float, report.split()))
