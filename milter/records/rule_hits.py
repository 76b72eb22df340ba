"""How often each rule has hit, in memory that all the daemon's processes share.

As in `metrics`, each worker adds to a row of its own. Rules come and go, so each set of them gets
a new table, which starts from the sums of the one before.
"""

import mmap
from collections.abc import Iterable, Mapping, Sequence

CELL_BYTES = 8


class RuleHits:
    def __init__(self, names: Sequence[str], rows: int, before: Mapping[str, int]) -> None:
        self._columns = {name: column for column, name in enumerate(names)}
        self._before = before
        self._cells = memoryview(mmap.mmap(-1, rows * (len(names) or 1) * CELL_BYTES)).cast("q")
        self._is_used = mmap.mmap(-1, rows)
        """A page takes up memory once it is read, so rows that nobody has are passed over."""

    def count(self, row: int, names: Iterable[str]) -> None:
        self._is_used[row] = 1
        for name in names:
            self._cells[row * len(self._columns) + self._columns[name]] += 1

    def totals(self) -> dict[str, int]:
        starts = [row * len(self._columns) for row, used in enumerate(self._is_used[:]) if used]
        return {
            name: self._before.get(name, 0) + sum(self._cells[start + column] for start in starts)
            for name, column in self._columns.items()
        }
