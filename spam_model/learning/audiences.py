"""Whose word counts for whose mail.

The administrator's counts for all mail and outranks the rest. A user's counts for that user's
mail, and for everyone's if the user is trusted. Where a quorum of users agree, their word counts
in the domain that they share, or if they share none for everyone. The word of a domain's
administrator counts in that domain alone, and never towards a quorum.

An audience is the mail that a word counts for: ADMINISTRATOR or EVERYONE for all of it, "+" and a
domain for that domain and its subdomains, or a user's name.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from spam_model.addressing.addresses import local_part, mailbox_name
from spam_model.addressing.domains import address_host, ascii_domain, site
from spam_model.errors import PostsiftError
from spam_model.store.rows import ADMINISTRATOR, CorrectionSummary

EVERYONE = "+"
"""No user's name starts with this, since a detail is cut off."""
DEFAULT_QUORUM = 2
MAX_NAME_CHARACTERS = 320
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)+", re.ASCII)


@dataclass(frozen=True)
class Domain:
    """A domain's administrator. It is no string, so that no user's name can be taken for one."""

    name: str


def user_name(user: str) -> str:
    """The name that a correction is stored under."""
    name = mailbox_name(user)
    if name[:1] in ("", "@") or not name.isprintable() or len(name) > MAX_NAME_CHARACTERS:
        raise PostsiftError(f"{user[:40]!r} is not a user: give a login or a mail address")
    return name


def teacher_name(who: str | Domain | None) -> str:
    """The same for anyone. None is the administrator, and a domain's has its audience's name."""
    if not isinstance(who, Domain):
        return ADMINISTRATOR if who is None else user_name(who)
    name = ascii_domain(who.name.strip())
    # The names under a public suffix, such as co.uk, are other people's domains.
    if not _DOMAIN.fullmatch(name) or site(f"any.{name}").domain != site(name).domain:
        raise PostsiftError(f"{who.name[:40]!r} is not a domain: give one such as example.org")
    return EVERYONE + name


def is_domain(name: str) -> bool:
    """Whether a teacher's name, or an audience, is a domain's."""
    return name.startswith(EVERYONE) and name != EVERYONE


def audiences_of_teacher(name: str) -> tuple[str, ...]:
    """Those that the mail of the teacher with this stored name belongs to."""
    return (*shared_audiences_around(name), name) if is_domain(name) else audiences_of(name)


@lru_cache(maxsize=4096)
def audiences_of(recipient: str | None) -> tuple[str, ...]:
    """Those that a recipient's mail belongs to, from the widest to the recipient's own address."""
    name = mailbox_name(recipient or "")[:MAX_NAME_CHARACTERS]
    login, domain = local_part(name), address_host(name)
    labels = domain.split(".") if domain else []
    domains = [EVERYONE + ".".join(labels[start:]) for start in reversed(range(len(labels)))]
    return tuple(dict.fromkeys((ADMINISTRATOR, EVERYONE, *domains, login, name)))


@lru_cache(maxsize=4096)
def own_names(recipient: str | None) -> tuple[str, ...]:
    """Those under which a correction is this recipient's own: the login, and the address."""
    return tuple(each for each in audiences_of(recipient) if not is_shared(each))


def shared_audiences_around(audience: str) -> list[str]:
    """Those of more than one user that hold this one, the widest first."""
    member = audience.replace(EVERYONE, "@", 1) if audience.startswith(EVERYONE) else audience
    shared = [each for each in audiences_of(member) if is_shared(each)]
    return shared[: shared.index(audience)] if audience in shared else shared


def is_shared(audience: str) -> bool:
    return audience == ADMINISTRATOR or audience.startswith(EVERYONE)


def agreed_audience(users: Collection[str], quorum: int) -> str | None:
    """Where the word of these users counts, or None if they are too few.

    A login with no domain is that name in any domain, so it is no second person beside it.
    """
    addresses = [user for user in users if "@" in user]
    logins = {user for user in users if "@" not in user}
    if len(logins) >= quorum:
        return EVERYONE
    if len(addresses) + len(logins.difference(map(local_part, addresses))) < quorum:
        return None
    domains = set(map(address_host, addresses))
    if len({site(domain).domain for domain in domains}) > 1:
        return EVERYONE
    columns = zip(*(domain.split(".")[::-1] for domain in domains), strict=False)
    shared = [labels[0] for labels in takewhile(lambda labels: len(set(labels)) == 1, columns)]
    return EVERYONE + ".".join(shared[::-1]) if shared else None


def find_audience(
    correction: CorrectionSummary, copies: Sequence[CorrectionSummary], quorum: int
) -> tuple[str, list[CorrectionSummary]]:
    """The audience that other users' `copies` give a correction, and the few that it rests on."""
    audience = agreed_audience({correction.user, *(copy.user for copy in copies)}, quorum)
    needed: list[CorrectionSummary] = []
    reached = agreed_audience({correction.user}, quorum)
    for copy in copies:
        if reached == audience:
            break
        if reached not in audiences_of(copy.user):
            needed.append(copy)
            reached = agreed_audience({correction.user, *(each.user for each in needed)}, quorum)
    return audience or correction.user, needed


class Precedence:
    """Which of the corrections on copies of one message decides, for each audience."""

    def __init__(self, copies: Sequence[CorrectionSummary], quorum: int) -> None:
        """`copies` are best first."""
        self._ranks = {correction.id: rank for rank, correction in enumerate(copies)}
        self._deciding: dict[str, CorrectionSummary] = {}
        self._of_domains: dict[str, CorrectionSummary] = {}
        groups: dict[tuple[bool, str | None], list[CorrectionSummary]] = {}
        for correction in copies:
            if is_domain(correction.user):
                self._of_domains.setdefault(correction.user, correction)
                continue
            self._offer(correction.user, correction)
            if correction.trusted:
                self._offer(EVERYONE, correction)
            if correction.user != ADMINISTRATOR:
                for domain in (None, address_host(correction.user)):
                    groups.setdefault((correction.spam, domain), []).append(correction)
        for group in groups.values():
            if audience := agreed_audience({correction.user for correction in group}, quorum):
                self._offer(audience, group[0])

    def for_recipient(self, audiences: Sequence[str]) -> CorrectionSummary | None:
        """The administrator's, the recipient's own, the nearest domain's or the nearest others'."""
        if ADMINISTRATOR in self._deciding:
            return self._deciding[ADMINISTRATOR]
        heard = [each for each in audiences if each in self._deciding]
        if own := [self._deciding[each] for each in heard if not is_shared(each)]:
            return min(own, key=lambda correction: self._ranks[correction.id])
        if domains := [each for each in audiences if each in self._of_domains]:
            return self._of_domains[domains[-1]]
        return self._deciding[heard[-1]] if heard else None

    def _offer(self, audience: str, correction: CorrectionSummary) -> None:
        rival = self._deciding.setdefault(audience, correction)
        if self._ranks[correction.id] < self._ranks[rival.id]:
            self._deciding[audience] = correction
