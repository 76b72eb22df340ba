"""Listening sockets. The supervisor holds them, so that workers can come and go behind them.

An address that cannot be used raises PostsiftError.
"""

import errno
import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from milter.config.endpoints import Address, TcpAddress
from spam_model.errors import PostsiftError

BACKLOG = 1024
_FIXES = {
    errno.EADDRINUSE: "Stop the program that is using it, or choose another",
    errno.EACCES: "Start as root, which postsift then gives up, or choose another",
    errno.EADDRNOTAVAIL: "Choose an address of this machine",
    errno.ENOENT: "Create its folder first",
}


def listen(address: Address) -> socket.socket:
    """A Unix socket starts out open to its owner alone: see `share`."""
    try:
        return _listen_unix(address) if isinstance(address, Path) else _listen_tcp(address)
    except OSError as error:
        known = error.errno in _FIXES
        cause = os.strerror(error.errno or 0) if known else error.strerror or error
        fix = _FIXES.get(error.errno or 0, "Choose another")
        raise PostsiftError(f"cannot listen on {address}: {cause}. {fix}.") from error


def share(path: Path, group: str | int | None) -> None:
    """Open a Unix socket to one group, or like a loopback port to all who can reach it."""
    try:
        if group is not None:
            shutil.chown(path, group=group)
    except (LookupError, PermissionError) as error:
        raise PostsiftError(
            f"cannot give {path} to the group {group}. "
            "Check that the group exists, and that the daemon's user is in it."
        ) from error
    path.chmod(0o666 if group is None else 0o660)


def close(address: Address, listener: socket.socket) -> None:
    listener.close()
    if isinstance(address, Path):
        with suppress(OSError):  # the folder may be root's; the next start removes a stale file
            address.unlink()


def _listen_tcp(address: TcpAddress) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    return socket.create_server(
        (address.host, address.port),
        family=family,
        backlog=BACKLOG,
        dualstack_ipv6=address.host == "::" and socket.has_dualstack_ipv6(),
    )


def _listen_unix(path: Path) -> socket.socket:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()  # left by a daemon that was killed
    elif path.exists():
        raise PostsiftError(f"cannot listen on {path}: it exists and is no socket. Choose another.")
    umask = os.umask(0o177)
    try:
        return socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)
    finally:
        os.umask(umask)
