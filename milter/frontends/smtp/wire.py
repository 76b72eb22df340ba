"""SMTP's syntax (RFC 5321), with no sockets: paths, replies, and the framing of DATA.

Nothing here raises on a peer's bytes. What cannot be read is None.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spam_model.addressing.addresses import envelope_address

CRLF = b"\r\n"
END_OF_DATA = b"\r\n.\r\n"
BLOCK_BYTES = 32 * 1024
"""How much of one message is read or written before the other sessions get a turn."""

Reply = bytes
"""One or more whole reply lines, with their line ends."""
Message = tuple[bytes, memoryview]
"""The edited start and the rest, which is not copied. Every line ends in CRLF."""

_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_ENDS_A_LINE = re.compile(rb"[\0\r\n]")
_PATH = re.compile(
    rb"""(FROM|TO):\ *
    ( < (?:@[^:>]*+:)? (?:"(?:\\.|[^"\\]|(?!))*+"|[^">]|(?!))*+ >  # perhaps with a source route
      | [^ <]++ )                                                 # Postfix lets the brackets go
    (.*)""",
    re.IGNORECASE | re.VERBOSE,
)
_SIZE = re.compile(rb" SIZE=(\d{1,20})(?!\S)", re.IGNORECASE)
# Postfix reads on past a space after any of the last three, as in a quoted address.
_NOT_XTEXT = re.compile(rb'[^!-~]|[+="<\\]')
_XTEXT_ESCAPE = re.compile(rb"\+([0-9A-Fa-f]{2})")


class MailPath(NamedTuple):
    """The argument of MAIL or RCPT."""

    raw: bytes
    """As the client wrote it, parameters and all. This is what the next hop gets and judges."""
    address: str
    size: int
    """The SIZE parameter, or 0."""


def parse_path(keyword: bytes, raw: bytes, accepted: bool = False) -> MailPath | None:
    """A path that Postfix has `accepted` may hold controls, since our refusal could bounce."""
    match = _PATH.fullmatch(raw)
    forbidden = _ENDS_A_LINE if accepted else _CONTROL
    if not match or match[1].upper() != keyword or forbidden.search(raw):
        return None
    size = _SIZE.search(match[3])
    path = match[2].lstrip() + match[3].partition(b" ")[0]
    address = envelope_address(path.decode(errors="replace"))
    return MailPath(raw, address, int(size[1]) if size else 0)


def has_controls(argument: bytes) -> bool:
    """Whether passing `argument` on could start a second command or header."""
    return bool(_CONTROL.search(argument))


def xtext(value: bytes) -> bytes:
    """RFC 3461, 4."""
    return _NOT_XTEXT.sub(lambda match: b"+%02X" % ord(match[0]), value)


def from_xtext(value: bytes) -> bytes:
    return _XTEXT_ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), value)


def is_positive(reply: Reply) -> bool:
    return reply.startswith(b"2")


def one_line(reply: Reply) -> str:
    return " ".join(reply.decode(errors="replace").split())


class DataDecoder:
    """Turns the bytes after DATA, cut anywhere, into the message.

    Only CRLF.CRLF ends it. Line ends are mended, since Postfix takes LF.LF for the end of the
    data, and would read what follows as a second message that nobody has scored.
    """

    def __init__(self) -> None:
        # The line end of the DATA command is the one before the first line's dot.
        self._undecided = CRLF
        self._skip = len(CRLF)
        self._open_crs = b""
        """The CRs at the end of the last piece, which a line end may yet follow."""
        self.rest: bytes | None = None
        """Once the message has ended: the bytes that came after it."""

    def feed(self, block: bytes) -> bytes:
        """The next piece of the message."""
        data = self._undecided + block
        cut = data.find(END_OF_DATA)
        if cut >= 0:
            self.rest = data[cut + len(END_OF_DATA) :]
            cut += len(CRLF)
        else:
            cut = len(data) - next(n for n in (4, 3, 2, 1, 0) if data.endswith(END_OF_DATA[:n]))
            self._undecided = data[cut:]
        if not cut:
            return b""
        unstuffed = self._open_crs + data[:cut].replace(b"\r\n.", CRLF)
        # A run of CRs is held back for one block's length at most, since it may never end.
        decided = max(len(unstuffed.rstrip(b"\r")), len(unstuffed) - BLOCK_BYTES)
        self._open_crs = unstuffed[decided:]
        skip, self._skip = self._skip, 0
        return mend_line_ends(unstuffed[:decided])[skip:]


def mend_line_ends(text: bytes) -> bytes:
    """As Postfix does: CRs before a line end go, any other CR is a space, and an LF is CRLF.

    A CR must not become a line end: CR CR LF would then be an empty line, which ends the headers.
    """
    text = text.replace(CRLF, b"\n")
    if b"\r" in text:
        *lines, unfinished = text.split(b"\n")
        text = b"\n".join([*(line.rstrip(b"\r") for line in lines), unfinished])
        text = text.replace(b"\r", b" ")
    return text.replace(b"\n", CRLF)


def encode_data(message: Message) -> Iterator[bytes]:
    """The blocks to send after DATA, the final dot too."""
    ready = b""
    for part in message:
        for start in range(0, len(part), BLOCK_BYTES):
            if ready:
                yield ready
            block = bytes(part[start : start + BLOCK_BYTES])
            opens_with_a_dot = block.startswith(b".") and ready[-1:] in (b"", b"\n")
            ready = b"." * opens_with_a_dot + block.replace(b"\n.", b"\n..")
    yield ready + b".\r\n"
