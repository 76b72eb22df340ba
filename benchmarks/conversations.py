"""A client's side of the three protocols, built ahead of time so that sending costs little.

A reply that defers a message, or shows an error, raises ClickException: it must not count as fast.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import click

from tests.support import milter_client
from tests.support.milter_client import packet
from tests.support.smtp import stuffed

RECIPIENT, SENDER, CLIENT = "bob@example.org", "ann@example.net", "192.0.2.1"
BODY_PACKET_BYTES = 65535
KEEP_LEADING_SPACE = 0x100000
# For each command, the bits with which a milter declines it, and promises not to answer it.
MILTER_BITS = {
    b"C": (0x1, 0x1000), b"H": (0x2, 0x2000), b"M": (0x4, 0x4000), b"R": (0x8, 0x8000),
    b"T": (0x200, 0x10000), b"L": (0x20, 0x80), b"N": (0x40, 0x40000), b"B": (0x10, 0x80000),
    b"E": (0, 0),
}  # fmt: skip

_LAST_SMTP_LINE = re.compile(rb"(?:\A|\n)(\d)\d\d(?: .*)?\r\n\Z")
_SPAMD_LENGTH = re.compile(rb"Content-length: (\d+)", re.IGNORECASE)


class Step(NamedTuple):
    data: bytes
    is_answer: Callable[[bytes], bool] | None
    """Whether what has come back since is the whole answer. None if there is to be none."""


Conversation = list[Step]
"""All that is said on one connection."""


def _with_crlf(raw: bytes) -> bytes:
    return b"\r\n".join(raw.splitlines()) + b"\r\n"


def smtp(raw: bytes) -> Conversation:
    commands = (b"EHLO client.test", b"MAIL FROM:<ann@sender.test>", b"RCPT TO:<bob@example.test>")
    lines = [command + b"\r\n" for command in (*commands, b"DATA")]
    sent = (b"", *lines, stuffed(_with_crlf(raw)), b"QUIT\r\n")
    return [Step(data, _is_smtp_answer) for data in sent]


def _is_smtp_answer(reply: bytes) -> bool:
    last = _LAST_SMTP_LINE.search(reply)
    if last and last[1] not in b"23":
        raise click.ClickException(f"the SMTP server answered {reply!r}")
    return bool(last)


def spamd(raw: bytes, verb: bytes = b"PROCESS") -> Conversation:
    """By default, what spamc asks by default."""
    if not raw.endswith(b"\n"):
        raw += b"\n"  # SpamAssassin reads whole lines, and would wait for the end of this one
    head = b"%b SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % (verb, len(raw))
    return [Step(head + raw, _is_spamd_answer)]


def _is_spamd_answer(reply: bytes) -> bool:
    if (end := reply.find(b"\r\n\r\n")) < 0:
        return False
    if b"EX_OK" not in reply[:end] or not (length := _SPAMD_LENGTH.search(reply[:end])):
        raise click.ClickException(f"spamd answered {reply[:end]!r}")
    return len(reply) >= end + 4 + int(length[1])


class Milter:
    """Sends the milter at `port` what it asks for, and waits only where it says it will answer."""

    def __init__(self, port: int) -> None:
        with milter_client.open_socket(port) as link, link.makefile("rb") as replies:
            link.sendall(milter_client.offer())
            self._agreed = int.from_bytes(replies.read(int.from_bytes(replies.read(4)))[9:13])

    def __call__(
        self, raw: bytes, recipient: str = RECIPIENT, sender: str = SENDER, client: str = CLIENT
    ) -> Conversation:
        """One message on a connection of its own, as from Postfix."""
        steps, unsent = [], []
        for data, answered in self._wanted(
            [*_client_events(client), *self._message_events(raw, recipient, sender)]
        ):
            unsent.append(data)
            if answered:
                steps.append(_milter_step(unsent, 1))
                unsent = []
        return _milter_conversation(steps)

    def kept_open(self, mail: Iterable[bytes]) -> Conversation:
        """Many messages on one connection, each in one write: the least work for the sender."""
        steps, events = [], _client_events()
        for raw in mail:
            sent, answered = zip(*self._wanted([*events, *self._message_events(raw)]), strict=True)
            steps.append(_milter_step(sent, sum(answered)))
            events = []
        return _milter_conversation(steps)

    def _message_events(
        self, raw: bytes, recipient: str = RECIPIENT, sender: str = SENDER
    ) -> Iterator[bytes]:
        head, _, body = _with_crlf(raw).partition(b"\r\n\r\n")
        yield from milter_client.split_packets(milter_client.envelope(recipient, sender=sender))
        for field in re.split(rb"\n(?![ \t])", head.translate(None, b"\r\0")):
            name, _, value = field.partition(b":")
            value = value if self._agreed & KEEP_LEADING_SPACE else value.lstrip()
            yield b"L%b\0%b\0" % (name, value)
        yield b"N"
        for start in range(0, len(body), BODY_PACKET_BYTES):
            yield b"B" + body[start : start + BODY_PACKET_BYTES]
        yield b"E"

    def _wanted(self, events: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
        """Each packet to send, and whether it gets an answer."""
        for event in events:
            if (command := event[:1]) == b"D":  # macros
                yield packet(command, event[1:]), False
            elif not self._agreed & MILTER_BITS[command][0]:
                yield packet(command, event[1:]), not self._agreed & MILTER_BITS[command][1]


def _client_events(client: str = CLIENT) -> list[bytes]:
    return [*milter_client.split_packets(milter_client.connect(client)), b"Hmx.example.net\0"]


def _milter_conversation(steps: list[Step]) -> Conversation:
    return [_milter_step([milter_client.offer()], 1), *steps, Step(packet(b"Q"), None)]


def _milter_step(packets: Iterable[bytes], answers: int) -> Step:
    return Step(b"".join(packets), partial(_has_milter_answers, answers))


def _has_milter_answers(count: int, reply: bytes) -> bool:
    """Edits to the message come before an answer, and do not count."""
    end = 0
    while end + 5 <= len(reply):
        start, end = end + 4, end + 4 + int.from_bytes(reply[end : end + 4])
        if reply.startswith((b"t", b"y4"), start):
            raise click.ClickException("the milter deferred a message")
        count -= reply[start] in b"Oacdry"
    return count == 0 and end == len(reply)
