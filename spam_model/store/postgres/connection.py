"""A connection to PostgreSQL that takes the store's SQL, and never waits for ever.

It keeps nothing between transactions, not even a prepared statement. So a pooler such as PgBouncer
may give each transaction to another session.
"""

import logging
import math
import os
import select
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import psycopg
from psycopg.adapt import Buffer, Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format

from spam_model.store.part import Cursor, Row
from spam_model.store.postgres.address import DatabaseAddress
from spam_model.store.postgres.dialect import translated

ROWS_A_COPY = 2000
FETCHED_BYTES = 4 << 20
MAX_FETCHED_ROWS = 2000
_DEFAULTS = {
    "connect_timeout": ("PGCONNECT_TIMEOUT", "3"),
    "target_session_attrs": ("PGTARGETSESSIONATTRS", "read-write"),
    "application_name": ("PGAPPNAME", "postsift"),
}
"""libpq's options, each with its variable, where neither that nor the URL sets them."""

logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of what it then raises


class Silence(psycopg.OperationalError):
    pass


class _Patient(psycopg.Connection[Any]):
    """libpq has no time-out for a server that has frozen, since its kernel still answers."""

    patience_seconds = math.inf
    give_up = math.inf

    def wait(self, gen: Any, *more: Any, **options: Any) -> Any:
        return super().wait(self._while_it_answers(gen), *more, **options)

    def _while_it_answers(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes these steps when the socket is ready, and ten times a second if not."""
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready, now = (yield wanted), time.monotonic()
                heard = now if ready else heard
                if now > min(heard + self.patience_seconds, self.give_up):
                    self.close()
                    raise Silence("it does not answer in time")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


class _Text(Dumper):
    """PostgreSQL's text cannot hold NUL, which a sender may put in any header."""

    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


class _Truth(Dumper):
    oid = psycopg.adapters.types["int8"].oid

    def dump(self, obj: bool) -> bytes:
        return b"1" if obj else b"0"


class _Sum(Loader):
    """The sum of integers is a `numeric`."""

    format = Format.BINARY

    def __init__(self, oid: int, context: Any = None) -> None:
        loader: Any = psycopg.adapters.get_loader(oid, Format.BINARY)
        self._decimal = loader(oid, context)

    def load(self, data: Buffer) -> int:
        return int(self._decimal.load(data))


class PostgresConnection:
    def __init__(self, address: DatabaseAddress) -> None:
        options: dict[str, Any] = {
            name: value for name, (variable, value) in _DEFAULTS.items() if not os.getenv(variable)
        }
        try:
            options |= conninfo_to_dict(address.url) | dict(address.secrets)
        except psycopg.ProgrammingError:  # which quotes what may be a part of a password
            raise psycopg.OperationalError("the URL has an option that libpq lacks") from None
        options["client_encoding"] = "UTF8"
        try:
            self._raw = _Patient.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **options
            )
        except UnicodeError:
            raise psycopg.OperationalError("its host name or its password is malformed") from None
        self._raw.adapters.register_dumper(str, _Text)
        self._raw.adapters.register_dumper(bool, _Truth)
        self._raw.adapters.register_loader("numeric", _Sum)
        self._streams = 0

    @property
    def encoding(self) -> str | None:
        return self._raw.info.parameter_status("server_encoding")

    @property
    def is_closed(self) -> bool:
        return self._raw.closed

    def has_hung_up(self) -> bool:
        """Between transactions, a server speaks only to end the session."""
        poll = select.poll()
        poll.register(self._raw.fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def set_limits(self, patience_seconds: float, give_up: float) -> None:
        """The longest silence of the server, and a time of `time.monotonic`."""
        self._raw.patience_seconds, self._raw.give_up = patience_seconds, give_up

    def script(self, statements: str) -> list[Any]:
        """In PostgreSQL's own SQL, and in one round trip. Returns the last one's rows."""
        cursor = self._raw.execute(statements.encode())
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []

    def execute(self, query: str, values: Row = (), /) -> Cursor:
        return self._raw.execute(translated(query).encode(), values, binary=True)

    def executemany(self, query: str, rows: Iterable[Row], /) -> Cursor:
        cursor = self._raw.cursor()
        cursor.executemany(translated(query).encode(), rows)
        return cursor

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        statement = translated(f"COPY {table} ({', '.join(columns)}) FROM STDIN").encode()
        rest = iter(rows)
        for first in rest:  # in pieces, so that few rows are ever on their way
            with self._raw.cursor().copy(statement) as copy:
                copy.write_row(first)
                for row in islice(rest, ROWS_A_COPY):
                    copy.write_row(row)

    def stream(self, query: str, values: Row = ()) -> Iterator[Row]:
        self._streams += 1
        name, count = f"stream_{self._streams}", 8
        self._raw.execute(f"DECLARE {name} CURSOR FOR {translated(query)}".encode(), values)
        while rows := self._raw.execute(
            f"FETCH {count} FROM {name}".encode(), binary=True
        ).fetchall():
            yield from rows
            size = sum(len(value) for row in rows for value in row if isinstance(value, bytes))
            count = min(2 * count, MAX_FETCHED_ROWS, 1 + count * FETCHED_BYTES // (size + 1))

    def close(self) -> None:
        self._raw.close()
