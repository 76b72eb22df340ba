"""The limits run: how ordinary mail fares beside hostile load, under a memory cap.

    python -m benchmarks.limits [--milter] [--messages 100000] [--model FILE]

One worker serves, with the default limits. Needs prlimit.
A delay is that of a whole session, from the connection to the reply to the message.
"""

import asyncio
import base64
import multiprocessing
import os
import random
import resource
import shutil
import socket
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from itertools import cycle, takewhile
from pathlib import Path
from typing import Any

import click
import uvloop

from spam_model.model.file import STARTER
from tests.support import hostile, milter_client
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.smtp import HAM, Talk, stuffed

MEMORY_CAP_BYTES = 1 << 30
ORDINARY_MESSAGES = 1000
PAUSE_SECONDS = 0.005
IDLE_CONNECTIONS = 1000
FLOOD_CONNECTIONS = 40
LARGE_BYTES = 25_000_000
SHAPE_BYTES = (13_000, 48_000, 500_000, 9_000_000)
MIXED = b'Subject: x\r\nContent-Type: multipart/mixed; boundary="b"\r\n\r\n'

Send = Callable[[bytes], bool]
"""One message on a connection of its own. False if it was deferred."""


class Drain(asyncio.Protocol):
    """A next hop that drops all mail. Postfix's smtp-sink keeps others waiting while it reads."""

    def connection_made(self, transport: Any) -> None:
        self._write = transport.write
        self._last_bytes: bytes | None = None
        self._write(b"220 drain\r\n")

    def data_received(self, data: bytes) -> None:
        if self._last_bytes is not None:
            self._last_bytes = (self._last_bytes + data[-5:])[-5:]
            if self._last_bytes != b"\r\n.\r\n":
                return
        self._last_bytes = b"" if data == b"DATA\r\n" else None
        self._write(b"250 Ok\r\n" if self._last_bytes is None else b"354 Go\r\n")


def drain(listener: socket.socket) -> None:
    loop = uvloop.new_event_loop()
    loop.run_until_complete(loop.create_server(Drain, sock=listener))
    loop.run_forever()


