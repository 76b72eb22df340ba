"""What a million remembered addresses cost the daemon, beside one that remembers nothing.

python -m benchmarks.people
"""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import click
import psutil

from benchmarks.conversations import Conversation, Step
from benchmarks.load import play, play_at_rate
from benchmarks.processes import MEGABYTE, Tree
from milter.admin import correspondents
from milter.config.settings import Settings
from milter.frontends.milter.session import CONTINUE
from spam_model.findings import Fact
from spam_model.mailboxes.message import StoredMessage
from spam_model.store.folder import Store
from tests.support import milter_client
from tests.support.daemon import Daemon, free_port
from tests.support.milter_client import packet
from tests.support.senders import letter
from tests.support.unbound import Unbound, txt

DOMAINS, SUPPLIERS = 12, 50
SEEDED_RECIPIENTS = 50
ROUND_MESSAGES, TURN_MESSAGES = 500, 50
SETTLE_SECONDS = 0.6
RATE, RATE_SECONDS = 200, 6
CLIENT = "192.0.2.1"
RECORDS = {f"supplier{n}.test": [txt(f"v=spf1 ip4:{CLIENT} -all")] for n in range(SUPPLIERS)}


def user(number: int) -> str:
    return f"user{number}@site{number % DOMAINS}.test"


def address(number: int) -> str:
    return f"person{number}@supplier{number % SUPPLIERS}.test"


def sent_folders(users: int, addresses: int) -> Iterator[StoredMessage]:
    """Address N is a correspondent of user N, counted round. The mail is two months old."""
    for number in range(users):
        own = range(number, addresses, users)
        for start in range(0, len(own), SEEDED_RECIPIENTS):
            to = ", ".join(map(address, own[start : start + SEEDED_RECIPIENTS]))
            raw = f"From: {user(number)}\nTo: {to}\n\nHello\n".encode()
            yield StoredMessage(raw, "Sent", time.time() - 60 * 86_400, user=user(number))


def conversation(sender: str, recipient: str, raw: bytes, login: str = "") -> Conversation:
    def is_answer(reply: bytes) -> bool:
        return reply.endswith(CONTINUE)

    envelope = milter_client.envelope(recipient, sender=sender, login=login)
    return [
        Step(milter_client.offer(), bool),
        Step(milter_client.connect(CLIENT) + envelope, is_answer),
        Step(milter_client.content(raw) + packet(b"E"), is_answer),
        Step(packet(b"Q"), None),
    ]


class Traffic:
    def __init__(self, users: int, addresses: int) -> None:
        self._users, self._addresses = users, addresses
        self._chance, self._ids = random.Random(0), count()
        self._sent: list[tuple[str, str, str]] = []

    def outgoing(self) -> Conversation:
        (own, other), message_id = self._pair(), f"<{next(self._ids)}@site.test>"
        self._sent.append((own, other, message_id))
        raw = letter(own).replace(b"<1@bank.test>", message_id.encode())
        return conversation(own, other, raw, login=own)

    def reply(self) -> Conversation:
        own, other, message_id = self._chance.choice(self._sent)
        thread = f"In-Reply-To: {message_id}\nReferences: <a@b.test> <c@d.test> {message_id}\n"
        return conversation(other, own, letter(other, thread))

    def stranger(self) -> Conversation:
        (own, _), other = self._pair(), address(self._addresses + next(self._ids))
        return conversation(other, own, letter(other))

    def mixed(self) -> Conversation:
        return self._chance.choices((self.outgoing, self.reply, self.stranger), (1, 1, 3))[0]()

    def _pair(self) -> tuple[str, str]:
        number = self._chance.randrange(self._addresses)
        return user(number % self._users), address(number)


def cpu_by_turns(
    ports: Sequence[int], trees: Sequence[Tree], mail: list[Conversation]
) -> list[float]:
    """Each one's CPU for a message, in ms. Short turns let the machine's drift meet both alike."""
    before = [tree.cpu_seconds() for tree in trees]
    for start in range(0, len(mail), TURN_MESSAGES):
        for port in ports:
            play(port, mail[start : start + TURN_MESSAGES])
    time.sleep(SETTLE_SECONDS)
    return [1000 * (t.cpu_seconds() - b) / len(mail) for t, b in zip(trees, before, strict=True)]


def worker_megabytes(daemon: Daemon) -> float:
    workers: list[psutil.Process] = daemon.workers()
    return max(worker.memory_info().rss for worker in workers) / MEGABYTE


def _delays(port: int, traffic: Traffic) -> str:
    delays = play_at_rate(port, [traffic.reply() for _ in range(RATE * RATE_SECONDS)], RATE).delays
    p99 = quantiles(delays, n=100)[-1]
    return (
        f"median {1000 * median(delays):.1f}, p99 {1000 * p99:.1f}, worst {1000 * max(delays):.0f}"
    )


@click.command(help=__doc__)
@click.option("--users", default=5000)
@click.option("--addresses", default=1_000_000)
@click.option("--rounds", default=12)
def main(users: int, addresses: int, rounds: int) -> None:
    traffic, ports = Traffic(users, addresses), (free_port(), free_port())
    with ExitStack() as stack:
        bare, full = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in ports)
        settings, began = Settings(state=full / "state"), time.perf_counter()
        seeded = correspondents.seed(settings, sent_folders(users, addresses)).new_marks
        size = (full / "state/outgoing.sqlite").stat().st_size / MEGABYTE
        click.echo(f"Seeded {seeded:,} in {time.perf_counter() - began:.0f} s: {size:.0f} MB")
        dns = f'dns = ["{stack.enter_context(Unbound(bare, RECORDS)).address}"]\n'
        configs = f'{dns}correspondent_days = "off"', dns
        daemons = []
        for folder, port, config in zip((bare, full), ports, configs, strict=True):
            began = time.perf_counter()
            daemons.append(stack.enter_context(Daemon(folder, "--milter", port, config=config)))
            click.echo(f"Start: {time.perf_counter() - began:.1f} s")
        trees = [Tree(daemon.process.pid) for daemon in daemons]
        for make in (traffic.outgoing, traffic.reply, traffic.stranger, traffic.mixed):
            batches = [[make() for _ in range(ROUND_MESSAGES)] for _ in range(rounds + 1)]
            _, *results = (cpu_by_turns(ports, trees, batch) for batch in batches)
            low, added, high = quantiles(on - off for off, on in results)
            click.echo(
                f"{make.__name__}: {median(off for off, _ in results):.2f} ms without, "
                f"{added:.3f} added (middle half {low:.3f} to {high:.3f})"
            )
        click.echo(f"Delay in ms, without: {_delays(ports[0], traffic)}")
        click.echo(f"Delay in ms, with: {_delays(ports[1], traffic)}")
        found = Store(full / "state").history.find(RATE)
        if not all(
            f in row.findings for row in found for f in (Fact.REPLY_TO_US, Fact.CORRESPONDENT)
        ):
            raise click.ClickException("a reply was not recognised")
        correspondents.forget(settings, user(0))
        click.echo(f"While all is read again after an erasure: {_delays(ports[1], traffic)}")
        click.echo(
            "A worker: {:.0f} MB without, {:.0f} with".format(*map(worker_megabytes, daemons))
        )


if __name__ == "__main__":
    main()
