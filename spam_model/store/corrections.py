"""The corrections in the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spam_model.findings import Findings
from spam_model.store import database
from spam_model.store.ledger import Ledger

READ_BATCH_MESSAGES = 200


class Correction(NamedTuple):
    key: bytes
    raw: bytes
    spam: bool
    user: str | None
    """None is the administrator."""
    trusted: bool
    time: float
    findings: Findings | None = None
    """What the checks found when it was made. None if an earlier release stored it."""


class Corrections:
    def __init__(self, folder: Path, wait_seconds: float) -> None:
        self._folder = folder
        self._wait_seconds = wait_seconds

    @contextmanager
    def ledger(self, *, write: bool = False) -> Iterator[Ledger]:
        """One transaction on the corrections. Others wait for it, so keep it short."""
        with (database.writing if write else database.reading)(
            self._folder, self._wait_seconds
        ) as connection:
            yield Ledger(connection)

    def messages(self) -> Iterator[Correction]:
        """Every correction whose message is sound. No lock is held while the caller works."""
        last = 0
        while True:
            with self.ledger() as ledger:
                entries = ledger.entries_after(last, READ_BATCH_MESSAGES)
                messages = [ledger.message(entry.id) for entry in entries]
            if not entries:
                return
            for entry, raw in zip(entries, messages, strict=True):
                if raw:
                    user, spam, trusted = entry.user or None, bool(entry.spam), bool(entry.trusted)
                    yield Correction(entry.key, raw, spam, user, trusted, entry.time)
            last = entries[-1].id

    def count(self) -> tuple[int, int]:
        """(ham, spam)"""
        with database.reading(self._folder, self._wait_seconds) as connection:
            total, spam = connection.execute(
                "SELECT count(*), total(spam) FROM corrections"
            ).fetchone()
        return total - int(spam), int(spam)
