"""How addresses and Message-IDs become marks. Stored marks depend on every line here.

A mark is a topic, which is what is remembered, and then its owner, whom it is remembered for:

    | topic, 8 bytes | the owner's domain, 4 bytes | the owner's local part, 4 bytes |

So one search finds a user's mark, and a search for its first 12 bytes finds any colleague's.
"""

from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from spam_model.addressing.addresses import mailbox_name

TOPIC_BYTES, PART_BYTES, SHARED_BYTES = 8, 4, 2
NOBODY = bytes(2 * PART_BYTES)
CACHED_OWNERS = 1024


class Topic(StrEnum):
    ADDRESS = "address"
    """The owner has written to it."""
    THREAD = "thread"
    """The owner has sent a message with this id to this address."""
    SENT_ID = "id"
    PUBLIC_ID = "public"
    """A mailing list has spread it."""
    LIST_ADDRESS = "list"


class Owner(NamedTuple):
    domain: bytes
    """Of "", for a login that has none."""
    local: bytes

    @property
    def whole(self) -> bytes:
        return self.domain + self.local


class Hashes:
    def __init__(self, secret: bytes) -> None:
        self._keyed = blake2b(key=secret, person=b"marks", digest_size=TOPIC_BYTES)
        self.owner = lru_cache(CACHED_OWNERS)(self._owner)
        self.no_domain = self._owner("").domain

    def topic(self, kind: str, *names: str) -> bytes:
        digest = self._keyed.copy()
        digest.update("\0".join((kind, *names)).encode(errors="replace"))
        return digest.digest()

    def thread(self, message_id: str, address: str) -> bytes:
        """It starts as the id's own topic, so that a message's marks share a page of the store."""
        start = self.topic(Topic.SENT_ID, message_id)[:SHARED_BYTES]
        return start + self.topic(Topic.THREAD, message_id, address)[SHARED_BYTES:]

    def _owner(self, user: str) -> Owner:
        name = mailbox_name(user)
        local, _, domain = name.rpartition("@") if "@" in name else (name, "", "")
        parts = self.topic("domain", domain), self.topic("local", local)
        return Owner(*(part[:PART_BYTES] for part in parts))
