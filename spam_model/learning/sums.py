"""Keeps each stored table equal to the sum of its steps, within one transaction."""

from collections.abc import Sequence

from spam_model.learning import weights
from spam_model.state.ledger import Entry, Ledger, Step

OPEN_TABLES = 32  # of 1 MB each


class Sums:
    def __init__(self, ledger: Ledger) -> None:
        self.erased = 0
        self._ledger = ledger
        self._tables: dict[tuple[str, str], weights.Table] = {}
        self._changed: set[tuple[str, str]] = set()

    def table(self, model: str, audience: str) -> weights.Table:
        if (model, audience) not in self._tables:
            if len(self._tables) >= OPEN_TABLES:
                self.save()
            self._tables[model, audience] = weights.unpack(self._ledger.sum(model, audience))
        return self._tables[model, audience]

    def add(self, step: Step) -> None:
        self._ledger.add_step(step)
        self._move(step, 1)

    def erase(self, entries: Sequence[Entry]) -> int:
        """Remove corrections with all that they added. Returns how many."""
        for entry in entries:
            for step in self._ledger.remove(entry.id):
                self._move(step, -1)
        self.erased += len(entries)
        return len(entries)

    def save(self) -> None:
        for place in self._changed:
            self._ledger.set_sum(*place, weights.pack(self._tables[place]))
        self._changed.clear()
        self._tables.clear()

    def _move(self, step: Step, sign: int) -> None:
        weights.add(self.table(step.model, step.audience), step.weights, sign)
        self._changed.add((step.model, step.audience))
