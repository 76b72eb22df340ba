"""Whom a message is from, in the ways that a user may choose a sender, and how sure that is.

A sender is named as `postsift choices` prints it:

    news@shop.example               the address in From
    list:talk.example.org           a List-Id
    list:talk.example.org@host.org  the same, with the domain that vouches for it
    ann via talk@example.org        a poster, where a list puts its own address in From
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from spam_model.addressing.addresses import local_part
from spam_model.addressing.domains import ascii_domain
from spam_model.findings import Fact, Findings, fails_authentication, is_verified
from spam_model.learning.destinations import owner
from spam_model.reading import Mail, read_unopened

LIST = "list:"
MAX_POSTER_CHARACTERS = 100

_LIST_ID = re.compile(r"(?:.*<|\A)\s*+([\w.+=/-]{3,200}+)\s*+(?:>|\Z)", re.ASCII)  # RFC 2919
_VIA = " via "
_END_OF_HEADERS = re.compile(rb"(?<=\S)\r?\n\r?\n")
_NO_POSTS = re.compile(r"\s*+no\s*+(?:\(|\Z)")  # RFC 2369, 3.4
_POSTING_ADDRESS = re.compile(r"mailto:([^@<>\s]++@[^<>?,\s]++)")
_ROBOT = re.compile(r"no-?reply|notifications?")
_DISCUSSION, _REWRITTEN = "d", "r"


class Level(IntEnum):
    """Stored by number."""

    FAILS = 0
    UNKNOWN = 1
    VERIFIED = 2


class Origin(NamedTuple):
    level: Level
    """Of the address in From."""
    mailing_list: str = ""
    is_discussion: bool = False
    poster: str | None = None
    """Who wrote it, if From has the list's address instead. "" if nothing tells."""

    def writer(self, author: str) -> str:
        """The sender that stands for whoever wrote it, or "" if there is none."""
        return author if self.poster is None else self.poster and self.poster + _VIA + author

    def level_as(self, sender: str) -> Level:
        if sender == self.mailing_list:
            # A mailing service signs whatever List-Id a customer gives its newsletter.
            return Level.VERIFIED if self.is_discussion and "@" in sender else self.level
        # A list vouches for its own address, and not for the name that a poster gave.
        return self.level if self.poster is None else min(self.level, Level.UNKNOWN)

    def pack(self) -> str:
        """Most mail gives a single character, which takes no memory of its own."""
        kind = _REWRITTEN if self.poster is not None else _DISCUSSION if self.is_discussion else ""
        return f"{self.level:d}\n{self.mailing_list}\n{kind}\n{self.poster or ''}".rstrip("\n")


@lru_cache(maxsize=1024)
def unpack_origin(packed: str) -> Origin | None:
    """None if it is missing or damaged."""
    level, name, kind, poster, *_ = f"{packed}\n\n\n".split("\n")
    if level not in ("0", "1", "2"):
        return None
    return Origin(Level(int(level)), name, bool(kind), poster if kind == _REWRITTEN else None)


def origin_of(mail: Mail, findings: Findings) -> Origin:
    level = Level.UNKNOWN
    if findings and fails_authentication(findings):
        level = Level.FAILS
    elif findings and is_verified(findings):
        level = Level.VERIFIED
    posting = mail.header_start("list-post")
    is_discussion = bool(posting) and not _NO_POSTS.match(posting)
    name = list_id(mail)
    if name and (voucher := _voucher(mail, findings, level, is_discussion)):
        name = f"{name}@{voucher}"  # no List-Id holds an "@", so none can pass for this
    poster = _poster(mail, posting) if is_discussion else None
    return Origin(level, name and LIST + name, is_discussion, poster)


def origin_from(sender: str, level: Level) -> Origin:
    """Of mail that is known only by a sender's name."""
    poster, via, _ = sender.rpartition(_VIA)
    return Origin(level, sender if sender.startswith(LIST) else "", poster=poster if via else None)


def read_headers(raw: bytes) -> Mail:
    """The message without its body, which is most of the cost of reading it."""
    return read_unopened(_END_OF_HEADERS.split(raw, 1)[0] + b"\n\n")


def list_id(mail: Mail) -> str:
    """Empty if it has none, or several."""
    if len(mail.headers.get("list-id", ())) != 1:
        return ""
    found = _LIST_ID.match(mail.header_start("list-id"))
    return ascii_domain(found[1]) if found else ""


def list_voucher(findings: Findings) -> str:
    """The domain that SPF or DKIM has passed for the message's List-Id, or ""."""
    details = (detail for fact, detail in findings if fact is Fact.LIST_VERIFIED)
    return next(details, "").rpartition("/")[2]


def posting_addresses(mail: Mail) -> list[str]:
    return _POSTING_ADDRESS.findall(mail.header_start("list-post"))


def _voucher(mail: Mail, findings: Findings, level: Level, is_discussion: bool) -> str:
    if level is Level.VERIFIED and not is_discussion:
        return owner(mail.author)  # or else any verified address could speak for a newsletter
    return list_voucher(findings)


def _poster(mail: Mail, posting: str) -> str | None:
    """Lists rewrite From to get past DMARC, and forums send all posts from one address."""
    local, name = local_part(mail.author), " ".join(mail.author_name.lower().split())
    is_lists = local in map(local_part, posting_addresses(mail))
    if not (is_lists or _VIA in name or _ROBOT.fullmatch(local)):
        return None
    reply_to = mail.address_in("reply-to")
    # One at the list's own site is the list's, and may be new in each message.
    is_posters = reply_to and reply_to not in posting and owner(reply_to) != owner(mail.author)
    poster = reply_to if is_posters else name.partition(_VIA)[0].strip("'")
    return "".join(filter(str.isprintable, poster[:MAX_POSTER_CHARACTERS])).strip()
