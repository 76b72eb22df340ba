"""A filter that is being measured, and postsift as one, through each of its front ends."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks import conversations
from benchmarks.conversations import Conversation, Milter
from benchmarks.load import play
from benchmarks.processes import Tree
from tests.support.daemon import Daemon, free_port
from tests.support.sink import Sink

FRONT_ENDS = {"milter": "--milter", "proxy": "--listen", "spamd": "--spamd"}
# Longer than postsift waits before it writes its history, so that the writing counts.
SETTLE_SECONDS = 0.3


class Server(NamedTuple):
    port: int
    tree: Tree
    conversation: Callable[[Any], Conversation]

    def prepare(self, mail: Sequence[Any]) -> list[Conversation]:
        return [self.conversation(raw) for raw in mail]

    def spend(self, prepared: Sequence[Conversation]) -> tuple[float, float]:
        """Seconds, and seconds of the server's CPU, for one conversation after another."""
        before = self.tree.cpu_seconds()
        seconds = play(self.port, prepared).seconds
        time.sleep(SETTLE_SECONDS)
        return seconds, self.tree.cpu_seconds() - before


@contextmanager
def postsift(front_end: str, *flags: object) -> Iterator[tuple[Server, Daemon]]:
    """With default settings, so it logs each message and keeps its history."""
    port = free_port()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if front_end == "proxy":
            flags = ("--relay", stack.enter_context(Sink()).port, *flags)
        daemon = stack.enter_context(Daemon(folder, FRONT_ENDS[front_end], port, *flags))
        others = {"proxy": conversations.smtp, "spamd": conversations.spamd}
        yield Server(port, Tree(daemon.process.pid), others.get(front_end) or Milter(port)), daemon
        if "score=none" in daemon.log():
            raise click.ClickException(f"the {front_end} passed a message on unscored")
