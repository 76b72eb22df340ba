"""Numbered messages through the SMTP proxy while everything around it breaks.

Senders try again after a 4xx or a lost connection, as mail servers do. Some messages are for the
quarantine, and are released at the end. A Report counts what became of them all.
"""

import queue
import random
import re
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from milter.config.loader import load_settings
from milter.config.stores import site_store
from milter.daemon.keeper import LOCK_WAIT_SECONDS
from milter.pipeline.headers import RELEASE_FIELD
from spam_model.model.file import load_model, save_model
from spam_model.store.folder import Store
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from spam_model.store.search import Search
from tests.support import network
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.postgres import Postgres
from tests.support.sink import Sink, without_our_headers
from tests.support.smtp import HAM, Talk, stuffed

HAPROXY = Path(__file__).parents[2] / "deploy" / "haproxy"
REPLICAS = ("192.0.2.11", "192.0.2.12")
DATABASE = "192.0.2.20"
CUT_SHARE = 0.02
RECONNECT_SHARE = 0.3
RETRY_SECONDS = 0.1
OUTAGE_SECONDS = 0.5
RELAY_SECONDS = 2
KEEP_RULE = "[[rules]]\nname = 'KEEP'\nheader.X-Number = '0$'\naction = 'quarantine'"
"""One message in ten, the large ones among them."""

Fault = Callable[[], None]


@dataclass
class Report:
    accepted: int
    lost: int
    damaged: int
    refused_with_5xx: int
    duplicates: int
    deferrals: int
    cut_in_mid_data: int
    faults: int
    released: int
    not_kept_but_tagged: int

    @property
    def passed(self) -> bool:
        return not (self.lost or self.damaged or self.refused_with_5xx)


def message(number: int) -> bytes:
    """Mostly a few kB. One in 500 is large enough to be sent, and scored, in several steps."""
    lines = 20_000 if number % 500 == 0 else number % 200
    return b"X-Number: %d\r\n%b%b" % (number, HAM, b".a dotted line of %d\r\n" % number * lines)


