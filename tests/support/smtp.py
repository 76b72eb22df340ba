"""An SMTP client that sends exactly the bytes that it is given."""

import socket
import ssl
from typing import Self

from tests.support.daemon import GTUBE, PATIENCE_SECONDS

HAM = (
    b"From: Ann <ann@sender.test>\r\nTo: bob@example.test\r\nSubject: Minutes of Tuesday\r\n"
    b"Date: Tue, 3 Mar 2026 10:00:00 +0000\r\nMessage-ID: <1@sender.test>\r\n\r\n"
    b"Hi Bob,\r\n\r\nI have put the minutes in the usual folder. See you on Friday.\r\n\r\nAnn\r\n"
)
SPAM = HAM + GTUBE + b"\r\n"


def stuffed(message: bytes) -> bytes:
    return (b"\r\n" + message).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


class Talk:
    """Each reply is returned whole, with no last line end. A closed connection gives b""."""

    def __init__(
        self, port: int, host: str = "127.0.0.1", source: str = "", first: bytes = b""
    ) -> None:
        # A bound socket cannot reuse a port in TIME_WAIT, and long runs would use them all up.
        bound = (source, 0) if source else None
        self.socket = socket.create_connection((host, port), PATIENCE_SECONDS, bound)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self.socket.makefile("rb")
        self.greeting = self.send(first)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._replies.close()
        self.socket.close()

    def read(self) -> bytes:
        lines = [self._replies.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._replies.readline())
        return b"".join(lines).removesuffix(b"\r\n")

    def send(self, data: bytes) -> bytes:
        self.socket.sendall(data)
        return self.read()

    def say(self, *commands: bytes) -> bytes:
        """Stop at the first refusal, and return the last reply."""
        for command in commands:
            if not (reply := self.send(command + b"\r\n")).startswith((b"2", b"3")):
                break
        return reply

    def begin(self, to: bytes = b"bob@example.test") -> bytes:
        """Go as far as the 354."""
        mail = b"MAIL FROM:<ann@sender.test>"
        return self.say(b"EHLO client.test", mail, b"RCPT TO:<%b>" % to, b"DATA")

    def deliver(self, message: bytes = HAM, to: bytes = b"bob@example.test") -> bytes:
        reply = self.begin(to) if self.greeting.startswith(b"220") else self.greeting
        return self.send(stuffed(message)) if reply.startswith(b"354") else reply

    def encrypt(self) -> bytes:
        """Shake hands after STARTTLS. Returns the server's certificate, unchecked."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        self._replies.close()
        self.socket = secure = context.wrap_socket(self.socket)
        self._replies = secure.makefile("rb")
        return secure.getpeercert(binary_form=True) or b""


def deliver(port: int, message: bytes = HAM, host: str = "127.0.0.1", source: str = "") -> bytes:
    """One message on a connection of its own. Returns the reply that settled it."""
    with Talk(port, host, source) as talk:
        return talk.deliver(message)
