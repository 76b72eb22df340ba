"""Received headers: ours to write, and Postfix's to read."""

import re
import time
from email.utils import formatdate
from functools import lru_cache

from milter.frontends.smtp.client import MAX_NAME_BYTES, Client
from milter.headers import WINDOW_BYTES, body_start

_NOT_IN_A_NAME = re.compile(rb"[^\w.:\[\]-]")
_RECEIVED = re.compile(rb"^Received:.*+(?:\n[ \t].*+|(?!))*+", re.MULTILINE)
_LOGGED_IN = re.compile(rb"\n\tby \S+ \(.*\) with (?:E|UTF8)SMTPS?A\b(?: id (\w+))?")


def received(client: Client, hostname: str, encrypted: bool, our_id: str) -> bytes:
    """RFC 5321, 4.4."""
    helo = _NOT_IN_A_NAME.sub(b"?", client.helo[:MAX_NAME_BYTES]).decode()
    literal = f"IPv6:{client.address}" if ":" in client.address else client.address
    protocol = "ESMTPS" if encrypted else "ESMTP" if client.extended else "SMTP"
    return (
        f"Received: from {helo} ([{literal}])\r\n"
        f"\tby {hostname} (postsift) with {protocol} id {our_id};\r\n"
        f"\t{_date(int(time.time()))}\r\n"
    ).encode()


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)


def sender_logged_in(raw: bytes, queue_id: str) -> bool:
    """Whether the client of our own Postfix, which passed `raw` on, had authenticated.

    XFORWARD cannot say so, but Postfix's Received header does, with an A (RFC 3848). A sender
    cannot write the topmost one. After the queue, header_checks may have removed it, so there it
    must also name the queue id, which no sender knows in advance.
    """
    topmost = _RECEIVED.search(raw, 0, body_start(raw[:WINDOW_BYTES]))
    login = _LOGGED_IN.search(topmost[0]) if topmost else None
    return login is not None and (not queue_id or login[1] == queue_id.encode())
