"""What several servers with one PostgreSQL cost, and how soon they hear of each other.

    python -m benchmarks.shared_store follow
    python -m benchmarks.shared_store load MAIL...

MAIL are folders with .eml files. Each run starts a PostgreSQL of its own, with default settings.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.conversations import Milter
from benchmarks.history_search import row
from benchmarks.load import play_at_rate
from benchmarks.processes import Tree
from milter.config.loader import load_settings
from milter.config.stores import shared_store
from spam_model.days import DAY_SECONDS
from spam_model.learning.learner import Label, Learner, Word
from spam_model.model.file import STARTER, as_stored, load_model
from spam_model.model.score import SPAM_POINTS
from spam_model.store.outgoing.logins import Submission
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.postgres.store import SharedStore
from spam_model.store.quarantine.messages import KeptMessage
from tests.learning.letters import missed
from tests.people.site import ANN, SUPPLIER, answer, enquiry
from tests.support.cluster import Server, cluster
from tests.support.daemon import wait_until
from tests.support.postgres import Postgres
from tests.support.samples import HAM
from tests.support.store import wait_for_outbox

ROUNDS = 10
RATE, SECONDS = 1000, 30
IDLE_SECONDS = 20
TOTALS = """SELECT pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0'),
    pg_database_size(current_database()),
    (SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database())"""


@contextmanager
def site(count: int, config: str = "") -> Iterator[tuple[Postgres, list[Server], SharedStore]]:
    with (
        TemporaryDirectory() as folder,
        Postgres() as postgres,
        cluster(Path(folder), postgres.new_database(), count, config) as servers,
    ):
        yield (
            postgres,
            servers,
            shared_store(load_settings(servers[0].config, state=servers[0].state)),
        )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def follow() -> None:
    """From a change's acknowledgement at one server until it acts at two others."""
    delays: dict[str, list[float]] = {}
    with site(3) as (_, (one, *others), store):

        def timed(what: str, acts: Callable[[Server], bool]) -> None:
            began = time.monotonic()
            for server in others:
                wait_until(lambda server=server: acts(server))
            delays.setdefault(what, []).append(time.monotonic() - began)
            time.sleep(random.random())

        def uses(version: str) -> Callable[[Server], bool]:
            return lambda server: ("postsift_model_info", version) in server.metrics()

        starter = load_model(STARTER)
        for number in range(ROUNDS):
            sender = f"a@{number}.example"
            one.done("learn", "--spam", "-", stdin=missed())
            timed("learn", lambda server: server.score(missed(), "bob") >= SPAM_POINTS)
            one.done("learn", "--forget", "-", stdin=missed())
            timed("forget", lambda server: server.score(missed(), "bob") < SPAM_POINTS)
            one.tell(missed(), "spam", "bob")
            timed("TELL", lambda server: server.score(missed(), "bob") >= SPAM_POINTS)
            one.tell(missed(), "forget", "bob")
            timed("TELL undone", lambda server: server.score(missed(), "bob") < SPAM_POINTS)
            one.done("block", "add", sender)
            timed("block", lambda s, sender=sender: s.score(HAM, sender=sender) == 100)
            one.scan(
                enquiry(message_id=f"<{number}.enquiry@example.test>"),
                SUPPLIER,
                sender=ANN,
                login=ANN,
            )
            reply = answer(message_id=f"<{number}.enquiry@example.test>")
            timed("reply", lambda s, reply=reply: s.score(reply, ANN) < SPAM_POINTS)
            store.models.add(
                model := as_stored(replace(starter, info=starter.info | {"n": number})), (), ""
            )
            store.models.promote(model.version)
            timed("promotion", uses(model.version))
            store.models.rollback()
            timed("rollback", uses(starter.version))
    for what, seconds in delays.items():
        click.echo(f"{what:<12} mean {sum(seconds) / ROUNDS:.2f} s, slowest {max(seconds):.2f} s")


