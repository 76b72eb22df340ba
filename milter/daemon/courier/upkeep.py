"""Expiry in the shared database. A server with a store of its own leaves that to its workers."""

import time

from milter.checks.people.correspondents import first_days
from milter.config.settings import Settings
from milter.daemon.keeper import expire_quarantine
from spam_model.days import DAY_SECONDS
from spam_model.store.postgres.store import SharedStore

AGREED_SETTINGS = (
    "correspondent_days", "history_content", "history_content_days", "history_days",
    "max_quarantine_bytes", "quarantine_days", "quorum", "subject_tags", "trusted_users",
)  # fmt: skip
"""Those that decide what is stored, and so must be the same on each server."""


def expire_history(settings: Settings, store: SharedStore) -> None:
    """With `history_days` off, the history is left as it is."""
    with store.turn("expire history") as is_ours:
        if is_ours and settings.history_days:
            since = time.time() - settings.subject_days * DAY_SECONDS
            store.history.add([], settings.history_days, since)
            if settings.history_content == "message":
                store.contents.add([], since)
            else:
                store.contents.erase()


def expire_the_rest(settings: Settings, store: SharedStore) -> None:
    with store.turn("expire") as is_ours:
        if is_ours:
            expire_quarantine(settings, store)
            store.marks.expire(*first_days(settings.correspondent_days))
            store.logins.expire()
            store.expire_receipts()
