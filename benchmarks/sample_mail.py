"""The mail that the timings run on: samples of a corpus, and messages of a given size."""

import base64
import random
import re
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

SEPARATOR = b"From - Thu Jan  1 00:00:00 1970\n"

_FROM_LINE = re.compile(rb"\n(>*From )")


def unseen(corpus: Path, count: int) -> list[bytes]:
    """At most `count` of the test half, or of the whole if it has no halves. Always the same."""
    paths = sorted((corpus / "test" if (corpus / "test").is_dir() else corpus).rglob("*.eml"))
    return [path.read_bytes() for path in random.Random(0).sample(paths, min(count, len(paths)))]


def training_paths(split: Path, label: str) -> list[Path]:
    """`label` is ham, spam or *."""
    return sorted(split.glob(f"train/{label}/*.eml"), key=lambda path: (path.name, path))


def training(split: Path, label: str, count: int | None = None) -> Iterator[bytes]:
    """All of it once, or else `count` messages, with repeats if need be."""
    paths = training_paths(split, label)
    return (path.read_bytes() for path in islice(cycle(paths), count or len(paths)))


def plain_text(split: Path, label: str, count: int, size: int) -> Iterator[bytes]:
    """Messages of `size` bytes that are text throughout, so that none of it can be passed over."""
    for raw in training(split, label, count):
        text = raw.partition(b"\n\n")[2] + b"\n"
        yield b"Subject: text\n\n" + (text * (size // len(text) + 1))[:size]


def with_attachment(size: int) -> bytes:
    encoded = base64.encodebytes(random.Random(0).randbytes(size * 57 // 77))
    return (
        b'Subject: file\nContent-Type: multipart/mixed; boundary="b"\n\n--b\n\nSee the file.\n--b\n'
        b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n%b--b--\n" % encoded
    )


def write_mbox(path: Path, messages: Iterable[bytes]) -> Path:
    """Each message gets an id and a last line of its own, so that none is a duplicate."""
    with path.open("wb") as mbox:
        for number, raw in enumerate(messages):
            quoted = _FROM_LINE.sub(rb"\n>\1", b"\n" + raw)
            own = f"{path.stem}{number}".encode()
            mbox.write(SEPARATOR + b"Message-ID: <%b@example.org>%b\n%b\n\n" % (own, quoted, own))
    return path
