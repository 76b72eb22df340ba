"""Tables of weights in files, from which each is read when its audience gets mail.

A table never changes, so a file is only a heap of copies, and has no position in the store's log.
The store says which tables are in force, and a copy stands for one if id and checksum agree.
A file's records are its tables, and then a list of their ids and checksums in JSON.
"""

import json
from collections.abc import Iterable, Mapping

from spam_model.learning.filed_map import Cache
from spam_model.learning.tables import SITE_LAYERS, Layer
from spam_model.store.change_log import TableHead
from spam_model.store.record_file import RecordFile, RecordWriter

CACHE_BYTES = 12 << 20
DENSE_TABLE_BYTES = 1 << 20

TableKey = tuple[int, int]
Place = tuple[RecordFile, int]

_recent = Cache(CACHE_BYTES)
"""It outlives a snapshot, since most files do."""


def write_tables(writer: RecordWriter, tables: Iterable[tuple[TableHead, bytes]]) -> None:
    keys = []
    for head, packed in tables:
        writer.add(packed)
        keys.append(head.key)
    writer.add(json.dumps(keys).encode())


def places_in(file: RecordFile) -> dict[TableKey, Place]:
    """Empty if the file holds something else."""
    try:
        keys = json.loads(file.record(len(file) - 1))
        return {(table, checksum): (file, record) for record, (table, checksum) in enumerate(keys)}
    except (ValueError, TypeError):
        return {}


class FiledTables:
    def __init__(self, places: Mapping[str, Place]) -> None:
        """By audience."""
        self._places = places

    def get(self, audience: str) -> Layer | None:
        if not (place := self._places.get(audience)):
            return None
        file, record = place
        return _recent.get((file.token, record), _load, file, record, audience in SITE_LAYERS)


def _load(file: RecordFile, record: int, quick: bool) -> tuple[Layer, int]:
    packed = file.record(record)
    # Unpacked, a report's entry may take twice its six bytes, and a weight takes the same.
    return Layer.unpack(packed, quick), 3 * len(packed) // 2 + quick * DENSE_TABLE_BYTES
