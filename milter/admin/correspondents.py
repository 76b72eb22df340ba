"""Seeding, asking and erasing whom users have written to."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from milter.checks.people.correspondents import Correspondents
from milter.checks.people.hashes import Hashes
from milter.checks.people.mark_table import MarkTable, StoredMarks
from milter.checks.people.sent_mail import envelope_of_copy, header_block, sent_mail
from milter.config.settings import Settings
from milter.config.stores import site_store
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.learning.audiences import user_name
from spam_model.mailboxes.message import StoredMessage
from spam_model.store.folder import Store
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.secret import KEY_IS_MISSING

MARKS_AT_ONCE = 20_000
"""The daemon's own writes wait for so many."""


class Seeding(NamedTuple):
    messages: int
    users: int
    new_marks: int


def kept_since(settings: Settings) -> float:
    """The time of the oldest mail that is remembered."""
    if not settings.correspondent_days:
        raise PostsiftError('correspondent_days is "off", so nothing is remembered.')
    return time.time() - settings.correspondent_days * DAY_SECONDS


def seed(settings: Settings, sent_folders: Iterable[StoredMessage]) -> Seeding:
    """Mail with no date is left out, since it would count as new each time."""
    store, since = site_store(settings), kept_since(settings)
    table: MarkTable = StoredMarks(store.marks)
    known = Correspondents(
        _secret(store) or store.secret.read_or_create(), table, settings.correspondent_days or 0
    )
    messages, users, new = 0, set(), 0
    batch: list[NewMark] = []
    for message in sent_folders:
        if (when := message.time or 0) < since or not message.user:
            continue
        messages += 1
        users.add(message.user)
        mail = header_block(message.raw)
        sent = sent_mail(mail, envelope_of_copy(mail, message.user))
        batch += known.marks_of(sent, min(when, time.time()))
        if len(batch) >= MARKS_AT_ONCE:
            new, batch = new + store.marks.add(batch), []
    return Seeding(messages, len(users), new + (store.marks.add(batch) if batch else 0))


def forget(settings: Settings, user: str) -> int:
    """Returns the number of hashes erased. A login with no domain is that name in any domain."""
    store, name = site_store(settings), user_name(user)
    if not (settings.database or settings.state_folder.is_dir()):
        raise PostsiftError(f"{settings.state_folder} is no state folder. Name one with --state.")
    owner = Hashes(_secret(store) or store.secret.read_or_create()).owner(name)
    return store.marks.erase(owner.whole if "@" in name else owner.local)


def stored_correspondents(settings: Settings, store: Store | None = None) -> Correspondents | None:
    """None if nothing is remembered. It writes nothing, and raises PostsiftError for damage."""
    store = store or site_store(settings)
    if not (days := settings.correspondent_days) or not (secret := _secret(store)):
        return None
    return Correspondents(secret, StoredMarks(store.marks), days)


def _secret(store: Store) -> bytes | None:
    secret = store.secret.read()
    if store.marks.any_added() and not secret:
        raise PostsiftError(f"{KEY_IS_MISSING}. Restore it, or delete outgoing.sqlite too.")
    return secret
