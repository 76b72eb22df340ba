"""Recognise a corrected message again when its names, links and numbers have changed.

Two messages are near copies if they share most of their word pairs and also most of their
opening words. The first test tells apart messages that begin with one template, and the second
those that end in one disclaimer. A message of a few words matches only itself.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.features.tokens import Hashes
from spam_model.identity import message_key
from spam_model.learning.reach import Traits
from spam_model.reading.mail import Mail
from spam_model.store.ledger import Entry

Rows = NDArray[np.uint32]

# A sketch holds the smallest hashes of the word pairs, which are a fair sample of them that
# any two messages draw alike (bottom-k MinHash), then the opening words, and then the probes.
SAMPLE_PAIRS = 96
OPENING_SUBJECT_WORDS = 6
OPENING_TEXT_WORDS = 16
MIN_WORDS = 4
MIN_SHARED_PAIRS = 0.5
MIN_SHARED_OPENING = 0.58
# Probes are a few pairs as scoring has hashed them already. Only a message that holds some of one
# sketch's probes is sketched itself, which spares most mail the cost.
PROBE_PAIRS = 16
MIN_SHARED_PROBES = 0.25
PROBED_WORDS = 32  # the first of the text, since many messages share a footer
SEARCHED_WORDS = 80  # leaves room for a longer greeting
FILTER_SLOTS = 1 << 20
MAX_USER_COPIES = 64
"""How many of one user's corrections are found through any one probe."""

_OPENING = slice(SAMPLE_PAIRS, SAMPLE_PAIRS + OPENING_SUBJECT_WORDS + OPENING_TEXT_WORDS)
_PROBES = slice(_OPENING.stop, _OPENING.stop + PROBE_PAIRS)
_TESTS = (
    (_OPENING, False, MIN_SHARED_OPENING),
    (slice(SAMPLE_PAIRS), True, MIN_SHARED_PAIRS),
)
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_NO_ROWS = np.zeros(0, np.uint32)
_FILTER_MASK = np.array(FILTER_SLOTS - 1, np.uint32)
_NO_PAIRS = np.zeros(1, np.uint32)
_UNUSED = np.uint32(0xFFFFFFFF)
_EMPTY_SKETCH = _UNUSED.tobytes() * _PROBES.stop
_MIX = np.uint32(0x9E3779B1)
_NUMBER = np.uint32(0x51ED270B)


def sketch(mail: Mail, features: Features) -> Hashes:
    tokens = features.tokens
    # Only the start is compared, so that the cost does not grow with the message.
    characters = np.frombuffer(tokens.opening, "<u2")[1:]
    end = min(len(characters), tokens.footer())
    starts = tokens.starts[: tokens.starts.searchsorted(np.int32(end))]
    # A number keeps its length as a token, which a near copy need not keep.
    numbers = characters.take(starts) == ord("0")
    words = np.where(numbers, _NUMBER, tokens.words[: len(starts)])
    subject, text = words[: features.subject_words], words[features.subject_words :]
    opening = np.concatenate((subject[:OPENING_SUBJECT_WORDS], text[:OPENING_TEXT_WORDS]))
    # Senders vary the subject freely, so its pairs count only where the text says little.
    if len(text) < OPENING_TEXT_WORDS:
        text = words
    if len(text) < MIN_WORDS:
        opening = text = np.frombuffer(message_key(mail), "<u4")
    places = np.flatnonzero(~(numbers[:-1] | numbers[1:])[: len(subject) + PROBED_WORDS])
    places = places[places >= len(words) - len(text)]
    probes = tokens.pairs.take(places) if len(places) >= MIN_WORDS else _searched_pairs(features)

    hashes = np.full(_PROBES.stop, _UNUSED, "<u4")
    _put_smallest(hashes[:SAMPLE_PAIRS], (text[:-1] * _MIX + text[1:]) * _MIX)
    _put_smallest(hashes[_OPENING], opening)
    _put_smallest(hashes[_PROBES], probes)
    return hashes


