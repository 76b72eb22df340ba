"""The three ways of telling Postfix who the client is: PROXY protocol, XCLIENT and XFORWARD.

Postfix's XCLIENT_README and XFORWARD_README define the last two. Postfix refuses a whole command
for one value that it dislikes, on every retry, so each value is first made one that it takes.
"""

import re
from collections.abc import Callable, Sequence

from milter.frontends.smtp import host_names
from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.host_names import UNAVAILABLE
from milter.frontends.smtp.wire import from_xtext, xtext

DECIDING_IDENTITIES = ("proxy", "xclient")
"""Postfix decides on relaying by these. XFORWARD changes only its log."""
XFORWARD_NAMES = b"NAME ADDR PORT PROTO HELO IDENT SOURCE"
MAX_VALUE_BYTES = 255
"""Of one attribute, counted as xtext."""
MAX_SENT_COMMAND_BYTES = 510
"""RFC 5321, 4.5.3.1.4, less the line end."""

_ATTRIBUTE = re.compile(rb"(%b)=([!-~]+)" % XFORWARD_NAMES.replace(b" ", b"|"), re.IGNORECASE)
_IS_VALID: dict[bytes, Callable[[bytes], object]] = {
    b"NAME": host_names.is_host_name,
    b"PORT": re.compile(rb"\d{1,5}").fullmatch,
    b"PROTO": re.compile(rb"[\w-]{1,64}").fullmatch,
}
_CUT_ESCAPE = re.compile(rb"\+.?$")


def parse_xforward(argument: bytes) -> dict[bytes, bytes] | None:
    found = {}
    for word in argument.split():
        if not (match := _ATTRIBUTE.fullmatch(word)):
            return None
        found[match[1].upper()] = match[2]
    return found or None


def proxy_header(client: ClientInfo) -> bytes:
    family, server = 6 if ":" in client.address else 4, client.server_address
    if (":" in server) != (family == 6):  # a balancer may join the two families; Postfix may not
        server = "::" if family == 6 else "0.0.0.0"
    ends = f"{client.address} {server} {client.port} {client.server_port}"
    return f"PROXY TCP{family} {ends}\r\n".encode()


def helo_name(client: ClientInfo) -> bytes:
    """The client's own name for our EHLO. Postfix takes no command that is not UTF-8."""
    name = client.helo[: MAX_SENT_COMMAND_BYTES - len(b"EHLO ")]
    return name.decode(errors="surrogateescape").encode(errors="replace")


def xforward_commands(client: ClientInfo, offered: Sequence[bytes]) -> list[bytes]:
    given = client.forwarded or {
        b"PORT": b"%d" % client.port,
        b"HELO": xtext(client.helo),
        b"PROTO": b"ESMTP" if client.extended else b"SMTP",
    }
    attributes = {
        b"ADDR": _address_value(client.origin),
        **{k: _xforward_value(k, v) for k, v in given.items() if k != b"ADDR"},
        b"SOURCE": b"LOCAL" if client.is_local_source else b"REMOTE",
    }
    commands = [b"XFORWARD"]
    for word in [b" %b=%b" % item for item in attributes.items() if item[0] in offered]:
        if len(commands[-1]) + len(word) > MAX_SENT_COMMAND_BYTES:
            commands.append(b"XFORWARD")
        commands[-1] += word
    return commands


def _xforward_value(name: bytes, value: bytes) -> bytes:
    if name in _IS_VALID:
        return value if _IS_VALID[name](value) else UNAVAILABLE
    value = xtext(from_xtext(value))
    return value if len(value) <= MAX_VALUE_BYTES else _CUT_ESCAPE.sub(b"", value[:MAX_VALUE_BYTES])


def xclient_command(client: ClientInfo, reverse_name: bytes, offered: Sequence[bytes]) -> bytes:
    # Without these two Postfix would keep our own, so it must refuse rather than miss them.
    command = b"XCLIENT ADDR=%b NAME=%b" % (_address_value(client.address), client.name)
    if b"PORT" in offered:
        command += b" PORT=%d" % client.port
    # A known NAME sets this too, and two long names would not fit in one command.
    if b"REVERSE_NAME" in offered and not host_names.is_host_name(client.name):
        command += b" REVERSE_NAME=" + reverse_name
    return command


def _address_value(address: str) -> bytes:
    prefix = b"IPV6:" if ":" in address else b""
    return prefix + address.encode() if address else UNAVAILABLE
