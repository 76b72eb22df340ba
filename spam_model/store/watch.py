"""Whether a file has changed. Asking costs far less than opening a database to look."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SETTLED_SECONDS = 2
"""Some file systems keep times so coarsely that two writes within this look like one."""


class Watch:
    def __init__(self, path: Path | None) -> None:
        """With no file, there is always doubt."""
        self._path = path
        self._seen: tuple[int, ...] | None = None

    def has_changed(self) -> bool:
        """Since the start of the last `reading` that succeeded. In doubt, it has."""
        return self._seen is None or self._seen != self._stamp()

    @contextmanager
    def reading(self) -> Iterator[None]:
        stamp, self._seen = self._stamp(), None
        yield
        self._seen = stamp

    def _stamp(self) -> tuple[int, ...] | None:
        if self._path is None:
            return None
        try:
            status = self._path.stat()
        except OSError as error:
            return () if isinstance(error, FileNotFoundError) else None
        is_settled = abs(time.time() - status.st_ctime) > SETTLED_SECONDS
        return (status.st_ino, status.st_size, status.st_ctime_ns) if is_settled else None