class Senders:
    """Threads that each keep one connection busy, until every number has had a 250 or a 5xx."""

    def __init__(self, connect: Callable[[], Talk], connections: int) -> None:
        self.settled: dict[int, bytes] = {}
        self.setbacks: list[str] = []
        self._connect = connect
        self._connections = connections
        self._waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def send(self, messages: int, faults: Sequence[Fault]) -> None:
        """Each fault gets an equal share of the messages, and strikes once they are flowing."""
        for seed in range(self._connections):
            threading.Thread(target=self._work, args=(random.Random(seed),), daemon=True).start()
        try:
            for index, fault in enumerate(faults):
                start, end = (messages * i // len(faults) for i in (index, index + 1))
                for number in range(start, end):
                    self._waiting.put(number)
                self._wait_for(start + (end - start) // 10)
                fault()
                self._wait_for(end)
        finally:
            for _ in range(self._connections):
                self._waiting.put(None)

    def _wait_for(self, count: int) -> None:
        while (before := len(self.settled)) < count:
            wait_until(lambda: len(self.settled) > before, "the next message")

    def _work(self, chance: random.Random) -> None:
        talk = None
        while (number := self._waiting.get()) is not None:
            while number not in self.settled:
                reply = b""
                with suppress(OSError):
                    talk = talk or self._connect()
                    reply = self._attempt(talk, number, cut=chance.random() < CUT_SHARE)
                if settled := reply.startswith((b"250", b"5")):
                    self.settled[number] = reply
                if talk and (not settled or chance.random() < RECONNECT_SHARE):
                    talk.close()
                    talk = None
                if not settled:
                    self.setbacks.append("cut" if reply == b"cut" else "deferred")
                    time.sleep(RETRY_SECONDS)
        if talk:
            talk.close()

    def _attempt(self, talk: Talk, number: int, cut: bool) -> bytes:
        if not cut:
            return talk.deliver(message(number))
        if not (reply := talk.begin()).startswith(b"354"):
            return reply
        data = stuffed(message(number))
        talk.socket.sendall(data[: len(data) * 3 // 4])
        return b"cut"

    def report(self, sink: Sink, faults: int) -> Report:
        intact: Counter[int] = Counter()
        for arrived in sink.messages:
            data = without_our_headers(arrived.data)
            found = re.match(rb"X-Number: (\d+)", data)
            is_marked = b"\nX-Spam-Score: " in arrived.data or arrived.data.startswith(
                RELEASE_FIELD
            )
            if found and data == message(int(found[1])) and is_marked:
                intact[int(found[1])] += 1
        accepted = {number for number, reply in self.settled.items() if reply.startswith(b"250")}
        return Report(
            accepted=len(accepted),
            lost=len(accepted - intact.keys()),
            damaged=len(sink.messages) - intact.total(),
            refused_with_5xx=len(self.settled) - len(accepted),
            duplicates=intact.total() - len(intact),
            deferrals=self.setbacks.count("deferred"),
            cut_in_mid_data=self.setbacks.count("cut"),
            faults=faults,
            released=sum(each.data.startswith(RELEASE_FIELD) for each in sink.messages),
            not_kept_but_tagged=sum(b"tests=KEEP=" in each.data for each in sink.messages),
        )


def _faults(daemon: Daemon, sink: Sink, model_file: Path) -> list[Fault]:
    model = load_model(model_file)

    def kill_the_workers() -> None:
        for worker in daemon.workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def restart() -> None:
        daemon.stop()
        daemon.start()

    def crash() -> None:
        daemon.kill()
        daemon.start()

    def stop_the_next_hop() -> None:
        sink.stop()
        time.sleep(OUTAGE_SECONDS)
        sink.start()

    def stall_the_next_hop() -> None:
        sink.replies[b"."] = None
        time.sleep(RELAY_SECONDS + OUTAGE_SECONDS)
        sink.replies.clear()

    def damage_the_model() -> None:
        model_file.write_bytes(b"not a model")
        daemon.reload()

    def swap_the_model() -> None:
        model.info["swaps"] = model.info.get("swaps", 0) + 1  # which gives it a new version
        save_model(model, model_file)
        daemon.wait_for_log(f"now using model {load_model(model_file).version}")

    def lock_the_quarantine() -> None:
        with closing(sqlite3.connect(daemon.state / QUARANTINE_FILE.name, timeout=60)) as holder:
            holder.execute("BEGIN EXCLUSIVE")
            time.sleep(LOCK_WAIT_SECONDS + OUTAGE_SECONDS)

    def kill_a_release() -> None:
        """While it waits to hear whether the next hop has the message."""
        [kept] = wait_until(lambda: Store(daemon.state).quarantine.find(Search(), 1))
        sink.replies[b"."] = None
        with subprocess.Popen([*_release_command(daemon), kept.verdict.id]) as release:
            wait_until(lambda: _is_connected(release.pid), "the release")
            release.kill()
        sink.replies.clear()

    return [
        kill_the_workers, restart, crash, stop_the_next_hop, stall_the_next_hop,
        damage_the_model, swap_the_model, daemon.reload, lock_the_quarantine, kill_a_release,
    ]  # fmt: skip


def _release_command(daemon: Daemon) -> list[str | Path]:
    return [*POSTSIFT, "quarantine", "release", "--config", daemon.config, "--state", daemon.state]


def _is_connected(pid: int) -> bool:
    return bool(psutil.Process(pid).net_connections("tcp"))


def release_all(daemon: Daemon) -> None:
    """Twice at once. Each fails for the messages that the other has."""
    store = site_store(load_settings(daemon.config, state=daemon.state))
    ids = [each.verdict.id for each in store.quarantine.find(Search())]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*_release_command(daemon), *ids], **quiet):
        subprocess.run([*_release_command(daemon), *ids], **quiet)


def fault_run(folder: Path, model: Path, messages: int, connections: int, rounds: int) -> Report:
    model_file, port = folder / "current.model", free_port()
    model_file.write_bytes(model.read_bytes())
    config = f"workers = 2\nreject_at = 100\nrelay_seconds = {RELAY_SECONDS}\n{KEEP_RULE}"
    with Sink() as sink:
        flags = ["--listen", port, "--relay", sink.port, "--model", model_file]
        with Daemon(folder, *flags, config=config) as daemon:
            faults = _faults(daemon, sink, model_file) * rounds
            senders = Senders(partial(Talk, port), connections)
            senders.send(messages, faults)
            release_all(daemon)
    return senders.report(sink, len(faults))


def haproxy_run(folder: Path, model: Path, messages: int, connections: int) -> Report:
    """Runs the two files of deploy/haproxy as they are, in network namespaces of its own."""
    with ExitStack() as stack:
        outside = stack.enter_context(network.server_and_outside())
        sink = stack.enter_context(Sink(port=10026))
        network.ip(f"address add {DATABASE}/24 dev eth0")
        postgres = stack.enter_context(
            Postgres(f"listen_addresses=127.0.0.1,{DATABASE}", port=5432)
        )
        postgres.new_database("postsift")
        config, replicas = (HAPROXY / "postsift.toml").read_text(), []
        for address in REPLICAS:
            network.ip(f"address add {address}/24 dev eth0")
            (folder / address).mkdir()
            flags = ["--listen", f"{address}:25", "--milter", f"{address}:8891", "--model", model]
            replicas.append(stack.enter_context(Daemon(folder / address, *flags, config=config)))
        command = ["haproxy", "-db", "-q", "-f", str(HAPROXY / "haproxy.cfg")]
        haproxy = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(haproxy.terminate)

        def kill_one() -> None:
            for replica in replicas:
                replica.wait_for_log(f"client={network.CLIENT}")
            wait_until(lambda: any((replicas[0].state / "outbox").glob("history")))
            replicas[0].kill()

        senders = Senders(partial(Talk, 25, network.SERVER), connections)
        with network.entered(outside):
            senders.send(messages, [kill_one])
        history = site_store(load_settings(replicas[1].config, state=replicas[1].state)).history
        replicas[0].start()  # with what its outbox still holds
        wait_until(lambda: history.count() > replicas[1].log().count("action="), "both histories")
    return senders.report(sink, faults=1)
