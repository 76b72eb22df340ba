"""Find the corrections that were made on near copies of a message, one for each user.

A campaign may be reported thousands of times. The cost of a search follows the users instead.
"""

from collections.abc import Callable, Sequence
from copy import copy
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from spam_model.features.tokens import Hashes
from spam_model.learning import sketches
from spam_model.learning.persistent_map import PersistentMap, stable_hash
from spam_model.learning.probe_index import Postings, ProbeIndex, Rows
from spam_model.learning.reach import MailProfile
from spam_model.store.rows import CorrectionSummary

# The index is built anew after so many changes, and so many more for each correction in it. So on
# average a change costs as much as building it for eight corrections.
BASE_ROOM, ROOM_A_CORRECTION = 8, 1 / 8

Accepts = Callable[[CorrectionSummary], bool]
ByKey = PersistentMap[str, tuple[CorrectionSummary, ...]]
WithIds = Callable[[NDArray[np.int64]], Sequence[CorrectionSummary]]


class NearCopies:
    """An index of corrections by their sketches. What it finds never changes.

    Each correction has a row in the arrays. A changed copy shares them, and fills further rows,
    which this index never names. So only the latest copy may be changed in turn.
    """

    def __init__(self, corrections: Sequence[CorrectionSummary] = (), oldest: bool = False) -> None:
        """Of a user's many corrections with one probe, it finds the newest, or the `oldest`."""
        self._oldest = oldest
        self._room = BASE_ROOM + int(ROOM_A_CORRECTION * len(corrections))
        self._used = self._filed = 0
        """The first rows may be of corrections that stay in a file."""
        self._read_filed: WithIds | None = None
        self._corrections: list[CorrectionSummary] = []
        """Those of the further rows."""
        self._make_rows(len(corrections) + self._room)
        self.user_numbers: dict[str, int] = {}
        self.by_key: ByKey = PersistentMap()
        """By the message's key, in hexadecimal."""
        self._list_by_key((), corrections)
        self._index = ProbeIndex(self._fill_rows(corrections), self._users, self._ranks)

    def arrays(self) -> list[np.ndarray]:
        """For `from_file`, of an index that has not been changed."""
        return [column[: self._used] for column in self._columns()] + self._index.arrays()

    @classmethod
    def from_file(
        cls,
        arrays: Sequence[np.ndarray],
        user_numbers: dict[str, int],
        by_key: ByKey,
        read: WithIds,
        room: int,
    ) -> "NearCopies":
        """It cannot be built anew, so no more than `room` corrections may be added or removed."""
        new = cls()
        new._used = new._filed = len(arrays[0])
        new._room, new._read_filed, new.user_numbers, new.by_key = room, read, user_numbers, by_key
        new._make_rows(new._filed + room)
        columns = new._columns()
        for column, stored in zip(columns, arrays, strict=False):
            column[: new._filed] = stored
        new._index = ProbeIndex.from_arrays(arrays[len(columns) :], new._users, new._ranks)
        return new

    def changed(
        self, removed: Sequence[CorrectionSummary], added: Sequence[CorrectionSummary]
    ) -> "NearCopies":
        if not (removed or added):
            return self
        if len(removed) + len(added) > self._room:
            gone = {correction.id for correction in removed}
            kept = [each for same in self.by_key.values() for each in same if each.id not in gone]
            return NearCopies([*kept, *added], self._oldest)
        new = copy(self)
        new._room -= len(removed) + len(added)
        new._list_by_key(removed, added)
        probes, used = sketches.probes(_stored_sketches(removed))
        ranks = list(map(self._rank, removed))
        new._index = self._index.changed(probes[used], ranks, new._fill_rows(added))
        return new

    def of_mail(self, profile: MailProfile) -> list[CorrectionSummary]:
        """The corrections of this very message, and of near copies that reach it."""
        rows = self._candidates(sketches.searched_pairs(profile.features))
        if not len(rows):
            return []
        hashes = sketches.sketch(profile.mail, profile.features)
        near = self._best_of_each_user(hashes, rows, profile.mail.author, profile.within_reach_of)
        # Only of users with a row here, or one's correction would bring another's into play.
        users = set(self._users[rows].tolist())
        same = [
            each
            for each in self.by_key.get(profile.key.hex()) or ()
            if self.user_numbers[each.user] in users and profile.within_reach_of(each)
        ]
        return list({correction.id: correction for correction in (*same, *near)}.values())

    def before(self, correction: CorrectionSummary, agrees: Accepts) -> list[CorrectionSummary]:
        """The near copies that other users corrected before this one, newest first."""
        hashes = _stored_sketches([correction])
        probes, used = sketches.probes(hashes)
        rows = self._candidates(probes[used])
        of_others = self._users[rows] != self.user_numbers.get(correction.user, -1)
        rows = rows[of_others & (self._ids[rows] < correction.id)]
        near = self._best_of_each_user(hashes[0], rows, correction.author, agrees)
        return sorted(near, key=attrgetter("id"), reverse=True)

    def _make_rows(self, size: int) -> None:
        self._ids, self._ranks, self._authors = np.zeros((3, size), np.int64)
        self._users = np.zeros(size, np.int32)
        self._needed = np.zeros(size, np.int8)
        """How many of its probes a message must hold."""

    def _columns(self) -> list[np.ndarray]:
        return [self._ids, self._ranks, self._authors, self._users, self._needed]

    def _at(self, rows: Rows) -> list[CorrectionSummary]:
        filed = self._filed
        read = iter(self._read_filed(self._ids[rows[rows < filed]]) if self._read_filed else ())
        return [
            next(read) if row < filed else self._corrections[row - filed] for row in rows.tolist()
        ]

    def _rank(self, correction: CorrectionSummary) -> int:
        return correction.id if self._oldest else -correction.id

    def _list_by_key(
        self, removed: Sequence[CorrectionSummary], added: Sequence[CorrectionSummary]
    ) -> None:
        gone = {correction.id for correction in removed}
        lists = {
            key: [each for each in self.by_key.get(key) or () if each.id not in gone]
            for key in {correction.key.hex() for correction in (*removed, *added)}
        }
        for correction in added:
            lists[correction.key.hex()].append(correction)
        self.by_key = self.by_key.changed({k: tuple(same) or None for k, same in lists.items()})

    def _fill_rows(self, corrections: Sequence[CorrectionSummary]) -> Postings:
        rows = slice(self._used, self._used + len(corrections))
        self._used = rows.stop
        self._corrections[rows.start - self._filed :] = corrections
        self._ids[rows] = [correction.id for correction in corrections]
        self._ranks[rows] = list(map(self._rank, corrections))
        users = self.user_numbers
        self._users[rows] = [users.setdefault(each.user, len(users)) for each in corrections]
        self._authors[rows] = [stable_hash(each.author) for each in corrections]
        probes, used = sketches.probes(_stored_sketches(corrections))
        self._needed[rows] = np.ceil(sketches.MIN_SHARED_PROBES * used.sum(axis=1))
        return Postings(probes[used], (rows.start + used.nonzero()[0]).astype(np.uint32))

    def _candidates(self, pairs: Hashes) -> Rows:
        """The rows that have enough of their probes among these pairs."""
        hits = self._index.hits(pairs)
        if not len(hits):
            return hits
        # A row has so many hits if the last of that many in a run is still its own.
        last = np.arange(len(hits)) + self._needed.take(hits) - 1
        enough = (hits.take(last, mode="clip") == hits) & (last < len(hits))
        return np.unique(hits[enough]) if enough.any() else hits[:0]

    def _best_of_each_user(
        self, hashes: Hashes, rows: Rows, author: str, accepts: Accepts
    ) -> list[CorrectionSummary]:
        """Each user's newest that is alike and accepted, and by this author if there is one."""
        others = self._authors[rows] != stable_hash(author)
        rows = rows[np.lexsort((-self._ids[rows], others, self._users[rows]))]
        users = self._users[rows]
        places = np.arange(len(rows)) - users.searchsorted(users)
        found: dict[int, CorrectionSummary] = {}
        # A user's first mostly is one. The rest are compared only for the users where it is not.
        for turn in (places == 0, places > 0):
            if found:
                turn &= ~np.isin(users, [*found])
            if not len(compared := rows[turn]):
                continue
            corrections = self._at(compared)
            for place in sketches.alike(hashes, _stored_sketches(corrections)).tolist():
                user, correction = self._users.item(compared.item(place)), corrections[place]
                if user not in found and accepts(correction):
                    found[user] = correction
        return list(found.values())


def _stored_sketches(corrections: Sequence[CorrectionSummary]) -> Hashes:
    return sketches.unpacked([correction.sketch for correction in corrections])
