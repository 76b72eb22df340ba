"""Recognise a corrected message again when its names, links and numbers have changed.

Two messages are near copies if they share most of their word pairs and also most of their
opening words. The first test tells apart messages that begin with one template, and the second
those that end in one disclaimer. A message of a few words matches only itself.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.features.tokens import Hashes
from spam_model.identity import message_key
from spam_model.reading.mail import Mail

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

_OPENING = slice(SAMPLE_PAIRS, SAMPLE_PAIRS + OPENING_SUBJECT_WORDS + OPENING_TEXT_WORDS)
_PROBES = slice(_OPENING.stop, _OPENING.stop + PROBE_PAIRS)
"""The store finds them there, at the end."""
_TESTS = (
    (_OPENING, False, MIN_SHARED_OPENING),
    (slice(SAMPLE_PAIRS), True, MIN_SHARED_PAIRS),
)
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
    probed = tokens.pairs.take(places) if len(places) >= MIN_WORDS else searched_pairs(features)

    hashes = np.full(_PROBES.stop, _UNUSED, "<u4")
    _put_smallest(hashes[:SAMPLE_PAIRS], (text[:-1] * _MIX + text[1:]) * _MIX)
    _put_smallest(hashes[_OPENING], opening)
    _put_smallest(hashes[_PROBES], probed)
    return hashes


def unpacked(stored: Sequence[bytes]) -> Hashes:
    """One sketch a row. A damaged one becomes one that matches nothing."""
    sound = [each if len(each) == len(_EMPTY_SKETCH) else _EMPTY_SKETCH for each in stored]
    return np.frombuffer(b"".join(sound), "<u4").reshape(-1, _PROBES.stop)


def probes(sketches: Hashes) -> tuple[Hashes, NDArray[np.bool_]]:
    """For each row of sketches, its places for probes, and which of them are in use."""
    places = sketches[:, _PROBES]
    return places, places != _UNUSED


def alike(one: Hashes, others: Hashes) -> NDArray[np.intp]:
    """The rows of `others` that are sketches of near copies."""
    rows = np.arange(len(others))
    for part, sampled, least in _TESTS:
        if len(rows):
            rows = rows[_overlap(one[part], others[rows, part], sampled=sampled) >= least]
    return rows


def searched_pairs(features: Features) -> Hashes:
    """Those of a message among which a sketch's probes are looked for."""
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
