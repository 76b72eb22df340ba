"""Reads IMAP folders over verified TLS, and changes nothing on the server.

A message that the server cannot give goes to `skipped`. Losing the server raises PostsiftError,
since the rest of the mail would be missing. No error shows the password or the URL as typed.
"""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate, compress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from spam_model.errors import PostsiftError
from spam_model.mailboxes import classes
from spam_model.mailboxes.compression import explain
from spam_model.mailboxes.imap_login import log_in
from spam_model.mailboxes.message import MAX_MESSAGE_BYTES, Skipped, StoredMessage
from spam_model.mailboxes.roles import Role, role_of

TIMEOUT_SECONDS = 60
BATCH_MESSAGES = 200
BATCH_BYTES = 8 << 20
# imaplib refuses a reply line of over a million bytes, and SEARCH answers in one line.
SEARCH_MESSAGES = 50_000

_URL_FORM = "imaps://USER@HOST[:PORT][/FOLDER]"
_PASSWORD_FIX = "set POSTSIFT_IMAP_PASSWORD, or name a file in POSTSIFT_IMAP_PASSWORD_FILE"
# The marks of RFC 6154 and RFC 8457, and Fastmail's \Scheduled and \Memos.
_NOT_RECEIVED = (b"\\sent", b"\\drafts", b"\\scheduled", b"\\memos")
# These repeat other folders' mail, sent mail included.
_VIEWS = (b"\\all", b"\\flagged", b"\\important")
_SPECIAL_USES = {b"\\junk": Role.JUNK} | dict.fromkeys(
    (b"\\trash", *_NOT_RECEIVED, *_VIEWS), Role.NEITHER
)
_GMAIL_CAPABILITY = "X-GM-EXT-1"
_GMAIL_LABELS = b"X-GM-LABELS"
_NEITHER_FLAGS_AND_LABELS = {b"\\Draft", b"\\Drafts", b"\\Sent"}
_NO_MAIL = {b"\\noselect", b"\\nonexistent"}


@dataclass(frozen=True)
class _Account:
    scheme: str
    user: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{self.user}@{self.host}:{self.port}"


def open_imap(url: str, skipped: Skipped, spam: bool | None) -> Iterator[StoredMessage]:
    """The messages of the URL's folder, or of the whole account. The login is tried at once."""
    account, folder = _parse(url)
    password = _password()
    with _session(account, password) as client:
        roles = _list_folders(client)
        is_gmail = client.has_capability(_GMAIL_CAPABILITY)
    if folder:
        folder = "INBOX" if folder.upper() == "INBOX" else folder
        if folder not in roles:
            raise PostsiftError(f"{account}: no folder {folder!r}; choose from {list(roles)}")
        folders = [folder]
    elif spam is None:
        folders = list(roles)
    else:
        folders = list(compress(roles, classes.choose_folders(list(roles.values()), spam)))
        if not folders:
            raise PostsiftError(f"{account}: no Junk folder; add one of {list(roles)} to the URL")
        classes.report_left_out(str(account), [name for name in roles if name not in folders], spam)
    # Gmail shows each label as a folder, and a labelled conversation holds the user's replies.
    items = [_GMAIL_LABELS] if is_gmail and not folder else []
    return (m for name in folders for m in _read_folder(account, password, name, items, skipped))


def _parse(url: str) -> tuple[_Account, str]:
    try:
        parts = urlsplit(url, allow_fragments=False)
        port = parts.port or (993 if parts.scheme == "imaps" else 143)
    except ValueError:
        raise PostsiftError(f"an IMAP URL must look like {_URL_FORM}") from None
    if parts.password is not None:
        raise PostsiftError(f"other users could see a password in an IMAP URL; {_PASSWORD_FIX}")
    if not parts.username or not parts.hostname or parts.query:
        raise PostsiftError(f"an IMAP URL must look like {_URL_FORM}")
    account = _Account(parts.scheme, unquote(parts.username), parts.hostname, port)
    if not account.user.isprintable():
        raise PostsiftError("the user in an IMAP URL must be one line of text")
    return account, unquote(parts.path).strip("/")


def _password() -> str:
    password = os.environ.get("POSTSIFT_IMAP_PASSWORD", "")
    if not password and (name := os.environ.get("POSTSIFT_IMAP_PASSWORD_FILE")):
        try:
            password = Path(name).read_text("utf-8-sig").rstrip("\n")
        except (OSError, UnicodeError) as error:
            why = explain(error) if isinstance(error, OSError) else "not UTF-8 text"
            raise PostsiftError(f"{name}: {why}; check POSTSIFT_IMAP_PASSWORD_FILE") from None
    if not password.isprintable():
        raise PostsiftError("the IMAP password must be one line of text")
    if not password:
        raise PostsiftError(f"no IMAP password; {_PASSWORD_FIX}")
    return password


