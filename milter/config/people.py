"""People whose names get borrowed, as administrators write them. Bad text raises ValueError."""

from typing import Any, NamedTuple

from milter.config.values import text
from spam_model.addressing.addresses import first_mailbox


class Person(NamedTuple):
    name: str
    address: str
    """One of the person's own outside the site, or ""."""


def person(value: Any) -> Person:
    name, angle, rest = text(value).partition("<")
    found = Person(name.strip(' "'), first_mailbox(angle + rest).address if angle else "")
    if "@" in name or not any(map(str.isalpha, name)) or (angle and not found.address):
        raise ValueError(f'expected "Ann Lee" or "Ann Lee <ann@example.com>", not {value!r}')
    return found
