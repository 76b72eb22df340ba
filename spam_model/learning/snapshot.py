"""All that scoring needs of the corrections, so that no message waits for the store.

A snapshot never changes, so any thread may score with it. The next one is made from it and the
store's changes, and shares the rest. It is in memory, but for what `follower` finds in the
snapshot files of a large store.
"""

import logging
from copy import copy

from spam_model.learning.audiences import DEFAULT_QUORUM
from spam_model.learning.choices import Choices
from spam_model.learning.near_copies import NearCopies
from spam_model.learning.persistent_map import PersistentMap
from spam_model.learning.reach import WantedSenders
from spam_model.learning.rescues import Rescues
from spam_model.learning.tables import SITE_LAYERS, Layer
from spam_model.store.change_log import Changes, Position
from spam_model.store.rows import CorrectionSummary

log = logging.getLogger(__name__)


class Snapshot:
    def __init__(self) -> None:
        """Of an empty store."""
        self.position: Position | None = None
        """How far it has followed the store."""
        self.size = 0
        self.quorum = DEFAULT_QUORUM
        self.tables: PersistentMap[str, Layer] = PersistentMap()
        """By audience."""
        self.senders = WantedSenders()
        self.rescues = Rescues()
        self.choices = Choices()
        self.copies = {spam: NearCopies() for spam in (False, True)}
        self.corrections: PersistentMap[int, CorrectionSummary] = PersistentMap()
        self.table_audiences: PersistentMap[int, str] = PersistentMap()

    def after(self, changes: Changes) -> "Snapshot":
        """Make one at a time, and always from the latest. This uses up the changes' tables."""
        quorum = changes.quorum or DEFAULT_QUORUM
        if (changes.position, quorum) == (self.position, self.quorum):
            return self
        new = copy(self)
        new.position, new.quorum = changes.position, quorum
        new._follow_corrections(changes)
        new._follow_tables(changes)
        return new

    def with_tables_of(self, other: "Snapshot") -> "Snapshot":
        new = copy(self)
        new.tables, new.table_audiences = other.tables, other.table_audiences
        return new

    def _follow_corrections(self, changes: Changes) -> None:
        removed = [*filter(None, map(self.corrections.get, changes.outdated_corrections))]
        added = changes.corrections
        self.corrections = self.corrections.changed(
            {each.id: None for each in removed} | {each.id: each for each in added}
        )
        self.size += len(added) - len(removed)
        self.senders = self.senders.changed(removed, added)
        self.rescues = self.rescues.changed(removed, added)
        self.choices = self.choices.changed(removed, added)
        self.copies = {
            spam: index.changed(*([c for c in part if c.spam == spam] for part in (removed, added)))
            for spam, index in self.copies.items()
        }

    def _follow_tables(self, changes: Changes) -> None:
        audiences: dict[int, str | None] = {}
        tables: dict[str, Layer | None] = {}
        for number in changes.outdated_tables:
            if (audience := self.table_audiences.get(number)) is not None:
                audiences[number] = tables[audience] = None
        while changes.tables:  # so that no more than one is held both packed and unpacked
            number, audience, packed = changes.tables.pop()
            if packed:
                audiences[number] = audience
                tables[audience] = Layer.unpack(packed, audience in SITE_LAYERS)
            elif packed is None:
                log.warning(
                    "a table of learned weights in the store is damaged, and is left out. "
                    "The daemon or the next `postsift learn` fits it again."
                )
        self.table_audiences = self.table_audiences.changed(audiences)
        self.tables = self.tables.changed(tables)
