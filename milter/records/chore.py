"""Work that is repeated, and whose failure must not stop the daemon."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NoReturn

from spam_model.errors import PostsiftError

log = logging.getLogger(__name__)


class Chore:
    """A `with` block that logs each trouble once, not every time round, and goes on."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence
        self._last_trouble = ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        trouble = str(error or "")
        if isinstance(error, Exception) and trouble != self._last_trouble:
            expected = isinstance(error, PostsiftError | OSError)
            log.warning("%s: %s", self._consequence, trouble, exc_info=None if expected else error)
        self._last_trouble = trouble
        return isinstance(error, Exception)

    async def repeat(
        self, work: Callable[[], bool | None], thread: Executor, seconds: float
    ) -> NoReturn:
        """`work` returns True if it has more to do at once."""
        while True:
            with self:
                while await asyncio.wrap_future(thread.submit(work)):
                    pass
            await asyncio.sleep(seconds)
