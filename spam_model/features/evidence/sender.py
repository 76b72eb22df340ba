"""Who a message says it is from, and the evidence in that address and name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from spam_model.addressing.domains import address_host, ascii_domain, site
from spam_model.features import known_names as known
from spam_model.features.evidence import brands
from spam_model.features.evidence.hosts import Place, looks_random, place
from spam_model.findings import Findings, fails_authentication, is_verified
from spam_model.reading.mail import Mail

Targets = dict[Place, int]
"""How many of a message's links go to each place."""

_SIGNING_DOMAIN = re.compile(r"(?:^|;)\s*d\s*=\s*([^;\s]{1,253})")
_SPELT_DOMAIN = re.compile(r"@([\w.-]+\.\w+)|([\w-]+\.(?:com|net|org))\b")
_AUTHOR_IN_NAME = re.compile(r"(?:@| at |\(a\))([\w.-]+\.\w+)")
_AUTHOR_IN_ALIAS = re.compile(r"(?:_at_|=)([\w.-]+)")
_QUOTED = re.compile(r'"[^"]*"|\([^()]*\)')
_DECORATION = re.compile("[!*\u2600-\u27bf\U0001f300-\U0001faff]|(?<![^\\W_])_|_(?![^\\W_])")
_SYSTEM_USER = re.compile(r"(?:root|cron|anacron|daemon|logwatch|fail2ban|nagios|backup)\b")
_MAX_USER_CHARACTERS = 24
"""Mailing services put long random ids before the "@", so only a short name there counts."""


@dataclass(slots=True)
class Sender:
    address: str
    """That of From, or the author's if a mailing list has put its own there."""
    home: Place
    """Where that address is. Behind an alias service, where the author's is."""
    recipient: str
    reply_to: str
    signers: list[Place]
    """The domains that its DKIM signatures name, verified or not."""
    signed: bool
    """One of those is its home, which is not open to all, or SPF or DKIM has passed that home."""
    forwarded: bool
    """A list or an alias service has rewritten From."""
    bulk: bool
    """It offers to unsubscribe, and is no discussion list."""
    report: bool
    device: bool = False
    """A machine on the recipient's own network. `sender_evidence` finds this out."""


def find_sender(mail: Mail, findings: Findings) -> Sender:
    headers, address = mail.headers, mail.author
    reply_to = mail.address_in("reply-to")
    home = place(address_host(address))
    forwarded = "list-id" in headers and " via " in mail.author_name
    if forwarded and reply_to:
        address, home = reply_to, place(address_host(reply_to))
    elif home.domain in known.ALIAS_SERVICES and (author := _behind_alias(mail)):
        home, forwarded = place(author), True
    signers = [
        place(ascii_domain(signer[1]))
        for signature in headers.get("dkim-signature", ())[:4]
        if (signer := _SIGNING_DOMAIN.search(signature, 0, 2000))
    ]
    if fails_authentication(findings) and "list-id" not in headers:
        signers = []  # none vouches for the author, whatever it says
    verified = is_verified(findings) and not forwarded
    signed = verified or home.domain in [signer.domain for signer in signers]
    header = mail.header_start("from")
    is_report = "mailer-daemon" in header or "postmaster" in header or "mail delivery" in header
    return Sender(
        address,
        home,
        mail.address_in("to"),
        reply_to,
        signers,
        signed and not (home.free_mail or home.shared),
        forwarded,
        bulk="list-unsubscribe" in headers and "list-post" not in headers,
        report=is_report or "/report" in mail.header_start("content-type"),
    )


def _behind_alias(mail: Mail) -> str:
    """The author's host, from `jo_at_example_com_x1@`, `me+jo=example.com@` or the name."""
    if spelt := _AUTHOR_IN_ALIAS.search(mail.author, 0, 200):
        pieces = spelt[1].split("_")[:8]
        for count in range(max(1, len(pieces) - 1), 0, -1):  # the last is the alias's own
            if site(host := ".".join(pieces[:count])).real:
                return ascii_domain(host)
    spelt = _AUTHOR_IN_NAME.search(mail.author_name, 0, 200)
    is_open = place(address_host(mail.author)).free_mail  # there anyone can choose such a name
    return ascii_domain(spelt[1]) if spelt and not is_open else ""


