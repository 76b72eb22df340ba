"""One atomic change to the corrections, and to what is derived from them.

It reads what it has written. A change to an audience's corrections drops its tables of weights, so
a stored table is never out of date.
"""

import zlib
from collections.abc import Iterable, Sequence

from spam_model.findings import Findings, pack_findings
from spam_model.store.backlog import Backlog
from spam_model.store.change_log import ChangeLog
from spam_model.store.part import Connection, among, placeholders
from spam_model.store.probes import Probes
from spam_model.store.rows import (
    ADMINISTRATOR,
    CorrectedMessage,
    CorrectionSummary,
    ScoredVector,
    read_message,
    read_quorum,
    read_summaries,
    read_summaries_by,
    read_summaries_by_id,
    read_tables,
    stored_quorum,
)

_STORED = CorrectionSummary._fields[1:]
_INSERT = f"INSERT INTO corrections ({', '.join(_STORED)}) VALUES ({placeholders(len(_STORED))})"


class UnitOfWork:
    def __init__(self, connection: Connection, log: ChangeLog) -> None:
        self._connection = connection
        self._run = connection.execute
        self._log = log
        self.backlog = Backlog(connection)
        self.probes = Probes(connection)
        self.changed: set[str] = set()
        """The audiences whose corrections it has changed."""
        self.unsettled: set[int] = set()
        """The corrections that it has added, or that have lost a seconder."""

    def quorum(self) -> int:
        """The one that the audiences were found with; 0 if a migration has left that undone."""
        return read_quorum(self._connection)

    def last_quorum(self) -> int:
        """The same, or that from before the migration; 0 if it is not known."""
        return abs(stored_quorum(self._connection))

    def set_quorum(self, quorum: int) -> None:
        self._run("UPDATE status SET quorum = ?", (quorum,))

    def with_ids(self, ids: Iterable[int]) -> list[CorrectionSummary]:
        """Those that exist, oldest first."""
        return read_summaries_by_id(self._connection, ids)

    def with_keys(self, keys: Iterable[bytes]) -> list[CorrectionSummary]:
        return read_summaries_by(self._connection, "key", keys)

    def made_before(self, time: float) -> list[CorrectionSummary]:
        return self._summaries("WHERE time < ?", time)

    def made_by(self, user: str, *, skip: int = 0) -> list[CorrectionSummary]:
        """All but the newest `skip`."""
        newest_skipped = (
            "SELECT id FROM corrections WHERE user = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        )
        return self._summaries(f"WHERE user = ? AND id <= ({newest_skipped})", user, user, skip)

    def newest_by(self, user: str) -> CorrectionSummary | None:
        return next(iter(self._summaries("WHERE user = ? ORDER BY id DESC LIMIT 1", user)), None)

    def everything(self) -> list[CorrectionSummary]:
        """Oldest first."""
        return self._summaries("ORDER BY id")

    def undescribed(self, limit: int) -> list[CorrectionSummary]:
        """Those whose messages a migration wants read again."""
        return self._summaries("WHERE marks IS NULL LIMIT ?", limit)

    def without_origin(self, limit: int) -> list[CorrectionSummary]:
        """Those, and the ones of which only the headers must be read again."""
        return self._summaries("WHERE origin IS NULL LIMIT ?", limit)

    def message(self, correction: int) -> CorrectedMessage | None:
        """None if it is damaged."""
        return read_message(self._connection, correction)

    def add(self, correction: CorrectionSummary, packed_message: bytes, findings: Findings) -> int:
        """Store it under a new id, higher than any before it, and return that."""
        self._run(_INSERT, correction[1:])
        (number,) = self._run("SELECT max(id) FROM corrections").fetchone()
        self.probes.add(correction._replace(id=number))
        self._run(
            "INSERT INTO messages (correction, raw, findings) VALUES (?, ?, ?)",
            (number, packed_message, pack_findings(findings)),
        )
        self._note_change(number, correction.audience)
        if correction.user != ADMINISTRATOR:
            self.unsettled.add(number)
        return number

    def describe(self, correction: CorrectionSummary) -> None:
        """Replace what the store says of its message."""
        for before in self.with_ids([correction.id]):
            self.probes.remove(before)
        columns = ("subject_tag", "author", "cover", "marks", "sketch")
        self._run(
            f"UPDATE corrections SET ({', '.join(columns)}) = (?, ?, ?, ?, ?) WHERE id = ?",
            [getattr(correction, name) for name in (*columns, "id")],
        )
        self.probes.add(correction)
        self._note_change(correction.id, correction.audience)

    def set_origin(self, correction: int, origin: str) -> None:
        self._run("UPDATE corrections SET origin = ? WHERE id = ?", (origin, correction))
        self._log.note_correction(correction)

    def remove(self, corrections: Sequence[CorrectionSummary]) -> int:
        """Erase corrections with their messages. Returns how many."""
        for correction in corrections:
            rows = self._run(
                "SELECT correction FROM seconders WHERE seconder = ?", (correction.id,)
            )
            self.unsettled.update(seconded for (seconded,) in rows)
            self._run("DELETE FROM corrections WHERE id = ?", (correction.id,))
            self.probes.remove(correction)
            self._note_change(correction.id, correction.audience)
        return len(corrections)

    def set_audience(
        self, correction: CorrectionSummary, audience: str, seconders: Iterable[CorrectionSummary]
    ) -> None:
        if (ids := sorted(each.id for each in seconders)) != self.seconders(correction.id):
            self._run("DELETE FROM seconders WHERE correction = ?", (correction.id,))
            for seconder in ids:
                self._run("INSERT INTO seconders VALUES (?, ?)", (correction.id, seconder))
            self.drop_tables(audience)
        if audience != correction.audience:
            self._run("UPDATE corrections SET audience = ? WHERE id = ?", (audience, correction.id))
            self._note_change(correction.id, correction.audience)
            self.drop_tables(audience)

    def seconders(self, correction: int) -> list[int]:
        """The other users' corrections that give it its audience, oldest first."""
        query = "SELECT seconder FROM seconders WHERE correction = ? ORDER BY seconder"
        return [seconder for (seconder,) in self._run(query, (correction,))]

    def use_model(self, model: str, now: float, kept: int) -> None:
        """Allow vectors and tables for `model`. Drop those of all but the `kept` last in use."""
        self._run(
            "INSERT INTO fitted_models VALUES (?, ?)"
            " ON CONFLICT (model) DO UPDATE SET used = excluded.used",
            (model, now),
        )
        others = "SELECT model FROM fitted_models WHERE model != ? ORDER BY used DESC"
        for (unused,) in self._run(others, (model,)).fetchall()[kept - 1 :]:
            self._log.note_tables("WHERE model = ?", unused)
            self._run("DELETE FROM fitted_models WHERE model = ?", (unused,))

    def vectors(
        self, model: str, audience: str, spam: bool, newest: int
    ) -> list[tuple[int, bool, ScoredVector | None]]:
        """(correction, whether it was a mistake, its vector if this model has one)

        Cover notes are left out, since their words say nothing of spam.
        """
        rows = self._run(
            "SELECT id, mistake, checksum, points, CAST(coalesce(vector, '') AS BLOB)"
            " FROM corrections LEFT JOIN vectors ON correction = id AND model = ?"
            " WHERE audience = ? AND spam = ? AND cover = 0 ORDER BY id DESC LIMIT ?",
            (model, audience, spam, newest),
        )
        return [(number, bool(mistake), _if_sound(*stored)) for number, mistake, *stored in rows]

    def seconding_vectors(
        self, model: str, corrections: Iterable[int]
    ) -> dict[int, list[tuple[int, ScoredVector | None]]]:
        """For those of the corrections that have seconders: each, oldest first, with its vector."""
        found: dict[int, list[tuple[int, ScoredVector | None]]] = {}
        for is_one, some in among(corrections):
            for correction, seconder, *stored in self._run(
                "SELECT seconders.correction, seconder, checksum, points,"
                " CAST(coalesce(vector, '') AS BLOB) FROM seconders"
                " LEFT JOIN vectors ON vectors.correction = seconder AND model = ?"
                f" WHERE seconders.correction {is_one} ORDER BY seconder",
                (model, *some),
            ):
                found.setdefault(correction, []).append((seconder, _if_sound(*stored)))
        return found

    def set_vector(self, correction: int, model: str, scored: ScoredVector) -> None:
        row = (correction, model, *scored, scored.checksum())
        self._run(
            "INSERT INTO vectors VALUES (?, ?, ?, ?, ?) ON CONFLICT (correction, model) DO UPDATE"
            " SET points = excluded.points, vector = excluded.vector, checksum = excluded.checksum",
            row,
        )

    def is_unfitted(self, model: str, audience: str) -> bool:
        """Whether the audience has corrections, and no table for this model."""
        query = (
            "SELECT EXISTS (SELECT * FROM corrections WHERE audience = ?) AND NOT EXISTS"
            " (SELECT * FROM weights WHERE audience = ? AND model = ?)"
        )
        return bool(self._run(query, (audience, audience, model)).fetchone()[0])

    def table(self, model: str, audience: str) -> bytes | None:
        """None if it is missing or damaged."""
        clause = "WHERE model = ? AND audience = ?"
        tables = list(read_tables(self._connection, clause, model, audience))
        return tables[0].packed if tables else None

    def add_table(self, model: str, audience: str, packed: bytes) -> None:
        """For an audience that is unfitted."""
        self._run(
            "INSERT INTO weights (audience, model, checksum, packed) VALUES (?, ?, ?, ?)",
            (audience, model, zlib.crc32(packed), packed),
        )
        self._log.note_tables("WHERE audience = ? AND model = ?", audience, model)

    def drop_tables(self, audience: str) -> None:
        self._log.note_tables("WHERE audience = ?", audience)
        self._run("DELETE FROM weights WHERE audience = ?", (audience,))
        self.changed.add(audience)

    def _note_change(self, correction: int, audience: str) -> None:
        self._log.note_correction(correction)
        self.drop_tables(audience)

    def _summaries(self, clause: str, *values: object) -> list[CorrectionSummary]:
        return read_summaries(self._connection, clause, *values)


def _if_sound(checksum: int | None, points: float, vector: bytes) -> ScoredVector | None:
    scored = ScoredVector(points, vector)
    return scored if checksum == scored.checksum() else None
