"""Received headers: our own, and the true client behind our relays or for spamd.

Each host writes its header on top, so one can be believed if all above it name our own relays.
Where one of those cannot be read, the client is unknown: the next may be the sender's.
"""

import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from email.utils import formatdate
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from milter.config.networks import IpAddress, Network, in_networks, parse_ip
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import WINDOW_BYTES, body_start, field_pattern
from spam_model.addressing.domains import site

MAX_HOPS = 30
MAX_HELO_BYTES = 255
MAX_FIELD_BYTES = 8000
"""Postfix copies a HELO of up to 2,048 bytes into its header."""

_NOT_IN_A_NAME = re.compile(rb"[^\w.:\[\]-]")
_TRACE_FIELD = field_pattern(b"received", b"return-path", b"x-envelope-from")
# Postfix, Sendmail and qmail: "from HELO (...address...)". Exim: "from NAME ([address] helo=HELO)",
# or with no name "from [address] (helo=HELO)". The client chooses HELO, which may be an address.
_FROM = re.compile(
    r"from (\S+) ((?:\([^()]*+(?:\([^()]*+\)[^()]*+|(?!))*+\) ?|(?!))*+)", re.I | re.ASCII
)
# Some copy HELO as it is, spaces and all. It cannot hold a line end, so where the first line ends
# in an address, that is the server's own word.
_FIRST_LINE = re.compile(
    rb"\s*+from ([^\n]*) (\((?:[\w.@-]*+ )?\[[\w:.]++\](?::\d++)?(?: \(may be forged\))?\))\r?\n"
    rb"(?=\s*+(?:by |\(using |\(auth))",
    re.I,
)
_IDENT = re.compile(r"\bident=[^)]*+")
_HELO = re.compile(r"(?:\bhelo=|\((?:helo|ehlo) )([^\s)]*+)[^)]*+", re.I)
_ADDRESS = re.compile(r"(?:\[(?:ipv6:)?|\()([\da-f:.]{2,45})[\])]", re.I)
_COMMENT = re.compile(r"\([^()]*+\)")
_PROTOCOL = re.compile(r"by (\S++) .*?\bwith (\w+)", re.I)
_ENVELOPE_FROM = re.compile(r'\(envelope-from <((?:"(?:\\.|[^"\\])*"|[^<>"]|(?!))*+)>\)', re.I)
_SRS = re.compile(r"srs0[=+-][^=]*+=[^=]*+=([^=]++)=(.+)@([^@]++)", re.I)
_HANDED_IN = re.compile(r"(?:e|utf8)smtps?a|asmtp|pop\d?s?|imap\w*|https?u?|local", re.I)
"""By a user or a program, not by a mail server that SPF could speak of."""
_DELIVERED = re.compile(r"(?:utf8)?lmtps?a?", re.I)


class _Hop(NamedTuple):
    client: IpAddress | None
    helo: str
    protocol: str
    receiver: str = ""


def received_header(client: str, helo: bytes, hostname: str, protocol: str, our_id: str) -> bytes:
    """RFC 5321, 4.4."""
    name = _NOT_IN_A_NAME.sub(b"?", helo[:MAX_HELO_BYTES]).decode() or "unknown"
    literal = f"IPv6:{client}" if ":" in client else client
    return (
        f"Received: from {name} ([{literal}])\r\n"
        f"\tby {hostname} (postsift) with {protocol} id {our_id};\r\n"
        f"\t{_date(int(time.time()))}\r\n"
    ).encode()


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)


def trace_back(raw: bytes, envelope: Envelope, relays: tuple[Network, ...]) -> None:
    """Put the client from before our `relays` into the envelope, and a sender if it has none."""
    is_relayed = in_networks(envelope.client, relays)
    if not (is_relayed or envelope.is_from_headers):
        return
    fields, hop, depth = list(_trace_fields(raw)), None, 0
    if is_relayed or not envelope.client:
        hop, depth = _entry_hop(fields, relays, is_relayed)
        envelope.client, envelope.helo = (str(hop.client), hop.helo) if hop else ("", "")
        envelope.client_name = ""
    if not envelope.knows_sender and (sender := _sender(fields, depth)) is not None:
        envelope.sender, envelope.knows_sender = sender, True
    # A forwarder that we trust may have put its own domain in place of the sender's.
    rewritten = _SRS.fullmatch(envelope.sender) if hop else None
    if hop and rewritten and site(rewritten[3]).domain == site(hop.receiver).domain:
        envelope.sender = f"{rewritten[2]}@{rewritten[1]}"


def _entry_hop(
    fields: list[tuple[bytes, str]], relays: tuple[Network, ...], is_relayed: bool
) -> tuple[_Hop | None, int]:
    """The one by which the message came to the site, and the place of its field."""
    for depth, (name, value) in enumerate(fields):
        if name != b"received" or _DELIVERED.fullmatch((hop := _parse_hop(value)).protocol):
            continue
        if hop.client is None or _HANDED_IN.fullmatch(hop.protocol):
            return None, depth
        # A relay passes mail to itself over loopback. On our own host, that may be fetchmail.
        is_ours = in_networks(str(hop.client), relays) or (is_relayed and hop.client.is_loopback)
        if not is_ours:
            return hop, depth
        is_relayed = True
    return None, 0


def _trace_fields(raw: bytes) -> Iterator[tuple[bytes, str]]:
    head = raw[:WINDOW_BYTES].removeprefix(BOM_UTF8)
    for field in islice(_TRACE_FIELD.finditer(b"\n" + head[: body_start(head)]), MAX_HOPS):
        value = field[2][:MAX_FIELD_BYTES]
        if line := _FIRST_LINE.match(value):
            helo = re.sub(rb"[\s()]", b"?", line[1]) or b"?"
            value = b"from %b %b %b" % (helo, line[2], value[line.end() :])
        yield field[1].lower(), b" ".join(value.split()).decode(errors="replace")


def _parse_hop(value: str) -> _Hop:
    clause = _FROM.match(value)
    rest = _COMMENT.sub("", value[clause.end() if clause else 0 :])
    receiver, protocol = (
        found.groups()
        if (found := _PROTOCOL.match(rest, max(0, rest.lower().find("by "))))
        else ("", "")
    )
    if not clause:
        return _Hop(None, "", protocol)
    name, comments = clause.groups()
    helo = _HELO.search(comments)
    written = _ADDRESS.findall(_IDENT.sub("", _HELO.sub("", comments))) or _ADDRESS.findall(name)
    client = next(filter(None, map(parse_ip, written)), None)
    return _Hop(client, helo[1] if helo else name, protocol, receiver)


def _sender(fields: list[tuple[bytes, str]], depth: int) -> str | None:
    """A forged one gains nothing: whoever wrote it could have named it in MAIL FROM as well."""
    for place, (name, value) in enumerate(fields):
        if name != b"received":
            return value.strip("<> ")
        if place <= depth and (written := _ENVELOPE_FROM.search(value)):
            return written[1]
    return None
