"""Finds each user's Junk and wanted folders in a mail store, and weighs what lies in them.

A store with no such folder raises PostsiftError. Users can write to the store and the reader is
often root, so no symbolic link below the root is followed.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from spam_model.errors import PostsiftError
from spam_model.mailboxes import classes, maildir, message
from spam_model.mailboxes.compression import explain
from spam_model.mailboxes.files import DBOX
from spam_model.mailboxes.message import DAY_SECONDS, Skipped, StoredMessage, source_of
from spam_model.mailboxes.roles import Role, role_of
from spam_model.mailboxes.tree import Mailbox, find_mailboxes, folder_names, is_dbox, read_mailbox

log = logging.getLogger(__name__)

# Beside 1.0 for a message that a user sorted. Most of the filter's own verdicts are right, but
# learning them in full would fix its mistakes in place.
OWN_VERDICT_WEIGHT = 0.1
# Time for a user to move a missed spam out of the inbox.
INBOX_AGE_SECONDS = 7 * DAY_SECONDS
# Enough for domain/a/b/c/user/Maildir below a folder of domains.
MAX_ACCOUNT_DEPTH = 7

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
    source = source_of(os.fspath(root))
    if not os.fspath(root) or not Path(root).is_dir():
        raise PostsiftError(f"{source}: no such folder; name the mail store, such as /var/vmail")
    top = Path(root).resolve()
    problems: list[tuple[str, str]] = []

    def skipped(path: str, why: str) -> None:
        problems.append((path, why))

    folders = []
    for account in _find_accounts(top, 0, skipped):
        user = _user_of(account, top)
        for mailbox in find_mailboxes(account, skipped, follow_links=False):
            role = role_of(mailbox.names or ["INBOX"])
            if role in (Role.OTHER, Role.INBOX, Role.JUNK):
                inbox = role_of(mailbox.names[-1:] or ["INBOX"]) is Role.INBOX
                folders.append(Folder(user, mailbox.path, role is Role.JUNK, inbox, mailbox))
    if not folders:
        cause = ": ".join(problems[0]) if problems else "name the folder above the users' Maildirs"
        raise PostsiftError(f"{source}: no user's mail found; {cause}")
    for path, why in problems:
        log.warning("Left out %r: %s", path, why)
    return sorted(folders, key=lambda folder: (folder.user, not folder.spam))


def read_folders(folders: Iterable[Folder], skipped: Skipped) -> Iterator[StoredMessage]:
    """The messages that show a user's own judgement, with `spam`, `user` and `weight` set.

    Give the folders in the order of `find_folders`.
    """
    newest_inbox_time = time() - INBOX_AGE_SECONDS
    filed_for: set[str] = set()  # The users whose tagged mail is delivered to Junk.
    for folder in folders:
        messages = read_mailbox(folder.mailbox, skipped, follow_links=False)
        for stored in messages:
            tagged = _is_tagged(stored.raw)
            if folder.spam:
                if tagged:
                    filed_for.add(folder.user)
                    stored.weight = OWN_VERDICT_WEIGHT
            elif folder.inbox:
                if not stored.seen or (stored.stored_time or time()) > newest_inbox_time:
                    continue
                # Where no rule files tagged mail, it lies in the inbox without anyone's say.
                if tagged and folder.user not in filed_for:
                    continue
            elif not stored.seen:
                continue  # A Sieve rule may have put it there.
            stored.user = folder.user
            yield from classes.of_class([stored], folder.spam, stored.source, skipped)


def _is_tagged(raw: bytes) -> bool:
    fields = (message.field(raw, name) for name in ("x-spam-flag", "x-spam-status", "x-spam"))
    return any(value.lower().startswith("yes") for value in fields)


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
    if maildir.is_maildir(path) or any(entry.name == "INBOX" for entry in entries):
        return True
    for entry in entries:
        # Elsewhere such a name may be a user's: spam@ is a common address.
        in_store = path.name in _MAILDIR_NAMES or (path.name in _CONTAINERS and entry.is_file())
        plus_plus = entry.name.startswith(".") and maildir.is_maildir(path / entry.name)
        if (in_store or plus_plus) and role_of(folder_names(entry.name)) is Role.JUNK:
            return True
    return False


def _user_of(account: Path, root: Path) -> str:
    home = account.parent if account.name in _CONTAINERS else account
    user = source_of(home.name).lower()
    if "@" not in user:
        for folder in home.parents:
            near = folder == home.parent or folder.is_relative_to(root)
            if near and _DOMAIN.fullmatch(domain := folder.name.lower()):
                return f"{user}@{domain}"
    return user
