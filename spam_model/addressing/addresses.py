"""Mail addresses in a header field or an envelope (RFC 5322, 3.4 and the obsolete forms of 4.4).

Every address that postsift compares is found here, and has one spelling: lower case, with no
comments, route or needless quotes. A value that breaks the rules yields the addresses that a mail
client may show, never an error. The time taken is linear in the value's length.
"""

import re
from collections import deque
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spam_model.addressing.comments import masked, unmasked
from spam_model.addressing.domains import address_host, folded_domain

MAX_ADDRESSES = 100
"""Of a field with more addresses, half as many are taken from each end."""
MAX_LOCAL_CHARACTERS = 256

# Nearly all fields start with `Name <address>` or a bare address, which need no masking.
_PLAIN = r"[\w.+=/%&*!#$^~-]{1,256}+@[a-z0-9_-]++\.[a-z0-9._-]*[a-z0-9]"
_WORDS = r"""[^"\\()<>@,;:=]*+"""
_ENCODED_WORDS = rf"""{_WORDS}(?:=\?[\w-]++\?[bq]\?[^"\\<>@?]*+\?={_WORDS}|(?!))*+"""
_PLAIN_MAILBOX = re.compile(
    rf'(?:(?:"([^"\\]*+)" *+|({_ENCODED_WORDS}))<({_PLAIN})>|({_PLAIN}))(?=,|\Z)', re.I | re.ASCII
)
_MAX_PLAIN_CHARACTERS = 1000

_PLAIN_IN_ENVELOPE = re.compile(
    r'(?:[^\0- "<>(),;:\\\[]++|"(?:\\[ -~]|[^\0-\x1f"\\]|(?!))*+"|\[[\w:.]++\]|(?!))*+'
)

_AROUND_AN_ADDRESS = re.compile("^@|[<(]")
_ROUTE = re.compile(r"<[\s,]*+@[^<>:]*+:")
_SEPARATOR = re.compile(r"[,;]")
# A host ends at a stand-in, or at any ASCII but a letter, a digit, "-", "_" and ".".
_NOT_IN_HOST = r"\0-,/:-@\[-^`{-\x7f\udcc0-\udcff"
_AT_DOMAIN = re.compile(
    rf'@"?(\.*+[^{_NOT_IN_HOST}.\u3002\uff0e\uff61]++[^{_NOT_IN_HOST}]{{2,}}+|\[[^\[\]@]++\])'
)
_AT_NAME = re.compile(rf'@"?([^{_NOT_IN_HOST}]++)')
_REVERSED_LOCAL = re.compile(r"[^ <>,;:@\[\]()]*+")
_NEEDS_QUOTES = re.compile(r"[ <>,;:@\[\]()]")
_BROKEN_ANGLE = re.compile(r"<([^<> @]*+@[^<> ]*+ [^<>]*+)")
_COMMENT_TEXT = re.compile(r"\(\s*+([^()]++)\)")


class Mailbox(NamedTuple):
    name: str
    """The display name, with its encoded words left as they are."""
    address: str
    """Its host is as `folded_domain` spells it. "" if it lacks a host or a local part."""


def first_mailbox(value: str) -> Mailbox:
    plain = _PLAIN_MAILBOX.match(value, 0, _MAX_PLAIN_CHARACTERS)
    if plain and plain.end() < _MAX_PLAIN_CHARACTERS:
        quoted, words, in_angles, bare = plain.groups("")
        return Mailbox((quoted or words).strip(), (in_angles or bare).lower())
    return _parse(value)[0]


def all_addresses(value: str) -> tuple[str, ...]:
    """That of the first mailbox, then the others. Text that only looks like an address counts."""
    if len(value) < _MAX_PLAIN_CHARACTERS and (plain := _PLAIN_MAILBOX.fullmatch(value)):
        return ((plain[3] or plain[4]).lower(),)
    return _parse(value)[1] if value else ()


