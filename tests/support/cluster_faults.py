"""Numbered messages and corrections through three servers, while their PostgreSQL breaks."""

import random
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.scorer import Scorer
from tests.learning.letters import campaign
from tests.support.cluster import Server
from tests.support.daemon import free_port, wait_until
from tests.support.faults import KEEP_RULE, Report, Senders, release_all
from tests.support.postgres import Postgres
from tests.support.sink import Sink
from tests.support.smtp import Talk
from tests.support.store import wait_for_outbox

SERVERS = 3
CONNECTIONS = 12
USERS = [f"user{number}@domain{number % 3}.example" for number in range(20)]
CORRECTION_SECONDS = 0.2
PROBES = 60


@dataclass
class ClusterReport(Report):
    sent_during_faults: int
    median_ms: float
    p99_ms: float
    p99_ms_during_faults: float
    slowest_ms: float
    corrections: int
    corrections_refused: int
    corrections_wrong: int
    verdicts_missing: int
    verdicts_twice: int
    scores_moved: int
    scores_that_differ: int

    @property
    def passed(self) -> bool:
        wrong = self.corrections_wrong, self.verdicts_missing, self.verdicts_twice
        return super().passed and not any((*wrong, self.scores_that_differ))


class TimedSenders(Senders):
    """A delay is from MAIL FROM to the reply to the final dot."""

    def __init__(self, ports, rate):
        turns = cycle(ports)
        super().__init__(lambda: Talk(next(turns)), CONNECTIONS)
        self._pause = CONNECTIONS / rate
        self.is_faulty = False
        self.delays = []

    def _attempt(self, talk, number, cut):
        time.sleep(random.uniform(0, 2 * self._pause))
        began, was_faulty = time.perf_counter(), self.is_faulty
        reply = super()._attempt(talk, number, cut)
        if not cut:
            self.delays.append((1000 * (time.perf_counter() - began), was_faulty))
        return reply


class Teacher:
    """Each user tells one server, and now and then changes or takes back an earlier word."""

    def __init__(self, servers):
        self._servers = servers
        self.words, self.told, self.refused = {}, 0, 0

    @contextmanager
    def teaching(self):
        stop = threading.Event()
        thread = threading.Thread(target=self._teach, args=(stop,))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _teach(self, stop):
        chance = random.Random(0)
        for number in count():
            if stop.wait(CORRECTION_SECONDS):
                return
            raw, user = campaign(number), chance.choice(USERS)
            label = chance.choice(("spam", "spam", "ham"))
            if self.words and chance.random() < 0.2:
                raw, user = chance.choice(list(self.words))
                label = chance.choice(("spam", "ham", "forget"))
            server = self._servers[USERS.index(user) % len(self._servers)]
            if b"EX_OK" in server.tell(raw, label, user):
                self.words[raw, user] = label
                self.told += 1
            else:
                self.refused += 1


def _faults(postgres, senders, seconds):
    @contextmanager
    def restarted():
        postgres.stop()
        yield
        postgres.start()

    def lasting(trouble):
        def fault():
            with trouble():
                senders.is_faulty = True
                time.sleep(seconds)
            senders.is_faulty = False

        return fault

    return [lasting(each) for each in (postgres.down, postgres.frozen, restarted)]


def cluster_run(
    folder: Path, messages: int, rate: int, rounds: int, outage: float
) -> ClusterReport:
    with ExitStack() as stack:
        postgres, sink = stack.enter_context(Postgres()), stack.enter_context(Sink())
        url, ports, servers = postgres.new_database(), [free_port() for _ in range(SERVERS)], []
        for port in ports:
            config = f"listen = {port}\nrelay = {sink.port}\nreject_at = 100\n{KEEP_RULE}"
            servers.append(stack.enter_context(Server(folder / str(port), url, config)))
        senders, teacher = TimedSenders(ports, rate), Teacher(servers)
        faults = _faults(postgres, senders, outage) * rounds
        with teacher.teaching():
            senders.send(messages, faults)
        time.sleep(1)  # for the last verdicts to reach an outbox
        for server in servers:
            wait_for_outbox(server.state)
        time.sleep(2)

        store = site_store(load_settings(servers[0].config, state=servers[0].state))
        ids = [row.id for row in store.history.find(2 * messages)]
        stored = {(c.raw, c.user, c.spam) for c in store.corrections.messages()}
        told = {(*key, word == "spam") for key, word in teacher.words.items() if word != "forget"}
        probes = list(teacher.words)[-PROBES:]
        right, plain = Scorer.open(state=store), Scorer.open()
        expected = [right.score(raw, user=user).points for raw, user in probes]
        moved = sum(
            plain.score(raw).points != p for (raw, _), p in zip(probes, expected, strict=True)
        )
        differing = 0
        for (raw, user), points in zip(probes, expected, strict=True):
            scores = {server.score(raw, user) for server in servers}
            differing += len(scores) > 1 or abs(scores.pop() - points) > 0.1
        release_all(servers[0])
        wait_until(lambda: not store.quarantine.census().messages)
    delays, faulty = [ms for ms, _ in senders.delays], [ms for ms, was in senders.delays if was]
    return ClusterReport(
        **vars(senders.report(sink, len(faults))),
        sent_during_faults=len(faulty),
        median_ms=statistics.median(delays),
        p99_ms=statistics.quantiles(delays, n=100)[-1],
        p99_ms_during_faults=statistics.quantiles(faulty, n=100)[-1],
        slowest_ms=max(delays),
        corrections=teacher.told,
        corrections_refused=teacher.refused,
        corrections_wrong=len(stored ^ told),
        verdicts_missing=max(0, messages - len(set(ids))),
        verdicts_twice=len(ids) - len(set(ids)),
        scores_moved=moved,
        scores_that_differ=differing,
    )
