"""Passes, with which mail that we send gets by the filter. One for a message is also its lock."""

import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.store.part import Part

VALID_SECONDS = 600
"""Whoever holds one gives up well before this."""
HALF_BYTES = 8
"""Of a token: one half is random, and the other its signature."""

_abandoned: set[str] = set()
"""This process's tokens that it was done with, but could not delete."""


class Passes:
    def __init__(self, part: Part, secret: Callable[[], bytes | None] = bytes) -> None:
        """A token is signed with the `secret`, so that a made-up one waits for no database."""
        self._part = part
        self._secret = secret

    @contextmanager
    def issued(self, id_: str, recipients: Sequence[str]) -> Iterator[str]:
        """A token that holds within the block. Raises PostsiftError if `id_` has one already."""
        token, here, now = self._signed(id_, secrets.token_hex(HALF_BYTES)), _here(), time.time()
        with self._part.writing() as connection:
            connection.execute("DELETE FROM passes WHERE expires < ?", (now,))
            holder = connection.execute("SELECT token, host, pid FROM passes WHERE id = ?", (id_,))
            for held, host, pid in holder.fetchall():
                if held not in _abandoned and _may_be_running(host, pid):
                    name = host.partition(" ")[0]
                    raise PostsiftError(f"{id_} is being released by process {pid} on {name}")
            connection.execute("DELETE FROM passes WHERE id = ?", (id_,))
            connection.execute(
                "INSERT INTO passes VALUES (?, ?, ?, ?, ?, ?)",
                (token, id_, "\n".join(recipients), here, os.getpid(), now + VALID_SECONDS),
            )
        try:
            yield token
        finally:
            try:
                with self._part.writing() as connection:
                    connection.execute("DELETE FROM passes WHERE token = ?", (token,))
            except PostsiftError:  # for other processes, it expires
                _abandoned.add(token)

    def holds(self, id_: str, token: str, recipients: Sequence[str]) -> bool:
        if not secrets.compare_digest(token, self._signed(id_, token[: 2 * HALF_BYTES])):
            return False
        query = """SELECT recipients, host, pid FROM passes
            WHERE id = ? AND token = ? AND expires > ?"""
        with self._part.reading() as connection:
            row = connection.execute(query, (id_, token, time.time())).fetchone()
        if row is None or not _may_be_running(*row[1:]):
            return False
        return set(map(str.lower, recipients)) <= set(row[0].lower().split("\n"))

    def _signed(self, id_: str, half: str) -> str:
        key, text = self._secret() or b"", f"{id_} {half}".encode()
        return half + blake2b(text, key=key, person=b"passes", digest_size=HALF_BYTES).hexdigest()


def _here() -> str:
    """Two machines may have one name, and a container numbers its processes by itself."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{os.uname().nodename} {boot} {Path('/proc/self/ns/pid').stat().st_ino}"


def _may_be_running(host: str, pid: int) -> bool:
    try:
        if host == _here():
            os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