def is_plain_address(written: str) -> bool:
    """Whether it can stand between angle brackets in an envelope as it is. So can ""."""
    return bool(_PLAIN_IN_ENVELOPE.fullmatch(written))


def envelope_address(path: str) -> str:
    """From what follows MAIL FROM: or RCPT TO:. Postfix also takes a name, comments and a route."""
    bare = path[1:-1] if path.startswith("<") and path.endswith(">") else path
    if is_plain_address(bare) or not _AROUND_AN_ADDRESS.search(bare):
        return bare
    return first_mailbox(path).address or bare


def local_part(address: str) -> str:
    """Of a bare address, or of a user's name that has no domain. With no quotes."""
    local, at, _ = address.rpartition("@")
    return (local if at else address).replace('"', "").lower()


def mailbox_name(user: str) -> str:
    """One spelling of a login or a bare address: lower case, in punycode, and with no +detail."""
    user = user.strip().strip("<>")
    return local_part(user).partition("+")[0] + (f"@{address_host(user)}" if "@" in user else "")


@lru_cache(maxsize=4)  # the reader, the evidence and the lists each ask for the same field
def _parse(value: str) -> tuple[Mailbox, tuple[str, ...]]:
    written = _ROUTE.sub("<", masked(value))
    text = " ".join(written.split())
    for sign in ".@":
        text = text.replace(f" {sign}", sign).replace(f"{sign} ", sign)
    # A host with no dot counts only for want of another: it is mostly a name, as in Ann@Work.
    for pattern in (_AT_DOMAIN, _AT_NAME):
        found = pattern.finditer(text)
        if hosts := [*islice(found, MAX_ADDRESSES // 2), *deque(found, MAX_ADDRESSES // 2)]:
            break
    else:
        return Mailbox(_display_name(written, value, has_address=False), ""), ()
    end = _mailbox_end(text, hosts[0].end())
    angle = text.rfind("<", 0, end)
    if angle > hosts[0].start() and (in_angles := pattern.search(text, angle, end)):
        hosts.insert(0, in_angles)
    backwards = text[::-1]
    addresses = [_address(host, backwards) for host in hosts]
    # Some clients close the gap that a comment or a space leaves within a label.
    if (broken := _BROKEN_ANGLE.search(text)) and (
        host := _AT_DOMAIN.search(closed := broken[1].replace(" ", ""))
    ):
        addresses.append(_address(host, closed[::-1]))
    first = "" if addresses[0].startswith('""') else addresses[0]
    mailbox = Mailbox(_display_name(written, value, has_address=True), first)
    return mailbox, tuple(dict.fromkeys(addresses))


def _mailbox_end(text: str, start: int) -> int:
    separator = _SEPARATOR.search(text, start)
    return separator.start() if separator else len(text)


def _address(host: re.Match[str], backwards: str) -> str:
    before = _REVERSED_LOCAL.match(backwards, len(backwards) - host.start())
    assert before is not None  # it may be empty
    local = unmasked(before[0][::-1])[:MAX_LOCAL_CHARACTERS].lower()
    if not local or _NEEDS_QUOTES.search(local):
        local = f'"{local}"'
    return f"{local}@{folded_domain(host[1])}"


def _display_name(written: str, value: str, has_address: bool) -> str:
    """The words beside the first address, or else the first comment."""
    host = _AT_DOMAIN.search(written) if has_address else None
    start = host.start() if host else written.find("@")
    end = _mailbox_end(written, start) if has_address else len(written)
    words, angle, rest = written[:end].partition("<")
    comment = _COMMENT_TEXT.search(value) if "(" in value else None
    if angle:
        words += rest.rpartition(">")[2] if ">" in rest else ""
    elif has_address:
        before = words.partition("@")[0].rpartition(":")[2].rstrip()
        words = "" if comment else before.rpartition(" ")[0]
    return unmasked(words).strip() or (comment[1] if comment else "")
