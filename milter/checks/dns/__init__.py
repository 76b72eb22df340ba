"""DNS for the checks: `resolver` asks and remembers, and `queries` keeps one message's account.

A check is a plain function that takes an `Ask`. It never waits: a question that has no answer yet
raises Unanswered, as one that has failed does, and the check is run again when more is known. So
with a warm cache it costs no turn of the loop, and at the deadline its last result stands.
"""

import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar

Kind = Literal["A", "AAAA", "MX", "PTR", "TXT"]
Records = tuple[str, ...]
Parsed = TypeVar("Parsed")

MAX_NAME_CHARACTERS = 253
_NAME = re.compile(r"(?:[ -\-/-~]{1,63}+\.|(?!))*+[ -\-/-~]{1,63}+")
_PLAIN_NAME = re.compile(r"(?:[\w-]{1,63}+\.|(?!))*+[\w-]{1,63}+", re.ASCII)


class Unanswered(Exception):
    """No answer has come: not yet, not in time, or only an error. It says nothing of the name."""


class Answer:
    __slots__ = ("_parsed", "exists", "expires", "records")

    def __init__(self, records: Records = (), exists: bool = True, expires: float = 0.0) -> None:
        self.records = records
        """Addresses, host names in lower case, or texts with a character for each byte."""
        self.exists = exists
        """False if the name has no record of any kind."""
        self.expires = expires
        self._parsed: tuple[object, Any] = (None, None)

    def parsed(self, parse: Callable[[Records], Parsed]) -> Parsed:
        """What `parse` makes of the records. That is kept for as long as the answer is."""
        if self._parsed[0] is not parse:
            self._parsed = parse, parse(self.records)
        return self._parsed[1]


Ask = Callable[[Kind, str], Answer]
"""Takes a name in lower case, with no final dot. Raises Unanswered."""


def is_name(name: str) -> bool:
    return len(name) <= MAX_NAME_CHARACTERS and bool(_NAME.fullmatch(name))


def is_plain_name(name: str) -> bool:
    """Of letters, digits, dashes and underscores."""
    return len(name) <= MAX_NAME_CHARACTERS and bool(_PLAIN_NAME.fullmatch(name))


def is_within(name: str, domain: str) -> bool:
    return name == domain or name.endswith(f".{domain}")
