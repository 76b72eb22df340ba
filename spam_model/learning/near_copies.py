"""Recognise a corrected message again when its names, links and numbers have changed.

Two messages are near copies if they share most of their word pairs and also most of their
opening words. The first test tells apart messages that begin with one template, and the second
those that end in one disclaimer. A message of a few words matches only itself.
"""

import re
from collections.abc import Sequence

import numpy as np

from spam_model.features import Features
from spam_model.identity import message_key
from spam_model.reading.mail import Mail
from spam_model.state.ledger import Entry
from spam_model.tokens import Hashes

# A sketch holds the smallest hashes of the word pairs, which are a fair sample of them that
# any two messages draw alike (bottom-k MinHash), and then the opening words.
SAMPLE_PAIRS = 96
OPENING_SUBJECT_WORDS = 6
OPENING_TEXT_WORDS = 16
SKETCH_HASHES = SAMPLE_PAIRS + OPENING_SUBJECT_WORDS + OPENING_TEXT_WORDS
MIN_WORDS = 4
MIN_SHARED_PAIRS = 0.5
MIN_SHARED_OPENING = 0.58
# Only messages that share some of their very smallest hashes are compared in full.
PROBE_PAIRS = 16
MIN_SHARED_PROBES = 0.25
MAX_FOOTER_CHARACTERS = 600

_UNUSED = np.uint32(0xFFFFFFFF)
_MIX = np.uint32(0x9E3779B1)
_NUMBER = np.uint32(0x51ED270B)
# A signature or a list's footer. Rules of dashes are left alone: forms put their content below one.
_FOOTER = re.compile(r"^(?:--|_{10,})[ \r]*$", re.MULTILINE)


def sketch(mail: Mail, features: Features) -> Hashes:
    tokens = features.tokens
    # Only the start is compared, so that the cost does not grow with the message.
    characters = np.frombuffer(tokens.opening, "<u2")[1:]
    end = len(characters)
    if footer := _FOOTER.search(tokens.text, len(tokens.text) - MAX_FOOTER_CHARACTERS, end):
        end = footer.end()
    starts = tokens.starts[: tokens.starts.searchsorted(np.int32(end))]
    # A number keeps its length as a token, which a near copy need not keep.
    words = np.where(characters.take(starts) == ord("0"), _NUMBER, tokens.words[: len(starts)])
    subject, text = words[: features.subject_words], words[features.subject_words :]
    opening = np.concatenate((subject[:OPENING_SUBJECT_WORDS], text[:OPENING_TEXT_WORDS]))
    # Senders vary the subject freely, so its pairs count only where the text says little.
    if len(text) < OPENING_TEXT_WORDS:
        text = words
    if len(text) < MIN_WORDS:
        opening = text = np.frombuffer(message_key(mail), "<u4")
    pairs = _distinct((text[:-1] * _MIX + text[1:]) * _MIX)[:SAMPLE_PAIRS]
    opening = _distinct(opening)
    hashes = np.full(SKETCH_HASHES, _UNUSED, "<u4")
    hashes[: len(pairs)] = pairs
    hashes[SAMPLE_PAIRS : SAMPLE_PAIRS + len(opening)] = opening
    return hashes


class NearCopies:
    """An index of corrections by their sketches."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        packed = b"".join(entry.sketch for entry in entries)
        self._sketches = np.frombuffer(packed, "<u4").reshape(-1, SKETCH_HASHES)
        # Each probe carries its row in the low half, so one plain sort orders both.
        rows = np.arange(len(entries), dtype=np.uint64)[:, None]
        index = np.sort(self._sketches[:, :PROBE_PAIRS].astype(np.uint64) << 32 | rows, axis=None)
        self._probes = (index >> 32).astype(np.uint32)
        self._rows = index.astype(np.uint32)

    def find(self, hashes: Hashes) -> list[Entry]:
        probes = hashes[:PROBE_PAIRS]
        probes = probes[probes != _UNUSED]
        starts = self._probes.searchsorted(probes).tolist()
        ends = self._probes.searchsorted(probes, "right").tolist()
        hits = [self._rows[a:b] for a, b in zip(starts, ends, strict=True) if a < b]
        needed = MIN_SHARED_PROBES * len(probes)
        if len(hits) < needed:
            return []
        rows = np.flatnonzero(np.bincount(np.concatenate(hits)) >= needed)
        if not len(rows):
            return []
        others = self._sketches[rows]
        pairs = _overlap(hashes[:SAMPLE_PAIRS], others[:, :SAMPLE_PAIRS], sampled=True)
        opening = _overlap(hashes[SAMPLE_PAIRS:], others[:, SAMPLE_PAIRS:], sampled=False)
        alike = (pairs >= MIN_SHARED_PAIRS) & (opening >= MIN_SHARED_OPENING)
        return [self._entries[row] for row in rows[alike]]


def _overlap(one: Hashes, others: Hashes, *, sampled: bool) -> np.ndarray:
    """The Dice coefficient of one sorted set with each row of others."""
    # Two samples can be compared only up to the hash at which the first of them was cut off.
    limit = np.minimum(np.minimum(others[:, -1:], one[-1]) if sampled else _UNUSED, _UNUSED - 1)
    counted = others <= limit
    shared = (one.take(one.searchsorted(others), mode="clip") == others) & counted
    return 2 * shared.sum(axis=1) / (counted.sum(axis=1) + (one <= limit).sum(axis=-1))


def _distinct(hashes: Hashes) -> Hashes:
    ordered = np.sort(hashes)
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return ordered[first]
