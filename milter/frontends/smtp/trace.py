"""Received headers: ours to write, and Postfix's to read."""

import re
from collections.abc import Iterator
from itertools import islice

from milter.frontends.smtp.client_info import ClientInfo
from milter.pipeline.headers import FOLDED_VALUE, WINDOW_BYTES, body_start
from milter.pipeline.received import received_header

_RECEIVED = re.compile(rb"^Received:(%b)" % FOLDED_VALUE, re.MULTILINE)
_WORD = re.compile(rb"[();]|[^\s();]+")
# How Postfix's header opens, less its comments. There is no id before the queue, and header_checks
# may have put a few words, or none, in place of the client. No sender's text fits in there.
_LOGGED_IN = re.compile(
    rb"(?:from (?:\S+ ){0,3})?by \S+ with (?:E|UTF8)SMTPS?A (?:id (\w+)|for |;)"
)
_SESSION_HIDDEN = re.compile(rb"by \S+ (?:id (\w+)|for |;)")
_MAY_SHOW_LOGIN = re.compile(rb"SMTPS?A")
# With smtpd_sasl_authenticated_header, the last line before "by". No client can start a line.
_LOGIN = re.compile(rb"\n\t\(Authenticated sender: (.+)\)\r?\n\tby ")
_OPENING_WORDS = 10


def received(client: ClientInfo, hostname: str, encrypted: bool, our_id: str) -> bytes:
    protocol = "ESMTPS" if encrypted else "ESMTP" if client.extended else "SMTP"
    return received_header(client.address, client.helo, hostname, protocol, our_id)


def is_outgoing(raw: bytes, client: ClientInfo, after_queue: bool) -> bool:
    """Whether our own Postfix has `raw` from the sendmail command, or from a user who logged in.

    XFORWARD cannot tell of a login, but Postfix's Received header does, with an A (RFC 3848). A
    sender cannot write the topmost one. After the queue, header_checks may have removed it, so
    there it must also name the queue id, which no sender knows in advance.

    With smtpd_hide_client_session, that header is the same for users and for strangers. What is
    left is whether Postfix calls the source local, as its stock submission services do.
    """
    if not client.forwarded:
        return False
    if client.is_local_source and not client.origin:
        return True
    topmost = _topmost(raw)
    if not (client.is_local_source or _MAY_SHOW_LOGIN.search(topmost)):
        return False  # most mail, which is spared the parsing
    opening = b" ".join(islice(_words(topmost), _OPENING_WORDS))
    found = _LOGGED_IN.match(opening) or (client.is_local_source and _SESSION_HIDDEN.match(opening))
    return bool(found and (not after_queue or found[1] == client.queue_id.encode()))


def login(raw: bytes, client: ClientInfo) -> str:
    """Of a message that `is_outgoing`, if Postfix has put the name into its Received header."""
    found = _LOGIN.search(_topmost(raw)) if client.origin else None
    return found[1].decode(errors="replace") if found else ""


def _topmost(raw: bytes) -> bytes:
    found = _RECEIVED.search(raw, 0, body_start(raw[:WINDOW_BYTES]))
    return found[1] if found else b""


def _words(value: bytes) -> Iterator[bytes]:
    """Those outside comments. A client can put text into one, by its certificate's name."""
    depth = 0
    for match in _WORD.finditer(value):
        if (word := match[0]) in b"()":
            depth += 1 if word == b"(" else -1
        elif not depth:
            yield word
