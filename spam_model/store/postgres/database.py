"""Transactions on the shared database, its locks, and the wording of its faults.

Every transaction first takes a share of the table of formats, and reads it. A migration or a
restore takes the whole table, and so runs alone. All locks end with their transaction.
"""

import math
import os
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

import psycopg
from psycopg import errors

from spam_model.errors import PostsiftError
from spam_model.store.database import StoreDamaged, StoreLocked, ValueRefused
from spam_model.store.layout import layout
from spam_model.store.part import Part
from spam_model.store.postgres.address import DatabaseAddress
from spam_model.store.postgres.connection import PostgresConnection, Silence
from spam_model.store.postgres.files import identity_of
from spam_model.store.postgres.schema import (
    COMMON,
    is_current,
    migrate,
    schema_name,
    stored_formats,
)
from spam_model.store.secret import Secret
from spam_model.store.store_file import FileKind
from spam_model.store.watch import Watch

SPARE_SECONDS = 5
"""The server may be silent for so much longer than the wait for a lock."""
KNOCK_SECONDS = 0.5
ABANDONED_SECONDS = 120
"""The locks of a server that froze or was cut off within a transaction are freed after this."""
MAX_TURN_SECONDS = 6 * 3600
MAX_IDLE_CONNECTIONS = 6
_LOCK_CLASS = 0x706F7374
"""Sets our advisory locks apart from those of other programs."""
_ALONE = "migration or restore"
_FIXES = {
    "53100": "Free some space on its disk.",
    "42501": "Its user must own the database.",
    "25006": "Name the primary in the URL.",
}
_USUAL_FIX = "Check that it runs, and the settings database and database_password_file."

_idle: dict[tuple[int, DatabaseAddress], list[PostgresConnection]] = defaultdict(list)
"""By process, since a forked one must leave its parent's alone."""
_open = threading.local()


class Access(StrEnum):
    READ = "REPEATABLE READ READ ONLY"
    WRITE = "READ COMMITTED"