@contextmanager
def _session(account: _Account, password: str) -> Iterator[IMAPClient]:
    context = ssl.create_default_context()
    client = None
    try:
        client = IMAPClient(
            account.host,
            account.port,
            ssl=account.scheme == "imaps",
            ssl_context=context,
            timeout=TIMEOUT_SECONDS,
        )
        if account.scheme == "imap":
            if not client.has_capability("STARTTLS"):
                raise PostsiftError(f"{account}: the server offers no STARTTLS; use imaps://")
            client.starttls(context)
        if refusal := log_in(client, account.user, password):
            raise PostsiftError(f"{account}: {refusal}")
        yield client
    except ssl.SSLCertVerificationError as error:
        raise PostsiftError(
            f"{account}: certificate not trusted ({error.verify_message}); use the host name "
            "that it bears, and set SSL_CERT_FILE if it comes from a private CA"
        ) from error
    except (OSError, IMAPClientError, UnicodeError) as error:
        raise PostsiftError(f"{account}: {str(error)!r}; check the URL and the server") from error
    finally:
        if client:
            with suppress(OSError, IMAPClientError):
                client.logout()
            with suppress(OSError):
                client.shutdown()


def _list_folders(client: IMAPClient) -> dict[str, Role]:
    listed = [
        (name, tuple(name.split(delimiter.decode()) if delimiter else [name]), attributes)
        for attributes, delimiter, name in client.list_folders()
    ]
    marks = {path: {mark.lower() for mark in attributes} for _, path, attributes in listed}
    roles = {}
    for name, path, _ in listed:
        if not marks[path] & _NO_MAIL:
            # As with a name, the mark on a folder holds for those below it.
            above = (marks.get(path[: depth + 1], ()) for depth in range(len(path)))
            by_mark = (_SPECIAL_USES.get(mark, Role.OTHER) for some in above for mark in some)
            roles[name] = max([role_of(path), *by_mark])
    return dict(sorted(roles.items()))


def _read_folder(
    account: _Account, password: str, folder: str, more_items: list[bytes], skipped: Skipped
) -> Iterator[StoredMessage]:
    source = f"{account}/{folder}"
    uids: list[int] | None = None
    validity, count = None, BATCH_MESSAGES
    # Dovecot hangs up on a message that it cannot read, so each failure takes a new session.
    while uids is None or uids:
        with _session(account, password) as client:
            status = client.select_folder(folder, readonly=True)
            if uids is None:
                uids, validity = _live_uids(client, status[b"EXISTS"]), status[b"UIDVALIDITY"]
            elif status[b"UIDVALIDITY"] != validity:
                raise PostsiftError(f"{source}: the folder was replaced meanwhile; run this again")
            try:
                while uids:
                    batch = _within_batch_size(client, uids[:count])
                    yield from _fetch(client, batch, more_items, source, skipped)
                    del uids[: len(batch)]
                    count = min(2 * count, BATCH_MESSAGES)
            except (ConnectionError, ssl.SSLError, IMAPClientError) as error:
                if count == 1:
                    skipped(f"{source};UID={uids.pop(0)}", f"not fetched: {str(error)!r}")
                count = 1


def _live_uids(client: IMAPClient, count: int) -> list[int]:
    uids = []
    for first in range(1, count + 1, SEARCH_MESSAGES):
        uids += client.search(["UNDELETED", f"{first}:{min(first + SEARCH_MESSAGES - 1, count)}"])
    return sorted(uids)


def _within_batch_size(client: IMAPClient, uids: list[int]) -> list[int]:
    """As many of the first as fit in memory together, and at least one."""
    replies: dict[int, Any] = client.fetch(uids, ["RFC822.SIZE"])
    totals = accumulate(replies.get(uid, {}).get(b"RFC822.SIZE", 0) for uid in uids)
    return uids[: max(1, sum(total <= BATCH_BYTES for total in totals))]


def _fetch(
    client: IMAPClient, uids: list[int], more_items: list[bytes], source: str, skipped: Skipped
) -> Iterator[StoredMessage]:
    # Unlike BODY[], BODY.PEEK[] does not mark mail as read (RFC 3501, 6.4.5).
    items = ["FLAGS", "INTERNALDATE", f"BODY.PEEK[]<0.{MAX_MESSAGE_BYTES}>"]
    replies: dict[int, Any] = client.fetch(uids, [*items, *more_items])
    for uid in filter(replies.__contains__, uids):
        reply, name = replies[uid], f"{source};UID={uid}"
        raw, arrived = reply.get(b"BODY[]<0>"), reply.get(b"INTERNALDATE")
        if raw is None:
            skipped(name, "the server gave no content")
        else:
            marks = {*reply.get(b"FLAGS", ()), *reply.get(_GMAIL_LABELS, ())}
            role = Role.NEITHER if marks & _NEITHER_FLAGS_AND_LABELS else None
            yield StoredMessage(raw, name, arrived and arrived.timestamp(), role=role)
