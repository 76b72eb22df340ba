"""The unit's ExecReload: `python -m milter.daemon.reloading PID STATE`.

A bare SIGHUP has no answer, so `systemctl reload` would report success for settings that the
daemon has refused. This reads the outcome from the status file, and exits with 1 on a refusal.
"""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from milter.daemon.status_file import running_daemons
from spam_model.errors import PostsiftError

WAIT_SECONDS = 80
"""Less than the 90 after which systemd gives up by default."""
POLL_SECONDS = 0.05


def reload_daemon(pid: int, state: Path) -> None:
    """Raises PostsiftError if it refuses. One that keeps no status in `state` is only signalled."""
    before = _status(pid, state)
    os.kill(pid, signal.SIGHUP)
    # A daemon that has run since before an upgrade does not count its reloads.
    if not before or "reloads" not in before:
        return
    give_up = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < give_up:
        time.sleep(POLL_SECONDS)
        os.kill(pid, 0)  # fails if the daemon has ended
        if (now := _status(pid, state)) and now["reloads"] > before["reloads"]:
            if error := now["reload_error"]:
                raise PostsiftError(f"reload failed, so nothing has changed: {error}")
            return
    raise PostsiftError(f"no outcome of the reload after {WAIT_SECONDS} s. See the daemon's log.")


def _status(pid: int, state: Path) -> dict[str, Any] | None:
    return next((daemon for daemon in running_daemons(state) if daemon["pid"] == pid), None)


if __name__ == "__main__":
    try:
        reload_daemon(int(sys.argv[1]), Path(sys.argv[2]))
    except (PostsiftError, OSError) as fault:
        sys.exit(str(fault))
