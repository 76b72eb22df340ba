"""Message-IDs in a message: its own, those that it answers, and those that a bounce quotes."""

import quopri
import re

from milter.pipeline.headers import body_start
from spam_model.reading.mail import Mail

MAX_IDS = 10
"""Of each header, counted from its end, where the nearest message stands."""
SEARCHED_CHARACTERS = 2000

_ID = re.compile(r"<([^<>]++)>")
_QUOTED_ID = re.compile(rb"(?im)^[ \t>]{0,20}+message-id:\s{0,100}+<([^<>]{1,998}+)>")


def own_id(mail: Mail) -> str:
    return next(iter(_ids_in(mail, "message-id")), "")


def answered_ids(mail: Mail) -> set[str]:
    return {*_ids_in(mail, "in-reply-to"), *_ids_in(mail, "references")}


def quoted_ids(mail: Mail) -> set[str]:
    """The returned headers may be quoted-printable, so an id may come in two spellings."""
    body = mail.raw[body_start(mail.raw) :]
    found = (_QUOTED_ID.findall(text)[:MAX_IDS] for text in (body, quopri.decodestring(body)))
    return {_spelled(each.decode(errors="replace")) for ids in found for each in ids}


def _ids_in(mail: Mail, name: str) -> list[str]:
    if not (values := mail.headers.get(name)):
        return []
    text = values[0][-SEARCHED_CHARACTERS:]
    # Some programs leave out the angle brackets.
    found = _ID.findall(text) or [word for word in text.split() if "@" in word]
    return list(filter(None, map(_spelled, found[-MAX_IDS:])))


def _spelled(message_id: str) -> str:
    """A long one may have been folded."""
    return "".join(message_id.split()).lower()
