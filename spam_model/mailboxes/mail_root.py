"""Finds each user's Junk, wanted and Sent folders in a mail store, and weighs what lies in them.

A store with no such folder raises PostsiftError. Users can write to the store and the reader is
often root, so no symbolic link below the root is followed.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.mailboxes import classes, maildir
from spam_model.mailboxes.compression import explain
from spam_model.mailboxes.files import DBOX, open_without_links
from spam_model.mailboxes.message import Skipped, StoredMessage, source_of
from spam_model.mailboxes.roles import Role, role_of
from spam_model.mailboxes.tree import (
    Mailbox,
    find_mailboxes,
    folder_names,
    is_dbox,
    log_left_out,
    read_mailbox,
)
from spam_model.reading.mime.header_block import first, read_headers

# Beside 1.0 for a message that a user sorted. Most of the filter's own verdicts are right, but
# learning them in full would fix its mistakes in place.
OWN_VERDICT_WEIGHT = 0.1
# Time for a user to move a missed spam out of the inbox.
INBOX_AGE_SECONDS = 7 * DAY_SECONDS
# Of a user's tagged mail. With more of it in the inbox, no rule files it.
MAX_FETCHED_BACK_SHARE = 1 / 3
# Enough for domain/a/b/c/user/Maildir below a folder of domains.
MAX_ACCOUNT_DEPTH = 7

_VERDICT_FIELDS = ("x-spam-flag", "x-spam-status", "x-spam")
_MAILDIR_NAMES = ("Maildir", "maildir", ".maildir")
_CONTAINERS = (*_MAILDIR_NAMES, "mail", "Mail")
_DOMAIN = re.compile(r"(?:[\w-]+\.)+(?:[a-z]{2,}|xn--[\w-]+)")


@dataclass(frozen=True, slots=True)
class Folder:
    user: str
    """user@domain where the layout names the domain, else the login."""
    path: Path
    spam: bool
    inbox: bool
    mailbox: Mailbox = field(repr=False)


def find_folders(root: str | os.PathLike[str]) -> list[Folder]:
    """The folders that are not empty and have a class, user by user, each user's Junk first."""
    problems: dict[str, str] = {}
    folders = []
    for user, mailbox in _users_mailboxes(root, problems.__setitem__):
        names = mailbox.names or ("INBOX",)
        if (role := role_of(names)) in (Role.OTHER, Role.INBOX, Role.JUNK):
            inbox = role_of(names[-1:]) is Role.INBOX
            folders.append(Folder(user, mailbox.path, role is Role.JUNK, inbox, mailbox))
    if not folders:
        source = source_of(os.fspath(root))
        causes = (f"{path!r}: {why}" for path, why in problems.items())
        cause = next(causes, "name the folder above the users' Maildirs")
        raise PostsiftError(f"{source}: no user's mail found; {cause}")
    for path, why in problems.items():
        log_left_out(path, why)
    return sorted(folders, key=lambda folder: (folder.user, not folder.spam))


def read_folders(folders: Iterable[Folder], skipped: Skipped) -> Iterator[StoredMessage]:
    """The messages that show a user's own judgement, with `spam`, `user` and `weight` set.

    Give the folders in the order of `find_folders`.
    """
    filed: dict[str, list[float]] = {}
    for folder in folders:
        read = _junked if folder.spam else _wanted
        messages = read(folder, filed.setdefault(folder.user, []), skipped)
        yield from classes.of_class(messages, folder.spam, source_of(str(folder.path)), skipped)


def read_sent(
    root: str | os.PathLike[str], skipped: Skipped, since: float
) -> Iterator[StoredMessage]:
    """What lies in and below each user's Sent, with `user` set, less what is older than `since`."""
    for user, mailbox in _users_mailboxes(root, skipped):
        if role_of(mailbox.names) is not Role.SENT:
            continue
        for message in read_mailbox(mailbox, skipped, follow_links=False, since=since):
            if message.role is not Role.NEITHER and (message.time or since) >= since:
                message.user = user
                yield message


def _junked(folder: Folder, filed: list[float], skipped: Skipped) -> Iterator[StoredMessage]:
    """`filed` gathers the times of the user's tagged mail in Junk."""
    for message in _messages(folder, skipped):
        if _is_tagged(message):
            filed.append(_arrival(message))
            message.weight = OWN_VERDICT_WEIGHT
        yield message


