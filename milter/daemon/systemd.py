"""Telling systemd how the daemon is doing: sd_notify(3)."""

import logging
import os
import socket
import stat
from pathlib import Path

NOTIFY_WAIT_SECONDS = 5

log = logging.getLogger(__name__)


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(NOTIFY_WAIT_SECONDS)  # a full queue would hold us for good
                channel.connect("\0" + address[1:] if address[0] == "@" else address)
                channel.send(message.encode())
        except OSError as error:
            log.warning("cannot tell systemd %s: %s", message, error)


def closed_runtime_folder() -> Path | None:
    """The unit's RuntimeDirectory, if only the daemon's group can enter it."""
    folder = Path(os.environ.get("RUNTIME_DIRECTORY", ""))
    is_closed = (
        folder.is_absolute() and folder.is_dir() and not folder.stat().st_mode & stat.S_IXOTH
    )
    return folder if is_closed else None
