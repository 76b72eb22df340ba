"""Writing files so that a crash does no harm."""

import os
import tempfile
from pathlib import Path


def write_atomically(
    path: Path, content: bytes, mode: int = 0o644, written: float | None = None
) -> None:
    """After a crash the path holds the old content or the new, never a part of either.

    The result is a new file with this mode, so it takes no reader over from an old one.
    """
    with tempfile.TemporaryDirectory(prefix=".postsift-", dir=path.parent) as private:
        draft = Path(private, "draft")
        draft.touch(mode)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if written is not None:
            os.utime(draft, (written, written))
        draft.replace(path)


def sync(path: Path) -> None:
    """Returns when a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
