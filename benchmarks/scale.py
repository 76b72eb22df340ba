"""Time and memory of each feature as its input grows, as a Markdown table.

    python -m benchmarks.scale SPLIT [commands] [imap] [front-ends] [reload] [mbox] [train]

SPLIT holds train/{ham,spam}/*.eml. Larger sets repeat that mail, so they measure cost, not
accuracy. Memory is the peak of the largest process. With no part named, all but `train` run.
Needs root and the train extra, and Dovecot for `imap`.
"""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from benchmarks.load import play_at_rate
from benchmarks.processes import POSTSIFT, Command, Cost, measure, workplace
from benchmarks.sample_mail import plain_text, training, with_attachment, write_mbox
from benchmarks.servers import FRONT_ENDS, postsift
from tests.support.dovecot import MAIL_UID, PASSWORD, Dovecot

MESSAGE_SIZES_BYTES = (1000, 100_000, 25_000_000)
SIZED_MESSAGES = 20  # the fewest that `train` takes
MBOX_MESSAGE_BYTES = 200_000
RELOADS = 5
RELOAD_MESSAGES = 1000
RELOAD_MESSAGES_A_SECOND = 200


class Job(NamedTuple):
    split: Path
    work: Path
    usual_messages: int
    training_messages: int


def row(what: str, mail: str, cost: Cost) -> None:
    figures = f"{cost.seconds:.3f} | {cost.cpu_seconds:.3f} | {cost.megabytes:.0f}"
    click.echo(f"| {what} | {mail} | {figures} |")


