"""Recognise a corrected message again when its names, links and numbers have changed.

Two messages are near copies if they share most of their word pairs and also most of their
opening words. The first test tells apart messages that begin with one template, and the second
those that end in one disclaimer. A message of a few words matches only itself.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import compress

import numpy as np

from spam_model.features import Features
from spam_model.identity import message_key
from spam_model.reading.mail import Mail
from spam_model.state.ledger import Entry
from spam_model.tokens import Hashes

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

_OPENING = slice(SAMPLE_PAIRS, SAMPLE_PAIRS + OPENING_SUBJECT_WORDS + OPENING_TEXT_WORDS)
_PROBES = slice(_OPENING.stop, _OPENING.stop + PROBE_PAIRS)
_FILTER_MASK = np.array(FILTER_SLOTS - 1, np.uint32)
_NO_PAIRS = np.zeros(1, np.uint32)
_UNUSED = np.uint32(0xFFFFFFFF)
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
    """An index of corrections by their sketches."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        packed = b"".join(entry.sketch for entry in entries)
        self._sketches = np.frombuffer(packed, "<u4").reshape(-1, _PROBES.stop)
        probes = self._sketches[:, _PROBES]
        used = probes != _UNUSED
        # Each probe carries its row in the low half, so one plain sort orders both.
        index = np.sort(probes[used].astype(np.uint64) << 32 | used.nonzero()[0].astype(np.uint64))
        self._filter = np.zeros(FILTER_SLOTS, bool)
        self._filter[probes[used] & _FILTER_MASK] = True
        # Only a few are looked at for each message, which plain Python does faster than NumPy.
        self._probes = (index >> 32).astype(np.uint32).data
        self._rows = index.astype(np.uint32).data
        self._needed = (MIN_SHARED_PROBES * used.sum(axis=1)).tolist()

    def of_mail(self, mail: Mail, features: Features) -> list[Entry]:
        pairs = _searched_pairs(features)
        rows = self._candidates(pairs[self._filter.take(pairs & _FILTER_MASK)])
        return self._alike(sketch(mail, features), rows) if rows else []

    def of_entry(self, entry: Entry) -> list[Entry]:
        hashes = np.frombuffer(entry.sketch, "<u4")
        return self._alike(hashes, self._candidates(hashes[_PROBES]))

    def _candidates(self, pairs: Hashes) -> list[int]:
        """The rows that have enough of their probes among these pairs."""
        hits: dict[int, int] = {}
        for pair in set(pairs.tolist()):
            start = bisect_left(self._probes, pair)
            for row in self._rows[start : bisect_right(self._probes, pair, start)]:
                hits[row] = hits.get(row, 0) + 1
        return sorted(row for row, count in hits.items() if count >= self._needed[row])

    def _alike(self, hashes: Hashes, rows: list[int]) -> list[Entry]:
        others = self._sketches.take(rows, axis=0)
        alike = _overlap(hashes[_OPENING], others[:, _OPENING], sampled=False) >= MIN_SHARED_OPENING
        if alike.any():
            pairs = _overlap(hashes[:SAMPLE_PAIRS], others[:, :SAMPLE_PAIRS], sampled=True)
            alike &= pairs >= MIN_SHARED_PAIRS
        return [self._entries[row] for row in compress(rows, alike.tolist())]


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
