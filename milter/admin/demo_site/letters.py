"""The written mail in `mail/`. Each letter is sent many times, with other values in its slots."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from email.utils import parseaddr
from pathlib import Path

FOLDER = Path(__file__).with_name("mail")
DOMAINS = ("example.org", "example.com")
PEOPLE = (
    *(f"{name}@{DOMAINS[0]}" for name in ("ann", "bob", "eve", "raj")),
    *(f"{name}@{DOMAINS[1]}" for name in ("kim", "lea", "tom")),
)


@dataclass(frozen=True)
class Letter:
    """The fields are the keys of a [[letters]] table, but for `kind`."""

    kind: str
    """The name of its file: wanted, outgoing, marketing or spam."""
    author: str
    subject: str
    text: str = ""
    html: str = ""
    attachment: Sequence[str] = ()
    """Its name, its type and its text."""
    is_bulk: bool = False
    to: Sequence[str] = PEOPLE
    """Each copy goes to one of these, which may be several addresses with spaces between."""
    customers: int = 0
    """It goes to so many made-up customers instead."""
    dns: str = "pass"
    """A key of `senders.RESULTS`."""
    copies: int = 0
    """Spread over the week."""
    minutes_ago: Sequence[int] = ()
    """When further copies came."""
    reported_as: str = ""
    """spam or ham: what the next two say of it."""
    user_reports: int = 0
    administrator_reports: int = 0
    releases: int = 0
    """So many of the first that were kept have been released."""

    @property
    def address(self) -> str:
        return parseaddr(self.author)[1]

    @property
    def domain(self) -> str:
        return self.address.partition("@")[2]

    @property
    def is_outgoing(self) -> bool:
        return self.kind == "outgoing"


def read_letters() -> list[Letter]:
    return [
        Letter(path.stem, **table)
        for path in sorted(FOLDER.glob("*.toml"))
        for table in tomllib.loads(path.read_text(encoding="utf-8"))["letters"]
    ]
