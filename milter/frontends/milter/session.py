"""The milter protocol, version 6, with no socket: bytes in, messages and bytes out.

Input that breaks the protocol raises MilterError, after which the session is of no more use.
"""

import io
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import assert_never

from milter.config.networks import parse_ip
from milter.frontends.milter.header_edits import InboundHeaders
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Verdict
from spam_model.addressing.addresses import envelope_address

VERSION = 6
OLDEST_VERSION = 2
MAX_PACKET_BYTES = 2 << 20  # a header is one packet; Postfix cuts it at 100 kB by default
MAX_RECIPIENTS = 10_000  # Postfix allows 1,000 by default
MAX_NAME_BYTES = 2048  # the longest SMTP command that Postfix takes by default

(ABORT, BODY, CONNECT, MACROS, END, HELO, NEW_CLIENT, HEADER, MAIL, END_OF_HEADERS, NEGOTIATE,
 QUIT, RECIPIENT, DATA, UNKNOWN) = b"ABCDEHKLMNOQRTU"  # fmt: skip

ADD_AND_CHANGE_HEADERS = 0x11
KEEP_LEADING_SPACE = 0x100000
NO_END_OF_HEADERS_OR_UNKNOWN = 0x40 | 0x100
# The protocol bit with which we promise not to answer each command. DATA keeps its answer:
# without it, Nagle's algorithm and delayed ACKs stall each small message for 40 ms over TCP.
_SILENCE = {
    CONNECT: 0x1000, HELO: 0x2000, MAIL: 0x4000, RECIPIENT: 0x8000, UNKNOWN: 0x20000,
    HEADER: 0x80, END_OF_HEADERS: 0x40000, BODY: 0x80000, DATA: 0,
}  # fmt: skip
_WANTED = sum(_SILENCE.values()) | KEEP_LEADING_SPACE | NO_END_OF_HEADERS_OR_UNKNOWN

_unpack_packet_start = struct.Struct(">IB").unpack_from
_pack_edit_start = struct.Struct(">IcI").pack
_OPTIONS = struct.Struct(">III")


class MilterError(Exception):
    """The peer does not speak the milter protocol."""


def packet(command: bytes, data: bytes = b"") -> bytes:
    return b"%b%b%b" % ((len(data) + 1).to_bytes(4), command, data)


def _reply(text: str) -> bytes:
    return packet(b"y", text.encode() + b"\0")


CONTINUE = packet(b"c")
DISCARD = packet(b"d")
TEMPFAIL = _reply("452 4.3.1 Too much mail at once, try again later")


@lru_cache(maxsize=4)
def _negotiate(offer: bytes, answers_recipients: bool) -> tuple[bytes, frozenset[int], bool]:
    """Our reply, the commands that we must answer, and whether values keep their leading space."""
    if len(offer) < _OPTIONS.size:
        raise MilterError("a negotiation that is cut short")
    version, actions, offered = _OPTIONS.unpack(offer)
    if version < OLDEST_VERSION or ~actions & ADD_AND_CHANGE_HEADERS:
        raise MilterError("a peer that cannot edit headers. Set milter_protocol = 6")
    agreed = offered & _WANTED & ~(_SILENCE[RECIPIENT] * answers_recipients)
    reply = packet(b"O", _OPTIONS.pack(min(version, VERSION), ADD_AND_CHANGE_HEADERS, agreed))
    answered = frozenset(command for command, bit in _SILENCE.items() if not agreed & bit)
    return reply, answered, bool(agreed & KEEP_LEADING_SPACE)


class _Message:
    """What has arrived of one message."""

    def __init__(self) -> None:
        self.envelope = Envelope("milter")
        self.recipients: list[str] = []
        self.content = io.BytesIO()
        """Unlike a bytearray, it gives its bytes up without a copy."""
        self.in_body = False
        self.dropped = False
        self.headers = InboundHeaders()