def _wanted(folder: Folder, filed: list[float], skipped: Skipped) -> Iterator[StoredMessage]:
    """Where a rule delivers tagged mail to Junk, one in the inbox was fetched back: a correction.

    Without a rule, or from before it, that is spam which nobody has tidied away. So it counts only
    for the time that Junk covers, and only if most of that time's tagged mail lies there.
    """
    junk_letters = maildir.junk_letters(folder.path, open_without_links)
    since = min(filed, default=math.inf)
    unfiled = 0
    for message in _messages(folder, skipped):
        if folder.inbox and _is_tagged(message):
            unfiled += _arrival(message) >= since
        elif _is_kept(message, folder, junk_letters):
            yield message
    if 0 < unfiled <= MAX_FETCHED_BACK_SHARE * (unfiled + len(filed)):
        for message in _messages(folder, lambda *_: None):  # its faults have been named
            is_fetched_back = _is_tagged(message) and _arrival(message) >= since
            if is_fetched_back and _is_kept(message, folder, junk_letters):
                yield message


def _messages(folder: Folder, skipped: Skipped) -> Iterator[StoredMessage]:
    for message in read_mailbox(folder.mailbox, skipped, follow_links=False):
        message.user = folder.user
        yield message


def _is_kept(message: StoredMessage, folder: Folder, junk_letters: set[str]) -> bool:
    """Whether a message lies outside Junk by the user's choice."""
    # Unread mail may have been filed by a Sieve rule, with nobody's say.
    if "S" not in message.flags or junk_letters.intersection(message.flags):
        return False
    age = time() - (message.stored_time or message.time or time())
    return not folder.inbox or age >= INBOX_AGE_SECONDS


def _arrival(message: StoredMessage) -> float:
    """Not the store's time, which a move between folders may renew."""
    return message.time or time()


def _is_tagged(message: StoredMessage) -> bool:
    """By postsift or by the filter before it, whose verdicts are no better evidence."""
    headers = read_headers(message.raw)
    return any(first(headers, name).lower().startswith("yes") for name in _VERDICT_FIELDS)


def _users_mailboxes(
    root: str | os.PathLike[str], skipped: Skipped
) -> Iterator[tuple[str, Mailbox]]:
    if not os.fspath(root) or not Path(root).is_dir():
        source = source_of(os.fspath(root))
        raise PostsiftError(f"{source}: no such folder; name the mail store, such as /var/vmail")
    top = Path(root).resolve()
    for account, user in _users(list(_find_accounts(top, 0, skipped)), top).items():
        if role_of([user.partition("@")[0]]) > Role.INBOX:
            skipped(source_of(str(account)), "named like a spam trap or a folder, not a person")
            continue
        mailboxes = find_mailboxes(account, skipped, follow_links=False)
        # Loose files among Maildirs are not folders that the server shows.
        for mailbox in [mailbox for mailbox in mailboxes if not mailbox.files] or mailboxes:
            yield user, mailbox


def _find_accounts(path: Path, depth: int, skipped: Skipped) -> Iterator[Path]:
    """The folders that each hold one user's mail."""
    try:
        if is_dbox(path):
            skipped(source_of(str(path)), DBOX)
            return
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if _is_account(path, entries):
            yield path
            return
    except OSError as error:
        skipped(source_of(str(path)), explain(error))
        return
    folders = []
    for entry in entries:
        if entry.name.startswith(".") and entry.name not in _CONTAINERS:
            continue
        if entry.is_dir(follow_symlinks=False):
            folders.append(path / entry.name)
        elif entry.is_symlink():
            skipped(source_of(entry.path), "a symbolic link")
    # The rest of a home folder is not the server's mail.
    stores = [folder for folder in folders if folder.name in _MAILDIR_NAMES]
    if depth < MAX_ACCOUNT_DEPTH:
        for folder in stores or folders:
            yield from _find_accounts(folder, depth + 1, skipped)


def _is_account(path: Path, entries: list[os.DirEntry[str]]) -> bool:
    """A Maildir, or folders whose inbox lies beside them or elsewhere."""
    if maildir.is_maildir(path):
        return True
    for entry in entries:
        if entry.name in ("INBOX", "Inbox"):
            return True
        # Elsewhere such a name may be a user's: spam@ is a common address.
        in_store = path.name in _MAILDIR_NAMES or (path.name in _CONTAINERS and entry.is_file())
        plus_plus = entry.name.startswith(".") and maildir.is_maildir(path / entry.name)
        if (in_store or plus_plus) and role_of(folder_names(entry.name)) in (Role.INBOX, Role.JUNK):
            return True
    return False


def _users(accounts: list[Path], root: Path) -> dict[Path, str]:
    """The name of each account's owner."""
    # Beside other users' accounts, a folder named "mail" belongs to mail@.
    shared = {account.parent for account in accounts if account.name not in _CONTAINERS}
    users = {}
    for account in accounts:
        home = account if account.parent in shared else account.parent
        above = [p.name.lower() for p in home.parents if p == home.parent or p.is_relative_to(root)]
        user, domain = source_of(home.name).lower(), next(filter(_DOMAIN.fullmatch, above), None)
        users[account] = f"{user}@{domain}" if domain and "@" not in user else user
    return users
