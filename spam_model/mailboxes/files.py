"""Reads the messages of one file, whose format is told by its content.

Raises NotMailError for a file of another kind, and UnreadableError for a damaged one.
"""

import os
import re
import stat
from collections.abc import Iterator
from io import BufferedIOBase

from spam_model.mailboxes.compression import BLOCK_BYTES, UnreadableError, read_blocks
from spam_model.mailboxes.mbox import HEADER, LOOKAHEAD_BYTES, is_mbox, read_mbox, top_of
from spam_model.mailboxes.message import MAX_MESSAGE_BYTES, StoredMessage
from spam_model.mailboxes.roles import Role

EMLX_DELETED = 1 << 1
EMLX_JUNK = 1 << 24

THROUGH_DOVECOT = "read it through IMAP (imaps://USER@HOST/FOLDER) or copy it with `doveadm backup`"
DBOX = f"Dovecot's mdbox or sdbox format, which postsift does not read; {THROUGH_DOVECOT}"
_ENCRYPTED = b"CRYPTED\x03\x07"
_OTHER_FORMATS = {
    rb"!BDN": "an Outlook .pst or .ost file; convert it with `readpst -r`, or read it through IMAP",
    rb"\xd0\xcf\x11\xe0": "an Outlook .msg or Office file; convert a .msg with `msgconvert`",
    rb"PK\x03\x04": "a zip archive, not mail; unpack it and name the folder",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[ \0]": "an archive, not mail; unpack it first",
    rb"2 M[0-9a-f]+ C[0-9a-f]+\n": DBOX,
    rb"\xff\xfe.\0|\xfe\xff\0": "UTF-16 text, not mail as it was sent; save it again as UTF-8",
}
_NOT_MAIL = "not mail, since it has no mail header; give an .eml file, an mbox or a Maildir"
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=[!-9;-~]+:|From )")
_FIELD = re.compile(rb"[A-Za-z][\w.-]*[ \t]*:")


class NotMailError(UnreadableError):
    """The file is whole, but holds something else."""


def is_eml(path: str) -> bool:
    return path[-4:].lower() == ".eml"


def is_special(entry: os.DirEntry[str]) -> bool:
    """Whether it is anything but a file. A broken link counts as a file, so that it is reported."""
    try:
        return not entry.is_file() and bool(entry.stat())
    except OSError:
        return False


def read_file(stream: BufferedIOBase, path: str, source: str) -> Iterator[StoredMessage]:
    """An .eml file is one message whatever it holds, and so is a pipe of no known format."""
    if is_eml(path):
        yield StoredMessage(_joined(b"", iter(lambda: stream.read(BLOCK_BYTES), b"")), source)
        return
    blocks = read_blocks(stream)
    head = next(blocks, b"")
    if is_mbox(head):
        yield from read_mbox(head, blocks, source)
    elif count := _EMLX.match(head):
        yield from _read_emlx(_joined(head[count.end() :], blocks), int(count[1]), source)
    elif _has_header(head):
        yield StoredMessage(_joined(head, blocks), source)
    elif head.strip():
        why = next((why for magic, why in _OTHER_FORMATS.items() if re.match(magic, head)), None)
        if why or (stream.seekable() and path not in ("-", "/dev/stdin")):
            raise NotMailError(why or _NOT_MAIL)
        yield StoredMessage(_joined(head, blocks), source)


def read_whole(stream: BufferedIOBase) -> bytes:
    """A file that is known to be one message, perhaps compressed."""
    raw = _joined(b"", read_blocks(stream))
    if raw.startswith(_ENCRYPTED):
        raise UnreadableError(f"encrypted by Dovecot; {THROUGH_DOVECOT}")
    return raw


def open_without_links(path: str, flags: int) -> int:
    """An opener for an absolute path in which users may swap any part for a link or a FIFO."""
    *folders, name = path.split("/")[1:]
    parent = os.open("/", os.O_PATH)
    try:
        for folder in folders:
            child = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
            parent = child
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    finally:
        os.close(parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise UnreadableError("not a plain file")
    return descriptor


def _has_header(head: bytes) -> bool:
    top = top_of(head)
    return bool((_FIELD.match(top) or top.startswith(b">From ")) and HEADER.match(top))


def _joined(head: bytes, blocks: Iterator[bytes]) -> bytes:
    parts, size = [head], len(head)
    while size < MAX_MESSAGE_BYTES and (block := next(blocks, b"")):
        parts.append(block[: MAX_MESSAGE_BYTES - size])
        size += len(block)
    return b"".join(parts)


def _read_emlx(data: bytes, size: int, source: str) -> Iterator[StoredMessage]:
    """Apple Mail's format: after the byte count come the message and a property list."""
    # The count of a .partial.emlx may still include attachments that were taken out.
    start = data.rfind(b"<?xml")
    if start < 0 or b"<plist" not in data[start : start + LOOKAHEAD_BYTES]:
        start = len(data)
    properties = dict(
        re.findall(rb"<key>([\w-]+)</key>\s*<(?:integer|real)>(\d{1,20})", data[start:])
    )
    flags = int(properties.get(b"flags", 0))
    if not flags & EMLX_DELETED:
        yield StoredMessage(
            data[: min(size, start)],
            source,
            int(properties.get(b"date-received", 0)),
            role=Role.JUNK if flags & EMLX_JUNK else None,
        )
