"""Counts of the verdicts that a scope sees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from milter.console.index.block import ACTIONS, PARTIAL_MARK, Block
from milter.console.index.blocks import Blocks
from milter.console.index.columns import Mask
from milter.console.index.query import Query
from milter.pipeline.verdict import Action

TOP = 8
FLAGGED = (Action.TAG, Action.QUARANTINE, Action.REJECT)

_FLAGGING = np.array([each in FLAGGED for each in ACTIONS])


class Sender(NamedTuple):
    domain: str
    messages: int
    flagged: int


class Traffic(NamedTuple):
    """All but `outgoing` are of incoming mail."""

    by_action: dict[Action, list[int]]
    """A number for each period."""
    outgoing: int
    senders: list[Sender]
    flagged_senders: list[Sender]
    reasons: Counter[str]
    """In lower case."""


def traffic(blocks: Blocks, query: Query, edges: Sequence[float]) -> Traffic:
    """`edges` are where the periods start, and then where the last ends.

    It counts what has been read so far, since the overview is needed at once.
    """
    query, bounds = query._replace(since=edges[0], until=edges[-1]), np.array(edges)
    counts = np.zeros((len(edges) - 1) * len(ACTIONS), np.int64)
    outgoing, reasons = 0, Counter[str]()
    seen, origins, flagged_origins = [], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for block, rows in _messages(blocks.all, query):
        sent = rows & block.is_outgoing & block.seen_by(query.scope).sent
        outgoing += int(np.count_nonzero(sent))
        rows &= ~sent
        periods = bounds.searchsorted(block.times[rows], "right") - 1
        counts += np.bincount(periods * len(ACTIONS) + block.actions[rows], minlength=len(counts))
        flagged = rows & _FLAGGING.take(block.actions)
        reasons.update(block.reasons.counts_in(flagged))
        origins.append(block.origins[rows])
        flagged_origins.append(block.origins[flagged])
        seen.append(block)
    everyone, flagged_ones = (np.sort(np.concatenate(each)) for each in (origins, flagged_origins))

    def senders(among: np.ndarray) -> list[Sender]:
        return [
            Sender(_name(seen, each), _count(everyone, each), _count(flagged_ones, each))
            for each in _commonest(among)
        ]

    for name in [name for name in reasons if name.endswith(PARTIAL_MARK)]:
        count = reasons.pop(name)
        reasons.update({name.removesuffix(PARTIAL_MARK): count} if query.scope.is_site else {})
    by_action = dict(zip(ACTIONS, counts.reshape(-1, len(ACTIONS)).T.tolist(), strict=True))
    return Traffic(by_action, outgoing, senders(everyone), senders(flagged_ones), reasons)


def rule_hits(blocks: Blocks, query: Query) -> Counter[str]:
    """In lower case. Those for only some recipients have the PARTIAL_MARK."""
    hits: Counter[str] = Counter()
    for block, rows in _messages(blocks.reaching(query.since), query):
        hits.update(block.rules.counts_in(rows))
    return hits


def _messages(blocks: Sequence[Block], query: Query) -> Iterator[tuple[Block, Mask]]:
    for block in blocks:
        if (rows := query.rows_in(block, []) & ~block.is_follow_up).any():
            yield block, rows


def _commonest(ordered: np.ndarray) -> list[int]:
    starts = np.flatnonzero(np.diff(ordered, prepend=~ordered[:1]))
    counts = np.diff(starts, append=len(ordered))
    top = np.argpartition(-counts, TOP)[:TOP] if len(counts) > TOP else np.arange(len(counts))
    return ordered[starts[top[np.argsort(-counts[top], kind="stable")]]].tolist()


def _count(ordered: np.ndarray, origin: int) -> int:
    return int(ordered.searchsorted(origin, "right") - ordered.searchsorted(origin))


def _name(blocks: Sequence[Block], origin: int) -> str:
    rows = ((block, np.flatnonzero(block.origins == origin)) for block in blocks)
    return next(block.origin_of(found[0]) for block, found in rows if len(found))
