"""A private folder for the unpacked files of a backup or a restore."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

PREFIX = ".postsift-unpacked-"


@contextmanager
def workshop(
    parent: Path, rights: Callable[[], AbstractContextManager[None]] = nullcontext
) -> Iterator[Path]:
    """It is locked while in use. Any that a killed command has left hold private mail, and go."""
    with ExitStack() as locks:
        with rights():
            for path in parent.glob(f"{PREFIX}*"):
                with suppress(OSError), _locked(path):
                    shutil.rmtree(path)
            path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
            locks.enter_context(_locked(path))
            (path / "files").mkdir(0o700)  # since the history takes a lock on its own folder
        try:
            yield path / "files"
        finally:
            with rights():
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
