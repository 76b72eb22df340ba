"""Finds the mailboxes under a folder, in a fixed order, and reads them.

What cannot be listed or read goes to `skipped`; stray files of other kinds are logged.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spam_model.mailboxes import maildir
from spam_model.mailboxes.compression import UnreadableError, explain
from spam_model.mailboxes.files import (
    DBOX,
    NotMailError,
    is_eml,
    is_special,
    open_without_links,
    read_file,
)
from spam_model.mailboxes.message import Skipped, StoredMessage, source_of, warn

# What mail programs and desktops keep beside the mail. MH deletes by renaming 5 to ",5" or "#5".
_RECORDS = re.compile(
    r"""(?ix) \..* | [,\#]\d+ | courier(imap|pop3).* | cyrus\.\w+ | maildirfolder | maildirsize
    | dovecot[.-](acl|index|keywords|lda|list|mailbox|quota|shared|uid|virtual).*
    | subscriptions | table_of_contents | thumbs\.db | desktop\.ini | nstmp(-\d+)?
    | (filter|junk)log\.html | archive_browser\.html | envelope\ index.* | __macosx
    | .*\.(msf|dat|toc|plist|emlxpart|lock|index|ids|cmeta|ev-summary(-meta)?|sqlite|json|sieve
          |svbin|mozmsgs|wdseml|mozeml)"""
)
_SUFFIXES = re.compile(r"(?i)(\.(mbox|mbx|imapmbox|sbd|directory|gz|bz2|xz|zst))+$")
_MESSAGE_FILE = re.compile(r"(?i).*\.emlx?(\.\w+)?|\d+")


@dataclass(frozen=True, slots=True)
class Mailbox:
    """A Maildir, a file that may be an mbox, or the one-message files of a folder."""

    path: Path
    names: tuple[str, ...]
    """Its place below the root, as a mail program would show it."""
    files: tuple[str, ...] = ()
    """Paths to read. A Maildir has none, since it is listed only when its turn comes."""

    @property
    def parts(self) -> list[Path]:
        if maildir.is_part(self.path):
            return [self.path]
        return [self.path / part for part in maildir.PARTS]


def log_left_out(source: str, why: str) -> None:
    warn(f"Left out {source!r}: {why}")


def find_mailboxes(root: Path, skipped: Skipped, *, follow_links: bool = True) -> list[Mailbox]:
    """The mailboxes at any depth that are not empty."""
    found: list[Mailbox] = []
    visited = set()
    waiting: list[tuple[Path, tuple[str, ...]]] = [(root, ())]
    while waiting:
        path, names = waiting.pop()
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) not in visited:
                visited.add((status.st_dev, status.st_ino))
                mailboxes, folders = _look_in(path, names, follow_links)
                found += mailboxes
                waiting += [(f, names + folder_names(f.name)) for f in reversed(folders)]
        except (OSError, UnreadableError) as error:
            skipped(source_of(str(path)), explain(error))
    return found


def read_mailbox(
    mailbox: Mailbox,
    skipped: Skipped,
    *,
    follow_links: bool = True,
    stray: Skipped = log_left_out,
    since: float = 0,
) -> Iterator[StoredMessage]:
    """Files that are not mail at all go to `stray`: among mail, they are no failure.

    What a Maildir took in before `since` is not opened.
    """
    opener = None if follow_links else open_without_links
    if not mailbox.files:
        try:
            yield from maildir.read_maildir(mailbox.parts, skipped, opener, since)
        except OSError as error:
            skipped(source_of(str(mailbox.path)), explain(error))
    for path in mailbox.files:
        source = source_of(path)
        try:
            with open(path, "rb", opener=opener) as stream:
                yield from read_file(stream, path, source)
        except NotMailError as error:
            stray(source, explain(error))
        except (OSError, UnreadableError) as error:
            skipped(source, explain(error))


def folder_names(name: str) -> tuple[str, ...]:
    """The folder names in a file's name: (Junk,) for Junk.sbd, (A, B) for Maildir++'s .A.B."""
    name = _SUFFIXES.sub("", name)
    return tuple(name[1:].split(".")) if name.startswith(".") else (name,)


def is_dbox(path: Path) -> bool:
    return (path / "dbox-Mails").is_dir() or (
        (path / "mailboxes").is_dir() and any(path.glob("mailboxes/*/dbox-Mails"))
    )


def _look_in(
    path: Path, names: tuple[str, ...], follow_links: bool
) -> tuple[list[Mailbox], list[Path]]:
    """The mailboxes in one folder, and the folders to look in next."""
    if is_dbox(path):
        raise UnreadableError(DBOX)
    mailboxes = []
    is_maildir = maildir.is_maildir(path)
    if is_maildir or maildir.is_part(path):
        if maildir.list_messages((own := Mailbox(path, names)).parts):
            mailboxes.append(own)
        if not is_maildir:
            return mailboxes, []
    with os.scandir(path) as listing:
        entries = {entry.name: entry for entry in listing}
    if "prefs.js" in entries:  # The rest of a Thunderbird profile is settings and caches.
        entries = {name: entries[name] for name in ("ImapMail", "Mail") if name in entries}
    unwanted = {"cur", "new", "tmp"} if is_maildir else set()
    if "Messages" in entries:  # Apple Mail keeps what it took out of each .partial.emlx here.
        unwanted.add("Attachments")

    folders, messages = [], []
    for name in sorted(entries.keys() - unwanted, key=_natural_order):
        entry = entries[name]
        if entry.is_symlink() and not follow_links:
            log_left_out(source_of(entry.path), "a symbolic link")
        elif is_special(entry):
            if entry.is_dir() and _may_hold_mail(path / name):
                folders.append(path / name)
        elif _RECORDS.fullmatch(name) and (name.startswith("._") or not is_eml(name)):
            continue
        elif _MESSAGE_FILE.fullmatch(name):
            messages.append(entry.path)
        elif entry.is_symlink() or entry.stat().st_size:
            mailboxes.append(Mailbox(path / name, names + folder_names(name), (entry.path,)))
    if messages:
        mailboxes.append(Mailbox(path, names, tuple(messages)))
    return mailboxes, folders


def _may_hold_mail(folder: Path) -> bool:
    """Hidden folders are left alone, apart from those of Maildir++ and of KMail."""
    if not _RECORDS.fullmatch(folder.name):
        return True
    try:
        return folder.name.endswith(".directory") or maildir.is_maildir(folder)
    except PermissionError:
        return True  # The attempt to list it will be reported.


def _natural_order(name: str) -> tuple[str, str]:
    """Puts 9.eml before 10.eml."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
