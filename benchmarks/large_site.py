"""A store of the size that a large site has, and what the daemon costs with it.

    python -m benchmarks.large_site fill STATE MAIL...
    python -m benchmarks.large_site measure STATE MAIL... [--postgres] [--changes]

MAIL are folders with .eml files somewhere under ham/ and spam/. The corrections are made up from
that mail, so they measure cost, not accuracy. `measure` works on a temporary copy of STATE.
"""

import random
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks import history_search
from benchmarks.conversations import Milter
from benchmarks.load import play
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.learning.learner import Learner
from spam_model.learning.tables import fit_missing
from spam_model.model.file import as_stored
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.store.backup.whole_state import back_up
from spam_model.store.folder import Store
from spam_model.store.history.writer import MAX_ROWS
from tests.support.daemon import POSTSIFT, Daemon, free_port
from tests.support.postgres import Postgres

USERS, CORRECTIONS, DOMAINS = 10_000, 200_000, 50
SPAM_SHARE, CAMPAIGN_SHARE = 0.7, 0.3
MAX_CAMPAIGN_COPIES, MAX_CAMPAIGN_BYTES = 500, 20_000
RUN_WORDS, RUNS = 12, 18
BATCH_CORRECTIONS, BATCH_TABLES = 20_000, 500
FURTHER_CORRECTIONS, FURTHER_BATCH = 6_000, 100
SCORED_MESSAGES = 2_000
LEARNED_ONE_BY_ONE = 40
SHARED_VERDICTS = 10_000_000


def user_address(number: int) -> str:
    return f"user{number}@site{number % DOMAINS}.example"


class MadeUpMail:
    """Of one class."""

    def __init__(self, paths: Sequence[Path], chance: random.Random) -> None:
        self._chance = chance
        real = [path.read_bytes() for path in paths]
        self._unsent = [raw for raw in real if len(raw) < MAX_CAMPAIGN_BYTES]
        chance.shuffle(self._unsent)
        texts = (read_mail(raw).text.split() for raw in real)
        self._texts = [words[:1000] for words in texts if len(words) > 2 * RUN_WORDS]

    def campaign(self) -> bytes:
        """A real message, as long as there are any."""
        return self._unsent.pop() if self._unsent else self.spliced()

    def spliced(self) -> bytes:
        """Runs of words from several messages. A few senders write much, and most write little."""
        chance = self._chance
        texts = chance.choices(self._texts, k=4)
        subject, *runs = (self._run(chance.choice(texts)) for _ in range(RUNS))
        firm = int(100_000 ** chance.random())
        return (
            f"From: writer{chance.randrange(20)}@firm{firm}.com\nSubject: {subject[:50]}\n"
            f"Content-Type: text/plain; charset=utf-8\n\n{' '.join(runs)}\nhttps://firm{firm}.com/\n"
        ).encode(errors="replace")

    def _run(self, words: list[str]) -> str:
        start = self._chance.randrange(len(words) - RUN_WORDS)
        return " ".join(words[start : start + RUN_WORDS])


