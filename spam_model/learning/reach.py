"""Which mail a correction is about, besides having the same words.

Anyone can copy a wanted message. So a wanted correction lifts only mail from the same sender that
leads nowhere new and fails no authentication.

Anyone may write "Please see the attached". So spam whose text is only such a cover note stands
for mail from the same address, or with the same links and files, and for no other. Nor does a
reported phishing copy stand for its original, which leads only to its sender's own site.
"""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from spam_model.addressing.domains import url_host
from spam_model.features import known_names as known
from spam_model.features.extraction import Features
from spam_model.identity import message_key
from spam_model.learning.audiences import is_domain
from spam_model.learning.destinations import as_mark, destinations, has_file, origin, owner
from spam_model.learning.persistent_map import PersistentMap
from spam_model.learning.rescues import possible_rescues
from spam_model.reading.mail import Mail
from spam_model.store.rows import CorrectionSummary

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


class MailProfile:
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
            rescues = possible_rescues(self.mail.author, self.features.findings)
            return False, "\n".join(sorted(self.destinations | {each.mark for each in rescues}))
        marks = sorted(self.carried) if self.is_cover_note else self.foreign_sites
        return self.is_cover_note, "\n".join(marks[:MAX_SPAM_MARKS])

    def within_reach_of(self, correction: CorrectionSummary) -> bool:
        """Whether a correction of a near copy is about this message too."""
        if correction.spam:
            return correction.key == self.key or self._is_like_spam(correction)
        if not (is_same_sender(correction.author, self.mail.author) or correction.key == self.key):
            return False
        marks = correction.marks.split("\n")
        return self.destinations.issubset(marks) or (
            UNKNOWN_REST in marks and correction.key == self.key
        )

    def _is_like_spam(self, correction: CorrectionSummary) -> bool:
        same_address = bool(correction.author) and correction.author == self.mail.author
        if correction.cover:
            return same_address or bool(
                correction.marks and self.carried >= {*correction.marks.split("\n")}
            )
        if correction.marks and "LINK_TO_FROM" in self.features.evidence and not self.foreign_sites:
            return False
        return same_address or not self.is_cover_note


Counts = dict[str, Any]
"""Nested dicts, with counts at the bottom."""
_ANY_AUDIENCE = "\t"
"""No real audience has such a name. All mail is explained by it, so it lacks domains' words."""


class WantedSenders:
    """The senders of the wanted corrections, and where their mail led. It never changes."""

    def __init__(self, counts: PersistentMap[str, Counts] | None = None) -> None:
        """By the audience with the author's owner, its origin and the mark: how many corrections.

        Thousands of users may want one sender, so no value holds the audiences of them all.
        """
        self.counts = counts or PersistentMap()

    def changed(
        self, removed: Iterable[CorrectionSummary], added: Iterable[CorrectionSummary]
    ) -> "WantedSenders":
        changes: Counts = {}
        owner_of, origin_of = cache(owner), cache(origin)  # many corrections share an author
        for step, corrections in ((-1, removed), (1, added)):
            for each in corrections:
                if not each.spam and (name := owner_of(each.author)):
                    wider = () if is_domain(each.user) else (_ANY_AUDIENCE,)
                    for audience in (each.audience, *wider):
                        by_origin = changes.setdefault(f"{audience}\n{name}", {})
                        marks = by_origin.setdefault(origin_of(each.author), {})
                        for mark in each.marks.split("\n"):
                            marks[mark] = marks.get(mark, 0) + step
        for key, change in changes.items():
            changes[key] = _summed(self.counts.get(key) or {}, change) or None
        return WantedSenders(self.counts.changed(changes))

    def know(self, author: str) -> bool:
        return bool(self._origins(author))

    def new_places(self, profile: MailProfile) -> frozenset[str]:
        return profile.destinations.difference(*self._origins(profile.mail.author).values())

    def vouch(self, profile: MailProfile, audience: str) -> bool:
        """Whether this audience's weights may lower the message's score."""
        place = origin(profile.mail.author)
        known_places = [
            marks
            for other, marks in self._origins(profile.mail.author, audience).items()
            if _are_kin(place, other)
        ]
        return bool(known_places) and not profile.destinations.difference(*known_places)

    def _origins(self, author: str, audience: str = _ANY_AUDIENCE) -> Counts:
        return self.counts.get(f"{audience}\n{owner(author)}") or {}


def _summed(counts: Counts, changes: Counts) -> Counts:
    """A copy that shares what has not changed, and lacks what has come to nothing."""
    total = counts.copy()
    for key, change in changes.items():
        if isinstance(change, dict):
            total[key] = _summed(counts.get(key, {}), change)
        else:
            total[key] = counts.get(key, 0) + change
        if not total[key]:
            del total[key]
    return total


def is_same_sender(one: str, other: str) -> bool:
    name = owner(one)
    return bool(name) and name == owner(other) and _are_kin(origin(one), origin(other))


def _are_kin(one: str, other: str) -> bool:
    """The same, or one under the other. Two hosts side by side may be two tenants of a service."""
    return f".{one}".endswith(f".{other}") or other.endswith(f".{one}")
