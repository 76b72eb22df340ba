"""A Maildir as the next hop. A message gets its 250 once it would outlive a power cut.

A full or failing disk raises NextHopError, and leaves no part of the message behind.
"""

import asyncio
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.next_hop import Extensions, NextHopError
from milter.frontends.smtp.wire import MailPath, Message, Reply
from milter.pipeline.headers import MBOX_LINE
from spam_model.addressing.domains import address_host
from spam_model.errors import PostsiftError

WRITER_THREADS = 8
EXTENSIONS = Extensions(frozenset([b"SIZE", b"8BITMIME", b"SMTPUTF8", b"ENHANCEDSTATUSCODES"]))

Owner = tuple[int, int]
"""The ids of a user and of a group."""


class Maildir:
    def __init__(self, path: Path, domains: tuple[str, ...], owner: Owner | None) -> None:
        """Create what is missing of `path`, for `owner`. With no `domains`, any will do."""
        self._path = path
        self._domains = domains
        self._writers = ThreadPoolExecutor(WRITER_THREADS, "maildir")
        try:
            for folder in (path, path / "tmp", path / "new", path / "cur"):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, parents=True)
                    if owner:
                        os.chown(folder, *owner, follow_symlinks=False)
        except OSError as error:
            raise PostsiftError(
                f"{path}: cannot make a Maildir there: {error.strerror}. "
                "Give --deliver-to a folder that the daemon's user may write to."
            ) from error

    def delivery(self) -> "MaildirDelivery":
        return MaildirDelivery(self)

    def takes_mail_for(self, address: str) -> bool:
        # RFC 5321, 4.5.1: postmaster needs no domain.
        if not self._domains or address.lower() == "postmaster":
            return True
        return address_host(address) in self._domains

    async def store(self, *parts: bytes | memoryview) -> str:
        """Write one message, off the event loop, and return its file's name."""
        try:
            return await asyncio.wrap_future(self._writers.submit(self._write, parts))
        except OSError as error:
            raise NextHopError(f"cannot write the message: {error.strerror}") from error

    def _write(self, parts: tuple[bytes | memoryview, ...]) -> str:
        # Not mailbox.Maildir: it does not sync the folder, and its names can clash across threads.
        name = f"{time.time():.6f}.{uuid.uuid4().hex}"
        draft = self._path / "tmp" / name
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(self._path / "new" / name)
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        folder = os.open(self._path / "new", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return name


class MaildirDelivery:
    """See next_hop.Delivery."""

    def __init__(self, maildir: Maildir) -> None:
        self._maildir = maildir
        self._sender = ""

    async def extensions(self, client: ClientInfo) -> Extensions:
        return EXTENSIONS

    async def mail(self, client: ClientInfo, sender: MailPath) -> Reply:
        self._sender = sender.address
        return b"250 2.1.0 Ok\r\n"

    async def rcpt(self, recipient: MailPath) -> Reply:
        if self._maildir.takes_mail_for(recipient.address):
            return b"250 2.1.5 Ok\r\n"
        return b"550 5.7.1 Relay access denied\r\n"

    async def data(self, message: Message) -> Reply:
        # RFC 5321, 4.4: the last hop records the sender. Below a header, an mbox "From " line
        # would end the header block, so it becomes a header itself, as Postfix would make it.
        trace = f"Return-Path: <{self._sender}>\r\n".encode()
        if MBOX_LINE.match(message[0]):
            trace += b"X-Mailbox-Line: "
        name = await self._maildir.store(trace, *message)
        return f"250 2.0.0 Ok: delivered as {name}\r\n".encode()

    def reset(self) -> None:
        self._sender = ""

    close = reset
