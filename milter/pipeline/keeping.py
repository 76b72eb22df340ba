"""What the filter asks of the quarantine, and the pass with which a released message gets by.

A pass is a random token in a header. The store holds it only while its message is being handed
over, so one that a recipient, or the reader of a bounce, gets to see is worth nothing.
"""

import re

from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import RELEASE_FIELD
from milter.pipeline.verdict import Verdict

SEARCHED_BYTES = 16 << 10
"""Postfix, and milters that run before us, put their headers above it."""

_PASS = re.compile(rb"%b: ([0-9A-F]{12}) ([0-9a-f]{32})\r?\n" % RELEASE_FIELD)


class Keeper:
    """This keeps nothing, and knows no pass. A subclass does. Neither method raises."""

    async def keep(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> bool:
        """Whether the message is now on disk."""
        return False

    async def honours(self, id_: str, token: str, envelope: Envelope) -> bool:
        return False


def pass_header(message_id: str, token: str) -> bytes:
    return b"%b: %b %b\r\n" % (RELEASE_FIELD, message_id.encode(), token.encode())


def claimed_pass(raw: bytes) -> tuple[str, str] | None:
    """Our id of the message, and the token."""
    start = raw.find(RELEASE_FIELD, 0, SEARCHED_BYTES)
    found = _PASS.match(raw, start) if start >= 0 else None
    return (found[1].decode(), found[2].decode()) if found else None
