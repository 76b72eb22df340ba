"""Write the snapshot files of a large store, and remove those that are outdated.

The store is read in many short transactions, so that learning never waits for long.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from spam_model.errors import PostsiftError
from spam_model.learning import follower
from spam_model.learning.corrections_file import CorrectionsFile, write_corrections
from spam_model.learning.table_files import TableKey, places_in, write_tables
from spam_model.store.change_log import KEPT_CHANGES, TableHead
from spam_model.store.folder import Store
from spam_model.store.record_file import FileDamaged, RecordFile
from spam_model.store.rows import CorrectionSummary
from spam_model.store.snapshot_files import CORRECTIONS, TABLES, new_tables_name, tables_prefix

DUE_CHANGES = 1_000
"""Well under what a follower takes into memory, since learning goes on during the writing."""
DUE_LINES = KEPT_CHANGES // 4
"""The file is of no use once its position has left the log, which changed tables also fill."""
TABLE_FILE_BYTES = 8 << 20
"""Tables are filed when so many have gathered. Until then, followers hold them in memory."""
LINGER_SECONDS = 45 * 60
"""A file that is older is replaced as soon as anything in it has left the store."""
READ_BATCH_CORRECTIONS, READ_BATCH_TABLES = 5_000, 50
FILE_BYTES_A_CORRECTION = 1000


def write_snapshot_files(store: Store, model: str) -> None:
    """Bring the files up to date for this model version. A small store gets none.

    It does only what is due, so it may be called at any time. Raises PostsiftError or OSError.
    """
    folder = store.snapshot_files
    if not is_large(store):
        folder.remove([entry.name for entry in folder.entries()])
        return
    with folder.locked():
        _file_tables(store, model)
        if _are_corrections_due(store):
            _file_corrections(store)


def is_large(store: Store) -> bool:
    with store.corrections.log() as log:
        return log.count() >= follower.LARGE_CORRECTIONS


def _file_tables(store: Store, model: str) -> None:
    """Other models' files are not renewed. While they last, they make a rollback quick."""
    folder = store.snapshot_files
    with store.corrections.log() as log:
        in_force = {head.key for head in log.all_table_heads()}
        _, heads = log.table_heads(model, None)
    filed: set[TableKey] = set()
    outdated = {entry.name for entry in folder.entries()} - {CORRECTIONS}
    for entry in folder.entries(TABLES):
        is_own = entry.name.startswith(tables_prefix(model))
        with suppress(FileDamaged):
            if file := folder.open(entry, check=is_own):
                keys = places_in(file).keys()
                if keys & in_force and (keys <= in_force or not _is_old(file)):
                    outdated.discard(entry.name)
                    filed.update(keys if is_own else ())
    gathered, size = [], 0
    # The oldest first, so that the tables which seldom change share files that seldom do.
    for head in sorted(head for head in heads if head.size and head.key not in filed):
        gathered.append(head)
        if (size := size + head.size) >= TABLE_FILE_BYTES:
            with folder.writing(new_tables_name(model), size) as writer:
                write_tables(writer, _sound_tables(store, gathered))
            gathered, size = [], 0
    folder.remove(outdated)


def _sound_tables(store: Store, heads: Sequence[TableHead]) -> Iterator[tuple[TableHead, bytes]]:
    for start in range(0, len(heads), READ_BATCH_TABLES):
        some = {head.id: head for head in heads[start : start + READ_BATCH_TABLES]}
        with store.corrections.log() as log:
            tables = log.tables(some.values())
        yield from ((some[table.id], table.packed) for table in tables if table.packed)


def _are_corrections_due(store: Store) -> bool:
    folder = store.snapshot_files
    files = [file for file in map(folder.open, folder.entries(CORRECTIONS)) if file]
    if not (filed := CorrectionsFile.of(files[0]) if files else None):
        return True
    with store.corrections.log() as log:
        lag = log.lag(filed.position)
    if lag is None or lag.corrections >= DUE_CHANGES or lag.lines >= DUE_LINES:
        return True
    return 0 < lag.oldest_correction <= filed.last_id and _is_old(filed.file)


def _file_corrections(store: Store) -> None:
    with store.corrections.log() as log:
        began = log.position
    read: list[CorrectionSummary] = []
    while True:
        with store.corrections.log() as log:
            batch = log.corrections_after(read[-1].id if read else 0, READ_BATCH_CORRECTIONS)
        if not batch:
            break
        read += batch
    with store.corrections.log() as log:  # what has changed between the batches
        if not log.lag(began):
            raise PostsiftError("the store changed too much while it was read")
        outdated, changed = log.corrections(began)
    corrections = sorted([*(each for each in read if each.id not in outdated), *changed])
    size = FILE_BYTES_A_CORRECTION * len(corrections)
    with store.snapshot_files.writing(CORRECTIONS, size) as writer:
        write_corrections(writer, log.position, corrections)


def _is_old(file: RecordFile) -> bool:
    return abs(time.time() - file.written) >= LINGER_SECONDS
