"""The log, when its reader stops reading, reads slowly or goes away."""

import fcntl
import json
import os
import pty
import re
import resource
import select
import signal
import socket
import subprocess
import threading
import tty
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.daemon.status_file import running_daemons
from milter.daemon.systemd import notify_systemd
from milter.records import log_process
from tests.support.daemon import PATIENCE_SECONDS, POSTSIFT, free_port, wait_until
from tests.support.milter_client import MilterClient, content, packet, scan
from tests.support.samples import HAM

# In JSON two of these make a line of over 4 KiB, which a pipe does not keep whole.
LONG = "\U0001f4e8".encode() * 255
NOTICE = re.compile(r"lines dropped while the log took none: (\d+)")


def terminal():
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


CHANNELS = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],
    "terminal": terminal,
}


class Served:
    """A daemon whose log nobody reads until `listen` is called."""

    def __init__(self, folder, ours, theirs, *flags):
        self.ours, self.theirs, self.state = ours, theirs, folder / "state"
        self.port, self.metrics = free_port(), free_port()
        self.heard = bytearray()
        flags = ("--milter", self.port, "--metrics", self.metrics, "--log-format", "json", *flags)
        flags += ("--dns", "off")
        command = [*POSTSIFT, "serve", "--config", os.devnull, "--state", self.state, *flags]
        self.process = subprocess.Popen(map(str, command), stderr=theirs, start_new_session=True)

    def note(self):
        return next(iter(running_daemons(self.state)), None)

    def send(self, times):
        with MilterClient(self.port) as client:
            for _ in range(times):
                sender, recipient = (packet(kind, b"<%b>\0" % LONG) for kind in (b"M", b"R"))
                client.socket.sendall(sender + recipient + packet(b"T"))
                assert client.read() == b"c"
                client.socket.sendall(content(HAM))
                assert client.end()[-1] == b"c"

    def dropped(self):
        with build_opener(ProxyHandler({})).open(
            f"http://127.0.0.1:{self.metrics}/metrics"
        ) as page:
            return float(re.search(rb"\npostsift_log_dropped_total (\S+)", page.read())[1])

    def clog(self):
        sent = 0
        while not self.dropped():
            self.send(100)
            sent += 100
            assert sent < 5000
        return sent

    def listen(self):
        def read():
            with suppress(OSError):  # which is how a terminal ends
                while data := os.read(self.ours, 1000):
                    self.heard += data

        self._reader = threading.Thread(target=read, daemon=True)
        self._reader.start()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0

    def lines(self):
        """After `stop`. The log ends only once every process has."""
        os.dup2(null := os.open(os.devnull, os.O_WRONLY), self.theirs)
        os.close(null)
        self._reader.join(PATIENCE_SECONDS)
        assert not self._reader.is_alive()
        return list(map(json.loads, self.heard.splitlines()))

    def children(self):
        """(the workers, the log process)"""
        workers, others = [], []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):  # a worker from before a reload may be ending
                (workers if child.children() else others).append(child)
        return workers, others


@contextmanager
def serving(folder, channel, *flags):
    with ExitStack() as stack:
        ends = channel()
        for end in ends:
            stack.callback(os.close, end)
        served = Served(folder, *ends, *flags)
        try:
            wait_until(served.note)
            yield served
        finally:
            with suppress(ProcessLookupError):
                os.killpg(served.process.pid, signal.SIGKILL)
            served.process.wait()


@pytest.mark.parametrize("kind", CHANNELS)
def test_a_log_that_nobody_reads_stops_nothing(tmp_path, kind):
    with serving(tmp_path, CHANNELS[kind]) as served:
        served.clog()
        assert os.get_blocking(served.theirs)
        (worker,), _ = served.children()
        worker.kill()
        assert scan(served.port, HAM + b"large " * 20_000)[-1] == b"c"
        before = served.note()["settings_read"]
        served.process.send_signal(signal.SIGHUP)
        wait_until(lambda: (served.note() or {}).get("settings_read", 0) > before)
        served.send(1)
        _, others = served.children()
        served.stop()
        assert not any(process.is_running() for process in others)


