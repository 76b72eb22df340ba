"""Doctor's live checks: GTUBE through each listener, and a dialogue with the next hop.

Only the SMTP probe delivers anything: one message, to the recipient that it is given.
"""

import asyncio
import re
import smtplib
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from email.utils import formatdate
from functools import partial

from milter.admin.diagnosis import RUN_AS_ROOT, Diagnosis, Level
from milter.config.endpoints import LOOPBACK_HOST, Address, TcpAddress
from milter.config.networks import in_networks
from milter.config.settings import Settings
from milter.config.stores import site_store
from milter.frontends.milter import session
from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.forwarding import DECIDING_IDENTITIES
from milter.frontends.smtp.next_hop import NextHopError
from milter.frontends.smtp.relay import Relay
from milter.frontends.smtp.wire import MailPath, is_positive, one_line
from milter.pipeline.verdict import Action
from milter.records.freshness import Freshness
from spam_model.errors import PostsiftError
from spam_model.features.extraction import GTUBE

WAIT_SECONDS = 20
HISTORY_WAIT_SECONDS = 5
NEXT_HOP = "next hop"
NAME = "doctor.postsift.invalid"
# Reserved for documentation (RFC 5737, RFC 2606), so that nobody's own networks include them.
STRANGER = "203.0.113.9"
FOREIGN_RECIPIENT = "relay-test@example.net"
SUBJECT = b"Test from postsift doctor"
BODY = GTUBE.encode() + b"\r\n"
FLAGGED = (Level.OK, "GTUBE was flagged")
NOT_FLAGGED = (Level.FAILED, "GTUBE was not flagged. The daemon's log gives the cause.")
START = "Run: systemctl restart postsift. If it does not stay up: journalctl -u postsift"

Outcome = tuple[Level, str]


def probe_all(settings: Settings, recipient: str) -> Iterator[Diagnosis]:
    if settings.relay:
        level, text = asyncio.run(_probe_next_hop(settings.relay, settings.relay_identity))
        yield Diagnosis(level, NEXT_HOP, f"{settings.relay}: {text}")
    probes: list[tuple[str, Address | None, Callable[[socket.socket], Outcome]]] = [
        ("milter", settings.milter, _probe_milter),
        ("spamd", settings.spamd, _probe_spamd),
        ("proxy", settings.listen, partial(_probe_proxy, settings, recipient)),
        ("learning", settings.learn_socket, _probe_learn_socket),
        ("delivery", settings.delivery_socket, _probe_delivery_socket),
    ]
    for subject, address, probe in probes:
        if address:
            level, text = _run(address, probe)
            yield Diagnosis(level, subject, f"{address}: {text}")


def _run(address: Address, probe: Callable[[socket.socket], Outcome]) -> Outcome:
    try:
        connection = _connect(address)
    except OSError as error:
        fix = RUN_AS_ROOT if isinstance(error, PermissionError) else START
        return Level.FAILED, f"{error.strerror or error}. {fix}"
    with connection:
        try:
            return probe(connection)
        except (OSError, struct.error) as error:
            return Level.FAILED, f"no proper answer ({error}). Stop whatever else listens there."


def _connect(address: Address) -> socket.socket:
    if isinstance(address, TcpAddress):
        host = {"0.0.0.0": LOOPBACK_HOST, "::": "::1"}.get(address.host, address.host)
        return socket.create_connection((host, address.port), WAIT_SECONDS)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(WAIT_SECONDS)
    try:
        connection.connect(str(address))
    except OSError:
        connection.close()
        raise
    return connection


def _message() -> bytes:
    date = formatdate().encode()
    return b"From: <postmaster@%b>\r\nDate: %b\r\nSubject: %b\r\n\r\n%b" % (
        NAME.encode(), date, SUBJECT, BODY,
    )  # fmt: skip


def _probe_spamd(connection: socket.socket) -> Outcome:
    message = _message()
    connection.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(message), message))
    with connection.makefile("rb") as replies:
        return FLAGGED if b"Spam: True" in replies.read(4096) else NOT_FLAGGED


def _probe_learn_socket(connection: socket.socket) -> Outcome:
    # With no Set or Remove it teaches nothing, yet a listener that takes no corrections refuses it.
    connection.sendall(b"TELL SPAMC/1.5\r\nUser: %b\r\nContent-length: 0\r\n\r\n" % NAME.encode())
    with connection.makefile("rb") as replies:
        if b" 0 EX_OK" in replies.readline(4096):
            return Level.OK, "it takes corrections"
    return Level.FAILED, f"it takes no corrections. {START}"


def _probe_delivery_socket(connection: socket.socket) -> Outcome:
    # With no ticket even GTUBE comes back as it went, which a spamd listener would flag.
    message = _message()
    head = b"PROCESS SPAMC/1.5\r\nUser: %b\r\nContent-length: %d" % (NAME.encode(), len(message))
    connection.sendall(b"%b\r\n\r\n%b" % (head, message))
    with connection.makefile("rb") as replies:
        if replies.read(4096).partition(b"\r\n\r\n")[2] == message:
            return Level.OK, "it answers for mailboxes"
    return Level.FAILED, f"it does not answer for mailboxes. {START}"


