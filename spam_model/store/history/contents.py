"""The messages themselves, for `history_content = "message"`.

When there are too many, the oldest make room.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spam_model.errors import PostsiftError
from spam_model.store.database import Schema
from spam_model.store.part import Part, among
from spam_model.store.store_file import FileKind

MAX_MESSAGE_BYTES = 2 << 20
"""A larger one is cut short. Its text and its identity lie well within this."""
MAX_PACKED_BYTES = 2 << 30

_FORMAT_1 = """
CREATE TABLE contents (
    position INTEGER PRIMARY KEY,  -- of its end, if all that were ever added lay in a row
    id TEXT NOT NULL,
    time REAL NOT NULL,
    raw BLOB NOT NULL              -- zlib
);
CREATE INDEX contents_by_id ON contents (id);
CREATE INDEX contents_by_time ON contents (time)"""

CONTENTS_FILE = FileKind(
    "messages.sqlite", Schema((_FORMAT_1,)), "Deleting it loses only the history's copies of mail."
)


class Content(NamedTuple):
    id: str
    time: float
    raw: bytes


class Contents:
    def __init__(self, part: Part) -> None:
        self._part = part

    def add(self, contents: Sequence[Content], since: float) -> None:
        """Also erases those from before `since`."""
        if not (contents or self._part.exists()):
            return
        packed = [each._replace(raw=zlib.compress(each.raw, 1)) for each in contents]
        if not self._part.has_room_for(sum(len(each.raw) for each in packed)):
            packed = []
        with self._part.writing() as connection:
            query = "SELECT coalesce(max(position), 0) FROM contents"
            (position,) = connection.execute(query).fetchone()
            for each in packed:
                position += len(each.raw)
                connection.execute("INSERT INTO contents VALUES (?, ?, ?, ?)", (position, *each))
            connection.execute("DELETE FROM contents WHERE time < ?", (since,))
            first = position - MAX_PACKED_BYTES
            connection.execute("DELETE FROM contents WHERE position < ?", (first,))
        if contents and not packed:
            raise PostsiftError(f"the disk of {self._part.place} is nearly full")

    def erase(self) -> None:
        self._part.erase()

    def present(self, ids: Iterable[str]) -> set[str]:
        with self._part.reading() as connection:
            return {
                id_
                for is_one, some in among(ids)
                for (id_,) in connection.execute(f"SELECT id FROM contents WHERE id {is_one}", some)
            }

    def get(self, id_: str) -> bytes | None:
        with self._part.reading() as connection:
            row = connection.execute("SELECT raw FROM contents WHERE id = ?", (id_,)).fetchone()
        try:
            return zlib.decompress(row[0]) if row else None
        except (zlib.error, TypeError) as error:
            raise PostsiftError(f"the copy of {id_} in {CONTENTS_FILE.name} is damaged") from error
