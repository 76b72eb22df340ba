"""One stored message, with what its store knows of it. Nothing here fails on malformed mail."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from time import time as now

from spam_model.days import DAY_SECONDS
from spam_model.mailboxes.roles import Role
from spam_model.reading.mime.header_block import first, read_headers

# Longer messages are cut here and still count. The filter reads far less than this.
MAX_MESSAGE_BYTES = 32 << 20
# 1990. Anything older is a placeholder or a clock that was never set.
EARLIEST_TIME = 631_152_000

Skipped = Callable[[str, str], None]
"""Called with (source, why) for each message or file that cannot be read."""

# "Tue Mar  5 09:30:00 2024". Gmail puts a zone before the year, and others one after it.
_SEPARATOR_DATE = re.compile(
    r" (\w{3}) +(\d\d?) (\d\d?:\d\d(?::\d\d)?)(?: (?P<zone>[-+]\d{4}|[A-Z]+))? (\d{4})"
)


@dataclass(slots=True)
class StoredMessage:
    raw: bytes
    source: str
    """The path as given, with "#3" added for the third message of an mbox."""
    stored: float | bytes | None = None
    """When the store took it in: seconds since 1970, or an mbox's separator line, unparsed."""
    spam: bool | None = None
    """The class, if it was read for one."""
    user: str | None = None
    weight: float = 1.0
    role: Role | None = None
    """What the message's own labels or flags say of it."""
    flags: str = ""
    """In Maildir's letters: S means read, and lower case stands for the folder's keywords."""

    @property
    def stored_time(self) -> float | None:
        if not isinstance(self.stored, bytes):
            return _plausible(self.stored)
        line = self.stored.decode("latin-1")
        if date := _SEPARATOR_DATE.search(line):
            return _parse_date(date.expand(r"\2 \1 \5 \3 \g<zone>"))
        return _parse_date(line.removeprefix("From ").partition(" ")[2])

    @property
    def time(self) -> float | None:
        """When it arrived, in seconds since 1970. Worked out anew on each use.

        The top Received comes first, since the reader's own server wrote it and it survives
        copying. The store's time is often that of a migration or an export, so an earlier Date
        is preferred to it; a forged Date can then never make a message the newest.
        """
        headers = read_headers(self.raw)
        if received := _parse_date(first(headers, "received").rpartition(";")[2]):
            return received
        times = (self.stored_time, _parse_date(first(headers, "date")))
        return min(filter(None, times), default=None)


def source_of(path: str) -> str:
    """A path as text that can be printed and stored, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def warn(text: str) -> None:
    """Say what was left out on purpose: on standard error, unless logging is set up."""
    import logging  # Rarely needed, and slow to import.

    logging.getLogger(__package__).warning(text)


def _parse_date(text: str) -> float | None:
    from calendar import timegm
    from email.utils import parsedate_tz

    try:
        parts = parsedate_tz(text)
        return _plausible(timegm(parts[:6]) - (parts[9] or 0)) if parts else None
    except (ValueError, OverflowError, IndexError):
        return None


def _plausible(seconds: float | None) -> float | None:
    return float(seconds) if seconds and EARLIEST_TIME <= seconds <= now() + DAY_SECONDS else None
