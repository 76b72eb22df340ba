"""DNS lists (RFC 5782), for the client and for the domains of the sender and the links.

A list is asked about mail only while its test points are right: one name that it must list, and
one that it must not. The daemon's processes share what the last probe found.
"""

import logging
import mmap
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum

from milter.checks.dns import Ask, Unanswered
from milter.checks.list_codes import Meaning, codes_of
from milter.checks.local_domains import LocalDomains
from milter.config.dns import Zone
from milter.config.networks import IpAddress
from milter.pipeline.envelope import Envelope
from spam_model.addressing.domains import address_host, is_local, registered_domain, url_host
from spam_model.features.evidence import MAX_LINKS
from spam_model.findings import Fact, Finding
from spam_model.reading.mail import Mail

MAX_LINK_DOMAINS = 10
LISTED_CLIENT, CLEAN_CLIENT, CLEAN_DOMAIN = "2.0.0.127", "1.0.0.127", "invalid"

log = logging.getLogger(__name__)


class State(IntEnum):
    UNPROBED = 0
    LISTS_CLIENTS = 1
    LISTS_DOMAINS = 2
    SILENT = 3
    EMPTY = 4
    REFUSING = 5


FAULTS = {
    State.SILENT: "it does not answer",
    State.EMPTY: "it does not list its test point: it is closed, misspelt, or hidden from us",
    State.REFUSING: "it answers for every name: it refuses this resolver or key, or has lapsed",
}


class DnsList:
    def __init__(self, zone: Zone) -> None:
        self.name = zone.name
        self._domain = zone.domain
        self._codes = codes_of(zone)
        self._state = mmap.mmap(-1, 1)

    @property
    def state(self) -> State:
        return State(self._state[0])

    def probe(self, ask: Ask) -> State:
        """SILENT also while it waits for the answers."""
        about_domains = self._codes.lists_domains
        kinds = [
            (State.LISTS_CLIENTS, (LISTED_CLIENT,), CLEAN_CLIENT),
            (State.LISTS_DOMAINS, self._codes.test_domains, CLEAN_DOMAIN),
        ]
        chosen = kinds if about_domains is None else [kinds[about_domains]]
        states = [self._test(ask, *kind) for kind in chosen]
        return min(states, key=lambda state: (state > State.SILENT, state is State.EMPTY, state))

    def adopt(self, state: State) -> None:
        before, self._state[0] = self.state, state
        if state in FAULTS and state is not before:
            log.warning("the DNS list %s is suspended, since %s", self.name, FAULTS[state])
        elif before in FAULTS and state not in FAULTS:
            log.info("the DNS list %s is in use again", self.name)

    def findings(
        self, ask: Ask, client: IpAddress | None, domains: Sequence[tuple[str, Fact]]
    ) -> list[Finding]:
        state = self.state or self.probe(ask)
        if state is State.LISTS_CLIENTS and client:
            asked = [(client.reverse_pointer.rsplit(".", 2)[0], str(client), Fact.CLIENT_LISTED)]
        elif state is State.LISTS_DOMAINS:
            asked = [(domain, domain, fact) for domain, fact in domains]
        else:
            return []
        found = []
        for name, subject, fact in asked:
            with suppress(Unanswered):
                meanings, detail = self._meanings(ask, name), f"{self.name} lists {subject}"
                if Meaning.LISTED in meanings:
                    found.append(Finding(fact, detail))
                elif Meaning.WEAKLY_LISTED in meanings:
                    found.append(Finding(Fact.WEAK_LISTING, detail))
                elif Meaning.TRUSTED in meanings:
                    found.append(Finding(Fact.CLIENT_TRUSTED, detail))
        return found

    def _meanings(self, ask: Ask, name: str) -> set[Meaning | None]:
        """None for an answer that is no listing."""
        return set(map(self._codes.meanings.get, ask("A", f"{name}.{self._domain}").records))

    def _test(self, ask: Ask, working: State, listed: Sequence[str], clean: str) -> State:
        answers = {}
        for name in (clean, *listed):
            with suppress(Unanswered):
                answers[name] = self._meanings(ask, name)
        if clean not in answers:
            return State.SILENT
        if answers.pop(clean):
            return State.REFUSING
        if any(meanings - {None} for meanings in answers.values()):
            return working
        if len(answers) < len(listed):
            return State.SILENT
        return State.REFUSING if any(answers.values()) else State.EMPTY


def domains_to_ask(
    mail: Mail, envelope: Envelope, local_domains: LocalDomains
) -> list[tuple[str, Fact]]:
    """Registered domains alone, so that a list learns no more than it needs, and never our own."""

    def registered(hosts: Iterable[str]) -> Counter[str]:
        names: Counter[str] = Counter()
        for host, count in Counter(hosts).items():
            if not (host in local_domains or is_local(host)) and (name := registered_domain(host)):
                names[name] += count
        return names

    addresses = (mail.author, envelope.sender, mail.address_in("reply-to"))
    senders = dict.fromkeys(registered(map(address_host, addresses)), Fact.SENDER_LISTED)
    links = registered(map(url_host, mail.links[:MAX_LINKS]))
    ranked = [name for name, _ in links.most_common() if name not in senders]
    # From both ends, so that padding before or after the one link that matters does not hide it.
    del ranked[MAX_LINK_DOMAINS // 2 : -MAX_LINK_DOMAINS // 2]
    return [*senders.items(), *((name, Fact.LINK_LISTED) for name in ranked)]
