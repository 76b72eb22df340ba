"""Emptying the outbox into the store. An item is removed only once its rows are safe there."""

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from threading import Lock
from typing import TYPE_CHECKING, Any

from milter.checks import site_config
from milter.checks.people.logins import add_submissions, announce
from milter.config.settings import Settings
from milter.records.freshness import Waiting
from spam_model.errors import PostsiftError
from spam_model.learning.learner import Label, Learner, Word
from spam_model.model.file import file_stamp, load_model
from spam_model.store.database import ValueRefused
from spam_model.store.folder import Store
from spam_model.store.history.contents import CONTENTS_FILE, Content
from spam_model.store.history.schema import HISTORY_FILE, HistoryRow
from spam_model.store.mirror.outbox import Item, Lane, Outbox, disk_bytes
from spam_model.store.models import ModelVersions
from spam_model.store.outgoing.logins import Notice, Submission
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.outgoing.schema import OUTGOING_FILE
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.store_file import FileKind

if TYPE_CHECKING:
    from milter.daemon.courier.upkeep import Membership

BATCH_ITEMS = 200
BATCH_BYTES = 4 << 20

log = logging.getLogger(__name__)


class Delivery:
    """One thread at a time may empty each lane."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        models: ModelVersions,
        membership: "Membership | None" = None,
    ) -> None:
        """Corrections are read with the current one of `models`."""
        self._membership = membership
        self._settings = settings
        self._store = store
        self._models = models
        self._learner: tuple[Hashable, Learner] | None = None
        self._loading = Lock()
        self._settled: dict[str, list[str]] = {}
        self.outbox = outbox = Outbox(settings.state_folder)
        self._ways: dict[Lane, tuple[Callable[[list[Any]], object], FileKind | None]] = {
            outbox.quarantine: (self._keep, None),
            outbox.corrections: (self._learn, None),
            outbox.correspondents: (lambda rows: store.marks.add(_as(NewMark, rows)), None),
            outbox.counts: (self._count, OUTGOING_FILE),
            outbox.notices: (lambda rows: announce(store.logins, _as(Notice, rows)), None),
            outbox.history: (
                lambda rows: store.history.add(_as(HistoryRow, rows), None),
                HISTORY_FILE,
            ),
            outbox.copies: (lambda rows: store.contents.add(_as(Content, rows), 0), CONTENTS_FILE),
        }
        """How each lane is written, and to which part, if writing it twice would do harm."""

    def empty(self, lane: Lane) -> None:
        """Raises PostsiftError, and then the rest goes on waiting."""
        for batch in _batches([item for item in lane.items() if not item.is_refused]):
            self._deliver(lane, batch)

    def learner(self) -> Learner:
        named = self._settings.model
        with self._loading:
            quorum = self._membership.quorum if self._membership else self._settings.quorum
            stamp = quorum, file_stamp(named) if named else self._models.current_stamp()
            if not self._learner or self._learner[0] != stamp:
                model = load_model(named) if named else self._models.load_current()
                config = site_config(self._settings)._replace(quorum=quorum)
                self._learner = stamp, Learner(self._store, model, config, checks_tables=False)
            return self._learner[1]

    def _deliver(self, lane: Lane, batch: Sequence[Item]) -> None:
        write, part = self._ways[lane]
        names, settled = [item.name for item in batch], self._settled.get(lane.name, ())
        try:
            rows = {item.name: lane.read(item) for item in batch}
            with self._store.once(part, names, settled) if part else nullcontext(names) as fresh:
                if due := [row for name in names if name in fresh for row in rows[name]]:
                    write(due)
        except Exception as error:
            if isinstance(error, PostsiftError | OSError) and not isinstance(error, ValueRefused):
                raise
            if len(batch) > 1:  # so that one bad item does not take the others with it
                for item in batch:
                    self._deliver(lane, [item])
                return
            lane.refuse(batch[0])
            fate = "set aside" if lane.is_durable else "dropped"
            is_bug = not isinstance(error, ValueRefused)
            log.error("%s is %s: %s", lane.folder / names[0], fate, error, exc_info=is_bug)
        else:
            lane.remove(batch)
            self._settled[lane.name] = names

    def _keep(self, rows: list[Any]) -> None:
        batch = [(KeptMessage(HistoryRow(*verdict), *rest), raw) for (verdict, *rest), raw in rows]
        self._store.quarantine.take_over(batch, self._settings.max_quarantine_bytes)

    def _learn(self, rows: list[Any]) -> None:
        """Their times are by the database's clock, so that those of two servers compare."""
        ahead = (self._membership and self._membership.clock_seconds) or 0
        words = [Word(raw, Label(label), user, made + ahead) for raw, label, user, made in rows]
        self.learner().take(words)

    def _count(self, rows: list[Any]) -> None:
        logins = self._store.logins
        announce(logins, add_submissions(logins, _as(Submission, rows)))


def waiting_in(lane: Lane) -> Waiting:
    items = lane.items()
    due = [item for item in items if not item.is_refused]
    rows, since = sum(item.rows for item in due), due[0].time if due else None
    return Waiting(rows, disk_bytes(items), since, lane.is_closed, len(items) - len(due))


def _as(kind: Callable[..., Any], rows: list[Any]) -> list[Any]:
    return [kind(*row) for row in rows]


def _batches(items: Sequence[Item]) -> Iterator[list[Item]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.size
        if len(batch) == BATCH_ITEMS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
