"""Distils the encoder into the table of word vectors that models carry.

Each word's vector is the encoder's output for that word alone. The vectors are centred, reduced to
their principal components, given one length, and then shortened for common words.
"""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from spam_model.features.tokens import tokenize
from spam_model.model.dense import Dense
from spam_model.model.embedding import Embedding, slots
from spam_model.model.file import STARTER, load_model
from starter.encoder import WORD_START, Encoder

DIMENSIONS = 128
COMMON_WORD_FREQUENCY = 2e-5
"""A word of this frequency has a vector of half the full length (Arora and others, 2017)."""
WHITENING = 0.25
"""Each component is divided by this power of its variance, so that the first do not dominate."""

_UNSPACED_SCRIPTS = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"}
_SCRIPTS = {"LATIN", "CYRILLIC", "GREEK", "ARABIC", "HEBREW", "DEVANAGARI", "THAI", "HANGUL"}
"""The others are too rare in mail for their room, or in languages that the encoder lacks."""


class _Word(NamedTuple):
    piece: int
    """The commonest piece of the encoder's that spells it, in any case."""
    frequency: float


def distil(encoder: Encoder) -> Embedding:
    words = _vocabulary(encoder.pieces)
    encoded = encoder.encode([word.piece for word in words.values()])
    frequencies = np.array([word.frequency for word in words.values()], np.float32)
    letters = [*map(len, words)]

    # A longer Chinese or Japanese word lends its meaning to each pair of characters in it.
    sharers = defaultdict(list)
    for row, spelling in enumerate(words):
        tokens = tokenize(spelling)
        for key in (tokens.pairs if len(tokens.pairs) else tokens.words).tolist():
            sharers[key].append(row)
    frequency = {key: frequencies[rows].sum() for key, rows in sharers.items()}
    # Of the keys that share a slot, the commonest stays.
    keys = np.array(sorted(sharers, key=frequency.__getitem__, reverse=True), np.uint32)
    kept = keys[np.unique(slots(keys), return_index=True)[1]].tolist()
    kept.sort(key=lambda key: letters[sharers[key][0]])

    vectors = np.array([frequencies[sharers[k]] @ encoded[sharers[k]] / frequency[k] for k in kept])
    vectors -= vectors.mean(axis=0)
    variances, components = np.linalg.eigh(vectors.T @ vectors)
    vectors = vectors @ (components[:, -DIMENSIONS:] / variances[-DIMENSIONS:] ** WHITENING)
    lengths = 1 / (1 + np.array([frequency[key] for key in kept]) / COMMON_WORD_FREQUENCY)
    vectors *= (lengths / np.linalg.norm(vectors, axis=1))[:, np.newaxis]
    rounded = np.round(vectors * 127 / np.abs(vectors).max()).astype(np.int8)
    return Embedding(np.array([0, *kept], np.uint32), np.pad(rounded, ((1, 0), (0, 0))))


def bundled_embedding() -> Embedding:
    """It holds nothing of any mail, so a measurement may reuse it."""
    network = load_model(STARTER).deep
    assert isinstance(network, Dense)
    return network.embedding


def _vocabulary(pieces: list[tuple[str, float]]) -> dict[str, _Word]:
    """The pieces that can be a word of ours, by their spelling in lower case."""
    words: dict[str, _Word] = {}
    for number, (piece, log_frequency) in enumerate(pieces):
        spelling = piece.removeprefix(WORD_START).lower()
        if _is_word(spelling, piece.startswith(WORD_START)):
            first, frequency = words.get(spelling, _Word(number, 0.0))
            words[spelling] = _Word(first, frequency + np.exp(log_frequency))
    return words


def _is_word(spelling: str, begins_word: bool) -> bool:
    count = len(tokenize(spelling).words)
    if not count or any(map(str.isdigit, spelling)):
        return False
    script = unicodedata.name(spelling[0], "?").split()[0]
    if script in _UNSPACED_SCRIPTS:
        return True
    readable = script in _SCRIPTS or not spelling[0].isalpha()
    return readable and count == 1 and (begins_word or len(spelling) == 1)
