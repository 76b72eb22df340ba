"""Keep a snapshot up to date with a store. It writes nothing.

A small store is held in memory. Of a large one, only what its snapshot files lack is. Whenever
those files change, the snapshot is put on the new ones, and lets go of what they now hold.
"""

import ctypes
import math
import time
from copy import copy
from threading import Lock
from typing import NamedTuple

from spam_model.errors import PostsiftError
from spam_model.learning.corrections_file import CorrectionsFile
from spam_model.learning.persistent_map import PersistentMap
from spam_model.learning.snapshot import Snapshot
from spam_model.learning.table_files import FiledTables, places_in
from spam_model.store.change_log import Changes, LogReader, Position, TableHead
from spam_model.store.database import StoreLocked
from spam_model.store.folder import Store
from spam_model.store.record_file import FileDamaged, RecordFile
from spam_model.store.snapshot_files import CORRECTIONS, Entry, tables_prefix

LARGE_CORRECTIONS = 5_000
"""A store with fewer has no snapshot files."""
MAX_UNFILED_CHANGES = 3_000
MAX_UNFILED_TABLE_BYTES = 24 << 20

_refreshing = Lock()
"""Not a follower's own, so that a follower can be pickled for a pool of processes."""


class FilesAwaited(StoreLocked):
    """Like a lock, this passes: the daemon is about to write the files."""

    def __init__(self, model: str) -> None:
        super().__init__("the store has outgrown its snapshot files, and new ones are awaited")
        self.model = model


class _Files(NamedTuple):
    """The folder's entries for one model, and those of them that can be used."""

    entries: list[Entry]
    corrections: CorrectionsFile | None
    tables: list[RecordFile]

    def opened(self) -> list[RecordFile]:
        return [*self.tables, self.corrections.file] if self.corrections else self.tables

    def have_failed(self) -> bool:
        return any(file.has_failed for file in self.opened())


class _Footing(NamedTuple):
    """Where a snapshot's corrections come from."""

    file: CorrectionsFile | None = None
    unfiled_changes: int = 0


class Follower:
    def __init__(self, store: Store, model: str, patience_seconds: float = 0) -> None:
        self.snapshot = Snapshot()
        self.patience_seconds = patience_seconds
        """For so long it raises FilesAwaited rather than take much of a large store into memory."""
        self._store, self._model = store, model
        self._files = _Files([], None, [])
        self._footing = _Footing()
        self._unfiled_tables: dict[int, int] = {}
        """Their sizes, by id."""
        self._waiting_since: float | None = None
        self._lost_track = False
        """The store was unreadable, so whatever is there next may have been mended by hand."""

    def __getstate__(self) -> dict[str, object]:
        """Open files cannot go to another process, so there it begins anew."""
        return vars(Follower(self._store, self._model) if self._files.opened() else self)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self.snapshot.position is None:
            self.refresh()

    def refresh(self) -> None:
        """If this fails, the snapshot stays."""
        with _refreshing:
            entries = self._files.entries
            try:
                try:
                    self._follow()
                except FileDamaged:
                    self._follow()  # which now does without that file
            except PostsiftError as error:
                self._lost_track |= not isinstance(error, StoreLocked)
                raise
            if self._files.entries != entries:
                _give_back_memory()

    def _follow(self) -> None:
        """The corrections and the tables are each read from a position, or afresh with None."""
        old, files = self.snapshot, self._current_files()
        with self._store.corrections.log() as log:
            since = old.position if not self._lost_track and log.lag(old.position) else None
            footing, corrections_since = self._next_footing(log, files, since)
            tables_since = since if files.tables == self._files.tables else None

            outdated_tables, heads = log.table_heads(self._model, tables_since)
            start = old
            if tables_since is None:
                start, heads = _on_table_files(old, files.tables, heads)
            kept = self._unfiled_tables if tables_since else {}
            unfiled = {table: size for table, size in kept.items() if table not in outdated_tables}
            unfiled |= {head.id: head.size for head in heads}

            is_much = corrections_since is None or sum(unfiled.values()) > MAX_UNFILED_TABLE_BYTES
            self._wait_if(is_much and log.count() >= LARGE_CORRECTIONS)
            outdated, corrections = log.corrections(corrections_since)
            tables = log.tables(heads)
        changes = Changes(log.position, log.quorum, outdated, outdated_tables, corrections, tables)
        if since is None or footing.file is not self._footing.file:
            # A changed correction is removed and then added, and so takes room twice.
            filed = footing.file.snapshot(2 * MAX_UNFILED_CHANGES) if footing.file else Snapshot()
            start = filed.with_tables_of(start)
        self.snapshot, self._lost_track = start.after(changes), False
        self._files, self._footing, self._unfiled_tables = files, footing, unfiled

    def _current_files(self) -> _Files:
        folder, known = self._store.snapshot_files, self._files
        entries = folder.entries((CORRECTIONS, tables_prefix(self._model)))
        if entries == known.entries and not known.have_failed():
            return known
        opened = {file.name: file for file in map(folder.open, entries) if file}
        file, corrections = opened.pop(CORRECTIONS, None), known.corrections
        if not (corrections and corrections.file is file):
            corrections = CorrectionsFile.of(file) if file else None
        return _Files(entries, corrections, [*opened.values()])

    def _next_footing(
        self, log: LogReader, files: _Files, since: Position | None
    ) -> tuple[_Footing, Position | None]:
        """With the position from which to read the corrections, or None to read them all."""
        file, footing = files.corrections, self._footing
        if file and (since is None or file is not self._files.corrections):
            lag = log.lag(file.position)
            if lag and lag.corrections <= MAX_UNFILED_CHANGES:
                return _Footing(file, lag.corrections), file.position
        if footing.file is None:
            return footing, since
        if footing.file is file and (lag := log.lag(since)):
            changes = footing.unfiled_changes + lag.corrections
            if changes <= MAX_UNFILED_CHANGES:
                return _Footing(file, changes), since
        return _Footing(), None

    def _wait_if(self, needs_much_memory: bool) -> None:
        if not needs_much_memory:
            self._waiting_since = None
            return
        if self._waiting_since is None:
            self._waiting_since = time.monotonic()
        is_patient = time.monotonic() - self._waiting_since < self.patience_seconds
        if is_patient and not self._files.have_failed():  # with those, mail would pass unscored
            raise FilesAwaited(self._model)
        self._waiting_since = -math.inf


def _give_back_memory() -> None:
    """glibc keeps what the last snapshot has freed, scattered as it is. musl does not."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _on_table_files(
    old: Snapshot, files: list[RecordFile], heads: list[TableHead]
) -> tuple[Snapshot, list[TableHead]]:
    """A copy with just those of these tables that the files hold, and the tables that it lacks."""
    places = {key: place for file in files for key, place in places_in(file).items()}
    filed = [head for head in heads if head.key in places]
    by_audience = {head.audience: places[head.key] for head in filed}
    snapshot = copy(old)
    snapshot.position = None  # it is not up to date until it has the rest
    snapshot.tables = PersistentMap(FiledTables(by_audience) if filed else None)
    snapshot.table_audiences = PersistentMap({head.id: head.audience for head in filed})
    return snapshot, [head for head in heads if head.key not in places]
