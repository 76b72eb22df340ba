"""List entries by whose mail they are for, and which of two that match decides."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from milter.checks.lists.senders import MAX_NETWORK_EXACTNESS, Senders, Spellings, exactness
from milter.config.networks import IpAddress
from spam_model.findings import Fact, Finding
from spam_model.store.lists import ListEntry

FACTS = {
    (False, True): Fact.ALLOW_LIST,
    (False, False): Fact.BLOCK_LIST,
    (True, True): Fact.OWN_ALLOW_LIST,
    (True, False): Fact.OWN_BLOCK_LIST,
}
"""By `is_own` and `is_allowed`."""
_ALLOWING = (Fact.ALLOW_LIST, Fact.OWN_ALLOW_LIST)
_OWN = (Fact.OWN_ALLOW_LIST, Fact.OWN_BLOCK_LIST)
_USER_NARROWNESS = 1000

Rank = tuple[bool, int, int, bool]


def rank(fact: Fact, level: int, scope: str) -> Rank:
    """The administrator's entry wins, then the more exact, the narrower scope, and allow."""
    is_user = bool(scope) and not scope.startswith("@")
    narrowness = _USER_NARROWNESS + ("@" in scope) if is_user else len(scope)
    return fact not in _OWN, level, narrowness, fact in _ALLOWING


class Match(NamedTuple):
    rank: Rank
    finding: Finding

    @classmethod
    def of(cls, finding: Finding) -> Self:
        name, _, scope = finding.detail.partition(" for ")
        return cls(rank(finding.fact, exactness(name), scope), finding)


class Claims(NamedTuple):
    """Who a message may be from."""

    verified: Sequence[str]
    """Anyone can write any address, so only these are looked up in the allow lists."""
    named: Sequence[str]
    client: IpAddress | None


class ListTable:
    """One thread may change it while another looks things up."""

    def __init__(self, entries: Iterable[ListEntry] = ()) -> None:
        self._spellings = Spellings()
        self._by_scope: dict[str, dict[Fact, Senders]] = {}
        self.has_blocks = False
        self.update(entries)

    def __bool__(self) -> bool:
        return bool(self._by_scope)

    def update(self, entries: Iterable[ListEntry], *, replace: bool = False) -> None:
        """With `replace`, an entry ends the opposite one for the same sender and scope."""
        now = time.time()
        for name, scope, is_own, is_allowed, expires, *_ in entries:
            lists, fact = self._by_scope.get(scope, {}), FACTS[is_own, is_allowed]
            if expires > now:
                if fact not in lists:
                    lists = self._by_scope[scope] = lists | {fact: Senders()}
                self._spellings.add(name)
                lists[fact].put(name, expires)
                self.has_blocks |= fact is Fact.BLOCK_LIST
            elif fact in lists:
                lists[fact].drop(name)
            if replace and (opposite := lists.get(FACTS[is_own, not is_allowed])):
                opposite.drop(name)

    def matches(self, claims: Claims, scopes: Iterable[str]) -> Iterator[tuple[str, Match]]:
        """Each with its scope."""
        if not (known := [scope for scope in scopes if scope in self._by_scope]):
            return
        verified, named = self._spellings.of(claims.verified), self._spellings.of(claims.named)
        for scope in known:
            for fact, senders in self._by_scope[scope].items():
                for name in senders.among(verified if fact in _ALLOWING else named, claims.client):
                    yield scope, Match.of(Finding(fact, f"{name} for {scope}" if scope else name))

    def author_ranks(self, scopes: Iterable[str]) -> Iterator[Rank]:
        """In each scope, the highest that an address or domain of the allow list has."""
        for scope in scopes:
            senders = self._by_scope.get(scope, {}).get(Fact.ALLOW_LIST)
            for top in senders.exactnesses[:1] if senders else ():
                if top > MAX_NETWORK_EXACTNESS:
                    yield rank(Fact.ALLOW_LIST, top, scope)