def large() -> bytes:
    encoded = base64.encodebytes(os.urandom(LARGE_BYTES * 57 // 78)).replace(b"\n", b"\r\n")
    part = b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return MIXED + b"--b\r\n\r\nSee the file.\r\n--b\r\n" + part + encoded + b"--b--\r\n"


def nested_html() -> bytes:
    return b"Subject: x\r\nContent-Type: text/html\r\n\r\n" + b"<div><b>x\r\n" * 100_000


def many_parts() -> bytes:
    return MIXED + b"--b\r\nContent-Type: text/plain\r\n\r\nA part\r\n" * 10_000 + b"--b--\r\n"


def shapes(size: int) -> list[bytes]:
    made = (hostile.shape(name, size) + b"\n" for name in hostile.SHAPES)
    return [raw.replace(b"\n", b"\r\n") for raw in made]


def ordinary(number: int) -> bytes:
    """No two are alike, so that anything that remembers words or senders will grow."""
    words = random.Random(number).randbytes(1000).hex(" ", 4).encode()
    return HAM.replace(b"sender.test", b"sender%d.test" % number) + words + b"\r\n"


def _wire_form(encode: Callable[[bytes], bytes]) -> Callable[[bytes], bytes]:
    """Encoding a hostile message anew each time would delay our own ordinary sender."""
    once = cache(encode)
    return lambda message: once(message) if len(message) > 100_000 else encode(message)


def _through_proxy(port: int, encode: Callable[[bytes], bytes], message: bytes) -> bool:
    with Talk(port) as talk:
        talk.begin()
        reply = talk.send(encode(message))
    assert reply.startswith((b"250", b"452")), reply
    return reply.startswith(b"250")


def _through_milter(port: int, encode: Callable[[bytes], bytes], message: bytes) -> bool:
    with milter_client.MilterClient(port) as client:
        client.socket.sendall(milter_client.envelope())
        client.read()
        client.socket.sendall(encode(message) + milter_client.packet(b"E"))
        while (reply := client.read()).startswith((b"i", b"m")):
            pass
    assert reply.startswith((b"c", b"y452")), reply
    return reply == b"c"


@contextmanager
def idle(port: int, milter: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(IDLE_CONNECTIONS):
            if milter:
                stack.enter_context(milter_client.MilterClient(port))
            else:
                stack.enter_context(Talk(port)).say(b"EHLO idle.test")
        yield


@contextmanager
def stream(send: Send, *messages: bytes) -> Iterator[None]:
    """The same messages again and again, with no pause."""
    done = threading.Event()

    def repeat() -> None:
        for message in takewhile(lambda _: not done.is_set(), cycle(messages)):
            assert send(message)

    assert all(map(send, messages))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield
        finally:
            done.set()
        running.result()


def delays_ms(send: Send) -> list[float]:
    delays = []
    for message in map(ordinary, range(ORDINARY_MESSAGES)):
        began = time.perf_counter()
        assert send(message), "ordinary mail was deferred"
        delays.append((time.perf_counter() - began) * 1000)
        time.sleep(PAUSE_SECONDS)
    return delays


def megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def measure(daemon: Daemon, send: Send, hold: AbstractContextManager[None], messages: int) -> None:
    (worker,) = wait_until(daemon.workers)
    with ThreadPoolExecutor(8) as threads:
        for start in range(0, messages, step := messages // 5):
            assert all(threads.map(lambda n: send(ordinary(n)), range(start, start + step)))
            print(f"after {start + step:>7,} messages: {megabytes(worker.pid, 'VmRSS'):.1f} MB RSS")
    big = large()
    loads: dict[str, AbstractContextManager[None]] = {
        "nothing else": nullcontext(),
        f"{IDLE_CONNECTIONS:,} idle connections": hold,
        "25 MB messages": stream(send, big),
        "HTML nested 200,000 deep": stream(send, nested_html()),
        "10,000-part messages": stream(send, many_parts()),
    }
    loads |= {f"shapes of {size:,} bytes": stream(send, *shapes(size)) for size in SHAPE_BYTES}
    for name, load in loads.items():
        with load:
            percentiles = statistics.quantiles(delays_ms(send), n=100)
        print(f"beside {name + ':':<27} p50 {percentiles[49]:.1f} ms, p99 {percentiles[98]:.1f} ms")
    with ThreadPoolExecutor(FLOOD_CONNECTIONS) as threads:
        passed = Counter(threads.map(send, [big] * FLOOD_CONNECTIONS))
    print(f"{FLOOD_CONNECTIONS} of 25 MB at once: {passed[True]} passed, {passed[False]} deferred")
    peaks = [f"{megabytes(process.pid, 'VmHWM'):.0f}" for process in (worker, *worker.children())]
    print(f"peak of the worker and of its reading process: {' and '.join(peaks)} MB RSS")
    assert daemon.workers() == [worker], "the worker died"
    assert "read roughly" not in daemon.log(), "a message reached a hard limit"
    assert "score=none" not in daemon.log(), "a message went unscored"


@click.command(help=__doc__)
@click.option("--messages", default=100_000, help="How many to watch the memory over.")
@click.option("--model", type=click.Path(path_type=Path), default=STARTER)
@click.option("--milter", is_flag=True, help="Measure the milter in place of the proxy.")
def main(messages: int, model: Path, milter: bool) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    port = free_port()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if milter:
            flags = ["--milter", port]
            send = partial(_through_milter, port, _wire_form(milter_client.content))
        else:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            multiprocessing.Process(target=drain, args=(listener,), daemon=True).start()
            flags = ["--listen", port, "--relay", listener.getsockname()[1]]
            send = partial(_through_proxy, port, _wire_form(stuffed))
        model = Path(shutil.copy(model, folder))  # a change to the file would replace the worker
        capped = ["prlimit", f"--data={MEMORY_CAP_BYTES}", *POSTSIFT]
        daemon = stack.enter_context(Daemon(folder, *flags, "--model", model, command=capped))
        measure(daemon, send, idle(port, milter), messages)


if __name__ == "__main__":
    main()