def _probe_milter(connection: socket.socket) -> Outcome:
    # No "will not reply" is on offer, so each packet is answered.
    offer = struct.pack(">III", session.VERSION, session.ADD_AND_CHANGE_HEADERS, 0)
    packets = [
        (b"O", offer),
        (b"C", b"%b\0004\1\0%b\0" % (NAME.encode(), STRANGER.encode())),
        (b"M", b"<>\0"),
        (b"R", b"<postmaster>\0"),  # never rejected, so the answer is a header
        (b"L", b"Subject\0%b\0" % SUBJECT),
        (b"B", BODY),
        (b"E", b""),
    ]
    edits = b""
    with connection.makefile("rb") as replies:
        for command, data in packets:
            connection.sendall(session.packet(command, data))
            while True:
                (length,) = struct.unpack(">I", replies.read(4))
                reply = replies.read(min(length, session.MAX_PACKET_BYTES))
                if not reply.startswith((b"i", b"m")):
                    break
                edits += reply
    return FLAGGED if b"X-Spam-Flag" in edits else NOT_FLAGGED


def _probe_proxy(settings: Settings, recipient: str, connection: socket.socket) -> Outcome:
    us, hosts = connection.getsockname()[0], settings.postfix_hosts
    if (
        in_networks(us, settings.trusted_proxies)
        or in_networks(us, settings.exempt_networks)
        or (hosts and not in_networks(us, hosts))
    ):
        return Level.WARNING, f"it listens, but filters no mail from {us}. Send GTUBE from outside."
    began = time.time()
    with closing(smtplib.SMTP(local_hostname=NAME)) as smtp:
        smtp.sock = connection
        try:
            _expect_success(smtp.getreply())
            _expect_success(smtp.ehlo())
            _expect_success(smtp.mail(""))
            _expect_success(smtp.rcpt(recipient))
            _expect_success(smtp.data(_message()))
        except smtplib.SMTPResponseException as refusal:
            reply = one_line(b"%d %b" % (refusal.smtp_code, bytes(refusal.smtp_error)))  # type: ignore[arg-type]
            if re.match(r"550 5\.7\.1 .*spam", reply):
                return Level.OK, "GTUBE was rejected"
            fix = "See the daemon's log." if reply.startswith("421") else "Try: --to ADDRESS"
            return Level.FAILED, f"GTUBE for {recipient} got: {reply}. {fix}"
    if not settings.history_days:
        return Level.WARNING, f"with no history, look for X-Spam-Flag in the mail of {recipient}."
    match _action_since(began, settings, recipient):
        case Action.TAG:
            return Level.OK, f"GTUBE was flagged, and delivered to {recipient}"
        case Action.QUARANTINE:
            return Level.OK, "GTUBE was flagged, and is in the quarantine"
    if settings.database and Freshness.read(settings.state_folder).faults:
        return Level.WARNING, "it took GTUBE, but the verdict cannot be seen without the database."
    return NOT_FLAGGED


def _expect_success(reply: tuple[int, bytes]) -> None:
    if reply[0] // 100 != 2:
        raise smtplib.SMTPResponseException(*reply)


def _action_since(began: float, settings: Settings, recipient: str) -> str:
    """The headers went to the next hop, so only the history can tell. "" if it does not."""
    deadline = time.monotonic() + HISTORY_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            rows = site_store(settings, HISTORY_WAIT_SECONDS).history.find(
                10, recipient=recipient, since=began
            )
        except PostsiftError:
            return ""
        for row in rows:
            if row.action in (Action.TAG, Action.QUARANTINE):
                return row.action
        time.sleep(0.1)
    return ""


async def _probe_next_hop(address: TcpAddress, identity: str | None) -> Outcome:
    """Speak to it as the proxy would for a stranger, and stop short of DATA."""
    delivery = Relay(address, identity, NAME).delivery()
    stranger = ClientInfo(STRANGER, 1025, LOOPBACK_HOST, 25, NAME.encode(), extended=True)
    foreign = MailPath(f"TO:<{FOREIGN_RECIPIENT}>".encode(), FOREIGN_RECIPIENT, 0)
    fix = "Start Postfix, with the master.cf lines that `postsift setup postfix NAME` prints."
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            started = is_positive(await delivery.mail(stranger, MailPath(b"FROM:<>", "", 0)))
            if identity not in DECIDING_IDENTITIES:
                return Level.OK, "it answers"
            if started and is_positive(await delivery.rcpt(foreign)):
                return Level.FAILED, (
                    f"open relay: it takes mail from {STRANGER} for {FOREIGN_RECIPIENT}. "
                    "Correct mynetworks and smtpd_relay_restrictions."
                )
            return Level.OK, "it learns the client's address, and does not relay for strangers"
    except (NextHopError, TimeoutError) as error:
        return Level.FAILED, f"{str(error) or 'it does not answer'}. {fix}"
    finally:
        delivery.close()
