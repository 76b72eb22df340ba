"""What the speed benchmark's parts share: the mail, the trained models and one rspamd."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import click

from benchmarks import peers, sample_mail
from benchmarks.processes import POSTSIFT, measure
from benchmarks.servers import Server

MAIN_SPLIT = "spamassassin"
NEWSLETTERS = "recent/ham/markup-political"
ROUNDS = 3


@dataclass
class Bench:
    corpora: Path
    models: Path
    work: Path
    messages: int
    stack: ExitStack

    def mail(self, corpus: str = MAIN_SPLIT) -> list[bytes]:
        return sample_mail.unseen(self.corpora / corpus, self.messages)

    def model(self, split: str = MAIN_SPLIT, arch: str = "auto") -> Path:
        path = self.models / f"{split}-{arch}.model"
        if not path.exists():
            click.echo(f"training {path}", err=True)
            half = self.corpora / split / "train"
            mail = ["--ham", half / "ham", "--spam", half / "spam", "--state", self.work / "unused"]
            measure([POSTSIFT, "train", "--arch", arch, *mail, "--out", path])
        return path

    def rspamd(self, split: str = MAIN_SPLIT) -> Server:
        return self._rspamd.trained_on(self.corpora / split)

    def verifying_rspamd(self, resolver: str) -> AbstractContextManager[Server]:
        return self._rspamd.checking_senders(self.corpora / MAIN_SPLIT, resolver)

    @cached_property
    def _rspamd(self) -> peers.Rspamd:
        return self.stack.enter_context(peers.rspamd())

    @contextmanager
    def spamassassin(self) -> Iterator[Server]:
        split, bayes = self.corpora / MAIN_SPLIT, self.models / f"{MAIN_SPLIT}.bayes"
        if not bayes.exists():
            click.echo(f"training {bayes}", err=True)
            peers.train_spamassassin(split, bayes)
        with peers.spamassassin(bayes, sample_mail.training_paths(split, "spam")[0]) as server:
            yield server


def in_turns(turns: Sequence[Callable[[], float]]) -> list[float]:
    """The median of each, taken in turns so that a slow spell of the machine hits all alike."""
    rounds = [[turn() for turn in turns] for _ in range(ROUNDS)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]