def made_up(mail_paths: Sequence[Path], count: int, seed: int = 0) -> Iterator[tuple[bytes, bool]]:
    """Messages, and whether each is spam. A path with a folder `spam` in it is spam."""
    chance = random.Random(seed)
    kinds = {
        spam: MadeUpMail([path for path in mail_paths if ("spam" in path.parts) == spam], chance)
        for spam in (False, True)
    }
    copies: list[tuple[bytes, bool]] = []
    while len(copies) < CAMPAIGN_SHARE * count:
        spam = chance.random() < SPAM_SHARE
        size = min(MAX_CAMPAIGN_COPIES, 2 + count // 100, int(3 * chance.paretovariate(1)))
        copies += [(kinds[spam].campaign(), spam)] * size
    chance.shuffle(copies)
    for number in range(count):
        if copies and chance.random() < CAMPAIGN_SHARE:
            raw, spam = copies.pop()
        else:
            spam = chance.random() < SPAM_SHARE
            raw = kinds[spam].spliced()
        if raw.startswith(b"From "):  # the separator of an mbox
            raw = raw.partition(b"\n")[2]
        yield b"Message-ID: <%d.%d@mail.example>\n%b" % (seed, number, raw), spam


def fill(
    store: Store, mail_paths: Sequence[Path], users: int = USERS, corrections: int = CORRECTIONS
) -> None:
    """With corrections by random users, and all their tables for the store's current model."""
    model, chance = Scorer.open(state=store).model, random.Random(0)
    learner, began = Learner(store, model), time.monotonic()
    prepared = (
        learner.prepare(raw, spam, user_address(chance.randrange(users)))
        for raw, spam in made_up(mail_paths, corrections)
    )
    while batch := list(islice(prepared, BATCH_CORRECTIONS)):
        learner.record(batch, fit=False)
        done = sum(store.corrections.count())
        click.echo(f"{done:,} corrections after {time.monotonic() - began:.0f} s", err=True)
    unfitted = sorted(store.corrections.unfitted(model.version))
    for start in range(0, len(unfitted), BATCH_TABLES):
        with store.corrections.unit_of_work() as work:
            fit_missing(work, model, unfitted[start : start + BATCH_TABLES])
        done = min(len(unfitted), start + BATCH_TABLES)
        click.echo(f"{done:,} tables after {time.monotonic() - began:.0f} s", err=True)


class Trial:
    """A daemon with two workers, on a copy of a state folder."""

    def __init__(self, daemon: Daemon, port: int, mail_paths: Sequence[Path], users: int) -> None:
        self._daemon, self._port, self._paths, self._users = daemon, port, mail_paths, users
        self._store = site_store(load_settings(daemon.config, state=daemon.state))
        self._model = self._store.models.load_current()
        self._mail = [path.read_bytes() for path in mail_paths]
        random.Random(0).shuffle(self._mail)

    def start(self) -> None:
        for path in self._daemon.state.rglob("snapshot-*"):
            path.unlink()
        for how in ("without", "with"):
            if how == "with":
                self._daemon.stop()
            began = time.monotonic()
            self._daemon.start()
            click.echo(f"ready {how} snapshot files: {time.monotonic() - began:.2f} s")
        if self._store.database:
            self._daemon.stop()
            shutil.rmtree(self._store.folder)
            began = time.monotonic()
            self._daemon.start()
            click.echo(f"ready as a new server: {time.monotonic() - began:.2f} s")
        self._report_memory("at the start")

    def time_commands(self) -> None:
        """Each from its start to its end."""
        for what, words in (
            ("status", ["status"]),
            ("the last verdicts", ["history"]),
            ("a search of a day", ["history", "nobody@example.com", "--since", "1d"]),
            ("a search of all", ["history", "nobody@example.com"]),
        ):
            click.echo(f"{what}: {_seconds_of(self._daemon, *words):.2f} s")
        chance, seconds = random.Random(2), []
        for raw, spam in made_up(self._paths, LEARNED_ONE_BY_ONE, seed=2):
            (path := self._daemon.config.with_name("message.eml")).write_bytes(raw)
            user = user_address(chance.randrange(self._users))
            label = "--spam" if spam else "--ham"
            seconds.append(_seconds_of(self._daemon, "learn", label, "--user", user, path))
        median, slowest = statistics.median(seconds), max(seconds)
        usual = statistics.quantiles(seconds, n=10)[-1]
        click.echo(f"learn: median {median:.2f} s, nine in ten {usual:.2f}, slowest {slowest:.2f}")

    def mail_everyone(self) -> None:
        milter, mail = Milter(self._port), self._mail
        calls = [milter(mail[user % len(mail)], user_address(user)) for user in range(self._users)]
        for _ in range(2):  # since each message reaches only one of the workers
            play(self._port, calls, at_once=4)
        self._report_memory("after mail to all users")

    def learn_more(self) -> None:
        learner, chance = Learner(self._store, self._model), random.Random(1)
        prepared = (
            learner.prepare(raw, spam, user_address(chance.randrange(self._users)))
            for raw, spam in made_up(self._paths, FURTHER_CORRECTIONS, seed=1)
        )
        began = time.monotonic()
        while batch := list(islice(prepared, FURTHER_BATCH)):
            learner.record(batch)
        seconds = time.monotonic() - began
        self._report_memory(f"after {FURTHER_CORRECTIONS:,} more corrections in {seconds:.0f} s")
        self.mail_everyone()

    def change_model(self) -> None:
        models, old = self._store.models, self._model
        new = as_stored(replace(old, info=old.info | {"trial": True}))
        models.add(new, (), "the same weights under another version")
        models.promote(new.version)
        self._report_change("promotion", new.version)
        began = time.monotonic()
        while self._store.corrections.unfitted(new.version):
            self.mail_everyone()
            time.sleep(30)
        self._report_memory(f"after fitting all tables in {time.monotonic() - began:.0f} s")
        models.rollback()
        self._report_change("rollback", old.version)

    def time_scoring(self) -> None:
        """Of mail that has been read, each message for another user."""
        scorer = Scorer.open(state=self._daemon.state)
        scorer.warm_up()
        seconds = []
        for number, raw in enumerate(self._mail[:SCORED_MESSAGES]):
            mail, began = read_mail(raw), time.process_time()
            scorer.score_mail(mail, users=[user_address(number % self._users)], explain=True)
            seconds.append(time.process_time() - began)
        median, mean = 1e6 * statistics.median(seconds), 1e6 * statistics.mean(seconds)
        click.echo(f"scoring: median {median:,.0f} µs, mean {mean:,.0f} µs")

    def _report_change(self, what: str, version: str) -> None:
        began = time.monotonic()
        self._daemon.wait_for_log(f"now using model {version}")
        click.echo(f"{what} in effect after {time.monotonic() - began:.2f} s")

    def _is_worker(self, child: psutil.Process) -> bool:
        """It listens, and has a reading process. The courier and the filer each lack one."""
        with suppress(psutil.Error):
            ports = [each.laddr.port for each in child.net_connections()]
            return self._port in ports and bool(child.children())
        return False

    def _report_memory(self, when: str) -> None:
        time.sleep(2)
        workers = [child for child in self._daemon.workers() if self._is_worker(child)]
        status = "".join(Path(f"/proc/{worker.pid}/status").read_text() for worker in workers)
        now, peak = (
            ", ".join(str(int(size) >> 10) for size in re.findall(rf"{name}:\s*(\d+)", status))
            for name in ("VmRSS", "VmHWM")
        )
        click.echo(f"workers' RSS {when}: {now} MB (peaks {peak})")


def measure(
    state: Path,
    mail_paths: Sequence[Path],
    postgres: bool = False,
    users: int = USERS,
    changes: bool = False,
) -> None:
    """With `changes`, also while corrections are learned and the model changes, which is slow."""
    with ExitStack() as stack:
        folder, port, config = stack.enter_context(TemporaryDirectory()), free_port(), ""
        if postgres:
            config = f'database = "{stack.enter_context(Postgres()).new_database()}"'
        daemon = Daemon(Path(folder), "--milter", port, "--workers", 2, config=config)
        backup, began = Path(folder, "backup.zip"), time.monotonic()
        back_up(Store(state), backup, click.echo)
        click.echo(
            f"backup: {time.monotonic() - began:.0f} s, {backup.stat().st_size / 1e6:.0f} MB"
        )
        click.echo(f"restore: {_seconds_of(daemon, 'restore', backup):.0f} s")
        store = site_store(load_settings(daemon.config, state=daemon.state))
        history_search.fill(store, SHARED_VERDICTS if postgres else MAX_ROWS)
        trial = Trial(daemon, port, mail_paths, users)
        try:
            trial.start()
            trial.mail_everyone()
            trial.time_scoring()
            trial.time_commands()
            if changes:
                trial.learn_more()
                trial.change_model()
        finally:
            daemon.kill()
        for line in daemon.log().splitlines():
            if "score=none" in line or "action=" not in line:
                click.echo(line, err=True)


def _seconds_of(daemon: Daemon, *words: object) -> float:
    place, began = ("--config", daemon.config, "--state", daemon.state), time.monotonic()
    subprocess.run([*POSTSIFT, *map(str, (*words, *place))], check=True, capture_output=True)
    return time.monotonic() - began


def _mail_paths(folders: Sequence[Path]) -> list[Path]:
    return sorted(path for folder in folders for path in folder.rglob("*.eml"))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("fill")
@click.argument("state", type=click.Path(path_type=Path))
@click.argument("mail", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--users", type=click.IntRange(1), default=USERS)
@click.option("--corrections", type=click.IntRange(1), default=CORRECTIONS)
def fill_command(state: Path, mail: tuple[Path, ...], users: int, corrections: int) -> None:
    fill(Store(state), _mail_paths(mail), users, corrections)


@main.command("measure")
@click.argument("state", type=click.Path(exists=True, path_type=Path))
@click.argument("mail", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--postgres", is_flag=True, help="Move it to a PostgreSQL of the benchmark's own.")
@click.option("--users", type=click.IntRange(1), default=USERS)
@click.option("--changes", is_flag=True, help="Also learn more, promote a model and roll back.")
def measure_command(
    state: Path, mail: tuple[Path, ...], postgres: bool, users: int, changes: bool
) -> None:
    measure(state, _mail_paths(mail), postgres, users, changes)


if __name__ == "__main__":
    main()
