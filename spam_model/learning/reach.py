"""Which mail a correction is about, besides having the same words.

Anyone can copy a wanted message. So a wanted correction lifts only mail from the same sender that
leads nowhere new and fails no authentication.

Anyone may write "Please see the attached". So spam whose text is only such a cover note stands
for mail from the same address, or with the same links and files, and for no other.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from spam_model import known_names as known
from spam_model.domains import address_host, site, url_host
from spam_model.features import Features
from spam_model.identity import message_key
from spam_model.reading.mail import Mail
from spam_model.state.ledger import Entry

# A text of fewer words is a cover note: alone, beside pictures, or beside an attached file.
COVER_WORDS, PICTURE_COVER_WORDS, FILE_COVER_WORDS = 14, 30, 150
MAX_CARRIED_MARKS = 20
MAX_MARK_CHARACTERS = 300
UNKNOWN_REST = "(cut)"
"""The mark of a wanted message that was described from a stored copy that lacks its end."""

# Ways to lead a reader elsewhere that are no links, and limits that may have hidden a link.
_LEADING_EVIDENCE = {
    "REPLY_TO_FREE_MAIL": "(reply)",
    "REPLY_TO_FOREIGN": "(reply)",
    "ATTACHMENT_RISKY": "(program)",
}
# Mail programs also make a link of a host and a path with no scheme.
_BARE_LINK = re.compile(r"(?<![\w./@:=-])(?:[a-z0-9-]{1,63}\.){1,9}[a-z]{2,24}/\S*", re.I)
_FIRST_SEGMENT = re.compile(r"(?:\w+://)?[^/\\?#]*[/\\]?([^/\\?#]*)")


def fails_authentication(facts: Collection[str]) -> bool:
    """Forwarding breaks SPF and lists break DKIM, so either may fail if the other passes."""
    if "dmarc_fail" in facts:
        return True
    failed = "spf_fail" in facts or "dkim_fail" in facts
    return failed and not any(f"{method}_pass" in facts for method in ("dkim", "spf", "dmarc"))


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
        """Where the message leads, other than to its sender's own site."""
        mail = self.mail
        found = {_LEADING_EVIDENCE.get(name, "") for name in self.features.evidence}
        found.update(f"({limit})" for limit in mail.limits)
        for form in filter(None, (mail, mail.other_form)):
            found.update(map(_destination, {*form.links, *form.forms, *_bare_links(form.text)}))
        return frozenset(found - {"", _owner(mail.sender)})

    @cached_property
    def carried(self) -> frozenset[str]:
        """Its links, pictures and files."""
        pictures = [source for source in self.mail.images if "://" in source]
        return frozenset(map(_mark, (*self.mail.links, *pictures, *self.mail.files)))

    @property
    def is_cover_note(self) -> bool:
        mail, tokens = self.mail, self.features.tokens
        words = tokens.starts.searchsorted(tokens.footer()) - self.features.subject_words
        shown_inline = sum(source.startswith("cid:") for source in mail.images)
        if len(mail.attachments) > shown_inline:
            return bool(words < FILE_COVER_WORDS)
        return bool(words < (PICTURE_COVER_WORDS if mail.images else COVER_WORDS))

    def describe(self, spam: bool) -> tuple[bool, str]:
        """`cover` and `marks` for a correction of this message."""
        if not spam:
            return False, "\n".join(sorted(self.destinations))
        cover = self.is_cover_note
        return cover, "\n".join(sorted(self.carried)[:MAX_CARRIED_MARKS]) if cover else ""

    def within_reach_of(self, entry: Entry) -> bool:
        """Whether a correction of a near copy is about this message too."""
        if entry.spam:
            return (
                not entry.cover
                or bool(entry.sender and entry.sender == self.mail.sender)
                or bool(entry.marks and self.carried.issuperset(entry.marks.split("\n")))
                or entry.key == self.key
            )
        if not (is_same_sender(entry.sender, self.mail.sender) or entry.key == self.key):
            return False
        marks = entry.marks.split("\n")
        return self.destinations.issubset(marks) or (
            UNKNOWN_REST in marks and entry.key == self.key
        )


class WantedSenders:
    """The senders of the wanted corrections, and where their mail led, for each audience."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._owners: dict[str, dict[str, dict[str, set[str]]]] = {}
        for entry in entries:
            if not entry.spam and (owner := _owner(entry.sender)):
                by_audience = self._owners.setdefault(owner, {}).setdefault(
                    _origin(entry.sender), {}
                )
                by_audience.setdefault(entry.audience, set()).update(entry.marks.split("\n"))

    def vouch(self, traits: Traits, audience: str) -> bool:
        """Whether this audience's weights may lower the message's score."""
        origin = _origin(traits.mail.sender)
        known_places = [
            by_audience[audience]
            for other, by_audience in self._owners.get(_owner(traits.mail.sender), {}).items()
            if audience in by_audience and _are_kin(origin, other)
        ]
        return bool(known_places) and not traits.destinations.difference(*known_places)


def is_same_sender(one: str, other: str) -> bool:
    owner = _owner(one)
    return bool(owner) and owner == _owner(other) and _are_kin(_origin(one), _origin(other))


def _origin(address: str) -> str:
    """The host, or the whole address where strangers share that host."""
    host = address_host(address)
    name = site(host).domain.partition(".")[0]
    return address if name in known.FREE_MAIL or name in known.ACCESS_PROVIDERS else host


def _owner(address: str) -> str:
    """The registered domain, or the whole address where strangers share that domain."""
    origin = _origin(address)
    return origin if "@" in origin else site(origin).domain


def _are_kin(one: str, other: str) -> bool:
    """The same, or one under the other. Two hosts side by side may be two tenants of a service."""
    return f".{one}".endswith(f".{other}") or other.endswith(f".{one}")


def _destination(link: str) -> str:
    """The registered domain, or as much more as tells apart the users of a shared service."""
    host = url_host(link)
    place = site(host)
    # A suffix that is itself the host, as with some cloud storage, has its users in the path.
    is_suffix = place.shared and site(f"www.{host}").domain != place.domain and place.real
    if host in known.SHORTENERS or host in known.OPEN_HOSTS or is_suffix:
        path = _FIRST_SEGMENT.match(link)
        return _mark(f"{host}/{path[1] if path else ''}")
    by_host = place.domain in known.PLATFORMS or place.domain in known.OPEN_HOSTS
    return _mark(host if by_host else place.domain)


def _bare_links(text: str) -> Iterator[str]:
    if "/" in text:
        yield from (link for link in _BARE_LINK.findall(text) if site(url_host(link)).real)


def _mark(text: str) -> str:
    return " ".join(text[:MAX_MARK_CHARACTERS].split())
