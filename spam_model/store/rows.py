"""What the store keeps of a correction, and reading it back from rows that may be damaged.

Sketches, vectors and tables of weights are opaque bytes here; spam_model.learning gives them
meaning. SQLite does not notice a changed bit inside a value. So messages, vectors and tables have
checksums, and one that fails its own reads as missing.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from spam_model.findings import Findings, unpack_findings
from spam_model.identity import KEPT_BYTES
from spam_model.store.part import Connection, among

ADMINISTRATOR = ""


class CorrectionSummary(NamedTuple):
    """One person's word on one message, with what scoring needs to know of that message."""

    id: int
    key: bytes
    user: str
    trusted: bool
    audience: str
    """Whose table of weights it goes into."""
    spam: bool
    mistake: bool
    """Whether the filter had it wrong when this was said."""
    time: float
    subject_tag: str
    """The site's at that time, which the message may carry."""
    author: str
    """The address in From."""
    cover: bool
    """Spam whose text is only a cover note."""
    marks: str
    """One a line: where the message leads, or what a cover note carries."""
    sketch: bytes
    origin: str = ""
    """How well its sender was verified, and which list it came by."""


class CorrectedMessage(NamedTuple):
    raw: bytes
    findings: Findings | None
    """None if an earlier release stored it."""
    enclosed: bytes = b""
    """What its attached files showed, if it was cut short. The reader gives this its meaning."""


class ScoredVector(NamedTuple):
    """A corrected message as one model sees it."""

    points: float
    vector: bytes

    def checksum(self) -> int:
        return zlib.crc32(self.vector, zlib.crc32(repr(self.points).encode()))


class WeightTable(NamedTuple):
    id: int
    """A table never changes. The next one for its audience has another id."""
    audience: str
    packed: bytes | None
    """None if it is damaged."""


# A damaged row may hold any type in any column.
_NUMBER, _TEXT = "0", "''"
_SQL_TYPES = {
    int: (_NUMBER, "INTEGER"),
    bool: (_NUMBER, "INTEGER"),
    float: (_NUMBER, "REAL"),
    str: (_TEXT, "TEXT"),
    bytes: (_TEXT, "BLOB"),
}
_TYPED_COLUMNS = ", ".join(
    "CAST(coalesce({}, {}) AS {})".format(name, *_SQL_TYPES[kind])
    for name, kind in CorrectionSummary.__annotations__.items()
)


def pack_message(raw: bytes, enclosed: bytes = b"") -> bytes:
    """`enclosed` is a second stream, behind the message's."""
    packed = zlib.compress(raw[:KEPT_BYTES], zlib.Z_BEST_SPEED)
    return packed + zlib.compress(enclosed) if enclosed else packed


def unpack_message(packed: bytes) -> bytes:
    """Empty if it is damaged."""
    try:
        return zlib.decompress(packed)
    except (zlib.error, TypeError):
        return b""


def _unpack_enclosed(packed: bytes) -> bytes:
    """Of a message that is sound. Empty if there is none, or it is damaged."""
    message = zlib.decompressobj()
    message.decompress(packed)
    return unpack_message(message.unused_data)


def read_summaries(connection: Connection, clause: str, *values: object) -> list[CorrectionSummary]:
    rows = connection.execute(f"SELECT {_TYPED_COLUMNS} FROM corrections {clause}", values)
    return list(map(CorrectionSummary._make, rows))


def read_summaries_by(
    connection: Connection, column: str, values: Iterable[object]
) -> list[CorrectionSummary]:
    return [
        found
        for is_one, some in among(values)
        for found in read_summaries(connection, f"WHERE {column} {is_one} ORDER BY id", *some)
    ]


def read_summaries_by_id(connection: Connection, ids: Iterable[int]) -> list[CorrectionSummary]:
    """Those that exist, oldest first."""
    return read_summaries_by(connection, "id", ids)


def read_message(connection: Connection, correction: int) -> CorrectedMessage | None:
    """None if it is damaged."""
    query = "SELECT raw, CAST(findings AS TEXT) FROM messages WHERE correction = ?"
    packed, findings = connection.execute(query, (correction,)).fetchone() or (b"", None)
    if not (raw := unpack_message(packed)):
        return None
    enclosed = _unpack_enclosed(packed) if len(raw) == KEPT_BYTES else b""
    return CorrectedMessage(raw, None if findings is None else unpack_findings(findings), enclosed)


def read_tables(connection: Connection, clause: str, *values: object) -> Iterable[WeightTable]:
    rows = connection.execute(
        "SELECT id, CAST(coalesce(audience, '') AS TEXT), checksum,"
        f" CAST(coalesce(packed, '') AS BLOB) FROM weights {clause}",
        values,
    )
    for number, audience, checksum, packed in rows:
        yield WeightTable(number, audience, packed if checksum == zlib.crc32(packed) else None)


def read_quorum(connection: Connection) -> int:
    return max(0, stored_quorum(connection))


def stored_quorum(connection: Connection) -> int:
    """A migration negates it."""
    query = "SELECT CAST(coalesce(max(quorum), 0) AS INTEGER) FROM status"
    return connection.execute(query).fetchone()[0]
