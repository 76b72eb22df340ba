"""A part of the store: a few tables that change together, in either database.

Queries are written once, in the SQL that SQLite and PostgreSQL have in common, with `?` for values.
`postgres.dialect` lists the few words that it translates. Only SQLite takes a number for a truth.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from spam_model.store.watch import Watch

Row = Sequence[Any]
NO_LIMIT = 2**62
VALUES_A_QUERY = 500


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """Within one transaction."""

    def execute(self, query: str, values: Row = (), /) -> Cursor: ...
    def executemany(self, query: str, rows: Iterable[Row], /) -> Cursor: ...

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        """The quickest way to add many."""

    def stream(self, query: str, values: Row = ()) -> Iterator[Row]:
        """For more rows than memory holds."""


class Part(ABC):
    place: str
    """Where it is, for messages."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """One consistent view."""

    def rows(self, query: str, values: Row = ()) -> list[Any]:
        """Those of one query, for a reader that must not hold up writers."""
        with self.reading() as connection:
            return connection.execute(query, values).fetchall()

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """All of the block's changes are safe when it ends, or none are. One runs at a time."""

    @abstractmethod
    def watch(self) -> Watch: ...

    @abstractmethod
    def exists(self) -> bool:
        """Upkeep asks first, so as to create nothing."""

    @abstractmethod
    def has_room_for(self, size: int) -> bool: ...

    @abstractmethod
    def erase(self) -> None: ...


def begin_generation(connection: Connection) -> None:
    """In a part that is followed by a serial number: makes each follower read it all again."""
    connection.execute("UPDATE status SET generation = ?", (secrets.randbits(63),))


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


def among(values: Iterable[Any], most: int = VALUES_A_QUERY) -> Iterator[tuple[str, list[Any]]]:
    """`IN (?, ?)` and its values, in rising order, in as many pieces as queries need."""
    ordered = sorted(values)
    for start in range(0, len(ordered), most):
        some = ordered[start : start + most]
        yield f"IN ({placeholders(len(some))})", some
