"""Strangers who pose as the site: by a look-alike of its domain, or by the name of its director."""

import re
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
_SEPARATOR = re.compile(r"[()\[\]<>|/:;@]|\s[-–—]\s|\s(?:via|from|at)\s", re.I)
_TITLES = """
    mr mrs ms dr prof herr frau phd jr sr ceo cfo coo cto chief executive financial officer managing
    director president chair chairman founder owner manager private personal mobile office
"""
_NOTIFIERS = known.PLATFORMS | known.names("""
    github.com gitlab.com slack.com trello.com zoom.us sharepointonline.com asana.com figma.com
    monday.com
""")
"""They send a user's comments and invitations under that user's bare name."""


class Impersonation:
    def __init__(self, local_domains: LocalDomains, people: Collection[Person]) -> None:
        self._local_domains = local_domains
        self._own_addresses = {(person.name, person.address) for person in people}
        self._spare_words = {*_words(_TITLES), *_words(" ".join(local_domains.labels))}
        self._names = {form: name for name, _ in people for form in _forms(_words(name))}

    def match(self, mail: Mail, _envelope: Envelope, findings: Findings) -> Findings:
        host = address_host(mail.author)
        if host in self._local_domains or any(f.fact is Fact.OUTSIDE_SENDER for f in findings):
            return ()
        found = []
        if domain := self._local_domains.imitated_by(host):
            found.append(Finding(Fact.LOCAL_LOOKALIKE, domain))
        if self._names and (name := self._protected_name(mail.author_name)):
            is_theirs = (name, mail.author) in self._own_addresses
            has_reason = is_theirs or (not found and _is_sharing_service(mail.author_name, host))
            if not has_reason or fails_authentication(findings):
                found.append(Finding(Fact.PROTECTED_NAME, name))
        return tuple(found)

    def _protected_name(self, shown: str) -> str:
        """Beside titles, initials or the firm's name, but not within a longer name."""
        shown = shown[:MAX_NAME_CHARACTERS]
        parts = _SEPARATOR.split(shown)
        for piece in (shown, *parts, *",".join(parts).split(",")):
            words = _words(piece)
            bare = [word for word in words if len(word) > 1 and word not in self._spare_words]
            for form in (*_forms(words), *_forms(bare)):
                if form in self._names:
                    return self._names[form]
        return ""


def _forms(words: list[str]) -> list[str]:
    """The same with or without spaces, and in any order."""
    return ["".join(words), "".join(sorted(words))] if words else []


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
