"""The plain kinds of value that a setting can take. `endpoints` and `networks` have the others.

Each reader takes a value from the config file or a flag. It returns the value in its final form,
or raises ValueError with words that say what was expected.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

Reader = Callable[[Any], Any]
OFF = "off"
MAX_NUMBER = 2**63
MAX_SECONDS = 86400
MAX_DAYS = 3650


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ValueError(f"expected one line of text in quotes, not {value!r}")
    return value.strip()


def word(value: Any) -> str:
    if re.search(r"[\s,;]", text(value)):
        raise ValueError(f'expected each name in its own quotes, as in ["a", "b"], not {value!r}')
    return text(value)


def ascii_text(value: Any) -> str:
    if not text(value).isascii():
        raise ValueError(f"expected ASCII, since it goes into a header, not {value!r}")
    return text(value)


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, with no quotes, not {value!r}")
    return value


def number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= MAX_NUMBER:
        quotes = ", with no quotes" if isinstance(value, str) else ""
        raise ValueError(f"expected a number{quotes}, not {value!r}")
    return float(value)


def seconds(value: Any) -> float:
    if not 0 < number(value) <= MAX_SECONDS:
        raise ValueError(f"expected seconds above 0 and up to {MAX_SECONDS}, not {value!r}")
    return float(value)


def tenths(value: Any) -> float:
    if round(number(value), 1) != value:
        raise ValueError(f"expected at most one decimal, as the headers show, not {value!r}")
    return float(value)


def count(value: Any) -> int:
    if number(value) < 1 or value != int(value):
        raise ValueError(f"expected a whole number above 0, not {value!r}")
    return int(value)


def days(value: Any) -> int:
    if count(value) > MAX_DAYS:
        raise ValueError(f"expected at most {MAX_DAYS} days, not {value!r}")
    return int(value)


def expiry(value: Any) -> float:
    """In seconds since 1970. A day counts to its end, and a time with no zone is local."""
    try:
        written = value.isoformat() if isinstance(value, date) else text(value)
        moment = datetime.fromisoformat(written)
        is_day = len(written) <= len("2027-01-31")
        return (datetime.combine(moment, time.max) if is_day else moment).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"expected a date such as 2027-01-31, not {value!r}") from None


def path(value: Any) -> Path:
    try:
        return value if isinstance(value, Path) else Path(text(value)).expanduser()
    except RuntimeError:
        raise ValueError(f"expected a path, but {value!r} names no user's home folder") from None


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if text(value).lower() not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, not {value!r}")
        return text(value).lower()

    return read


def list_of(read: Reader) -> Reader:
    return lambda value: tuple(map(read, value if isinstance(value, list | tuple) else [value]))


def or_off(read: Reader) -> Reader:
    """TOML has no null, so "off" or false stands for None."""

    def read_or_off(value: Any) -> Any:
        try:
            return None if value is False or str(value).lower() == OFF else read(value)
        except ValueError as error:
            raise ValueError(f'{error}. To turn it off, write "{OFF}".') from None

    return read_or_off
