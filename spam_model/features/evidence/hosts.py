"""What kind of place a host is, be it a sender's or a link's."""

import re
from functools import lru_cache
from typing import NamedTuple

from spam_model.addressing.domains import is_local, registry_domain, site, unicode_domain
from spam_model.features import known_names as known
from spam_model.features.evidence.brands import imitates

# Pairs of letters that hardly a language writes within a word.
_ODD_PAIR = re.compile(
    "q(?=[^uai])|j(?=[bcfghpqvwxz])|x(?=[bdfgjknqrvwz])|v(?=[bcfghjkmpqwxz])|z(?=[cfgjpqrsx])"
    "|f(?=[bcdhjkmpqvwxz])|k(?=[bcdfgpqx])|w(?=[cfgjkmpqvx])|[gp](?=[jkqvxz])|b(?=[kqx])"
    "|c(?=[jvx])|h(?=[jqxz])|m(?=[qvxz])|[dt](?=[qx])|s(?=x)"
)
_LETTERS = re.compile("[a-z]{6,}")
_MIXED_DIGITS = re.compile(r"[a-z]\d+[a-z]+\d+[a-z]+\d")
# Companies that sell names under their domain, as a registry does: uk.com, co.nl, gov.scot.
_SOLD_ENDING = re.compile(r"(?:com?|net|org|gov|edu|ac|biz|priv)\.\w+|\w\w\.(?:com|net|org)")
_COMMERCIAL_ENDING = re.compile(r"com|net|(?:com?\.)?\w\w")
_OFFICIAL_ENDING = re.compile(r"(?:gov|edu|mil|gouv|gob|go|ac)(?:\.\w+)?")


class Place(NamedTuple):
    domain: str
    """The registered domain. At a hosting service, the name of one of its users."""
    label: str
    """The first label of that, in Unicode."""
    ending: str
    """The rest of it."""
    parent: str
    """The domain of the owner who hands out such names, if that owner's mail may link to them."""
    real: bool
    local: bool
    """It can be reached from one network only."""
    shared: bool
    """A shortener, a public IP address, or a name at a hosting service."""
    free_mail: bool
    service: bool
    """One of `known.MAILING_SERVICES`."""
    cheap: bool
    random: bool
    lookalike: bool

    @property
    def doubtful(self) -> bool:
        return self.shared or self.lookalike or self.ending in known.THROWAWAY_ENDINGS


@lru_cache(maxsize=1024)
def looks_random(name: str) -> bool:
    """Initials and joined words have an odd pair or two; random letters have them throughout."""
    for word in _LETTERS.findall(name):
        odd = len(_ODD_PAIR.findall(word))
        if 4 * odd >= len(word) and (odd > 2 or 5 * sum(map(word.count, "aeiouy")) <= len(word)):
            return True
    return bool(_MIXED_DIGITS.search(name))


@lru_cache(maxsize=4096)
def place(host: str) -> Place:
    """`host` is as `ascii_domain` spells it."""
    domain, real, shared = site(host)
    registered = registry_domain(host) if shared and real else domain
    local = is_local(host)
    parent = ""
    if local or host in known.VETTED_HOSTS or registered in known.VETTED_HOSTS:
        shared = False
    elif domain in known.SHORTENERS or not known.OPEN_HOSTS.isdisjoint((host, domain, registered)):
        shared = True
    elif shared and real and registered not in known.FREE_HOSTING:
        # The suffix list's private section also has registries, and owners who use their domain.
        first, _, ending = domain.partition(".")
        if domain == registered or (first in known.SERVICE_LABELS and ending == registered):
            domain, shared = registered, False
        elif _SOLD_ENDING.fullmatch(ending):
            shared = False
        else:
            parent = registered
    service = registered in known.MAILING_SERVICES
    label, _, ending = unicode_domain(domain).partition(".")
    cheap = ending in known.CHEAP_ENDINGS and not shared
    named = real and not service and not _OFFICIAL_ENDING.fullmatch(ending)
    free_mail = host.removeprefix("vip.") in known.FREE_MAIL_DOMAINS or (
        host == domain
        and label in known.FREE_MAIL_CHAINS
        and bool(_COMMERCIAL_ENDING.fullmatch(ending))
    )
    subdomains = host.removesuffix(domain)[-80:]
    return Place(
        domain,
        label,
        ending,
        parent,
        real,
        local,
        shared and not service,
        free_mail,
        service,
        cheap,
        random=named and not shared and looks_random(label[:63]),
        lookalike=named and imitates(label[:63], subdomains, ending in known.THROWAWAY_ENDINGS),
    )


def is_open_to_all(entry: str) -> bool:
    """Whether anyone can get an address that a list's entry matches, such as *.xyz or gmail.com."""
    if "@" in entry:
        return False
    domain = entry.removeprefix("*.").removeprefix("=")
    is_ending = site(f"anyone.{domain}").domain != site(domain).domain
    is_open = is_ending or domain in known.OPEN_HOSTS
    return place(domain).free_mail or (is_open and not entry.startswith("="))
