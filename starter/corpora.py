"""The public corpora that the starter is built from and the benchmarks measure on.

docs/starter.md gives their layout and sources.
"""

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spam_model.errors import PostsiftError

SPLITS = ("spamassassin", "enron", "lists")
_OF_TODAY = ("modern", "recent")


@contextmanager
def unpacked(folder: Path) -> Iterator[Path]:
    """A folder with each corpus as a subfolder, given that or a folder of NAME.tar.xz files."""
    if all((folder / name).is_dir() for name in _OF_TODAY):
        yield folder
        return
    if not all((folder / f"{name}.tar.xz").is_file() for name in _OF_TODAY):
        raise PostsiftError(f"{folder} lacks corpora; docs/starter.md lists what it needs")
    with tempfile.TemporaryDirectory() as scratch:
        for path in folder.glob("*.tar.xz"):
            with tarfile.open(path) as archive:
                archive.extractall(scratch, filter="data")
        yield Path(scratch)