class Database:
    def __init__(self, address: DatabaseAddress, wait_seconds: float) -> None:
        self.address = address
        self._wait_seconds = wait_seconds
        self.mirror: Path | None = None
        """If that has been copied from another database, this one is refused."""
        self.give_up = math.inf
        """A time of `time.monotonic`, after which no statement is waited for."""

    @contextmanager
    def transaction(
        self, kind: FileKind, access: Access, lock: str = ""
    ) -> Iterator[PostgresConnection]:
        """`lock` is a statement. Raises PostsiftError."""
        with self._connection() as connection:
            opening = (
                f"{self._begin(access)}; {self.entering(kind)}; {lock};"
                "LOCK TABLE postsift.formats IN ACCESS SHARE MODE;"
                "SELECT * FROM postsift.formats UNION ALL SELECT identity, 0 FROM identities"
            )
            found = {}
            with suppress(errors.UndefinedTable, errors.InvalidSchemaName):
                found = dict(connection.script(opening))
            if not is_current(found, str(self.address)):
                self._refuse_stranger(found)
                self._migrate(connection)
                found = dict(connection.script(opening))
                is_current(found, str(self.address))
            self._refuse_stranger(found)
            yield connection
            connection.script("COMMIT")

    @contextmanager
    def alone(self) -> Iterator[PostgresConnection]:
        """A transaction beside which no other runs."""
        with self.transaction(COMMON, Access.WRITE, exclusive(_ALONE)) as connection:
            self._shut_others_out(connection)
            yield connection

    @staticmethod
    def entering(kind: FileKind) -> str:
        """The statement after which plain names are those of this part's tables."""
        return f"SET LOCAL search_path = {schema_name(kind)}, {schema_name(COMMON)}"

    @contextmanager
    def turn(self, job: str, waiting: Callable[[], None] | None) -> Iterator[bool]:
        """The lock is that of an open transaction, which holds no snapshot and so hinders nothing.

        It is lost if the database restarts. Each job is safe beside itself, and only wasteful.
        """
        with self._connection() as connection:
            connection.script(
                f"{self._begin(Access.WRITE)}; SET LOCAL tcp_keepalives_idle = 60;"
                f"SET LOCAL idle_in_transaction_session_timeout = '{MAX_TURN_SECONDS}s'"
            )
            [(is_ours,)] = connection.script(f"SELECT pg_try_advisory_xact_lock({_key(job)})")
            if waiting and not is_ours:
                waiting()
                connection.set_limits(MAX_TURN_SECONDS, self.give_up)
                connection.script("SET LOCAL lock_timeout = 0")
                is_ours = bool(connection.script(exclusive(job)))
                self._set_limits(connection)
            yield is_ours
            with suppress(psycopg.Error):
                connection.script("COMMIT")

    def hang_up(self) -> None:
        """Before a fork, so that no child inherits a connection."""
        for connection in _idle.pop((os.getpid(), self.address), ()):
            connection.close()

    def _migrate(self, connection: PostgresConnection) -> None:
        connection.script(f"ROLLBACK; {self._begin(Access.WRITE)}; {exclusive(_ALONE)}")
        formats = stored_formats(connection, str(self.address))
        if not is_current(formats, str(self.address)):  # or another server has come first
            self._shut_others_out(connection)
            connection.set_limits(MAX_TURN_SECONDS, self.give_up)
            migrate(connection, formats)
            self._set_limits(connection)
        connection.script("COMMIT")

    def _shut_others_out(self, connection: PostgresConnection) -> None:
        """While this waits for a long reader, such as a backup, all others do. So it knocks."""
        give_up = min(self.give_up, time.monotonic() + self._wait_seconds)
        connection.script(f"SET LOCAL lock_timeout = '{KNOCK_SECONDS}s'; SAVEPOINT knock")
        while True:
            try:
                connection.script(
                    "LOCK TABLE postsift.formats; RELEASE knock; SET LOCAL lock_timeout = 0"
                )
                return
            except errors.LockNotAvailable:
                if time.monotonic() > give_up:
                    raise
                connection.script("ROLLBACK TO knock")
                time.sleep(2 * KNOCK_SECONDS)

    def _refuse_stranger(self, identities: Container[str]) -> None:
        """An empty database would blank the mirror, and a restore then erase the outbox's mail."""
        with suppress(StoreDamaged):
            secret = Secret(self.mirror).read() if self.mirror else None
            if secret and identity_of(secret) not in identities:
                raise PostsiftError(
                    f"{self.address} is not the database that this server has used. Correct the "
                    "URL, or fill it with `postsift restore`. To take it as it is, delete "
                    f"{self.mirror}."
                )

    def _begin(self, access: Access) -> str:
        wait = max(1, round(1000 * self._wait_seconds))
        return (
            f"BEGIN ISOLATION LEVEL {access}; SET LOCAL lock_timeout = {wait};"
            # A model may take long to send. The server ends a statement if we have given up on it.
            "SET LOCAL statement_timeout = 0; SET LOCAL client_connection_check_interval = '1s';"
            f"SET LOCAL jit = off; SET LOCAL tcp_user_timeout = '{ABANDONED_SECONDS}s';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{ABANDONED_SECONDS}s'"
        ) + (
            "; SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        ) * (access is not Access.READ)

    def _set_limits(self, connection: PostgresConnection) -> None:
        connection.set_limits(self._wait_seconds + SPARE_SECONDS, self.give_up)

    @contextmanager
    def _connection(self) -> Iterator[PostgresConnection]:
        """One that an error leaves is closed, which rolls its transaction back."""
        idle, connection = _idle[os.getpid(), self.address], None
        try:
            with suppress(IndexError):
                while (connection := idle.pop()).has_hung_up():
                    connection.close()
            if not connection or connection.is_closed:
                connection = PostgresConnection(self.address)
            self._set_limits(connection)
            yield connection
            if len(idle) < MAX_IDLE_CONNECTIONS and not connection.is_closed:
                idle.append(connection)
                connection = None
        except psycopg.Error as error:
            if isinstance(error, Silence):
                self.hang_up()  # or each of them would be waited for in turn
            raise self._explained(error) from None
        finally:
            if connection:
                connection.close()

    def _explained(self, error: psycopg.Error) -> PostsiftError:
        """The server's details are left out, since they can quote mail."""
        cause = (error.diag.message_primary or str(error)).strip().partition("\n")[0]
        cause = " ".join(cause.removeprefix("connection failed: ").split()).rstrip(".")
        state = "25006" if "session is read-only" in str(error) else error.sqlstate or ""
        if isinstance(error, errors.LockNotAvailable):
            return StoreLocked(
                f"{self.address} is locked. Let the restore or program that holds it end."
            )
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError) or state == "54000":
            return ValueRefused(f"{self.address} refuses a value: {cause}")
        return PostsiftError(f"cannot use {self.address}: {cause}. {_FIXES.get(state, _USUAL_FIX)}")


class SharedPart(Part):
    def __init__(self, database: Database, kind: FileKind, one_writer: bool = True) -> None:
        self.place = str(database.address)
        self._database = database
        self._kind = kind
        self._lock = exclusive(schema_name(kind)) if one_writer else ""

    @contextmanager
    def reading(self) -> Iterator[PostgresConnection]:
        with self._database.transaction(self._kind, Access.READ) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[PostgresConnection]:
        """Within another of this thread's on the same part, it is the same transaction."""
        transactions, key = vars(_open), f"{self.place} {self._kind.name}"
        if key in transactions:
            yield transactions[key]
            return
        with self._database.transaction(self._kind, Access.WRITE, self._lock) as connection:
            transactions[key] = connection
            try:
                yield connection
            finally:
                del transactions[key]

    def watch(self) -> Watch:
        return Watch(None)

    def exists(self) -> bool:
        return True

    def has_room_for(self, size: int) -> bool:
        """Only the server knows, and it refuses what does not fit."""
        return True

    def erase(self) -> None:
        """For a part that has no rows when it is new."""
        with self.writing() as connection:
            for name in layout(self._kind.schema):
                if connection.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchone():
                    connection.execute(f"TRUNCATE {name}")


def exclusive(name: str) -> str:
    return f"SELECT pg_advisory_xact_lock({_key(name)})"


def _key(name: str) -> str:
    return f"{_LOCK_CLASS}, {zlib.crc32(name.encode()) >> 1}"
