"""The supervisor's child that copies the daemon's lines from a pipe to the real standard error.

It alone waits for the log's reader. As the only writer it also keeps lines whole, which a terminal
or a socket does not promise to several. It ends after the last process that can write to the pipe.
"""

import gc
import os
import select
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NoReturn

from milter.pipeline.descriptors import close_inherited
from milter.records.metrics import Counters

PIPE_BYTES = 1 << 20  # the most that Linux gives an ordinary user: about 5,000 lines
BATCH_SECONDS = 0.02
PATIENCE_SECONDS = 2
"""How long the last lines wait for a reader that takes none of them."""
MAX_UNFINISHED_LINES = 64

# Only a write of up to PIPE_BUF bytes is all or nothing (pipe(7)), so a longer line travels in
# pieces. The mark is a control character, which the log always escapes.
_MARK = b"\x1e"
_PIECE_BYTES = select.PIPE_BUF - 64


def pieces(line: bytes) -> Iterator[bytes]:
    """A long line, as short ones that name their writer and their place."""
    text, writer = line.removesuffix(b"\n"), threading.get_native_id()
    for start in range(0, len(text), _PIECE_BYTES):
        piece = text[start : start + _PIECE_BYTES]
        yield b"%b%d %d %d %b\n" % (_MARK, writer, start, len(text), piece)


def whole_lines(batches: Iterable[bytes]) -> Iterator[list[bytes]]:
    """The lines that each batch completes. One whose writer gave up on it is left out."""
    rest = b""
    unfinished: dict[bytes, bytes] = {}
    for batch in batches:
        *arrived, rest = (rest[-PIPE_BYTES:] + batch).split(b"\n")
        lines = []
        for line in arrived:
            if not line.startswith(_MARK):
                lines.append(line)
                continue
            writer, start, length, piece = line.split(b" ", 3)
            text = unfinished.pop(writer, b"")[: int(start)] + piece
            if len(text) == int(length):
                lines.append(text)
            else:
                unfinished[writer] = text
            if len(unfinished) > MAX_UNFINISHED_LINES:
                del unfinished[next(iter(unfinished))]
        yield lines


def copy(source: int, target: int, counters: Counters) -> NoReturn:
    """Call this in a new process."""
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        gc.freeze()
        # Copies would keep the daemon's ports bound, its status file locked and our own pipe open.
        close_inherited(source, target, first=0)
        progress = threading.Event()
        threading.Thread(target=_end_when_stuck, args=(source, progress)).start()
        for lines in whole_lines(_batches(source)):
            for run in _runs(lines):
                if unwritten := _write(target, run):
                    counters.count_event("log_dropped", unwritten.count(b"\n"))
                progress.set()
    finally:
        os._exit(0)


def _batches(source: int) -> Iterator[bytes]:
    while batch := os.read(source, PIPE_BYTES):
        yield batch
        time.sleep(BATCH_SECONDS)  # so that a busy worker does not wake us for every line


def _runs(lines: list[bytes]) -> Iterator[bytes]:
    """As many lines at a time as a pipe keeps together, since other programs may share it."""
    run = b""
    for line in lines:
        if run and len(run) + len(line) >= select.PIPE_BUF:
            yield run
            run = b""
        run += line + b"\n"
    yield run


def _write(target: int, data: bytes) -> bytes:
    """Returns what cannot be written, as when the reader has gone."""
    while data:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:  # whoever shares the descriptor has made it non-blocking
            poll(target, select.POLLOUT, None)
        except OSError:
            break
    return data


def _end_when_stuck(source: int, progress: threading.Event) -> NoReturn:
    poll(source, select.POLLHUP, None)
    progress.set()
    while progress.wait(PATIENCE_SECONDS):
        progress.clear()
    os._exit(0)


def poll(descriptor: int, events: int, milliseconds: int | None) -> int:
    """The events that came, errors among them."""
    poller = select.poll()
    poller.register(descriptor, events)
    return sum(came for _, came in poller.poll(milliseconds))
