"""A next hop that keeps every byte it is sent, and misbehaves when told to."""

import contextlib
import re
import socket
import socketserver
import threading
from dataclasses import dataclass, field
from typing import Self

EXTENSIONS = ("PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "SIZE 0", "XFORWARD NAME ADDR HELO")


@dataclass
class Received:
    commands: list[bytes]
    """Those of its connection since the message before."""
    data: bytes
    """With the dots taken out again."""


@dataclass
class Sink:
    """`replies` maps the start of a command, or b"." for the end of a message, to a reply.

    A reply of None is never sent, and b"" closes the connection.
    """

    extensions: tuple[str, ...] = EXTENSIONS
    replies: dict[bytes, bytes | None] = field(default_factory=dict)
    messages: list[Received] = field(default_factory=list)
    commands: list[bytes] = field(default_factory=list)
    connections: list[socket.socket] = field(default_factory=list)
    port: int = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()

    def hang_up(self) -> None:
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def reply_to(self, command: bytes) -> bytes | None:
        for start, reply in list(self.replies.items()):
            if command.startswith(start):
                return reply
        if command.startswith(b"EHLO"):
            return "".join([f"250-{e}\r\n" for e in ("sink", *self.extensions)]).encode() + b"250 X"
        usual = {b"DATA": b"354 Go", b".": b"250 Ok: queued as AB12", b"XCLI": b"220 sink"}
        return None if command.startswith(b"PROXY") else usual.get(command[:4], b"250 Ok")


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, sink: Sink) -> None:
        super().__init__(("127.0.0.1", sink.port), _Session)
        self.sink = sink


class _Session(socketserver.StreamRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.sink.connections.append(self.connection)
        try:
            with contextlib.suppress(OSError):
                self._converse(self.server.sink)
        finally:
            self.server.sink.connections.remove(self.connection)

    def _converse(self, sink: Sink) -> None:
        commands = []
        self.wfile.write(b"220 sink\r\n")
        while (line := self.rfile.readline().removesuffix(b"\r\n")) not in (b"", b"QUIT"):
            commands.append(line)
            sink.commands.append(line)
            reply = sink.reply_to(line)
            if reply and reply.startswith(b"354"):
                self.wfile.write(reply + b"\r\n")
                data = self._read_message()
                reply = sink.reply_to(b".")
                sink.commands.append(b".")
                if reply and reply.startswith(b"2"):
                    sink.messages.append(Received(commands, data))
                commands = []
            if reply == b"":
                return
            if reply:
                self.wfile.write(reply + b"\r\n")

    def _read_message(self) -> bytes:
        lines = []
        # Like Postfix before 3.9, this takes a bare LF for the end of a line.
        for line in self.rfile:
            if line in (b".\r\n", b".\n"):
                return b"".join(lines)
            lines.append(line.removeprefix(b"."))
        raise ConnectionResetError


_OURS = re.compile(
    rb"(?:X-Postsift-Released: .*\n)?"
    rb"Received: [^\n]*\n\tby \S+ \(postsift\).*\n\t.*\n(?:X-Spam-\w+:.*\n(?:\t.*\n)*)*"
)


def without_our_headers(message: bytes) -> bytes:
    return _OURS.sub(b"", message, count=1)
