"""The half of a snapshot that is the same for every model, as a file.

Its records are the corrections in the order of their ids, then the maps and the arrays that index
them, and last a table of contents in JSON. Only the arrays are held in memory.
"""

import json
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from publicsuffixlist import PSLFILE

from spam_model.features import known_names as known
from spam_model.learning import probe_index, sketches
from spam_model.learning.choices import Choices
from spam_model.learning.filed_map import Cache, FiledMap, write_map
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.persistent_map import PersistentMap
from spam_model.learning.reach import WantedSenders
from spam_model.learning.rescues import Rescues
from spam_model.learning.snapshot import Snapshot
from spam_model.store.change_log import Position
from spam_model.store.record_file import RecordFile, RecordWriter
from spam_model.store.rows import CorrectionSummary
from spam_model.store.schema import SCHEMA

FORMAT = 2
"""Raise it with any change to what a snapshot derives from the corrections, or to this layout."""
CACHE_BYTES = 8 << 20
SUMMARY_OBJECT_BYTES = 500
"""What a summary takes in memory beyond its size in the file."""


def write_corrections(
    writer: RecordWriter, position: Position, corrections: list[CorrectionSummary]
) -> None:
    """All that the store held at that position, oldest first."""
    records = {each.id: writer.add(_pack(each)) for each in corrections}

    def array(values: np.ndarray) -> tuple[int, str]:
        return writer.add(values.tobytes()), values.dtype.str

    def lists(by_key: PersistentMap[str, tuple[CorrectionSummary, ...]]) -> tuple[int, int]:
        items = ((key, [records[each.id] for each in same]) for key, same in by_key.items())
        return write_map(writer, items)

    def copies(spam: bool) -> dict[str, Any]:
        index = NearCopies([each for each in corrections if each.spam == spam])
        arrays = [*map(array, index.arrays())]
        return {"arrays": arrays, "users": index.user_numbers, "by_key": lists(index.by_key)}

    choices = Choices().changed((), corrections)
    contents = {
        "format": _format(),
        "position": position,
        "last_id": max(records, default=0),
        "ids": array(np.array([*records], np.int64)),
        "senders": write_map(writer, WantedSenders().changed((), corrections).counts.items()),
        "rescues": write_map(writer, Rescues().changed((), corrections).counts.items()),
        "choices": lists(choices.corrections),
        "chosen": write_map(writer, choices.counts.items()),
        "copies": [copies(False), copies(True)],
    }
    writer.add(json.dumps(contents).encode())


class CorrectionsFile:
    def __init__(self, file: RecordFile, contents: dict[str, Any]) -> None:
        self.file = file
        self._contents = contents
        self.position = Position(*contents["position"])
        self.last_id: int = contents["last_id"]

    @classmethod
    def of(cls, file: RecordFile) -> "CorrectionsFile | None":
        """None if it holds something else, or is another release's."""
        try:
            contents = json.loads(file.record(len(file) - 1))
            return cls(file, contents) if contents["format"] == _format() else None
        except (ValueError, LookupError, TypeError):
            return None

    def snapshot(self, room: int) -> Snapshot:
        """With no tables. So many corrections may be added to it or removed, in all."""
        file, contents, recent = self.file, self._contents, Cache(CACHE_BYTES)

        def array(place: tuple[int, str]) -> np.ndarray:
            return np.frombuffer(file.record(place[0]), place[1])

        def filed(records: list[int], decode: Callable[[Any], Any]) -> PersistentMap[str, Any]:
            return PersistentMap(FiledMap(file, range(*records), recent, decode))

        ids = array(contents["ids"])
        summaries, new = _Summaries(file, ids, recent), Snapshot()
        new.size, new.corrections = len(ids), PersistentMap(summaries)
        new.senders = WantedSenders(filed(contents["senders"], dict))
        new.rescues = Rescues(filed(contents["rescues"], Counter))
        new.choices = Choices(
            filed(contents["choices"], summaries.at), filed(contents["chosen"], int)
        )
        for spam, index in zip((False, True), contents["copies"], strict=True):
            new.copies[spam] = NearCopies.from_file(
                [*map(array, index["arrays"])],
                dict(index["users"]),
                filed(index["by_key"], summaries.at),
                summaries.with_ids,
                room,
            )
        return new


class _Summaries:
    def __init__(self, file: RecordFile, ids: NDArray[np.int64], recent: Cache) -> None:
        self._file, self._ids, self._recent = file, ids, recent

    def get(self, number: int) -> CorrectionSummary | None:
        record = int(self._ids.searchsorted(number))
        is_here = record < len(self._ids) and self._ids[record] == number
        return self.at([record])[0] if is_here else None

    def with_ids(self, ids: NDArray[np.int64]) -> tuple[CorrectionSummary, ...]:
        """All of them must be here."""
        return self.at(self._ids.searchsorted(ids).tolist())

    def at(self, records: Sequence[int]) -> tuple[CorrectionSummary, ...]:
        return tuple([self._recent.get(record, self._load, record) for record in records])

    def _load(self, record: int) -> tuple[CorrectionSummary, int]:
        packed = self._file.record(record)
        return _unpack(packed), len(packed) + SUMMARY_OBJECT_BYTES


def _pack(correction: CorrectionSummary) -> bytes:
    """A line of JSON with the fields that are no bytes, then the key and the sketch."""
    number, key, *fields, sketch, origin = correction
    return b"%b\n%b%b" % (json.dumps([number, len(key), *fields, origin]).encode(), key, sketch)


def _unpack(packed: bytes) -> CorrectionSummary:
    line, _, rest = packed.partition(b"\n")
    number, key_bytes, *fields, origin = json.loads(line.decode())
    return CorrectionSummary._make((number, rest[:key_bytes], *fields, rest[key_bytes:], origin))


@cache
def _format() -> int:
    """With all else that the content depends on, such as which domain a sender belongs to."""
    shared_hosts = sorted({*known.FREE_MAIL, *known.ACCESS_PROVIDERS})
    index = probe_index.FILTER_SLOTS, probe_index.MAX_USER_COPIES, sketches.MIN_SHARED_PROBES
    facts = repr((FORMAT, SCHEMA.format, CorrectionSummary._fields, index, shared_hosts))
    return zlib.crc32(facts.encode() + Path(PSLFILE).read_bytes())
