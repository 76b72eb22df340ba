"""The blocks of one timeline, and keeping them as the store is.

Rows may come late, as from another server's outbox, and expire or be restored at any time. So
nothing is followed row by row: a block is read again when its span has another fingerprint.

A large timeline is first read backwards, beside the pages. Each waits only for the rows it needs.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from threading import Condition, Lock

from milter.console.index.block import Block
from spam_model.store.database import StoreDamaged
from spam_model.store.history.schema import MAX_NUMBER
from spam_model.store.timeline import SPANS_A_QUERY, Fingerprint, Span, Timeline

BLOCK_ROWS = 4096
MAX_ROWS = 2_000_000
"""Of a larger history, which only PostgreSQL can hold, the newest."""
RECENT_BLOCKS = 3
END = float(MAX_NUMBER)


class Blocks:
    """Any thread may call it. Reading the store raises PostsiftError."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._lock = Lock()
        self._grown = Condition()
        self.is_filling = False
        """Between `begin` and the end of `fill`."""
        self.all = [Block(0.0, (), [])]
        """The oldest first. The list is replaced, and never changed."""

    @property
    def damage(self) -> str:
        return next((block.damage for block in self.all if block.damage), "")

    @property
    def start(self) -> float:
        """0, unless older rows are left out."""
        return self.all[0].start

    def begin(self) -> None:
        """With only the newest rows. Call it before anything else, and `fill` after it."""
        self._move_start(self._step_back(END, 0.0))
        self.is_filling = bool(self.start)
        self.catch_up()

    def fill(self, is_stopped: Callable[[], bool]) -> None:
        """With the older rows. Any that it leaves unread are read by `reconcile`."""
        try:
            oldest = self._oldest()
            while (end := self.start) > oldest and not is_stopped():
                span = self._step_back(end, oldest), end
                older = list(self._read(span))
                with self._lock, self._grown:
                    self._replace(span, older)
                    self._grown.notify_all()
        finally:
            with self._grown:
                self.is_filling = False
                self._grown.notify_all()

    def reaching(self, since: float) -> list[Block]:
        """All, once `fill` has gone back that far or has ended."""
        with self._grown:
            self._grown.wait_for(lambda: not self.is_filling or self.start <= since)
        return self.all

    def catch_up(self, *times: float) -> None:
        """With the newest rows, and with those of these times. It is quick."""
        blocks = self.all
        starts = [block.start for block in blocks]
        around = (starts[max(0, bisect_right(starts, time) - 1)] for time in times)
        self._renew({*starts[-RECENT_BLOCKS:], *around})

    def reconcile(self) -> None:
        """With all rows. Pages are answered meanwhile."""
        self._move_start(self._oldest())
        starts = [block.start for block in self.all]
        for first in range(0, len(starts), SPANS_A_QUERY):
            self._renew(set(starts[first : first + SPANS_A_QUERY]))

    def _oldest(self) -> float:
        return self._timeline.time_before((0.0, END), MAX_ROWS) or 0.0

    def _step_back(self, end: float, oldest: float) -> float:
        # The row that is found is among them, and so they fill whole blocks.
        return self._timeline.time_before((oldest, end), RECENT_BLOCKS * BLOCK_ROWS - 1) or oldest

    def _move_start(self, start: float) -> None:
        with self._lock:
            if start != self.start:
                later = [block for block in self.all if block.start > start]
                self.all = [Block(start, (), []), *later]

    def _renew(self, starts: set[float]) -> None:
        spans = [span for span in _spans(self.all) if span[0] in starts]
        for span, fingerprint in zip(spans, self._timeline.fingerprints(spans), strict=True):
            if self._is_stale(span, fingerprint):
                with self._lock:
                    if self._is_stale(span, fingerprint):  # or another thread has come first
                        self._replace(span, list(self._read(span)))

    def _is_stale(self, span: Span, fingerprint: Fingerprint) -> bool:
        blocks = self.all
        place = bisect_right(blocks, span[0], key=lambda block: block.start) - 1
        end = blocks[place + 1].start if place + 1 < len(blocks) else END
        is_same_span = place >= 0 and (blocks[place].start, end) == span
        return is_same_span and blocks[place].fingerprint != fingerprint

    def _replace(self, span: Span, new: list[Block]) -> None:
        """An empty block's span goes to the one before it."""
        before = [block for block in self.all if block.start < span[0]]
        after = [block for block in self.all if block.start >= span[1]]
        first, *rest = before + new + after
        self.all = [first, *(block for block in rest if block.fingerprint[0])]

    def _read(self, whole: Span) -> Iterator[Block]:
        for span in self._timeline.cut(whole, BLOCK_ROWS):
            # First, so that no change goes unnoticed.
            (fingerprint,) = self._timeline.fingerprints([span])
            try:
                rows, damage = self._timeline.outlines(span), ""
            except StoreDamaged as error:
                rows, damage = [], str(error)
            yield Block(span[0], fingerprint, rows, damage)


def _spans(blocks: list[Block]) -> list[Span]:
    starts = [block.start for block in blocks]
    return list(zip(starts, [*starts[1:], END], strict=True))
