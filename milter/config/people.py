"""People and users, as administrators write them. Bad text raises ValueError."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from milter.config.networks import domain
from milter.config.values import text
from spam_model.addressing.addresses import first_mailbox, local_part, mailbox_name
from spam_model.addressing.domains import address_host, domain_and_parents

SITE = ""
"""The scope of all mail."""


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


def user(value: Any) -> str:
    """An address, or a login with no domain."""
    name = mailbox_name(text(value))
    if not re.fullmatch(r"[^\s@*,<>]+(?:@[^@]+)?", name):
        raise ValueError(f"expected ann@example.org, or a login such as ann, not {value!r}")
    if "@" in name:
        domain(name.rpartition("@")[2])
    return name


def scope(value: Any) -> str:
    """Whose mail something is for: "@" and a domain, a user's address, or a login in any domain."""
    written = text(value).strip("<>").removeprefix("*")
    if written.startswith("@") or ("." in written and "@" not in written):
        return f"@{domain(written.removeprefix('@'))}"
    return user(written.removesuffix("@"))


@lru_cache(maxsize=4096)
def scopes_of(recipient: str | None) -> frozenset[str]:
    name = mailbox_name(recipient or "")
    domains = (f"@{each}" for each in domain_and_parents(address_host(name)))
    return frozenset((SITE, *domains, local_part(name), name))


def login(value: Any) -> str:
    if text(value).startswith(("*", "@")):
        raise ValueError(f"expected one login, such as ann@example.org, not {value!r}")
    return text(value).strip().lower()
