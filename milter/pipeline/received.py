"""The true client behind our own relays, and for spamd, from the Received headers.

Each host writes its header on top, so one can be believed if all above it name our own relays.
Where one of those cannot be read, the client is unknown: the next may be the sender's.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from milter.config.networks import IpAddress, Network, in_networks, parse_ip
from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import WINDOW_BYTES, body_start, field_pattern

MAX_HOPS = 30
MAX_FIELD_CHARACTERS = 2000

_TRACE_FIELD = field_pattern(b"received", b"return-path", b"x-envelope-from")
# Postfix, Sendmail and qmail: "from HELO (...address...)". Exim: "from NAME ([address] helo=HELO)",
# or with no name "from [address] (helo=HELO)". The client chooses HELO, which may be an address.
_FROM = re.compile(r"from (\S+) ((?:\([^()]*+(?:\([^()]*+\)[^()]*+|(?!))*+\) ?|(?!))*+)", re.I)
_HELO = re.compile(r"(?:\bhelo=|\((?:helo|ehlo) )([^\s)]*+)[^)]*+", re.I)
_ADDRESS = re.compile(r"(?:\[(?:ipv6:)?|\()([\da-f:.]{2,45})[\])]", re.I)
_COMMENT = re.compile(r"\([^()]*+\)")
_PROTOCOL = re.compile(r"\bby .*?\bwith (\w+)", re.I)
_ENVELOPE_FROM = re.compile(r"\(envelope-from <([^<>]*+)>\)", re.I)
_HANDED_IN = re.compile(r"(?:e|utf8)smtps?a|asmtp|pop\d?s?|imap\w*|https?u?|local", re.I)
"""By a user or a program, not by a mail server that SPF could speak of."""
_DELIVERED = re.compile(r"(?:utf8)?lmtps?a?", re.I)


class _Hop(NamedTuple):
    client: IpAddress | None
    helo: str
    protocol: str


def trace_back(raw: bytes, envelope: Envelope, relays: tuple[Network, ...]) -> None:
    """Put the client from before our `relays` into the envelope, and a sender if it has none."""
    is_relayed = in_networks(envelope.client, relays)
    if not (is_relayed or envelope.is_from_headers):
        return
    fields, depth = list(_trace_fields(raw)), 0
    if is_relayed or not envelope.client:
        hop, depth = _entry_hop(fields, relays, is_relayed)
        envelope.client, envelope.helo = (str(hop.client), hop.helo) if hop else ("", "")
        envelope.client_name = ""
    if not envelope.knows_sender and (sender := _sender(fields, depth)) is not None:
        envelope.sender, envelope.knows_sender = sender, True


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
    head = raw[:WINDOW_BYTES]
    for field in islice(_TRACE_FIELD.finditer(b"\n" + head[: body_start(head)]), MAX_HOPS):
        value = field[2][:MAX_FIELD_CHARACTERS].decode(errors="replace")
        yield field[1].lower(), " ".join(value.split())


def _parse_hop(value: str) -> _Hop:
    clause = _FROM.match(value)
    rest = _COMMENT.sub("", value[clause.end() if clause else 0 :])
    protocol = found[1] if (found := _PROTOCOL.search(rest)) else ""
    if not clause:
        return _Hop(None, "", protocol)
    name, comments = clause.groups()
    helo = _HELO.search(comments)
    written = _ADDRESS.findall(_HELO.sub("", comments)) or _ADDRESS.findall(name)
    client = next(filter(None, map(parse_ip, written)), None)
    return _Hop(client, helo[1] if helo else name, protocol)


def _sender(fields: list[tuple[bytes, str]], depth: int) -> str | None:
    """A forged one gains nothing: whoever wrote it could have named it in MAIL FROM as well."""
    for place, (name, value) in enumerate(fields):
        if name != b"received":
            return value.strip("<> ")
        if place <= depth and (written := _ENVELOPE_FROM.search(value)):
            return written[1]
    return None
