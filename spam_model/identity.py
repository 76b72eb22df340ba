"""When two copies are the same message.

The key comes from the bytes that a stored copy keeps, and owes nothing to the reader. So the
reader may change, and a stored message still gives its key. Stores depend on every line here.
"""

import re
from hashlib import blake2b
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spam_model.reading.mail import Mail

KEY_BYTES = 16
KEPT_BYTES = 256 << 10
"""What the store keeps of a message. It holds the text of nearly any: the rest is attachments."""
KEYED_BODY_BYTES = KEPT_BYTES // 2
"""Copies are cut at different places, since their headers and line ends differ."""

_KEYED_FIELDS = (b"message-id", b"from", b"subject")
_HEADER_BLOCK = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:>?From [^:].*\n)?\n*+((?:[!-9;-~]++[ \t]*+:.*+\n|[ \t].*+\n|(?!))*+)"
)
_FIELD = re.compile(rb"\n(%b)[ \t]*+:(.*+(?:\n[ \t].*+|(?!))*+)" % b"|".join(_KEYED_FIELDS), re.I)
_SUBJECT_TAGS = re.compile(
    rb"(?:[\[{(<][^\]})>]{0,60}+[\]})>]:?|([*+#]{2,9}+)[^*+#]{1,60}+\1:?|spam:|\s|(?!))*+", re.I
)
_CHANGED_IN_DELIVERY = b" \t\n>"


def message_key(mail: "Mail") -> bytes:
    return key_of(mail.raw)


def key_of(raw: bytes) -> bytes:
    """A digest that ignores added headers, subject tags, line ends and mbox quoting.

    The sender chooses the Message-ID, so it counts only together with the content. Otherwise
    any text could borrow the identity of a wanted message.
    """
    kept = raw[:KEPT_BYTES].replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
    kept = kept.replace(b"\r", b"\n") + b"\n"
    block = _HEADER_BLOCK.match(kept)
    assert block is not None  # every part of the pattern is optional
    first = {name.lower(): value for name, value in reversed(_FIELD.findall(b"\n" + block[1]))}
    message_id, sender, subject = (first.get(name, b"") for name in _KEYED_FIELDS)
    body = kept[block.end() :]
    if not (first or body.strip()):
        body = kept  # a bare text whose lines look like headers
    pieces = (message_id, sender, _SUBJECT_TAGS.sub(b"", subject, 1), body)
    content = [piece.translate(None, _CHANGED_IN_DELIVERY)[:KEYED_BODY_BYTES] for piece in pieces]
    return blake2b(b"\n".join(content), digest_size=KEY_BYTES).digest()


def key_without_tag(raw: bytes, subject_tag: str) -> bytes:
    """The key that the message had before we tagged its subject, whatever the tag's form."""
    return key_of(without_tag(raw[:KEPT_BYTES], subject_tag))


def without_tag(raw: bytes, subject_tag: str) -> bytes:
    """Of several tags, given one a line, the first that fits is taken off."""
    tags = b"|".join(map(re.escape, subject_tag.encode().split(b"\n")))
    return re.sub(rb"(?m)^((?i:subject):[ \t]*+)(?:%b)(?=\s) ?" % tags, rb"\1", raw, count=1)


def format_1_key(mail: "Mail") -> bytes:
    """How a store of format 1 names the mail that a model was trained on.

    That mail is not stored, so its keys cannot be migrated. They hold wherever today's reader
    gives the same text.
    """
    message_id = mail.headers.get("message-id", [""])[0]
    names = [name for name, _ in mail.attachments]
    fields = [message_id, mail.author, mail.subject, mail.text, *mail.links, *mail.images, *names]
    content = "\0".join(fields).encode(errors="replace").translate(None, b" \t\r\n>")
    return blake2b(content, digest_size=KEY_BYTES).digest()
