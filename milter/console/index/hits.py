"""The rows that answer a query, as arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter.console.index.block import Block, whole_form
from milter.console.index.blocks import Blocks
from milter.console.index.columns import hashes
from milter.console.index.query import Query
from spam_model.days import DAY_SECONDS

KEPT, VERDICT, FOLLOW_UP = range(3)
"""The kinds of row. Of those that one message has, the lowest stands for it."""

_HIT = np.dtype([("time", "f8"), ("id", "i8"), ("score", "f8"), ("kind", "u1")])
Hits = NDArray[np.void]


class Found(NamedTuple):
    hits: Hits
    is_whole: bool


def id_hashes(ids: Sequence[str]) -> NDArray[np.int64]:
    return hashes(list(map(whole_form, ids)))


def find(blocks: Blocks, query: Query, kind: int, enough: float = math.inf) -> Found:
    """The newest first. It ends with the block in which it has found enough messages."""
    if blocks.is_filling and not (found := _find(blocks.all, query, kind, enough)).is_whole:
        return found
    return _find(blocks.reaching(query.since), query, kind, enough)


def _find(blocks: Sequence[Block], query: Query, kind: int, enough: float) -> Found:
    parts, count, terms = [np.empty(0, _HIT)], 0, list(query.terms)
    for block in reversed(blocks):
        if count >= enough:
            return Found(np.concatenate(parts), False)
        if len(rows := np.flatnonzero(query.rows_in(block, terms))[::-1]):
            part = np.empty(len(rows), _HIT)
            part["time"], part["id"] = block.times[rows], block.ids[rows]
            part["score"] = block.scores[rows]
            part["kind"] = np.where(block.is_follow_up[rows], FOLLOW_UP, kind)
            parts.append(part)
            count += int(np.count_nonzero(part["kind"] == kind))
    return Found(np.concatenate(parts), True)


def merged(first: Found, second: Found) -> Found:
    """One hit for each message, the newest first."""
    hits = np.concatenate([first.hits, second.hits])
    hits = ordered(hits, hits["kind"])
    hits = hits[np.sort(np.unique(hits["id"], return_index=True)[1])]
    return Found(ordered(hits, -hits["time"]), first.is_whole and second.is_whole)


def ordered(hits: Hits, keys: NDArray[Any]) -> Hits:
    return hits.take(keys.argsort(kind="stable"))


def times_of(blocks: Blocks, id_: str) -> list[float]:
    (number,) = id_hashes([id_])
    if blocks.is_filling:  # no row of a message is much older than its verdict
        verdicts = (each for each in blocks.all if (each.ids[~each.is_follow_up] == number).any())
        blocks.reaching(next((each.start - DAY_SECONDS for each in verdicts), 0.0))
    return [time for block in blocks.all for time in block.times[block.ids == number].tolist()]
