"""A message's headers, link hosts and structure as short labels, for the wide part to hash.

Only headers that the sender writes are named here. Trace, status and verdict headers differ
between mail in transit and mail in a folder, and would give the class away. Encodings and
charsets are left out too: a spammer could pick whichever scores best.
"""

import re
from zlib import crc32

import numpy as np

from spam_model.addressing.domains import address_host, site
from spam_model.features.tokens import Hashes
from spam_model.reading.mail import Mail

_PRESENT = frozenset({
    "cc", "errors-to", "importance", "in-reply-to", "list-id", "list-post", "list-unsubscribe",
    "organization", "precedence", "references", "reply-to", "sender", "thread-index",
    "user-agent", "x-mailer", "x-mimeole", "x-msmail-priority", "x-priority", "auto-submitted",
})  # fmt: skip
_SHAPE = bytes.maketrans(
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    b"0" * 10 + b"a" * 26 + b"A" * 26,
)
_UNCOUNTED = bytes(set(range(256)) - {*range(ord("A"), ord("Z") + 1), *b"!$"})
_WORD = re.compile(r"[^\W\d_]+")
STYLE_CHARACTERS = 2000
_STYLE_LABELS = "length:%d\n" + "".join(
    f"{part} share of {name}:%d\n"
    for part in ("text", "subject")
    for name in ("!", "$", "capitals")
)


def shares(text: str) -> tuple[float, float, float]:
    """The shares of `!`, `$` and capitals at the start of a text."""
    start = text[:STYLE_CHARACTERS].encode("ascii", "replace")
    size = len(start) or 1
    counted = start.translate(None, _UNCOUNTED)
    marks, dollars = counted.count(b"!"), counted.count(b"$")
    return marks / size, dollars / size, (len(counted) - marks - dollars) / size


def style_labels(subject: str, text: str) -> str:
    steps = [int(share * 500).bit_length() for share in (*shares(text), *shares(subject))]
    return _STYLE_LABELS % (len(text).bit_length(), *steps)


def structure_labels(mail: Mail) -> str:
    labels = [f"html:{tag}" for tag in mail.tags]
    labels += [f"attachment:{kind}" for _, kind in mail.attachments[:8]]
    labels.append(f"links:{len(mail.links).bit_length()}")
    labels.append(f"images:{len(mail.images).bit_length()}")
    return _lines(labels)


def link_labels(hosts: list[str]) -> str:
    labels: list[str] = []
    for host in dict.fromkeys(hosts):
        domain = site(host).domain
        labels += (f"host:{host}", f"domain:{domain}", f"ending:{domain.rpartition('.')[2]}")
    return _lines(labels)


def header_labels(mail: Mail) -> str:
    if not mail.headers:
        return ""
    user, _, host = mail.author.rpartition("@")
    domain = site(host).domain
    labels = [
        f"from:{user}@{host}",
        f"from user:{user}",
        f"from user shape:{_shape(user)[:12]}",
        f"from domain:{domain}",
        f"from ending:{domain.rpartition('.')[2]}",
    ]
    labels += [f"from name:{word}" for word in _WORD.findall(mail.author_name[:60].lower())]
    labels += [f"has:{name}" for name in sorted(_PRESENT.intersection(mail.headers))]
    for name in ("from", "to"):
        labels.append(f"{name} form:{_outline(mail.header_start(name)[:60])[:8]}")
    for name in ("to", "cc"):
        labels.append(f"{name} addresses:{mail.header_start(name).count('@').bit_length()}")
    for name in ("list-id", "x-priority", "precedence"):
        if value := mail.header_start(name):
            labels.append(f"{name}:{' '.join(value.split())}")
    if mailer := mail.header_start("x-mailer") or mail.header_start("user-agent"):
        labels.append(f"mailer:{' '.join(mailer.split())}")
        labels += [f"mailer word:{word}" for word in _WORD.findall(mailer)[:4]]
    if reply_to := mail.address_in("reply-to"):
        labels.append(f"reply-to domain:{site(address_host(reply_to)).domain}")
    if ids := mail.headers.get("message-id"):
        left, _, right = ids[0][:200].strip("<> \t\r\n").partition("@")
        labels.append(f"message-id shape:{_shape(left)[:12]}")
        labels.append(f"message-id outline:{_outline(left)}")
        labels.append(f"message-id at from:{site(right.lower()).domain == domain}")
    if date := mail.header_start("date").split():
        labels.append(f"date form:{_shape(' '.join(date[3:]))}")
        labels.append(f"time zone:{date[5:6]}")
    return _lines(labels)


def hash_labels(labels: str) -> Hashes:
    return np.array([*map(crc32, labels.encode("utf-8", "replace").split(b"\n")[:-1])], np.uint32)


def _lines(labels: list[str]) -> str:
    return "\n".join([*labels, ""])


def _shape(text: str) -> str:
    """`Ab12.x` gives `Aa00.a`."""
    return text.encode("ascii", "replace").translate(_SHAPE).decode()


def _outline(text: str) -> str:
    """Only the punctuation: `Ab12.x` gives `.`."""
    return text.encode("ascii", "replace").translate(_SHAPE).translate(None, b"0aA \t\r\n").decode()
