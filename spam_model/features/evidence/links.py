"""The evidence in where a message's links lead."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from spam_model.addressing.domains import ascii_domain, url_host
from spam_model.features import known_names as known
from spam_model.features.evidence import brands
from spam_model.features.evidence.hosts import Place, place
from spam_model.features.evidence.sender import Sender, Targets
from spam_model.reading.mail import Mail
from spam_model.reading.redirects import (
    hides_target,
    is_contrived,
    is_gateway,
    is_redirector,
    stated_domain,
)

MAX_LINKS = 40
"""How many of a message's links are looked at."""
LURE_CHARACTERS = 3000
LURE_TARGETS = 5
"""A lure has little to say and few places to send its reader; a newsletter has many."""
MIN_TRACKED_LINKS = 4
"""A host that takes most of a newsletter's links, and so many different ones, counts its clicks."""

_USER_IN_URL = re.compile(r"\w+://[^/?#@.]*\.[^/?#@]*@")
_LIST_FOOTER = re.compile(r"/listinfo/|/postorius/|//groups\.google\.com/d/")
_OPT_OUT = re.compile("unsub|opt-?out|preferences", re.I)
_MIN_KIN_LETTERS = 5


def without_plain_document_links(
    mail: Mail, hosts: list[str], sender: Sender
) -> tuple[Mail, list[str]]:
    """An invoice links to its payment service and a ticket to its issuer, whoever sends them on.

    So the links of documents and QR codes are evidence only if one of them is suspect in itself.
    """
    if not mail.document_links:
        return mail, hosts
    own = len(mail.links) - len(mail.document_links)
    pairs = zip(hosts[own:], mail.document_links, strict=False)
    places = filter(None, (_target(host) or _behind(host, link) for host, link in pairs))
    suspect = any(p.doubtful or p.cheap or p.random for p in places) or any(
        _USER_IN_URL.match(link) or (sender.recipient and link.endswith(sender.recipient))
        for link in mail.document_links[:MAX_LINKS]
    )
    return (mail, hosts) if suspect else (replace(mail, links=mail.links[:own]), hosts[:own])


def find_targets(mail: Mail, hosts: list[str]) -> Targets:
    """Without links into the reader's own network, and those that others add on the way."""
    targets: Targets = {}
    on_list = "list-id" in mail.headers
    for host, link in zip(hosts, mail.links, strict=False):
        target = _target(host) or _behind(host, link)
        if target and not (on_list and not target.doubtful and _LIST_FOOTER.search(link)):
            targets[target] = targets.get(target, 0) + 1
    return targets


@lru_cache(maxsize=4096)
def _target(host: str) -> Place | None:
    """Where the links to a host lead, if the host alone says so."""
    is_target = not (is_gateway(host) or is_redirector(host) or host in known.SIGNATURE_HOSTS)
    return place(host) if is_target and not place(host).local else None


def _behind(host: str, link: str) -> Place | None:
    """Where a link to a gateway or a redirector leads, as far as is known."""
    if is_gateway(host) and not is_contrived(link):
        stated = stated_domain(link)
        return place(ascii_domain(stated)) if stated else None
    if not is_redirector(host):
        return None
    # A redirect that is made to be hard to read serves as a shortener.
    return place(host)._replace(shared=True) if hides_target(link) else place(host)


def link_evidence(mail: Mail, sender: Sender, targets: Targets, found: set[str]) -> list[str]:
    """`found` is the evidence against the sender, which its links to itself do not repeat."""
    home = sender.home
    own = home.domain or None
    away = {t: count for t, count in targets.items() if own not in (t.domain, t.parent)}
    at_home = len(away) < len(targets)
    total = sum(targets.values())
    pieces = [*_kinds(mail, home, away, total, at_home)]
    if at_home:
        pieces.append("LINK_TO_FROM")
    honest = not home.doubtful and "NAME_BORROWS_BRAND" not in found
    mailing = honest and (sender.signed or sender.bulk or bool(sender.signers))
    tracked = mailing and 2 * sum(count for t, count in away.items() if t.service) > total
    links = mail.links[:MAX_LINKS]
    at_kin = not at_home and mailing and any(_is_kin(home, target) for target in away)
    if mail.headers and not (at_home or at_kin or tracked):
        pieces += _foreign(mail, sender, links)
    if "@" in "".join(links) and any(map(_USER_IN_URL.match, links)):
        pieces.append("LINK_HIDES_HOST")
    for named, link in dict.fromkeys(mail.named_links[:MAX_LINKS]):
        shown, target = place(ascii_domain(named)), place(host := url_host(link))
        if not shown.real or target.domain in (shown.domain, home.domain) or is_gateway(host):
            continue
        counts_clicks = target.service or (
            not target.doubtful
            and 2 * targets.get(target, 0) > total
            and len(set(links)) >= MIN_TRACKED_LINKS
        )
        if not (mailing and (counts_clicks or _is_kin(shown, target))):
            pieces.append("LINK_TEXT_MISLEADS")
            break
    return pieces


def _kinds(mail: Mail, home: Place, away: Targets, total: int, at_home: bool) -> Iterator[str]:
    shared = cheap = throwaway = random = 0
    for target, count in away.items():
        if target.shared:
            shared += count
        elif target.cheap:
            cheap += count
            throwaway += count * (target.ending in known.THROWAWAY_ENDINGS)
        if target.random:
            random += count
        if target.lookalike:
            yield "LINK_LOOKALIKE"
    if 2 * shared > total:
        yield "LINKS_SHARED"
        quotes = "in-reply-to" in mail.headers and "\n>" in mail.text
        is_short = len(mail.text) < LURE_CHARACTERS and len(away) <= LURE_TARGETS
        # People pass on short links, and QR code makers put them in invitations and invoices.
        passed_on = home.free_mail and all(target.domain in known.SHORTENERS for target in away)
        if is_short and not (at_home or quotes or passed_on):
            yield "LINKS_SHARED_LURE"
    if 2 * cheap > total:
        yield "LINKS_CHEAP_DOMAIN"
    if 2 * throwaway > total:
        yield "THROWAWAY_ENDING"
    if 2 * random > total:
        yield "LINK_RANDOM_DOMAIN"


def _is_kin(one: Place, other: Place) -> bool:
    """Whether two domains look like one owner's: example.de, example.com and examplemail.com."""
    if other.doubtful or other.cheap or one.free_mail:
        return False
    short, long = sorted((one.label, other.label), key=len)
    if len(short) >= _MIN_KIN_LETTERS and short in long and short not in brands.OWNERS:
        return True
    owned = brands.OWNERS.get
    return other.label in owned(one.label, ()) or one.label in owned(other.label, ())


def _foreign(mail: Mail, sender: Sender, links: list[str]) -> Iterator[str]:
    home, recipient = sender.home, sender.recipient
    if not (home.free_mail or sender.device):  # those have no site to link to
        yield "LINKS_FOREIGN"
        vouched = sender.report or sender.signed or any(_is_kin(home, s) for s in sender.signers)
        if brands.is_brand(home.label, home.ending) and not vouched:
            yield "FROM_BRAND_UNPROVEN"
    if len(links) >= 3 and len(set(links)) == 1:
        yield "LINKS_ONE_TARGET"
    if recipient:
        encoded = b64encode(recipient.encode(errors="replace")).decode().rstrip("=")
        endings = (recipient, recipient.replace("@", "%40"), encoded)
        if any(link.rstrip("=").endswith(endings) and not _OPT_OUT.search(link) for link in links):
            yield "LINK_NAMES_RECIPIENT"
