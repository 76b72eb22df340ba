"""The corrections in the store, and the tables of weights that were fitted to them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from spam_model.findings import Findings
from spam_model.store.backlog import Backlog
from spam_model.store.change_log import ChangeLog, LogReader
from spam_model.store.part import NO_LIMIT, Part, among, placeholders
from spam_model.store.rows import (
    CorrectionSummary,
    read_message,
    read_quorum,
    read_summaries,
    read_summaries_by,
    read_tables,
)
from spam_model.store.search import escaped
from spam_model.store.unit_of_work import UnitOfWork

READ_BATCH_MESSAGES = 200
READ_BATCH_TABLES = 50


class Correction(NamedTuple):
    key: bytes
    raw: bytes
    spam: bool
    user: str | None
    """None is the administrator."""
    trusted: bool
    time: float
    findings: Findings | None = None
    """What the checks found when it was made. None if an earlier release stored it."""
    enclosed: bytes = b""
    """As in `CorrectedMessage`."""


class Tally(NamedTuple):
    corrections: int = 0
    mistakes: int = 0
    """Those among them whose score was on the wrong side."""


class Corrections:
    def __init__(self, part: Part) -> None:
        self._part = part
        self._watch = part.watch()
        self._backlog_span: tuple[float, float] | None = None

    @contextmanager
    def unit_of_work(self) -> Iterator[UnitOfWork]:
        """All of the block's changes are safe when it ends, or none were made.

        One runs at a time, so keep it short.
        """
        with self._part.writing() as connection:
            log = ChangeLog(connection)
            yield UnitOfWork(connection, log)
            log.trim()

    @contextmanager
    def log(self) -> Iterator[LogReader]:
        """What has changed, in one consistent view. Writers may wait, so keep it short."""
        with self._part.reading() as connection:
            yield LogReader(connection)

    def messages(self) -> Iterator[Correction]:
        """Every correction whose message is sound. No lock is held while the caller works."""
        last = 0
        while True:
            with self._part.reading() as connection:
                clause = "WHERE id > ? ORDER BY id LIMIT ?"
                batch = read_summaries(connection, clause, last, READ_BATCH_MESSAGES)
                messages = [read_message(connection, summary.id) for summary in batch]
            if not batch:
                return
            for summary, message in zip(batch, messages, strict=True):
                if message:
                    yield Correction(
                        summary.key,
                        message.raw,
                        bool(summary.spam),
                        summary.user or None,
                        bool(summary.trusted),
                        summary.time,
                        message.findings,
                        message.enclosed,
                    )
            last = batch[-1].id

    def newest(
        self,
        limit: int = NO_LIMIT,
        *,
        users: Collection[str] | None = None,
        since: float = 0,
        spam: bool | None = None,
        domains: Collection[str] = (),
        term: str = "",
        offset: int = 0,
    ) -> list[CorrectionSummary]:
        """Newest first. By default, all of everyone's and of both classes.

        `domains` leaves those made within them, and `term` is a part of the user or of From.
        """
        condition, values = _made_within(domains, since)
        clause = f"WHERE {condition} AND spam = coalesce(?, spam)"
        values.append(spam)
        if users is not None:
            clause += f" AND user IN ({placeholders(len(users)) or 'NULL'})"
            values += users
        if term:
            clause += " AND (user LIKE ? ESCAPE '\\' OR author LIKE ? ESCAPE '\\')"
            values += [f"%{escaped(term)}%"] * 2
        clause += " ORDER BY time DESC, id DESC LIMIT ? OFFSET ?"
        with self._part.reading() as connection:
            return read_summaries(connection, clause, *values, limit, offset)

    def tally(self, since: float, domains: Collection[str] = ()) -> dict[bool, Tally]:
        """By whether they say spam."""
        condition, values = _made_within(domains, since)
        query = f"""SELECT spam != 0, count(*), count(nullif(mistake, 0)) FROM corrections
            WHERE {condition} GROUP BY 1"""
        with self._part.reading() as connection:
            rows = connection.execute(query, values).fetchall()
        return {False: Tally(), True: Tally()} | {bool(spam): Tally(*rest) for spam, *rest in rows}

    def with_id(self, number: int) -> CorrectionSummary | None:
        with self._part.reading() as connection:
            return next(iter(read_summaries_by(connection, "id", [number])), None)

    def raw_messages(self, ids: Sequence[int]) -> Iterator[bytes]:
        """Empty for one that is gone or damaged. No lock is held while the caller works."""
        for start in range(0, len(ids), READ_BATCH_MESSAGES):
            with self._part.reading() as connection:
                some = ids[start : start + READ_BATCH_MESSAGES]
                messages = [read_message(connection, number) for number in some]
            yield from (message.raw if message else b"" for message in messages)

    def count(self) -> tuple[int, int]:
        """(ham, spam)"""
        with self._part.reading() as connection:
            query = "SELECT count(*), count(nullif(spam, 0)) FROM corrections"
            total, spam = connection.execute(query).fetchone()
        return total - spam, spam

    def any_before(self, time: float) -> bool:
        with self._part.reading() as connection:
            return bool(read_summaries(connection, "WHERE time < ? LIMIT 1", time))

    def quorum(self) -> int:
        """The one that the audiences were found with; 0 if a migration has left that undone."""
        with self._part.reading() as connection:
            return read_quorum(connection)

    def backlog_span(self) -> tuple[float, float] | None:
        """The times of the first and the last correction that waits. None if none does."""
        if self._watch.has_changed():
            with self._watch.reading(), self._part.reading() as connection:
                self._backlog_span = Backlog(connection).span()
        return self._backlog_span

    def unfitted(self, model: str, only: Collection[str] | None = None) -> set[str]:
        """The audiences, of all or of a few, with corrections and no table for this model."""
        chosen = "" if only is None else f"WHERE audience IN ({placeholders(len(only))})"
        with self._part.reading() as connection:
            rows = connection.execute(
                "SELECT CAST(coalesce(audience, '') AS TEXT) FROM"
                f" (SELECT DISTINCT audience FROM corrections {chosen}) AS own WHERE NOT EXISTS"
                " (SELECT * FROM weights WHERE audience = own.audience AND model = ?)",
                (*(only or ()), model),
            )
            return {audience for (audience,) in rows}

    def with_keys(self, keys: Iterable[bytes]) -> list[CorrectionSummary]:
        with self._part.reading() as connection:
            return read_summaries_by(connection, "key", keys)

    def with_damaged_tables(self, model: str, audiences: Iterable[str] | None = None) -> list[str]:
        """Those of the audiences, or of all, whose table for this model is damaged."""
        if audiences is None:
            with self._part.reading() as connection:
                query = "SELECT CAST(coalesce(audience, '') AS TEXT) FROM weights WHERE model = ?"
                audiences = [audience for (audience,) in connection.execute(query, (model,))]
        damaged = []
        for is_one, some in among(audiences, READ_BATCH_TABLES):
            with self._part.reading() as connection:
                tables = read_tables(
                    connection, f"WHERE model = ? AND audience {is_one}", model, *some
                )
                damaged += [table.audience for table in tables if table.packed is None]
        return damaged


def _made_within(domains: Collection[str], since: float) -> tuple[str, list[object]]:
    """By the users of these domains and their subdomains, or by such a domain's administrator."""
    starts = ("%@", "%@%.", "+", "+%.")
    patterns = [start + escaped(domain) for domain in domains for start in starts]
    likes = " OR ".join(["user LIKE ? ESCAPE '\\'"] * len(patterns)) or "true"
    return f"time >= ? AND ({likes})", [since, *patterns]
