"""Named evidence that holds for everyone's mail, and the weight that each piece starts from.

A prior is in logits. It is a judgement of how much likelier the fact is in spam than in wanted
mail, not a fit to a corpus; training on a site's own mail moves it. What a spammer can forge
lowers a score only a little. The order of EVIDENCE is part of the model format: add at the end.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spam_model.addressing.domains import Site, address_host, site, unicode_domain, url_host
from spam_model.features import known_names as known
from spam_model.reading.mail import Mail


class Evidence(NamedTuple):
    prior: float
    meaning: str


EVIDENCE = {
    "DKIM_NAMES_FROM": Evidence(-0.6, "a DKIM signature (not verified) names the From domain"),
    "LINK_TO_FROM": Evidence(-0.6, "a link goes to the From domain"),
    "ONE_CLICK_UNSUBSCRIBE": Evidence(-0.6, "offers one-click unsubscription"),
    "IN_THREAD": Evidence(-0.6, "answers another message"),
    "DELIVERY_REPORT": Evidence(-0.6, "looks like a delivery report"),
    "NAME_FITS_DOMAIN": Evidence(-0.4, "the sender's name is part of the From domain"),
    "LINKS_FOREIGN": Evidence(0.4, "has links, and none goes to the From domain"),
    "LINKS_SHARED": Evidence(1.2, "most links go to shorteners, IP addresses or shared hosting"),
    "LINKS_SHARED_LURE": Evidence(1.8, "a short message leads only to such places"),
    "LINKS_CHEAP_DOMAIN": Evidence(1.5, "most links go to domains of a much abused ending"),
    "LINKS_ONE_TARGET": Evidence(0.8, "three or more links, all to one foreign address"),
    "LINK_TEXT_MISLEADS": Evidence(0.6, "a link's text names another site than its target"),
    "LINK_HIDES_HOST": Evidence(1.0, "a link hides its host behind a user name"),
    "LINK_NAMES_RECIPIENT": Evidence(0.8, "a link to a foreign site ends in the To address"),
    "FROM_NO_DOMAIN": Evidence(2.0, "From has no real domain"),
    "FROM_SHARED": Evidence(2.0, "From is at a hosting service"),
    "FROM_CHEAP_DOMAIN": Evidence(1.5, "the From domain has a much abused ending"),
    "FROM_RANDOM": Evidence(1.2, "the From address looks like random letters"),
    "FROM_FREE_MAIL": Evidence(0.3, "From is at a free mail service"),
    "FROM_MALFORMED": Evidence(1.0, "From holds a stray comma or several addresses"),
    "FROM_BRAND_UNPROVEN": Evidence(1.8, "From is a brand's, but neither signature nor link is"),
    "NAME_BORROWS_BRAND": Evidence(2.2, "the sender's name is a brand that its domain is not"),
    "NAME_OTHER_DOMAIN": Evidence(1.0, "the sender's name spells out another domain"),
    "NAME_DECORATED": Evidence(1.0, "the sender's name holds emoji or other decoration"),
    "TO_NO_ADDRESS": Evidence(1.0, "To names no address"),
    "REPLY_TO_FREE_MAIL": Evidence(2.2, "Reply-To is a free mail address other than From"),
    "REPLY_TO_FOREIGN": Evidence(0.5, "Reply-To is at another domain than From"),
    "SUBJECT_NAMES_RECIPIENT": Evidence(1.2, "the subject holds the To address"),
    "TEXT_GREETS_ADDRESS": Evidence(0.7, "the text opens with the To address"),
    "SUBJECT_FALSE_REPLY": Evidence(0.6, "the subject says Re:, but it answers nothing"),
    "HIGH_PRIORITY": Evidence(0.6, "marked as high priority"),
    "IMAGES_NO_TEXT": Evidence(2.0, "linked images with next to no text"),
    "IMAGES_BORROWED": Evidence(1.5, "most images come from a public picture host"),
    "ATTACHMENT_RISKY": Evidence(1.8, "an attachment is a program, a web page or a rare archive"),
    "ATTACHMENT_NO_TEXT": Evidence(0.6, "an attachment with next to no text"),
    "HIDDEN_TEXT": Evidence(0.5, "holds text that the reader cannot see"),
    "SPACED_LETTERS": Evidence(0.5, "words are written with spaces between their letters"),
    "DISGUISED_WORDS": Evidence(2.0, "words are disguised with odd or invisible letters"),
    "DKIM_PASS": Evidence(-0.8, "a trusted verifier found DKIM valid for the From domain"),
    "SPF_PASS": Evidence(-0.3, "a trusted verifier found SPF valid for the From domain"),
    "DMARC_PASS": Evidence(-0.3, "a trusted verifier found that DMARC passes"),
    "SPF_FAIL": Evidence(1.0, "a trusted verifier found that SPF fails"),
    "DMARC_FAIL": Evidence(2.0, "a trusted verifier found that DMARC fails"),
    "LIMIT_SIZE": Evidence(0.0, "has more bytes or text than are read"),
    "LIMIT_STRUCTURE": Evidence(2.0, "has more parts, nesting or header bytes than are read"),
    "LIMIT_MARKUP": Evidence(1.5, "has more HTML or styles than are followed"),
    "LIMIT_PADDING": Evidence(5.0, "spent the reading limits on what shows nothing"),
    "LIMIT_COST": Evidence(4.0, "took too much time or memory to read in full"),
    "LIMIT_BLANK": Evidence(5.0, "spent the reading limits, and showed no text at all"),
}

MAX_LINKS = 40
"""How many of a message's links, and of its images, are looked at."""
NO_TEXT_CHARACTERS = 120
LURE_CHARACTERS = 3000
LURE_TARGETS = 5
"""A lure has little to say and few places to send its reader; a newsletter has many."""

