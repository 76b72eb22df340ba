"""Turns the paths on a command line into messages.

Paths that cannot give any mail raise PostsiftError before anything is read. After that, trouble
with one message or file goes to `skipped` and the run goes on.
"""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from itertools import chain, compress
from pathlib import Path
from typing import Literal, cast

from spam_model.errors import PostsiftError
from spam_model.mailboxes import classes, maildir
from spam_model.mailboxes.compression import UnreadableError, explain
from spam_model.mailboxes.files import read_file
from spam_model.mailboxes.message import Skipped, StoredMessage, source_of
from spam_model.mailboxes.roles import Role, role_of
from spam_model.mailboxes.tree import Mailbox, find_mailboxes, folder_names, read_mailbox

_URL = re.compile(r"[A-Za-z][\w+]*://")


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    skipped: Skipped,
    label: Literal["ham", "spam"] | None = None,
) -> Iterator[StoredMessage]:
    """The messages in files, folders, IMAP URLs and "-", in a fixed order, one at a time.

    With a `label`, mail that the store files under the other class or under neither is left
    out, and a warning is logged that says so.
    """
    spam = None if label is None else label == "spam"
    names = [os.fspath(path) for path in paths]
    readers = [_reader(name, skipped, spam) for name in names]
    _refuse_if_none_is_mail(names)
    return chain.from_iterable(readers)


def _reader(path: str, skipped: Skipped, spam: bool | None) -> Iterator[StoredMessage]:
    source = source_of(path)
    if path.lower().startswith(("imap://", "imaps://")):
        from spam_model.mailboxes.imap import open_imap

        messages = open_imap(path, skipped, spam)
    elif url := _URL.match(path):
        # The rest may hold a password, so it is not repeated.
        raise PostsiftError(f"cannot read {url[0]} URLs; use imaps://USER@HOST/FOLDER or a path")
    elif path != "-" and stat.S_ISDIR(_mode(path)):
        mailboxes = _mailboxes_to_read(Path(path), skipped, spam)
        messages = chain.from_iterable(read_mailbox(mailbox, skipped) for mailbox in mailboxes)
    else:
        messages = _read_or_skip(path, skipped)
    return messages if spam is None else classes.of_class(messages, spam, source, skipped)


def _mode(path: str) -> int:
    try:
        return os.stat(path).st_mode  # noqa: PTH116  # Path("") would mean the current folder.
    except OSError as error:
        raise PostsiftError(f"{source_of(path)}: {explain(error)}; check the path") from error


def _read_named(path: str) -> Iterator[StoredMessage]:
    if path == "-":
        if sys.stdin is None:
            raise UnreadableError("standard input is closed; pipe a message in, or name a file")
        yield from read_file(cast(BufferedIOBase, sys.stdin.buffer), path, path)
    elif maildir.is_part(Path(path).absolute().parent):
        yield maildir.read_message(path)
    else:
        with Path(path).open("rb") as stream:
            yield from read_file(stream, path, source_of(path))


def _read_or_skip(path: str, skipped: Skipped) -> Iterator[StoredMessage]:
    try:
        yield from _read_named(path)
    except (OSError, UnreadableError) as error:
        skipped(source_of(path), explain(error))


def _refuse_if_none_is_mail(paths: list[str]) -> None:
    """One stray file among many is only skipped, so that `check *` gets through a folder."""
    problems = []
    for path in paths:
        if path == "-" or not Path(path).is_file() or path.startswith("/dev/"):
            return  # Reading it now would use it up.
        try:
            next(_read_named(path), None)
            return
        except (OSError, UnreadableError) as error:
            problems.append(f"{source_of(path)}: {explain(error)}")
    if problems:
        raise PostsiftError(problems[0])


def _mailboxes_to_read(root: Path, skipped: Skipped, spam: bool | None) -> list[Mailbox]:
    source = source_of(str(root))
    problems: dict[str, str] = {}
    mailboxes = find_mailboxes(root, problems.__setitem__)
    _require_mail(source, mailboxes, dict(problems))
    for path, why in problems.items():
        skipped(path, why)
    if spam is None:
        return mailboxes

    chosen = classes.choose_folders(_roles(root, mailboxes, spam), spam)
    left_out = [
        source_of("/".join(mailbox.names)) or "cur and new"
        for mailbox, keep in zip(mailboxes, chosen, strict=True)
        if not keep
    ]
    if not any(chosen):
        raise PostsiftError(
            f"{source}: going by their names, none of its folders (such as {left_out[0]!r}) holds "
            f"{classes.class_name(spam)}; name one directly to read it anyway"
        )
    classes.report_left_out(source, left_out, spam)
    return list(compress(mailboxes, chosen))


def _require_mail(source: str, mailboxes: list[Mailbox], problems: dict[str, str]) -> None:
    note = problems.__setitem__
    if not any(next(read_mailbox(mailbox, note, stray=note), None) for mailbox in mailboxes):
        causes = (f"{path!r}: {why}" for path, why in problems.items())
        cause = next(causes, "give .eml files, an mbox or a Maildir")
        raise PostsiftError(f"{source}: no mail in this folder; {cause}")


def _role(mailbox: Mailbox) -> Role:
    role = role_of(mailbox.names)
    # Takeout names its file "All mail Including Spam and Trash", in the user's language.
    if role is Role.SUSPECT and mailbox.path.is_file():
        first = next(read_mailbox(mailbox, _ignore, stray=_ignore), None)
        if first and first.role is not None:
            return Role.OTHER
    return role


def _ignore(source: str, why: str) -> None:
    """For a first look at files that are reported when they are read."""


def _roles(root: Path, mailboxes: list[Mailbox], spam: bool) -> list[Role]:
    roles = [_role(mailbox) for mailbox in mailboxes]
    if spam and role_of(folder_names(root.absolute().name)) in (Role.JUNK, Role.SUSPECT):
        return [max(role, Role.JUNK) for role in roles]
    # The top of a Maildir with a Junk folder is an inbox. Without one it may be a spam trap.
    if Role.JUNK in roles and maildir.is_maildir(root) and not mailboxes[0].names:
        roles[0] = Role.INBOX
    return roles
