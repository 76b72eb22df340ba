"""How a released message or a digest gets into the mail system: as the proxy's mail does.

That is by SMTP, or into the proxy's Maildir. The sendmail command would not do: it is setgid,
which a hardened systemd unit forbids.
"""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from milter.config.endpoints import LOOPBACK_HOST, TcpAddress, parse_tcp_address
from milter.config.settings import Settings
from milter.daemon.status_file import running_daemons
from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.maildir import Maildir
from milter.frontends.smtp.next_hop import Delivery, NextHopError
from milter.frontends.smtp.relay import Relay
from milter.frontends.smtp.wire import CRLF, MailPath, is_positive, mend_line_ends, one_line
from milter.pipeline.headers import MBOX_LINE
from spam_model.errors import PostsiftError
from spam_model.store.ownership import as_owner
from spam_model.store.quarantine.passes import VALID_SECONDS

SMTP_PORT = 25
GREETING_SECONDS = 30
MAX_SECONDS = VALID_SECONDS / 2
SMTP_SERVICE = TcpAddress(LOOPBACK_HOST, SMTP_PORT)
FIX = "Check that Postfix runs, with a service there, or set release_to: see docs/quarantine.md."


class WayBack(NamedTuple):
    place: TcpAddress | Path
    wants_proxy_header: bool = False


class Handover(NamedTuple):
    taken: list[str]
    """The recipients for whom the mail system now has the message."""
    refusals: dict[str, str]
    """For each of the others, the reply."""
    reply: str = ""


def way_back(settings: Settings, is_outgoing: bool = False) -> WayBack:
    """The setting, else the proxy's next hop, else Postfix's port 25."""
    if named := (is_outgoing and settings.release_outgoing_to) or settings.release_to:
        return WayBack(named, named == settings.relay and settings.relay_identity == "proxy")
    relay, identity, maildir = settings.relay, settings.relay_identity, settings.deliver_to
    for daemon in running_daemons(settings.state_folder):  # whose flags win over the config
        if hop := daemon.get("next_hop"):
            relay = parse_tcp_address(hop["relay"]) if hop["relay"] else None
            identity, maildir = hop["identity"], hop["maildir"] and Path(hop["maildir"])
    if relay:
        return WayBack(relay, identity == "proxy")
    return WayBack(maildir if maildir and not is_outgoing else SMTP_SERVICE)


def hand_over(
    settings: Settings,
    way: WayBack,
    sender: str,
    recipients: Sequence[str],
    header: bytes,
    raw: bytes,
) -> Handover:
    """`header` goes on top. Raises PostsiftError if the mail system cannot be reached."""
    # Below a header, an mbox "From " line would end the header block.
    message = header + b"X-Mailbox-Line: " * bool(MBOX_LINE.match(raw)) + mend_line_ends(raw)
    message += b"" if message.endswith(CRLF) else CRLF
    # A Maildir's files belong to the daemon's user. A thread takes its rights from its parent.
    is_maildir = isinstance(way.place, Path)
    try:
        with as_owner(settings.state_folder) if is_maildir else nullcontext():
            return asyncio.run(_send(settings, way, sender, recipients, message))
    except (NextHopError, TimeoutError) as error:
        raise PostsiftError(f"{way.place}: {str(error) or 'it does not answer'}. {FIX}") from error


async def _send(
    settings: Settings, way: WayBack, sender: str, recipients: Sequence[str], message: bytes
) -> Handover:
    delivery: Delivery
    if isinstance(way.place, Path):
        delivery = Maildir(way.place, (), None).delivery()
    else:
        identity = "proxy" if way.wants_proxy_header else None
        delivery = Relay(way.place, identity, settings.own_name).delivery()
    us = ClientInfo(LOOPBACK_HOST, 1025, LOOPBACK_HOST, SMTP_PORT, settings.own_name.encode())
    try:
        async with asyncio.timeout(GREETING_SECONDS):
            offered = (await delivery.extensions(us)).keywords
        command = f"FROM:<{sender}>".encode()
        if b"8BITMIME" in offered and not message.isascii():
            command += b" BODY=8BITMIME"
        if b"SMTPUTF8" in offered and not "".join((sender, *recipients)).isascii():
            command += b" SMTPUTF8"
        async with asyncio.timeout(MAX_SECONDS):
            if not is_positive(reply := await delivery.mail(us, MailPath(command, sender, 0))):
                return Handover([], dict.fromkeys(recipients, one_line(reply)))
            return await _finish(delivery, recipients, message)
    finally:
        delivery.close()


async def _finish(delivery: Delivery, recipients: Sequence[str], message: bytes) -> Handover:
    taken, refusals = [], {}
    for each in recipients:
        if is_positive(reply := await delivery.rcpt(MailPath(f"TO:<{each}>".encode(), each, 0))):
            taken.append(each)
        else:
            refusals[each] = one_line(reply)
    if not taken:
        return Handover([], refusals)
    if is_positive(reply := await delivery.data((message, memoryview(b"")))):
        return Handover(taken, refusals, one_line(reply))
    return Handover([], refusals | dict.fromkeys(taken, one_line(reply)))