_SIGNING_DOMAIN = re.compile(r"(?:^|;)\s*d\s*=\s*([^;\s]+)")
_SPELT_DOMAIN = re.compile(r"@([\w.-]+\.\w+)|([\w-]+\.(?:com|net|org))\b")
_USER_IN_URL = re.compile(r"\w+://[^/?#@.]*\.[^/?#@]*@")
_QUOTED = re.compile(r'"[^"]*"|\([^()]*\)')
_RANDOM = re.compile(r"[bcdfgjklmnpqrtvwxz]{6}|(?:[a-z]+\d+){3}")
_DECORATION = re.compile("[_!*\u2600-\u27bf\U0001f300-\U0001faff]")
_WORD = re.compile(r"[^\W_]+")
_TRICKS = {"hidden_text": "HIDDEN_TEXT", "spaced_letters": "SPACED_LETTERS"}
_ROBOTS = ("mailer-daemon", "postmaster", "mail delivery")


def find_evidence(mail: Mail, link_hosts: list[str]) -> set[str]:
    """Names from EVIDENCE. A bare text has no headers, and so none is held against it."""
    home = site(address_host(mail.author))
    recipient = mail.address_in("to")
    found = set(_content(mail))
    if mail.headers:
        found.update(_sender(mail, home), _name(mail, home), _addressing(mail, home, recipient))
    if link_hosts:
        found.update(_links(mail, link_hosts, home, recipient))
    vouched = not found.isdisjoint(("DKIM_NAMES_FROM", "DELIVERY_REPORT", "FROM_FREE_MAIL"))
    if "LINKS_FOREIGN" in found and _brand(home) in known.BRANDS and not vouched:
        found.add("FROM_BRAND_UNPROVEN")
    return found


def _brand(place: Site) -> str:
    return place.domain.partition(".")[0]


def _is_shared(host: str) -> bool:
    place = site(host)
    return (
        place.shared
        or place.domain in known.SHORTENERS
        or place.domain in known.OPEN_HOSTS
        or host in known.OPEN_HOSTS
    )


def _is_cheap(place: Site) -> bool:
    return place.domain.partition(".")[2] in known.CHEAP_ENDINGS


def _sender(mail: Mail, home: Site) -> Iterator[str]:
    header = mail.header_start("from")
    if any(map(header.__contains__, _ROBOTS)) or "/report" in mail.header_start("content-type"):
        yield "DELIVERY_REPORT"
    elif not home.real:
        yield "FROM_NO_DOMAIN"
    if _brand(home) in known.FREE_MAIL:
        yield "FROM_FREE_MAIL"
    elif _is_shared(home.domain):
        yield "FROM_SHARED"
    else:
        for signature in mail.headers.get("dkim-signature", ())[:4]:
            signer = _SIGNING_DOMAIN.search(signature[:2000])
            if signer and site(signer[1][:253]).domain == home.domain:
                yield "DKIM_NAMES_FROM"
    if _is_cheap(home):
        yield "FROM_CHEAP_DOMAIN"
    # Mailing services put long random ids before the "@", so only a short name there counts.
    user, at, host = mail.author.rpartition("@")
    address = user + at + unicode_domain(host)  # Punycode would look random
    if _RANDOM.search(address if len(address) <= 40 else unicode_domain(home.domain)):
        yield "FROM_RANDOM"
    if "," in header and "," in _QUOTED.sub("", header):
        yield "FROM_MALFORMED"


