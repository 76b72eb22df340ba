"""Postfix's side of the milter protocol, for tests that need its exact packets."""

import re
import socket
import struct
from pathlib import Path

from tests.support.daemon import PATIENCE_SECONDS


def packet(command, data=b""):
    return struct.pack(">I", len(data) + 1) + command + data


def offer(version=6, actions=0x1FF, protocol=0x1FFFFF):
    return packet(b"O", struct.pack(">III", version, actions, protocol))


def connect(address="192.0.2.1", port=40000):
    return packet(b"C", b"mx.example.net\0" + b"4" + port.to_bytes(2) + address.encode() + b"\0")


def envelope(*recipients, sender="ann@example.net", login=""):
    return b"".join(
        [
            packet(b"D", b"M{auth_authen}\0%b\0" % login.encode()) if login else b"",
            packet(b"M", b"<%b>\0SIZE=1\0" % sender.encode()),
            *(packet(b"R", b"<%b>\0" % to.encode()) for to in recipients or ["bob@example.org"]),
            packet(b"D", b"Ti\0004ABC123\0"),
            packet(b"T"),
        ]
    )


def content(raw):
    head, _, body = raw.partition(b"\r\n\r\n")
    fields = [f.replace(b"\r\n", b"\n") for f in re.split(rb"\r\n(?![ \t])", head)]
    return b"".join(
        [
            *(packet(b"L", field.replace(b":", b"\0", 1) + b"\0") for field in fields),
            *(packet(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)),
        ]
    )


def split_packets(data):
    packets = []
    while data:
        end = 4 + int.from_bytes(data[:4])
        packets.append(data[4:end])
        data = data[end:]
    return packets


def added_headers(answers):
    return dict(a[5:-1].decode().split("\0 ") for a in answers if a[:1] == b"i")


def open_socket(address):
    """To a port on loopback, or to a Unix socket's path."""
    if not isinstance(address, Path):
        connection = socket.create_connection(("127.0.0.1", address), PATIENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE_SECONDS)
    connection.connect(str(address))
    return connection


class MilterClient:
    def __init__(self, address, client="192.0.2.1"):
        self.socket = open_socket(address)
        self._stream = self.socket.makefile("rb")
        self.socket.sendall(offer() + connect(client))
        assert self.read().startswith(b"O")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def read(self):
        """One packet, or b"" once the milter has closed."""
        return self._stream.read(int.from_bytes(self._stream.read(4)))

    def begin(self, raw, *recipients, **more):
        self.socket.sendall(envelope(*recipients, **more))
        assert self.read() == b"c"
        self.socket.sendall(content(raw))

    def end(self):
        self.socket.sendall(packet(b"E"))
        answers = [self.read()]
        while answers[-1][:1] in (b"i", b"m"):
            answers.append(self.read())
        return answers

    def scan(self, raw, *recipients, **more):
        self.begin(raw, *recipients, **more)
        return self.end()


def scan(address, raw, *recipients, **more):
    with MilterClient(address) as client:
        return client.scan(raw, *recipients, **more)