@main.command()
@click.argument("mail", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def load(mail: tuple[Path, ...]) -> None:
    """The database's work for idle servers and for mail, and the most that each part takes."""
    paths = sorted(path for folder in mail for path in folder.rglob("*.eml"))
    raws = [path.read_bytes() for path in random.Random(0).sample(paths, min(len(paths), 2000))]
    with site(2) as (postgres, servers, store):
        database = Tree(postgres.process.pid)

        def spent(work: Callable[[], object]) -> tuple[float, float, float, float, int]:
            """Seconds, CPU seconds, MB of log, MB of growth, and connections."""
            [before], cpu, began = (
                postgres.sql(TOTALS, store.place),
                database.cpu_seconds(),
                time.monotonic(),
            )
            work()
            seconds, cpu = time.monotonic() - began, database.cpu_seconds() - cpu
            [after] = postgres.sql(TOTALS, store.place)
            return (
                seconds,
                cpu,
                float(after[0] - before[0]) / 1e6,
                (after[1] - before[1]) / 1e6,
                after[2],
            )

        time.sleep(3)
        seconds, cpu, _, _, connections = spent(lambda: time.sleep(IDLE_SECONDS))
        click.echo(
            f"an idle server: {cpu / seconds / 2:.2%} of a core, {connections / 2:.0f} connections"
        )

        milter = Milter(servers[0].port)
        calls = list(islice(cycle(list(map(milter, raws))), RATE * SECONDS))

        def send() -> None:
            played = play_at_rate(servers[0].port, calls, RATE)
            click.echo(f"sent {len(calls) / played.seconds:,.0f} a second")
            time.sleep(0.5)
            wait_for_outbox(servers[0].state)

        def report(what: str, count: int, work: Callable[[], object]) -> None:
            seconds, cpu, wal, growth, _ = spent(work)
            click.echo(
                f"{what:<24} each 1,000: {1e6 * cpu / count:6.1f} ms of CPU, "
                f"{1000 * wal / count:6.2f} MB of log, {1000 * growth / count:6.2f} MB of disk; "
                f"{count / seconds:,.0f} a second"
            )

        report("mail, with two servers", len(calls), send)
        for server in servers:
            server.stop()
        _ceilings(store, raws, report)


def _ceilings(
    store: SharedStore, raws: list[bytes], report: Callable[[str, int, Callable[[], object]], None]
) -> None:
    """One writer that never pauses, with the batches that a busy server's courier brings."""
    chance, now, learner = random.Random(0), time.time(), Learner(store, load_model(STARTER))

    def in_batches(what: str, rows: list, size: int, write: Callable[[list], object]) -> None:
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        report(what, len(rows), lambda: list(map(write, batches)))

    verdicts = [row(chance, now - 20 * DAY_SECONDS + number) for number in range(200_000)]
    in_batches("verdicts", verdicts, 500, lambda rows: store.history.add(rows, None))
    report("expired verdicts", len(verdicts), lambda: store.history.add([], 14))
    kept = [
        (KeptMessage(verdict, ["bob"], len(raw), False), raw)
        for verdict, raw in zip(verdicts, raws * 3, strict=False)
    ]
    in_batches("kept messages", kept, 10, lambda rows: store.quarantine.take_over(rows, 1 << 40))

    def remember(logins: list[str]) -> None:
        """A message to one person leaves three marks."""
        marks = [NewMark(chance.randbytes(16), now, False, bytes(8)) for _ in logins * 3]
        store.marks.add(marks)
        store.logins.add([Submission(login, now, 1, 0) for login in logins])

    in_batches("outgoing messages", [f"user{n % 5000}" for n in range(20_000)], 25, remember)
    words = [
        Word(raw, chance.choice((Label.SPAM, Label.HAM)), f"user{number % 50}@example.org", now)
        for number, raw in enumerate(raws[:500])
    ]
    in_batches("corrections", words, 1, learner.take)


if __name__ == "__main__":
    main()
