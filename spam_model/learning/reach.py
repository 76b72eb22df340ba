"""Which mail a correction is about, besides having the same words.

Anyone can copy a wanted message. So a wanted correction lifts only mail from the same sender that
leads nowhere new and fails no authentication.

Anyone may write "Please see the attached". So spam whose text is only such a cover note stands
for mail from the same address, or with the same links and files, and for no other. Nor does a
reported phishing copy stand for its original, which leads only to its sender's own site.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from spam_model.addressing.domains import url_host
from spam_model.features import known_names as known
from spam_model.features.extraction import Features
from spam_model.identity import message_key
from spam_model.learning.destinations import as_mark, destinations, has_file, origin, owner
from spam_model.reading.mail import Mail
from spam_model.store.ledger import Entry

# A text of fewer words is a cover note: alone, beside links or pictures, or beside a file.
COVER_WORDS, LINK_COVER_WORDS, FILE_COVER_WORDS = 14, 30, 150
MAX_SPAM_MARKS = 20
UNKNOWN_REST = "(cut)"
"""The mark of a wanted message that was described from a stored copy that lacks its end."""

_PARAGRAPH_BREAK = re.compile(r"\n\n|(?<=[.!?])\n")
# A gateway's warning of outside mail, and a legal notice, are not the sender's own words.
_BOILERPLATE = re.compile(
    r"originated (?:from )?outside|from outside (?:of )?(?:the|your|our) "
    r"|external (?:e-?mail|sender)|recogni[sz]e the sender"
    r"|(?:intended|named) (?:\w+ ){0,4}(?:recipient|addressee)"
    r"|(?:received|reached you) (?:\S+ ){0,3}(?:in error|by mistake)",
    re.I,
)
_MAX_COVER_CHARACTERS = 4000


class Traits:
    """What corrections are compared with, of one message. Each is found when first needed."""

    def __init__(self, mail: Mail, features: Features) -> None:
        self.mail = mail
        self.features = features

    @cached_property
    def key(self) -> bytes:
        return message_key(self.mail)

    @cached_property
    def destinations(self) -> frozenset[str]:
        risky = {"(program)"} if "ATTACHMENT_RISKY" in self.features.evidence else set()
        return destinations(self.mail) | risky

    @cached_property
    def foreign_sites(self) -> list[str]:
        return sorted(mark for mark in self.destinations if not mark.startswith("("))

    @cached_property
    def carried(self) -> frozenset[str]:
        """Its links, pictures and files."""
        mail = self.mail
        places = [url for url in (*mail.links[:40], *mail.images[:40]) if "://" in url]
        own = [url for url in places if url_host(url) not in known.SIGNATURE_HOSTS]
        return frozenset(map(as_mark, (*own, *mail.files)))

    @cached_property
    def is_cover_note(self) -> bool:
        mail, tokens = self.mail, self.features.tokens
        end = tokens.footer()
        if end > _MAX_COVER_CHARACTERS:
            return False
        words = int(tokens.starts.searchsorted(end)) - self.features.subject_words
        for paragraph in _PARAGRAPH_BREAK.split(tokens.text[:end].partition("\n")[2]):
            if _BOILERPLATE.search(" ".join(paragraph.split())):
                words -= len(paragraph.split())
        if has_file(mail):
            return words < FILE_COVER_WORDS
        return words < (LINK_COVER_WORDS if mail.images or mail.links else COVER_WORDS)

    def describe(self, spam: bool) -> tuple[bool, str]:
        """`cover` and `marks` for a correction of this message."""
        if not spam:
            return False, "\n".join(sorted(self.destinations))
        marks = sorted(self.carried) if self.is_cover_note else self.foreign_sites
        return self.is_cover_note, "\n".join(marks[:MAX_SPAM_MARKS])

    def within_reach_of(self, entry: Entry) -> bool:
        """Whether a correction of a near copy is about this message too."""
        if entry.spam:
            return entry.key == self.key or self._is_like_spam(entry)
        if not (is_same_sender(entry.sender, self.mail.author) or entry.key == self.key):
            return False
        marks = entry.marks.split("\n")
        return self.destinations.issubset(marks) or (
            UNKNOWN_REST in marks and entry.key == self.key
        )

    def _is_like_spam(self, entry: Entry) -> bool:
        same_address = bool(entry.sender) and entry.sender == self.mail.author
        if entry.cover:
            return same_address or bool(entry.marks and self.carried >= {*entry.marks.split("\n")})
        if entry.marks and "LINK_TO_FROM" in self.features.evidence and not self.foreign_sites:
            return False
        return same_address or not self.is_cover_note


class WantedSenders:
    """The senders of the wanted corrections, and where their mail led, for each audience."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._owners: dict[str, dict[str, dict[str, set[str]]]] = {}
        for entry in entries:
            if not entry.spam and (name := owner(entry.sender)):
                by_audience = self._owners.setdefault(name, {}).setdefault(origin(entry.sender), {})
                by_audience.setdefault(entry.audience, set()).update(entry.marks.split("\n"))

    def know(self, sender: str) -> bool:
        return owner(sender) in self._owners

    def new_places(self, traits: Traits) -> frozenset[str]:
        origins = self._owners.get(owner(traits.mail.author), {}).values()
        return traits.destinations.difference(*(seen for each in origins for seen in each.values()))

    def vouch(self, traits: Traits, audience: str) -> bool:
        """Whether this audience's weights may lower the message's score."""
        place = origin(traits.mail.author)
        known_places = [
            by_audience[audience]
            for other, by_audience in self._owners.get(owner(traits.mail.author), {}).items()
            if audience in by_audience and _are_kin(place, other)
        ]
        return bool(known_places) and not traits.destinations.difference(*known_places)


def is_same_sender(one: str, other: str) -> bool:
    name = owner(one)
    return bool(name) and name == owner(other) and _are_kin(origin(one), origin(other))


def _are_kin(one: str, other: str) -> bool:
    """The same, or one under the other. Two hosts side by side may be two tenants of a service."""
    return f".{one}".endswith(f".{other}") or other.endswith(f".{one}")