def _name(mail: Mail, home: Site) -> Iterator[str]:
    name = mail.author_name[:100].lower()
    words = _WORD.findall(name)
    if "via" in words and "list-id" in mail.headers:  # a list has put its own address in From
        return
    owner = unicode_domain(_brand(home))
    brands = known.BRANDS.intersection(words)
    if brands and not any(brand[:5] in owner for brand in brands):
        yield "NAME_BORROWS_BRAND"
    elif len(owner) > 2 and owner in "".join(words) and owner not in known.FREE_MAIL:
        yield "NAME_FITS_DOMAIN"
    spelt = _SPELT_DOMAIN.search(name) if "." in name else None
    if spelt and _brand(site(spelt[1] or spelt[2])) not in mail.author:
        yield "NAME_OTHER_DOMAIN"
    if "@" not in name and _DECORATION.search(name):
        yield "NAME_DECORATED"


def _addressing(mail: Mail, home: Site, recipient: str) -> Iterator[str]:
    headers = mail.headers
    if "to" in headers and not recipient:
        yield "TO_NO_ADDRESS"
    reply_to = mail.address_in("reply-to")
    if reply_to and reply_to != mail.author and "list-post" not in headers:
        place = site(address_host(reply_to))
        if _brand(place) in known.FREE_MAIL:
            yield "REPLY_TO_FREE_MAIL"
        elif place.domain != home.domain:
            yield "REPLY_TO_FOREIGN"
    subject = mail.subject.lower()
    if recipient and recipient in subject:
        yield "SUBJECT_NAMES_RECIPIENT"
    if recipient and recipient in mail.text[:NO_TEXT_CHARACTERS].lower():
        yield "TEXT_GREETS_ADDRESS"
    if "in-reply-to" in headers or "references" in headers:
        yield "IN_THREAD"
    elif subject.startswith("re:"):
        yield "SUBJECT_FALSE_REPLY"
    if "list-unsubscribe-post" in headers:
        yield "ONE_CLICK_UNSUBSCRIBE"
    if mail.header_start("x-priority").startswith("1") or "high" in mail.header_start("importance"):
        yield "HIGH_PRIORITY"


def _links(mail: Mail, hosts: list[str], home: Site, recipient: str) -> Iterator[str]:
    shared = cheap = 0
    at_home = False
    for host in set(hosts):
        place = site(host)
        shared += hosts.count(host) * _is_shared(host)
        cheap += hosts.count(host) * _is_cheap(place)
        at_home |= place.domain == home.domain
    if 2 * shared > len(hosts):
        yield "LINKS_SHARED"
        if not at_home and len(mail.text) < LURE_CHARACTERS and len(set(hosts)) <= LURE_TARGETS:
            yield "LINKS_SHARED_LURE"
    if 2 * cheap > len(hosts):
        yield "LINKS_CHEAP_DOMAIN"
    links = mail.links[:MAX_LINKS]
    if at_home:
        yield "LINK_TO_FROM"
    elif mail.headers:
        yield "LINKS_FOREIGN"
        if len(links) >= 3 and len(set(links)) == 1:
            yield "LINKS_ONE_TARGET"
        if recipient and any(link.endswith(recipient) for link in links):
            yield "LINK_NAMES_RECIPIENT"
    if any("@" in link and _USER_IN_URL.match(link) for link in links):
        yield "LINK_HIDES_HOST"
    for named, target in mail.named_links[:MAX_LINKS]:
        if site(url_host(target)).domain not in (site(url_host(named)).domain, home.domain):
            yield "LINK_TEXT_MISLEADS"


def _content(mail: Mail) -> Iterator[str]:
    if len(mail.text) < NO_TEXT_CHARACTERS:
        if mail.images and 0 < len(set(mail.links)) <= LURE_TARGETS:
            yield "IMAGES_NO_TEXT"
        elif mail.attachments:
            yield "ATTACHMENT_NO_TEXT"
    images = mail.images[:8]
    if 2 * sum(site(url_host(url)).domain in known.PICTURE_HOSTS for url in images) > len(images):
        yield "IMAGES_BORROWED"
    for name, _ in mail.attachments:
        if "." in name and name.lower().rpartition(".")[2] in known.RISKY_FILES:
            yield "ATTACHMENT_RISKY"
    for trick in mail.tricks:
        yield _TRICKS.get(trick, "DISGUISED_WORDS")
    for limit in mail.limits:
        yield f"LIMIT_{limit.upper()}"
