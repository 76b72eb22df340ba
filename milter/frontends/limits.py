"""What one worker's connections may take between them: their number, their bytes, their time.

These classes only count. Each front end words the refusal in its own protocol.
"""

import time
from collections import Counter
from typing import Protocol

SMALL_MESSAGE_BYTES = 1 << 20


class Connection(Protocol):
    """What the worker needs from each open connection."""

    deadline: float
    """On the clock of time.monotonic(); math.inf for none. Checked four times a second."""

    def expire(self) -> None:
        """The deadline has passed: say so if the protocol can, and close."""

    def finish(self) -> None:
        """The daemon is stopping: close now, or after the message that is under way.

        This may be called again and again until the connection has closed.
        """


class Connections:
    def __init__(self, limit: int, client_limit: int) -> None:
        self._limit = limit
        self._client_limit = client_limit
        self._open: dict[Connection, str | None] = {}
        self._by_client: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._open)

    def admit(self, connection: Connection) -> bool:
        """Count a new connection. False if there are too many: the caller refuses it."""
        if len(self._open) >= self._limit:
            return False
        self._open[connection] = None
        return True

    def admit_client(self, connection: Connection, client: str) -> bool:
        """Count an admitted connection against its client, once that is known."""
        if self._by_client[client] >= self._client_limit:
            return False
        self._open[connection] = client
        self._by_client[client] += 1
        return True

    def release(self, connection: Connection) -> None:
        """Forget a connection, whether it was admitted or not."""
        client = self._open.pop(connection, None)
        if client is not None:
            self._by_client[client] -= 1
            if not self._by_client[client]:
                del self._by_client[client]

    def expire_overdue(self) -> None:
        now = time.monotonic()
        for connection in [c for c in self._open if c.deadline < now]:
            connection.expire()

    def finish_all(self) -> None:
        for connection in list(self._open):
            connection.finish()


class ByteBudget:
    """The bytes of mail held in memory at once.

    The last eighth is kept for small messages, or a few stalled large ones could defer all mail.
    """

    def __init__(self, limit: int, max_message_bytes: int) -> None:
        self._limit = limit
        self._limit_for_large = max(limit - limit // 8, max_message_bytes)
        self.held = 0

    def take(self, size: int, taken: int = 0) -> bool:
        """Reserve `size` more bytes for a message that has `taken` already.

        False if they do not fit: the caller gives a temporary failure.
        """
        is_small = taken + size <= SMALL_MESSAGE_BYTES
        if self.held + size > (self._limit if is_small else self._limit_for_large):
            return False
        self.held += size
        return True

    def give_back(self, size: int) -> None:
        self.held -= size
