"""Every place that a message may lead its reader to, as short marks that can be compared.

Scoring looks only at the links that show. This takes any that some mail program might offer.
"""

import re
from collections.abc import Iterator
from html import unescape
from itertools import filterfalse, islice

from spam_model.addressing.addresses import all_addresses
from spam_model.addressing.domains import address_host, site, url_host
from spam_model.features import known_names as known
from spam_model.reading.budget import Budget
from spam_model.reading.links import web_target, written_links
from spam_model.reading.mail import Mail
from spam_model.reading.mime.transfer import decode_body
from spam_model.reading.spans import unix_lines

MAX_LINKS = 400
MAX_FOREIGN_LETTER_LINKS = 20
"""Their hosts are slow to look up."""
MAX_ADDRESSES = 30
MAX_MARK_CHARACTERS = 300
# Marks that are no site stand in parentheses.
TOO_MANY, FREE_MAIL, FILE, PICTURE = "(too many)", "(free mail)", "(file)", "(picture)"

_TARGET = re.compile(
    r"""=(?:(?<=href=)|(?<=action=)|(?<=url=)(?<![?&_]url=)|(?<=\s=))\s*+"""
    r"""("[^"]*+|'[^']*+|[^\s"'>]++)""",
    re.I,
)
# Mail programs also make links of hosts with no scheme, and of addresses.
_BARE_HOST = re.compile(r"(?<![\w./@:=+-])(?:[a-z0-9-]{1,63}\.){1,9}([a-z]{2,24})(?![\w@-])(/\S*)?")
_WRITTEN_HOST = re.compile(r"@([\w-]++\.[\w.-]*\w)")
_FILE_ENDINGS = frozenset(("ai", "cc", "md", "mov", "pl", "py", "rs", "sh", "so", "zip"))


def destinations(mail: Mail) -> frozenset[str]:
    """Other than its sender's own site."""
    found = {f"({limit})" for limit in mail.limits}
    links = dict.fromkeys(islice(_links(mail), 4 * MAX_LINKS))
    foreign_letters = sum(map(_has_foreign_letters, links))
    if mail.sources is None or len(links) > MAX_LINKS or foreign_letters > MAX_FOREIGN_LETTER_LINKS:
        found.add(TOO_MANY)
        links = dict.fromkeys(filterfalse(_has_foreign_letters, islice(links, MAX_LINKS)))
    addresses = [link[7:].partition("?")[0] for link in links if link.startswith("mailto:")]
    found.update(_site_of(link) for link in links if not link.startswith("mailto:"))

    for name in ("from", "reply-to"):
        addresses += (a for value in mail.headers.get(name, ())[:9] for a in all_addresses(value))
    own = {"", mail.author, *all_addresses(mail.headers.get("to", [""])[0])[:1]}
    others = [address for address in dict.fromkeys(addresses) if address not in own]
    # A contact form has another visitor's address each time, so all free mail is one place.
    found.update(FREE_MAIL if "@" in (name := owner(a)) else name for a in others[:MAX_ADDRESSES])
    if others[MAX_ADDRESSES:]:
        found.add(TOO_MANY)
    text = mail.text.lower()
    for address in own - {""}:
        text = text.replace(address, "")
    if any("@" in origin(f"@{host}") for host in set(_WRITTEN_HOST.findall(text)[:MAX_ADDRESSES])):
        found.add(FREE_MAIL)

    if mail.images:
        found.add(PICTURE)
    if has_file(mail):
        found.add(FILE)
    return frozenset(map(as_mark, found - {"", owner(mail.author)}))


def has_file(mail: Mail) -> bool:
    return len(mail.attachments) > sum(source.startswith("cid:") for source in mail.images)


def origin(address: str) -> str:
    """The host, or the whole address where strangers share that host."""
    host = address_host(address)
    name = site(host).domain.partition(".")[0]
    return address if name in known.FREE_MAIL or name in known.ACCESS_PROVIDERS else host


def owner(address: str) -> str:
    """The registered domain, or the whole address where strangers share that domain."""
    place = origin(address)
    return place if "@" in place else site(place).domain


def as_mark(text: str) -> str:
    return " ".join(text[:MAX_MARK_CHARACTERS].split())


def _has_foreign_letters(link: str) -> bool:
    return not link[:80].isascii() or "xn--" in link[:300]


def _links(mail: Mail) -> Iterator[str]:
    yield from mail.links
    yield from written_links(mail.text)
    for host in islice(_BARE_HOST.finditer(mail.text), MAX_LINKS):
        labelled = any(host[0] == named for named, _ in mail.named_links[:20])
        if host[1] not in _FILE_ENDINGS and not labelled and site(f"a.b.{host[1]}").real:
            yield f"http://{host[0]}"
    for content, encoding in mail.sources or ():
        source = decode_body(unix_lines(content), encoding, Budget()).decode(errors="replace")
        if "</" not in source:  # a plain form, which may not have been read
            yield from written_links(source)
        for written in _TARGET.finditer(source):
            target = unescape(written[1][:2000].lstrip("\"'")).strip()
            yield target.lower() if target[:7].lower() == "mailto:" else web_target(target, None)


def _site_of(link: str) -> str:
    """The registered domain, or as much more as tells apart the users of a shared service."""
    host = url_host(link)
    place = site(host)
    # A suffix that is itself the host, as with some cloud storage, has its users in the path.
    is_suffix = place.shared and place.real and site(f"www.{host}").domain != place.domain
    bare = host.removeprefix("www.")
    if is_suffix or any(
        bare in hosts for hosts in (known.SHORTENERS, known.OPEN_HOSTS, known.USER_PAGES)
    ):
        return link.partition("://")[2].partition("#")[0]
    by_host = place.domain in known.PLATFORMS or place.domain in known.OPEN_HOSTS
    return host if by_host else place.domain
