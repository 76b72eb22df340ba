"""A client's host name: which names Postfix takes, and the look-up that XCLIENT leaves to us."""

import re
import socket

MAX_NAME_BYTES = 255
UNAVAILABLE = b"[UNAVAILABLE]"
TEMPORARILY_UNAVAILABLE = b"[TEMPUNAVAIL]"

_LABEL = rb"(?!-)[\w-]{1,63}+(?<!-)"
# A name that ends in a number could be an address, which would seem to lead back to itself.
_HOST_NAME = re.compile(rb"(?:%b\.)*(?!\d+$|0[xX][\da-fA-F]+$)%b" % (_LABEL, _LABEL))


def is_host_name(name: bytes) -> bool:
    """True only of names that pass Postfix's valid_hostname()."""
    return len(name) <= MAX_NAME_BYTES and bool(_HOST_NAME.fullmatch(name))


def look_up(address: str) -> tuple[bytes, bytes]:
    """The name of `address` if that name leads back to it, and its name whether or not."""
    reverse_name = None
    try:
        name = socket.getnameinfo((address, 0), socket.NI_NAMEREQD)[0].encode()
        if not is_host_name(name):
            return UNAVAILABLE, UNAVAILABLE
        reverse_name = name
        confirmed = any(found[4][0] == address for found in socket.getaddrinfo(reverse_name, 0))
    except UnicodeError:
        return UNAVAILABLE, UNAVAILABLE
    except socket.gaierror as error:
        unknown = TEMPORARILY_UNAVAILABLE if error.errno == socket.EAI_AGAIN else UNAVAILABLE
        return unknown, reverse_name or unknown
    return reverse_name if confirmed else UNAVAILABLE, reverse_name