class NearCopies:
    """An index of corrections by their sketches, which finds one near copy for each user.

    A campaign may be reported thousands of times. The cost of a search follows the users instead.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        """Of one user's many corrections with the same probe, those that come first are kept."""
        self._entries = sorted(entries, key=attrgetter("user"))
        packed = b"".join(map(_stored_sketch, self._entries))
        self._sketches = np.frombuffer(packed, "<u4").reshape(-1, _PROBES.stop)
        self._ids = np.array([entry.id for entry in self._entries], np.int64)
        self._user_numbers, self._users = _numbered([entry.user for entry in self._entries])
        self._sender_numbers, self._senders = _numbered([entry.sender for entry in self._entries])
        self._by_key: dict[bytes, list[Entry]] = {}
        for entry in entries:
            self._by_key.setdefault(entry.key, []).append(entry)

        probes = self._sketches[:, _PROBES]
        used = probes != _UNUSED
        # Each probe carries its row in the low half, so one plain sort orders both.
        index = np.sort(probes[used].astype(np.uint64) << 32 | used.nonzero()[0].astype(np.uint64))
        groups = index >> 32 << 32 | self._users[index.astype(np.uint32)].astype(np.uint64)
        kept = np.ones(len(index), bool)
        kept[MAX_USER_COPIES:] = groups[MAX_USER_COPIES:] != groups[:-MAX_USER_COPIES]
        self._probes = (index[kept] >> 32).astype(np.uint32)
        self._rows = index[kept].astype(np.uint32)
        self._filter = np.zeros(FILTER_SLOTS, bool)
        self._filter[self._probes & _FILTER_MASK] = True
        self._needed = np.ceil(MIN_SHARED_PROBES * used.sum(axis=1)).astype(np.intp)

    def of_mail(self, traits: Traits) -> list[Entry]:
        """The corrections of this very message, and of near copies that reach it."""
        pairs = _searched_pairs(traits.features)
        rows = self._candidates(pairs[self._filter.take(pairs & _FILTER_MASK)])
        if not len(rows):
            return []
        hashes = sketch(traits.mail, traits.features)
        near = self._best_of_each_user(hashes, rows, traits.mail.author, traits.within_reach_of)
        same = filter(traits.within_reach_of, self._by_key.get(traits.key, ()))
        return list({entry.id: entry for entry in (*same, *near)}.values())

    def before(self, entry: Entry, agrees: Callable[[Entry], bool]) -> list[Entry]:
        """Near copies of an entry that other users corrected before it, newest first."""
        hashes = np.frombuffer(_stored_sketch(entry), "<u4")
        rows = self._candidates(hashes[_PROBES])
        of_others = self._users[rows] != self._user_numbers.get(entry.user, -1)
        rows = rows[of_others & (self._ids[rows] < entry.id)]
        near = self._best_of_each_user(hashes, rows, entry.sender, agrees)
        return sorted(near, key=attrgetter("id"), reverse=True)

    def _candidates(self, pairs: Hashes) -> Rows:
        """The rows that have enough of their probes among these pairs."""
        distinct = set(pairs.tolist())
        if not distinct:
            return _NO_ROWS
        pairs = np.array([*distinct], np.uint32)
        starts, ends = (self._probes.searchsorted(pairs, side).tolist() for side in _SIDES)
        hits = np.concatenate([self._rows[a:b] for a, b in zip(starts, ends, strict=True)])
        hits.sort()
        # A row has so many hits if the last of that many in a run is still its own.
        last = np.arange(len(hits)) + self._needed.take(hits) - 1
        enough = (hits.take(last, mode="clip") == hits) & (last < len(hits))
        return np.unique(hits[enough]) if enough.any() else _NO_ROWS

    def _best_of_each_user(
        self, hashes: Hashes, rows: Rows, sender: str, accepts: Callable[[Entry], bool]
    ) -> list[Entry]:
        """Each user's newest that is alike and accepted, and from this sender if there is one."""
        others = self._senders[rows] != self._sender_numbers.get(sender, -1)
        rows = rows[np.lexsort((-self._ids[rows], others, self._users[rows]))]
        users = self._users[rows]
        ranks = np.arange(len(rows)) - users.searchsorted(users)
        found: dict[int, Entry] = {}
        # A user's first mostly is one. The rest are compared only for the users where it is not.
        for turn in (ranks == 0, ranks > 0):
            if found:
                turn &= ~np.isin(users, [*found])
            for row in self._alike(hashes, rows[turn]).tolist():
                user, entry = self._users.item(row), self._entries[row]
                if user not in found and accepts(entry):
                    found[user] = entry
        return list(found.values())

    def _alike(self, hashes: Hashes, rows: Rows) -> Rows:
        for part, sampled, least in _TESTS:
            if len(rows):
                others = self._sketches[rows, part]
                rows = rows[_overlap(hashes[part], others, sampled=sampled) >= least]
        return rows


def _stored_sketch(entry: Entry) -> bytes:
    """A damaged one becomes one that matches nothing."""
    return entry.sketch if len(entry.sketch) == len(_EMPTY_SKETCH) else _EMPTY_SKETCH


def _numbered(names: list[str]) -> tuple[dict[str, int], NDArray[np.int32]]:
    """A number for each distinct name, in the order in which they come, and each name's number."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return numbers, np.array([numbers[name] for name in names], np.int32)


def _searched_pairs(features: Features) -> Hashes:
    pairs = features.tokens.pairs[: features.subject_words + SEARCHED_WORDS]
    return pairs if len(pairs) else _NO_PAIRS


def _overlap(one: Hashes, others: Hashes, *, sampled: bool) -> np.ndarray:
    """The Dice coefficient of one sorted set with each row of others."""
    # Two samples can be compared only up to the hash at which the first of them was cut off.
    limit = np.minimum(np.minimum(others[:, -1:], one[-1]) if sampled else _UNUSED, _UNUSED - 1)
    counted = others <= limit
    shared = (one.take(one.searchsorted(others), mode="clip") == others) & counted
    return 2 * shared.sum(axis=1) / (counted.sum(axis=1) + (one <= limit).sum(axis=-1))


def _put_smallest(target: Hashes, hashes: Hashes) -> None:
    """In rising order, each once."""
    ordered = np.sort(hashes)
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    smallest = ordered[first][: len(target)]
    target[: len(smallest)] = smallest