def sender_evidence(mail: Mail, sender: Sender, targets: Targets) -> Iterator[str]:
    home = sender.home
    if sender.report:
        yield "DELIVERY_REPORT"
    elif not home.real:
        sender.device = _is_device(mail, sender, targets)
        if not sender.device:
            yield "FROM_NO_DOMAIN"
    if home.free_mail:
        yield "FROM_FREE_MAIL"
    elif home.shared and home.real:
        yield "FROM_SHARED"
    elif sender.signed and home.domain in [signer.domain for signer in sender.signers]:
        yield "DKIM_NAMES_FROM"
    if home.cheap:
        yield "FROM_CHEAP_DOMAIN"
        if home.ending in known.THROWAWAY_ENDINGS:
            yield "THROWAWAY_ENDING"
    if home.lookalike:
        yield "FROM_LOOKALIKE"
    user = sender.address.rpartition("@")[0].partition("+")[0]
    has_ids = sender.forwarded or home.service or (sender.signed and not home.doubtful)
    if home.random or (not has_ids and len(user) <= _MAX_USER_CHARACTERS and looks_random(user)):
        yield "FROM_RANDOM"
    header = mail.header_start("from")
    if "," in header and "," in _QUOTED.sub("", header):
        yield "FROM_MALFORMED"
    if mail.author_name and not (sender.forwarded and "list-id" in mail.headers):
        yield from _name(mail, sender, targets)


def _is_device(mail: Mail, sender: Sender, targets: Targets) -> bool:
    """It has a local name, and gives its reader nowhere outside to go, or is a system's log."""
    is_system = bool(_SYSTEM_USER.match(sender.address or mail.header_start("from")))
    if sender.reply_to not in ("", sender.address):
        return False
    if is_system and not mail.tags and (sender.home.local or not sender.address):
        return not any(target.doubtful for target in targets)
    # Spam has made-up single words after the "@" too, but seldom in plain text.
    return sender.home.local and not targets and ("." in sender.home.domain or not mail.tags)


def _name(mail: Mail, sender: Sender, targets: Targets) -> Iterator[str]:
    home = sender.home
    name = mail.author_name[:100].lower().replace(sender.address or "@", "@")
    words = brands.name_words(name)
    fits = len(home.label) > 2 and not home.free_mail and home.label in "".join(words)
    by_service = home.service and sender.signed and not any(t.doubtful for t in targets)
    claimed = brands.claimed_brands(words)
    if claimed and (piece := _claim(claimed, name, sender, targets, by_service)):
        yield piece
    else:
        piece = ""
        if fits and not home.lookalike:
            yield "NAME_FITS_DOMAIN"
        elif home.free_mail and not sender.report and not brands.DESK_WORDS.isdisjoint(words):
            yield "NAME_ROLE_AT_FREE_MAIL"
    newsletter = sender.signed and sender.bulk and not home.doubtful
    spelt = _SPELT_DOMAIN.search(name) if "." in name else None
    if spelt and not (piece or claimed or by_service or sender.forwarded or sender.device):
        other = place(ascii_domain(spelt[1] or spelt[2]))
        if other.label not in mail.author:
            if other.domain == place(address_host(sender.recipient)).domain and not other.free_mail:
                yield from ("NAME_OTHER_DOMAIN", "NAME_RECIPIENT_DOMAIN")
            elif spelt[1] or not newsletter:
                yield "NAME_OTHER_DOMAIN"
    if "@" not in name and not (newsletter or by_service) and _DECORATION.search(name):
        yield "NAME_DECORATED"


def _claim(claimed: set[str], name: str, sender: Sender, targets: Targets, by_service: bool) -> str:
    """The evidence that the brands in the sender's name amount to, or ""."""
    home = sender.home
    owned = frozenset().union(*map(brands.OWNERS.__getitem__, claimed))
    if home.doubtful:
        return "NAME_BORROWS_BRAND"
    if home.free_mail:
        is_first_name = name in brands.EVERYDAY and sender.address.startswith(name)
        if is_first_name or sender.address.startswith("postmaster@"):
            return ""
    elif home.label in owned or by_service:
        return ""
    if any(target.doubtful for target in targets):
        return "NAME_BORROWS_BRAND"
    is_firm = not (home.free_mail or home.cheap)
    inside = [spelling for spelling in claimed if spelling in home.label.replace("-", "")]
    if is_firm and any(brands.is_branch(spelling, home.label) for spelling in inside):
        return ""
    words = brands.name_words(name)
    own_words = tuple(word for word in words if len(word) > 3 and word not in brands.TRADE_WORDS)
    # A dealer names itself beside the brand, a bank issues the brand's card, and an agency links
    # to nothing but the brand.
    is_partner = sender.signed and (
        home.label.startswith(own_words)
        or (home.label in brands.OWNED and home.ending == "com")
        or (bool(targets) and all(target.label in owned for target in targets))
    )
    person = brands.name_words(name.partition("(")[0])  # as in "Jo Doe (Microsoft)"
    is_employee = "(" in name and len(person) > 1 and brands.TRADE_WORDS.isdisjoint(words)
    if (is_firm and (inside or is_partner)) or (is_employee and claimed.isdisjoint(person)):
        return "NAME_BRAND_UNCONFIRMED"
    return "NAME_BORROWS_BRAND"
