"""Two network namespaces of our own, a server's and an outside client's. This needs root.

Inside them the files of deploy/ run as they are, port 25 and all, and nothing can reach the
machine's own network, not even a DNS query. A namespace belongs to the calling thread, and to the
threads and processes that it starts.
"""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

SERVER = "192.0.2.10"
CLIENT = "192.0.2.99"
CLONE_NEWNET = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)  # os.unshare and os.setns came in Python 3.12


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def entered(namespace: int | None = None) -> Iterator[None]:
    """Run the block in `namespace`, or else in a new one that has only loopback."""
    home = _current()
    try:
        if _libc.unshare(CLONE_NEWNET) if namespace is None else _libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
        if namespace is None:
            ip("link set lo up")
        yield
    finally:
        _libc.setns(home, 0)
        os.close(home)


@contextmanager
def server_and_outside() -> Iterator[int]:
    """Run the block at SERVER. Yields the namespace at CLIENT, for `entered`."""
    with entered():
        outside = _current()
    try:
        with entered():
            peer = f"peer name eth0 netns /proc/{os.getpid()}/fd/{outside}"
            ip(f"link add name eth0 type veth {peer}")
            ip(f"address add {SERVER}/24 dev eth0", "link set eth0 up")
            with entered(outside):
                ip(f"address add {CLIENT}/24 dev eth0", "link set eth0 up")
            yield outside
    finally:
        os.close(outside)


def _current() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)
