"""Strangers who pose as the site: by a look-alike of its domain, or by the name of its director."""

from collections.abc import Collection

from milter.checks.local_domains import LocalDomains
from milter.config.people import Person
from milter.pipeline.envelope import Envelope
from spam_model.addressing.domains import address_host
from spam_model.features import known_names as known
from spam_model.features.evidence import brands
from spam_model.features.evidence.hosts import place
from spam_model.findings import Fact, Finding, Findings, fails_authentication
from spam_model.reading.mail import Mail

MAX_NAME_CHARACTERS = 200
_VIA = known.names("via uber durch через")
_NOTIFIERS = known.PLATFORMS | known.names("github.com gitlab.com slack.com trello.com zoom.us")
"""They send a user's comments and invitations under that user's bare name."""


class Impersonation:
    def __init__(self, local_domains: LocalDomains, people: Collection[Person]) -> None:
        self._local_domains = local_domains
        self._own_addresses = {(person.name, person.address) for person in people}
        self._by_word: dict[str, dict[str, frozenset[str]]] = {}
        """Each name and its words: under its longest word, and under its words run together."""
        for name, _ in people:
            words = _words(name)
            for key in (max(words, key=len, default=""), "".join(words), "".join(words[::-1])):
                self._by_word.setdefault(key, {})[name] = frozenset(words)

    def match(self, mail: Mail, _envelope: Envelope, findings: Findings) -> Findings:
        host = address_host(mail.author)
        if host in self._local_domains or any(f.fact is Fact.OUTSIDE_SENDER for f in findings):
            return ()
        found = []
        if domain := self._local_domains.imitated_by(host):
            found.append(Finding(Fact.LOCAL_LOOKALIKE, domain))
        if self._by_word and (name := self._protected_name(mail.author_name)):
            is_theirs = (name, mail.author) in self._own_addresses
            has_reason = is_theirs or (not found and _is_sharing_service(mail.author_name, host))
            if not has_reason or fails_authentication(findings):
                found.append(Finding(Fact.PROTECTED_NAME, name))
        return tuple(found)

    def _protected_name(self, shown: str) -> str:
        """In any order, and beside titles or initials. A name of one word must stand alone."""
        words = _words(shown)
        for key in (whole := "".join(words), *words):
            for name, own in self._by_word.get(key, {}).items():
                is_whole = len(key) == sum(map(len, own)) and (key == whole or len(own) > 1)
                if key and (is_whole or (len(own) > 1 and own.issubset(words))):
                    return name
        return ""


def _words(name: str) -> list[str]:
    """The same however they are spelt with look-alike letters and digits."""
    plain = brands.plain_letters(name[:MAX_NAME_CHARACTERS].casefold())
    return brands.name_words(brands.skeleton(plain))


def _is_sharing_service(name: str, host: str) -> bool:
    """Anyone can write "via", so it is no reason at a free mail service or a throw-away domain."""
    home = place(host)
    if home.free_mail or home.doubtful:
        return False
    is_known = home.service or home.domain in _NOTIFIERS or brands.is_brand(home.label, home.ending)
    return is_known or not _VIA.isdisjoint(brands.name_words(name[:MAX_NAME_CHARACTERS])[1:])