@pytest.mark.parametrize("kind", CHANNELS)
def test_every_line_arrives_whole_or_is_counted(tmp_path, kind):
    with serving(tmp_path, CHANNELS[kind], "--workers", 2) as served:
        sent = served.clog()
        served.listen()
        wait_until(lambda: b"lines dropped" in served.heard)
        senders = [threading.Thread(target=served.send, args=(25,)) for _ in range(4)]
        for sender in senders:
            sender.start()
        for sender in senders:
            sender.join()
        dropped = served.dropped()
        served.stop()
        lines = served.lines()
    assert sum("id" in line for line in lines) + dropped == sent + 100
    assert sum(map(int, NOTICE.findall(served.heard.decode()))) == dropped
    assert max(map(len, served.heard.splitlines())) > select.PIPE_BUF
    assert lines[-1]["message"] == "stopped"


def test_a_reader_that_made_its_pipe_non_blocking_misses_nothing(tmp_path):
    def channel():
        ours, theirs = os.pipe()
        os.set_blocking(theirs, False)
        fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, select.PIPE_BUF)
        return ours, theirs

    with serving(tmp_path, channel) as served:
        served.send(50)
        served.listen()
        served.stop()
        assert sum("id" in line for line in served.lines()) == 50


def test_a_killed_log_process_is_replaced(tmp_path):
    with serving(tmp_path, os.pipe) as served:
        served.listen()
        wait_until(lambda: b"is ready" in served.heard)
        served.send(1)
        _, (copier,) = served.children()
        copier.kill()
        wait_until(lambda: not copier.is_running())
        scan(served.port, HAM, "after@example.org")
        wait_until(lambda: b"after@example.org" in served.heard)


def test_no_process_outlives_a_killed_supervisor_for_long(tmp_path):
    with serving(tmp_path, os.pipe) as served:
        served.clog()
        served.process.kill()
        os.dup2(served.ours, served.theirs)
        assert log_process.poll(served.ours, select.POLLHUP, PATIENCE_SECONDS * 1000)


def test_lines_for_a_reader_that_has_gone_are_counted(tmp_path):
    with serving(tmp_path, os.pipe) as served:
        wait_until(lambda: b"is ready" in os.read(served.ours, select.PIPE_BUF))
        os.dup2(served.theirs, served.ours)
        served.send(3)
        wait_until(lambda: served.dropped() == 3)
        served.stop()


def test_lines_that_a_full_file_refused_are_counted_and_told(tmp_path):
    path = tmp_path / "log"

    def channel():
        return os.open(os.devnull, os.O_RDONLY), os.open(path, os.O_WRONLY | os.O_CREAT)

    with serving(tmp_path, channel) as served:
        wait_until(lambda: "is ready" in path.read_text())
        served.send(1)
        (worker,), _ = served.children()
        usual = worker.rlimit(resource.RLIMIT_FSIZE)
        worker.rlimit(resource.RLIMIT_FSIZE, (1, usual[1]))
        served.send(3)
        wait_until(lambda: served.dropped() >= 3)  # a line is written after the reply
        worker.rlimit(resource.RLIMIT_FSIZE, usual)
        wait_until(lambda: sum(map(int, NOTICE.findall(path.read_text()))) == served.dropped() >= 3)


def test_a_bad_start_ends_though_the_log_is_full(tmp_path):
    ours, theirs = os.pipe()
    os.write(theirs, bytes(fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ)))
    command = [*POSTSIFT, "serve", "--config", tmp_path / "missing.toml"]
    assert subprocess.run(command, stderr=theirs, timeout=PATIENCE_SECONDS).returncode == 1
    os.close(ours)
    os.close(theirs)


def test_a_systemd_that_does_not_listen_holds_nobody(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    monkeypatch.setattr("milter.daemon.systemd.NOTIFY_WAIT_SECONDS", 0.01)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        while "cannot tell systemd" not in caplog.text:
            notify_systemd("READY=1")
        assert systemd.recv(100) == b"READY=1"


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 14_000), st.booleans())), st.randoms())
def test_long_lines_are_put_together_whatever_comes_between(lines, chance):
    queues, expected = {}, []
    for number, (writer, length, is_given_up) in enumerate(lines):
        line = b"%d:" % number + (b"%d " % number * length)[:length]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(threading, "get_native_id", lambda writer=writer: writer)
            pieces = list(log_process.pieces(line + b"\n"))
        assert max(map(len, pieces)) <= select.PIPE_BUF
        queues.setdefault(writer, []).extend(pieces[:-1] if is_given_up else pieces)
        expected += [] if is_given_up else [line]
    stream = b""
    while waiting := [queue for queue in queues.values() if queue]:
        stream += chance.choice(waiting).pop(0)
    cut = chance.randint(0, len(stream))
    batches = log_process.whole_lines([stream[:cut], stream[cut:]])
    assert sorted(line for batch in batches for line in batch) == sorted(expected)
