"""Reads one Maildir while a server may be changing it. Unreadable files go to `skipped`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from spam_model.mailboxes.compression import UnreadableError, explain
from spam_model.mailboxes.files import is_special, read_whole
from spam_model.mailboxes.message import EARLIEST_TIME, Skipped, StoredMessage, source_of
from spam_model.mailboxes.roles import Role

Opener = Callable[[str, int], int] | None

MAX_KEYWORDS_BYTES = 64 << 10
# Delivery moves mail from new to cur, so listing in this order misses none.
PARTS = ("new", "cur")
# Copies made for Windows and macOS have another character in place of the colon.
_NAME = re.compile(r"(?s)(.*?)(?:[:;!_\uf022\uf03a]2,([A-Za-z]*)(?:,.*)?)?")
_DELIVERED = re.compile(r"\d{9,10}(?=\.)")


def is_maildir(path: Path) -> bool:
    return (path / "cur").is_dir() or ((path / "new").is_dir() and (path / "tmp").is_dir())


def is_part(path: Path) -> bool:
    """Whether this is the cur or new of a Maildir."""
    return path.name in PARTS and is_maildir(path.parent)


def list_messages(parts: Iterable[Path]) -> dict[str, str]:
    """The path of each message that is not deleted, by the part of its name that never changes."""
    found = {}
    for part in parts:
        if part.is_dir():
            with os.scandir(part) as entries:
                for entry in entries:
                    unique, flags = _split_name(entry.name)
                    if not (entry.name.startswith(".") or "T" in flags or is_special(entry)):
                        found[unique] = entry.path
    return found


def read_maildir(
    parts: list[Path], skipped: Skipped, opener: Opener, since: float = 0
) -> Iterator[StoredMessage]:
    """The messages in these parts of one Maildir, oldest first, that were stored `since` then."""
    paths = list_messages(parts)
    for unique in sorted(paths):
        while path := paths.get(unique):
            try:
                if not (since and EARLIEST_TIME <= _stored(unique, os.lstat(path)) < since):
                    yield read_message(path, opener)
            except FileNotFoundError as error:
                # A change of flags renames the file. One that has left the folder is no loss.
                paths = list_messages(parts[0].parent / part for part in PARTS)
                if paths.get(unique) != path:
                    continue
                skipped(source_of(path), explain(error))
            except (OSError, UnreadableError) as error:
                skipped(source_of(path), explain(error))
            break


def read_message(path: str, opener: Opener = None) -> StoredMessage:
    unique, flags = _split_name(path.rpartition("/")[2])
    with open(path, "rb", opener=opener) as stream:
        raw, stored = read_whole(stream), _stored(unique, os.fstat(stream.fileno()))
    role = Role.NEITHER if "D" in flags else None
    return StoredMessage(raw, source_of(path), stored, role=role, flags=flags)


def junk_letters(path: Path, opener: Opener) -> set[str]:
    """The flags by which this Maildir's file names show that a client marked mail as junk."""
    try:
        with open(path / "dovecot-keywords", "rb", opener=opener) as stream:
            keywords = stream.read(MAX_KEYWORDS_BYTES)
    except (OSError, UnreadableError):
        return set()
    return {chr(ord("a") + int(n)) for n in re.findall(rb"(?im)^(\d\d?) \$?junk$", keywords)}


def _stored(unique: str, status: os.stat_result) -> float:
    # A plain copy renews the file's time, and a migration its name. The older one is right.
    if (delivered := _DELIVERED.match(unique)) and int(delivered[0]) >= EARLIEST_TIME:
        return min(status.st_mtime, int(delivered[0]))
    return status.st_mtime


def _split_name(name: str) -> tuple[str, str]:
    found = _NAME.fullmatch(name)
    return (found[1], found[2] or "") if found else (name, "")