class MilterSession:
    def __init__(
        self,
        max_message_bytes: int,
        anticipate: Callable[[Envelope], object] = lambda _: None,
        screen: Callable[[Envelope, str], str] | None = None,
    ) -> None:
        """`anticipate` is given each envelope before its message arrives.

        `screen` gives the reply that refuses a recipient, or "". Postfix then waits for each.
        """
        self._screen = screen
        self._anticipate = anticipate
        self._negotiated = False
        self.ended = False
        self._max_message_bytes = max_message_bytes
        self._input = b""
        self._position = 0
        self._output: list[bytes] = []
        self._answered: frozenset[int] = frozenset()
        self._keeps_space = False
        self._colon = b":"
        self._client = self._client_name = self._helo = ""
        self._local = False
        self._macros: dict[bytes, bytes] = {}
        self._message: _Message | None = None

    @property
    def in_message(self) -> bool:
        return self._message is not None

    @property
    def is_between_packets(self) -> bool:
        return self._negotiated and not self._input

    @property
    def held_bytes(self) -> int:
        content = self._message.content.tell() if self._message else 0
        return min(content + len(self._input), self._max_message_bytes)

    def receive(self, data: bytes) -> None:
        self._input = self._input[self._position :] + data
        self._position = 0

    def take_output(self) -> bytes:
        output, self._output = b"".join(self._output), []
        return output

    def defer(self) -> None:
        """Answer the message with "try again later"."""
        self._output.append(TEMPFAIL)
        self._forget_message()

    def drop_message(self) -> None:
        """Free the message under way, and defer it at its end."""
        if self._message:
            self._message.content = io.BytesIO()
            self._message.dropped = True

    def next_message(self) -> tuple[bytes, Envelope] | None:
        """Read on to the end of a message. It must get `answer` or `defer` before the next."""
        data, end = self._input, self._position
        size, whole = 0 if self.ended else len(data), None
        if not self._negotiated and size >= 5 and data[4] != NEGOTIATE:
            raise MilterError("a command before the negotiation")
        fields: list[bytes] = []
        while size - end >= 5:
            length, command = _unpack_packet_start(data, end)
            if not 0 < length <= MAX_PACKET_BYTES:
                raise MilterError(f"a packet of {length} bytes; allowed: 1 to {MAX_PACKET_BYTES}")
            if (stop := end + 4 + length) > size:
                break
            start, end = end + 5, stop
            if command == HEADER:  # most packets are these, so they are gathered and added at once
                fields.append(data[start : end - 1].replace(b"\0", self._colon, 1))
            elif command == MACROS:
                # Postfix repeats some before every header. Those say nothing new.
                if data.startswith((b"M", b"T", b"E"), start, end):
                    words = data[start + 1 : end].split(b"\0")
                    self._macros.update(zip(words[::2], words[1::2], strict=False))
            else:
                if fields:
                    self._add_headers(fields)
                whole = self._handle(command, data[start:end])
                if whole or self.ended:
                    break
        if fields:
            self._add_headers(fields)
        self._input, self._position = (data, end) if whole else (data[end:], 0)
        return whole

    def answer(self, verdict: Verdict) -> None:
        message = self._current()
        self._forget_message()
        match verdict.action:
            case Action.REJECT:
                self._output.append(_reply(message.envelope.rejection))
            case Action.DEFER:
                self._output.append(_reply(message.envelope.deferral))
            case Action.QUARANTINE:  # we have it now
                self._output.append(DISCARD)
            case Action.ACCEPT | Action.TAG:
                for edit in message.headers.edits(verdict):
                    self._edit(*edit)
                self._output.append(CONTINUE)
            case _:
                assert_never(verdict.action)

    def _edit(self, command: bytes, index: int, name: bytes, value: bytes) -> None:
        value = value if self._keeps_space else value.removeprefix(b" ")
        field = b"%b\0%b\0" % (name, value)
        self._output.append(_pack_edit_start(5 + len(field), command, index) + field)

    def _current(self) -> _Message:
        if self._message is None:
            self._message = _Message()
        return self._message

    def _forget_message(self) -> None:
        self._message = None
        self._macros = {}

    def _handle(self, command: int, data: bytes) -> tuple[bytes, Envelope] | None:
        """Returns the message, if this is its end."""
        if command == END:
            return self._end(data)
        if command == BODY:
            self._add_body(data)
        elif command == RECIPIENT:
            if refusal := self._add_recipient(_address(data)):
                self._output.append(_reply(refusal))
                return None
        elif command == MAIL:
            self._message = _Message()
            self._message.envelope.sender = _address(data)
        elif command == DATA:
            self._anticipate(self._envelope(self._current()))
        elif command == CONNECT:
            self._connect(data)
        elif command == HELO:
            self._helo = _name(data)
        elif command == NEGOTIATE:
            reply, self._answered, self._keeps_space = _negotiate(
                data[: _OPTIONS.size], self._screen is not None
            )
            # An old protocol drops one space from each value, which a signature may have covered.
            self._colon = b":" if self._keeps_space else b": "
            self._output.append(reply)
            self._negotiated = True
        elif command == ABORT:
            self._forget_message()
        elif command == NEW_CLIENT:
            self._forget_message()
            self._connect(b"")
        elif command == QUIT:
            self.ended = True
        elif command not in _SILENCE:
            raise MilterError(f"the unknown command {bytes([command])!r}")
        if command in self._answered:
            self._output.append(CONTINUE)
        return None

    def _connect(self, data: bytes) -> None:
        name, _, rest = data.partition(b"\0")
        # For a client with no confirmed name, Postfix and Sendmail give its address in brackets.
        self._client_name, self._helo = "" if name.startswith(b"[") else _name(name), ""
        family, port, address = rest[:1], rest[1:3], rest[3:].rstrip(b"\0")
        self._client = _text(address).removeprefix("IPv6:") if family in (b"4", b"6") else ""
        # For mail from the sendmail command, Postfix makes up a client: 127.0.0.1, port 0.
        ip = parse_ip(self._client) if port == b"\0\0" else None
        self._local = ip is not None and ip.is_loopback

    def _add_recipient(self, recipient: str) -> str:
        """Returns the refusal, if there is one."""
        message = self._current()
        if self._screen and (refusal := self._screen(self._envelope(message), recipient)):
            return refusal
        if len(message.recipients) < MAX_RECIPIENTS:
            message.recipients.append(recipient)
        else:  # this one may be the most lenient
            message.envelope.may_reject = message.envelope.may_keep = False
        return ""

    def _add_headers(self, fields: list[bytes]) -> None:
        message = self._current()
        self._keep(message, message.headers.add(fields, message.content.getvalue))
        if HEADER in self._answered:
            self._output.append(CONTINUE * len(fields))
        fields.clear()

    def _add_body(self, data: bytes) -> None:
        message = self._current()
        if not message.in_body:
            message.in_body, data = True, b"\n" + data
        self._keep(message, data)

    def _keep(self, message: _Message, data: bytes) -> None:
        if not message.dropped:
            room = self._max_message_bytes - message.content.tell()
            message.envelope.is_cut |= message.content.write(data[:room]) < len(data)

    def _end(self, last_chunk: bytes) -> tuple[bytes, Envelope] | None:
        self._add_body(last_chunk)
        message = self._current()
        if message.dropped:
            self.defer()
            return None
        raw, message.content = message.content.getvalue(), io.BytesIO()
        message.envelope.has_header_flood = message.headers.is_flood
        return raw, self._envelope(message)

    def _envelope(self, message: _Message) -> Envelope:
        envelope = message.envelope
        envelope.client, envelope.recipients = self._client, message.recipients
        envelope.queue_id = _text(self._macros.get(b"i") or self._macros.get(b"{i}", b""))
        if not self._local:  # or else Postfix has made these up too
            envelope.helo, envelope.client_name = self._helo, self._client_name
        envelope.login = _name(self._macros.get(b"{auth_authen}", b""))
        envelope.outgoing = self._local or bool(envelope.login)
        return envelope


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _name(data: bytes) -> str:
    return _text(data[:MAX_NAME_BYTES].partition(b"\0")[0])


def _address(data: bytes) -> str:
    return envelope_address(_text(data.partition(b"\0")[0]))
