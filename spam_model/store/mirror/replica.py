"""The store as the workers of a server with PostgreSQL see it.

It reads from the mirror, and writes to the outbox. Only a release's pass is looked up in the
database, where the command that is releasing has just put it.
"""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.history.contents import Content, Contents
from spam_model.store.history.schema import HistoryRow
from spam_model.store.history.verdicts import History
from spam_model.store.mirror.mirror import Mirror
from spam_model.store.mirror.outbox import Lane, Outbox
from spam_model.store.outgoing.logins import Logins, Notice, Submission, Tally
from spam_model.store.outgoing.marks import Marks, NewMark
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.part import Part
from spam_model.store.quarantine.messages import KeptMessage, Quarantine
from spam_model.store.quarantine.passes import Passes
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from spam_model.store.secret import Secret


class Replica(Mirror):
    def __init__(self, state: Path, shared: Store, wait_seconds: float) -> None:
        super().__init__(state, wait_seconds)
        self.outbox = outbox = Outbox(state)
        self.history = _History(outbox.history)
        self.contents = _Contents(outbox.copies)
        self.marks = _Marks(self.parts[OUTGOING_FILE], outbox.correspondents)
        self.logins = _Logins(self.parts[OUTGOING_FILE], outbox)
        self.quarantine = _Quarantine(outbox.quarantine)
        self.secret = _Secret(self.folder)
        self.passes = Passes(shared.parts[QUARANTINE_FILE], self.secret.read)


class _History(History):
    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def add(
        self, rows: Sequence[HistoryRow], keep_days: int | None, subjects_since: float = 0
    ) -> None:
        if rows:
            self._lane.put(rows)


class _Contents(Contents):
    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def add(self, contents: Sequence[Content], since: float) -> None:
        if contents:
            self._lane.put(contents)

    def erase(self) -> None:
        """The courier does."""


class _Marks(Marks):
    def __init__(self, part: Part, lane: Lane) -> None:
        super().__init__(part)
        self._lane = lane

    def add(self, marks: Sequence[NewMark]) -> int:
        self._lane.put(marks)
        return len(marks)


class _Logins(Logins):
    """Only the database knows the site's tallies, so it is the courier who acts on them."""

    def __init__(self, part: Part, outbox: Outbox) -> None:
        super().__init__(part)
        self._outbox = outbox

    def add(self, submissions: Sequence[Submission]) -> list[Tally]:
        self._outbox.counts.put(submissions)
        return []

    def notify(self, notices: Sequence[Notice]) -> list[Notice]:
        self._outbox.notices.put(notices)
        return []


class _Quarantine(Quarantine):
    """The courier closes the lane while the shared quarantine is full."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def add(self, batch: Sequence[tuple[KeptMessage, bytes]], max_bytes: int) -> list[bool]:
        fits = [message.stored_bytes <= max_bytes for message, _ in batch]
        if any(fits):
            self._lane.put(list(compress(batch, fits)))
        return fits


class _Secret(Secret):
    def read_or_create(self) -> bytes:
        if not (secret := self.read()):
            raise PostsiftError("this server has yet to get the site's secret from the database")
        return secret
