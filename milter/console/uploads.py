"""Messages that have just been tested, in memory, so that they can be marked without a resend."""

import time
from threading import Lock
from typing import NamedTuple

from milter.console.sessions import Session, new_token

HELD_SECONDS = 900
MAX_HELD = 8


class Upload(NamedTuple):
    token: str
    time: float
    raw: bytes
    recipient: str


class Uploads:
    """The last of each session."""

    def __init__(self) -> None:
        self._held: dict[Session, Upload] = {}
        self._lock = Lock()

    def hold(self, session: Session, raw: bytes, recipient: str) -> str:
        """Returns its token."""
        upload = Upload(new_token(), time.time(), raw, recipient)
        with self._lock:
            self._held.pop(session, None)  # so that the oldest comes first
            self._held[session] = upload
        self.expire()
        return upload.token

    def get(self, session: Session, token: str) -> Upload | None:
        upload = self._held.get(session)
        return upload if upload and upload.token == token else None

    def expire(self) -> None:
        with self._lock:
            newest, since = list(self._held.items())[-MAX_HELD:], time.time() - HELD_SECONDS
            self._held = {session: each for session, each in newest if each.time > since}
