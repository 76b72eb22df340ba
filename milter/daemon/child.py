"""A process that the supervisor forks for one job."""

import os
import signal
from collections.abc import Callable
from typing import NoReturn


class Child:
    pid = 0
    """0 while none runs."""

    def fork(self, live: Callable[[int], NoReturn]) -> None:
        """Raises OSError. `live` runs in the new process, and gets the id of this one."""
        supervisor = os.getpid()
        self.pid = os.fork() or live(supervisor)

    def reap(self, *, wait: bool = False) -> int | None:
        """Its exit status, or minus its signal, if it has ended since the last call."""
        if not self.pid:
            return None
        ended, status = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
        if not ended:
            return None
        self.pid = 0
        return os.waitstatus_to_exitcode(status)

    def kill(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            self.reap(wait=True)