def mail_sets(job: Job) -> Iterator[tuple[str, Callable[[str], Iterator[bytes]]]]:
    """Each set's name, and what gives its ham or its spam."""
    for count in (job.usual_messages, 10 * job.usual_messages):
        yield f"{count:,} messages", partial(training, job.split, count=count // 2)
    for size in MESSAGE_SIZES_BYTES:
        messages = partial(plain_text, job.split, count=SIZED_MESSAGES // 2, size=size)
        yield f"{SIZED_MESSAGES} of {size // 1000:,} KB", messages


def sorted_mail(work: Path, messages: Callable[[str], Iterator[bytes]]) -> Command:
    ham, spam = (write_mbox(work / f"{label}.mbox", messages(label)) for label in ("ham", "spam"))
    return ["--ham", ham, "--spam", spam]


def time_commands(job: Job) -> None:
    for title, messages in mail_sets(job):
        with TemporaryDirectory(dir=job.work) as folder:
            work = Path(folder)
            mail = sorted_mail(work, messages)
            commands: dict[str, Command] = {
                "`check`": ["check", *mail[1::2]],
                "`check --explain`": ["check", "--explain", *mail[1::2]],
                "`evaluate`": ["evaluate", *mail],
                "`evaluate --report`": ["evaluate", *mail, "--report", work / "report.html"],
                "`train --arch linear`": ["train", "--arch=linear", *mail, "--out", work / "model"],
                # These come last, since they change the state.
                "`learn --ham`, the first half": ["learn", *mail[:2]],
                "`learn --spam`, the second half": ["learn", *mail[2:]],
            }
            for what, command in commands.items():
                row(what, title, measure([POSTSIFT, *command, "--state", work / "state"]))


def time_imap(job: Job) -> None:
    """The CPU time and the memory are ours alone. The clock includes Dovecot's first indexing."""
    for title, messages in mail_sets(job):
        with Dovecot(tls=True) as dovecot:
            with dovecot.login("bob") as client:
                client.select_folder("INBOX")  # which makes the Maildir
            for label in ("ham", "spam"):
                for number, raw in enumerate(messages(label)):
                    path = dovecot.maildir("bob") / "cur" / f"{number}.{label}:2,S"
                    path.write_bytes(raw)
                    os.chown(path, MAIL_UID, MAIL_UID)
            url = f"imaps://bob@127.0.0.1:{dovecot.tls_port}/INBOX"
            env = {"POSTSIFT_IMAP_PASSWORD": PASSWORD, "SSL_CERT_FILE": str(dovecot.certificate)}
            cost = measure([POSTSIFT, "check", "--state", job.work / "state", url], env)
            row("`check` over IMAP", title, cost)


def time_front_ends(job: Job) -> None:
    """One message after another, each on a connection of its own, to a new daemon for each row."""
    for title, messages in mail_sets(job):
        mail = [*messages("ham"), *messages("spam")]
        for front_end in FRONT_ENDS:
            with postsift(front_end) as (server, _):
                spent = server.spend(server.prepare(mail))
                row(front_end, title, Cost(*spent, server.tree.peak_megabytes()))


def time_reload(job: Job) -> None:
    with postsift("milter") as (server, daemon), ThreadPoolExecutor(1) as thread:
        prepared = server.prepare(list(training(job.split, "*", RELOAD_MESSAGES)))
        send = partial(play_at_rate, server.port, prepared, RELOAD_MESSAGES_A_SECOND)

        def reload() -> tuple[float, float]:
            """Seconds until the log says so, and CPU seconds until the next reload."""
            began, before = time.perf_counter(), server.tree.cpu_seconds()
            daemon.reload()
            seconds = time.perf_counter() - began
            time.sleep(RELOAD_MESSAGES / RELOAD_MESSAGES_A_SECOND / (RELOADS + 1))
            return seconds, server.tree.cpu_seconds() - before

        slowest = max(reload() for _ in range(RELOADS))
        row(
            f"reload, the slowest of {RELOADS}",
            "none",
            Cost(*slowest, server.tree.peak_megabytes()),
        )
        calm, sending = send(), thread.submit(send)
        for _ in range(RELOADS):
            reload()
        for what, played in (("no reload", calm), (f"{RELOADS} reloads", sending.result())):
            load = f"{RELOAD_MESSAGES_A_SECOND} a second"
            click.echo(
                f"| milter's longest delay, {what} | {load} | {max(played.delays):.3f} | | |"
            )
        if "reload failed" in daemon.log():
            raise click.ClickException("a reload failed")


def time_mbox(job: Job) -> None:
    """By default 200 MB and 2 GB, which shows whether the memory grows with the file."""
    for count in (job.usual_messages, 10 * job.usual_messages):
        path = write_mbox(
            job.work / "large.mbox", repeat(with_attachment(MBOX_MESSAGE_BYTES), count)
        )
        cost = measure([POSTSIFT, "check", "--state", job.work / "state", path])
        row("`check`", f"an mbox of {path.stat().st_size / 1e6:,.0f} MB", cost)
        path.unlink()


def time_training(job: Job) -> None:
    mail = sorted_mail(job.work, partial(training, job.split, count=job.training_messages // 2))
    cost = measure([POSTSIFT, "train", *mail, "--state", job.work / "trained"])
    row("`train`", f"{job.training_messages:,} messages", cost)


USUAL_PARTS = {
    "commands": time_commands,
    "imap": time_imap,
    "mbox": time_mbox,
    "reload": time_reload,
    "front-ends": time_front_ends,
}
PARTS = {"train": time_training, **USUAL_PARTS}


@click.command(help=__doc__)
@click.argument("split", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--messages", type=click.IntRange(20), default=1000, help="The usual number.")
@click.option("--train-messages", type=click.IntRange(20), default=100_000, help="For `train`.")
def main(split: Path, parts: tuple[str, ...], messages: int, train_messages: int) -> None:
    if not any(split.glob("train/*/*.eml")):
        raise click.UsageError(f"{split} has no .eml files in train/ham or train/spam")
    with workplace() as work:
        click.echo("| what | mail | seconds | CPU seconds | MB |\n|---|---|---|---|---|")
        for name, part in PARTS.items():
            if name in (parts or USUAL_PARTS):
                part(Job(split, work, messages, train_messages))


if __name__ == "__main__":
    main()
