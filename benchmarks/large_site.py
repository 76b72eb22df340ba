"""A store of the size that a large site has, and what the daemon costs with it.

    python -m benchmarks.large_site fill STATE MAIL...

MAIL are folders with .eml files somewhere under ham/ and spam/. The corrections are made up from
that mail, so they measure cost, not accuracy.
"""

import random
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import click

from spam_model.learning.learner import Learner
from spam_model.learning.tables import fit_missing
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.store.folder import Store

USERS, CORRECTIONS, DOMAINS = 10_000, 200_000, 50
SPAM_SHARE, CAMPAIGN_SHARE = 0.7, 0.3
MAX_CAMPAIGN_COPIES, MAX_CAMPAIGN_BYTES = 500, 20_000
RUN_WORDS, RUNS = 12, 18
BATCH_CORRECTIONS, BATCH_TABLES = 20_000, 500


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


if __name__ == "__main__":
    main()
