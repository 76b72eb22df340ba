"""Keeps mail of the other class, and of neither, out of what is read as ham or as spam.

Whatever is left out is logged.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from spam_model.mailboxes.message import Skipped, StoredMessage, warn
from spam_model.mailboxes.roles import Role
from spam_model.reading.mime.field_values import split_parameters
from spam_model.reading.mime.header_block import first, read_headers

MAX_NAMES_SHOWN = 10
# Mail that passed several SpamAssassins is wrapped once by each.
MAX_WRAPPERS = 4

_ORIGINAL_MARK = b"x-spam-type=original"
_REASONS = {
    **dict.fromkeys((Role.NEITHER, Role.SENT), "deleted, sent, draft or chat"),
    Role.JUNK: "spam",
    Role.SUSPECT: "possible spam",
    Role.INBOX: "wanted mail",
    Role.OTHER: "wanted mail",
}


def choose_folders(roles: Sequence[Role], spam: bool) -> list[bool]:
    """Which of the folders in one tree to read for a class."""
    if not spam:
        return [role <= Role.INBOX for role in roles]
    # Beside an inbox, a folder of any other name is somebody's wanted mail.
    lowest = Role.JUNK if Role.INBOX in roles else Role.OTHER
    return [lowest <= role <= Role.JUNK for role in roles]


def report_left_out(source: str, names: Iterable[str], spam: bool) -> None:
    unique = list(dict.fromkeys(names))
    shown = ", ".join(map(repr, unique[:MAX_NAMES_SHOWN]))
    if len(unique) > MAX_NAMES_SHOWN:
        shown += f" and {len(unique) - MAX_NAMES_SHOWN} more"
    if unique:
        warn(
            f"Not read as {class_name(spam)} in {source!r}, going by their names: {shown}. "
            "Name one directly to read it."
        )


def class_name(spam: bool) -> str:
    return "spam" if spam else "ham"


def of_class(
    messages: Iterable[StoredMessage], spam: bool, source: str, skipped: Skipped
) -> Iterator[StoredMessage]:
    """The messages whose own labels agree with the class, each as its sender wrote it."""
    agreeing = (Role.JUNK,) if spam else (Role.OTHER, Role.INBOX)
    left_out: Counter[str] = Counter()
    for message in messages:
        if message.role is not None and message.role not in agreeing:
            left_out[_REASONS[message.role]] += 1
        elif not message.raw or message.raw.isspace():
            skipped(message.source, "empty, so there is nothing to learn or measure")
        else:
            message.spam = spam
            yield _unwrapped(message)
    if left_out:
        counts = "; ".join(f"{count} marked as {why}" for why, count in left_out.items())
        warn(f"Not read as {class_name(spam)} in {source!r}: {counts}.")


def _unwrapped(message: StoredMessage) -> StoredMessage:
    """SpamAssassin's report_safe puts its report first and the message itself in a second part."""
    for _ in range(MAX_WRAPPERS):
        raw = message.raw
        if _ORIGINAL_MARK not in raw:
            break
        kind, parameters = split_parameters(first(read_headers(raw), "content-type"))
        boundary = parameters.get("boundary") if kind == "multipart/mixed" else None
        parts = raw.split(b"\n--" + boundary.encode(errors="replace"), 3) if boundary else []
        if len(parts) < 3:
            break
        head, *body = re.split(rb"\n\r?\n", parts[2], maxsplit=1)
        if not body or _ORIGINAL_MARK not in head:
            break
        message = replace(message, raw=body[0].removesuffix(b"\r"))
    return message
