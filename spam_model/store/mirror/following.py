"""Bringing each part of the mirror up to date, from one view of the shared part.

Each has a `stamp`, which is cheap to read and equal in both when there is nothing to do, and a
`follow`, which copies only what has changed. If the two have parted, as after a restore or after a
failover that lost commits, it copies everything.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from spam_model.store.change_log import ChangeLog, LogReader
from spam_model.store.layout import layout
from spam_model.store.lists import LISTS_FILE
from spam_model.store.outgoing.logins import Kind, counted_before, counts_position, hour_ago
from spam_model.store.outgoing.marks import (
    ADD_MARK,
    MARK_BYTES,
    RECORD_BYTES,
    marks_position,
    records_between,
    trim_latest,
)
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.part import Connection
from spam_model.store.store_file import MAIN_FILE, FileKind

_STATUS = "SELECT * FROM status"
_VERSIONS = "SELECT name, added, promotion, note FROM versions ORDER BY name"
_LAST_MARKS = "SELECT * FROM latest WHERE serial = ?"


class Follower(NamedTuple):
    kind: FileKind
    stamp_queries: tuple[str, ...]
    follow: Callable[[Connection, Connection], None]

    def stamp(self, connection: Connection) -> list[Any]:
        return [connection.execute(query).fetchall() for query in self.stamp_queries]


def _differ(source: Connection, target: Connection, query: str, *values: object) -> bool:
    return source.execute(query, values).fetchall() != target.execute(query, values).fetchall()


def _follow_learning(source: Connection, target: Connection) -> None:
    """Corrected messages and their vectors stay behind: only fitting reads them."""
    tables, since = layout(MAIN_FILE.schema), LogReader(target).position
    tables["status"].replace(source, target)
    if _differ(source, target, _VERSIONS):
        tables["versions"].replace(source, target)
    query = "SELECT model FROM fitted_models"
    theirs, ours = set(source.execute(query)), set(target.execute(query))
    target.executemany("DELETE FROM fitted_models WHERE model = ?", ours - theirs)
    target.executemany("INSERT INTO fitted_models VALUES (?, 0)", theirs - ours)
    if LogReader(source).lag(since) is None:
        for name in ("changes", "corrections", "weights"):
            tables[name].replace(source, target)
        return
    tables["changes"].copy(source, target, "WHERE id > ?", since.id)
    for name, column in (("corrections", "correction"), ("weights", "weights")):
        changed = f"WHERE id IN (SELECT {column} FROM changes WHERE id > ?)"
        tables[name].replace(source, target, changed, since.id)
    ChangeLog(target).trim()


def _follow_lists(source: Connection, target: Connection) -> None:
    tables = layout(LISTS_FILE.schema)
    (generation, serial), (our_generation, ours) = (
        each.execute(_STATUS).fetchone() for each in (source, target)
    )
    tables["status"].replace(source, target)
    if generation == our_generation and ours < serial:
        query = "SELECT name, scope, is_own FROM entries WHERE serial > ?"
        same = "DELETE FROM entries WHERE name = ? AND scope = ? AND is_own = ?"
        target.executemany(same, source.stream(query, (ours,)))
        tables["entries"].copy(source, target, "WHERE serial > ?", ours)
        if not _differ(source, target, "SELECT count(*), sum(serial) FROM entries"):
            return
    tables["entries"].replace(source, target)


def _follow_outgoing(source: Connection, target: Connection) -> None:
    tables, since = layout(OUTGOING_FILE.schema), marks_position(target)
    records = records_between(source, since, marks_position(source))
    if records is None or _differ(source, target, _LAST_MARKS, since.serial):
        for name in ("marks", "latest"):
            tables[name].replace(source, target)
    else:
        pieces = (records[at : at + RECORD_BYTES] for at in range(0, len(records), RECORD_BYTES))
        rows = ((each[:MARK_BYTES], int.from_bytes(each[MARK_BYTES:]), 0, b"") for each in pieces)
        target.executemany(ADD_MARK, rows)
        tables["latest"].copy(source, target, "WHERE serial > ?", since.serial)

    counted = counted_before(counts_position(target), counts_position(source))
    clearings = "SELECT * FROM notices WHERE kind = ? ORDER BY login"
    if counted < 0 or _differ(source, target, clearings, Kind.CLEARED):
        tables["submissions"].replace(source, target)
    else:
        query = "SELECT login, period FROM submissions WHERE counted > ?"
        same = "DELETE FROM submissions WHERE login = ? AND period = ?"
        target.executemany(same, source.execute(query, (counted,)))
        tables["submissions"].copy(source, target, "WHERE counted > ?", counted)
        target.execute("DELETE FROM submissions WHERE period <= ?", (hour_ago(),))
    for name in ("notices", "status"):
        tables[name].replace(source, target)
    trim_latest(target)


FOLLOWERS = {
    "corrections": Follower(
        MAIN_FILE,
        (_STATUS, _VERSIONS, "SELECT id, stamp FROM changes ORDER BY id DESC LIMIT 1"),
        _follow_learning,
    ),
    "lists": Follower(
        LISTS_FILE,
        (_STATUS, "SELECT changed FROM entries ORDER BY serial DESC LIMIT 1"),
        _follow_lists,
    ),
    "correspondents": Follower(
        OUTGOING_FILE, (_STATUS, "SELECT count(*), max(time) FROM notices"), _follow_outgoing
    ),
}
"""By the name that `status` and the metrics give each. The first has the models too."""
