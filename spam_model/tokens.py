"""Cut text into hashed words and character 4-grams, whole arrays at a time.

Cleaning is lower case, one token for any link, and 0 for any digit, so that a number keeps only
its length. Punctuation ends a word. Stored models depend on every constant here.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]

MAX_UNITS = 1 << 16
"""The most UTF-16 code units of one text that are cut into words."""

_LINK = re.compile(r"https?://\S+")
_SPACE = " ".encode("utf-16-le")
_GAP, _LETTER, _ALONE = 0, 1, 2
_RANGES = (
    (0x0000, 0x00BF, _GAP),
    (0x0030, 0x0039, _LETTER),
    (0x0061, 0x007A, _LETTER),
    (0x2000, 0x206F, _GAP),  # general punctuation
    (0x20A0, 0x2BFF, _ALONE),  # currencies and symbols
    (0x2500, 0x259F, _GAP),  # box drawing
    (0x3000, 0x303F, _GAP),  # CJK punctuation
    (0x3040, 0x9FFF, _ALONE),  # kana and ideographs, written without spaces
    (0xD800, 0xDBFF, _GAP),  # an emoji is a surrogate pair; its second half stands for it
    (0xDC00, 0xDFFF, _ALONE),
    (0xFE00, 0xFFFF, _GAP),  # variation selectors and wide punctuation
)
_KIND = np.full(1 << 16, _LETTER, np.uint8)
for _first, _last, _kind in _RANGES:
    _KIND[_first : _last + 1] = _kind
_KIND[[ord(sign) for sign in "!?$%@£¥"]] = _ALONE

_FOLD = np.arange(1 << 16, dtype="<u2")
_FOLD[ord("0") : ord("9") + 1] = ord("0")
_FOLD[: ord(" ")] = ord(" ")

# A word's hash is a polynomial in its letters, so one running sum gives the hashes of all words.
_BASE = 0x01000193
_POWERS = np.full(MAX_UNITS + 2, _BASE, np.uint32).cumprod(dtype=np.uint32)
_INVERSES = np.full(MAX_UNITS + 2, pow(_BASE, -1, 1 << 32), np.uint32).cumprod(dtype=np.uint32)
_INVERSES *= np.uint32(0x9E3779B1)  # spreads short words over the high bits, which pick a bucket
_PAIR_MIX = np.uint32(0x85EBCA6B)
_GRAM_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(slots=True)
class Tokens:
    units: NDArray[np.uint16]
    """The cleaned text as UTF-16 code units, with a space at each end."""
    starts: NDArray[np.intp]
    """Where each word begins in `units`."""
    words: Hashes

    def pairs(self) -> Hashes:
        """The hash of each word joined to the next."""
        return self.words[:-1] * _PAIR_MIX + self.words[1:]

    def grams(self, most: int) -> Hashes:
        """The hashes of the first `most` runs of four characters."""
        count = max(0, min(most, len(self.units) - 3))
        overlapping = np.ndarray(count, "<u8", self.units, strides=(2,))
        return (overlapping * _GRAM_MIX).view(np.uint32)[1::2]

    def spell(self) -> list[str]:
        """Each word as text."""
        kinds = _KIND.take(self.units)
        breaks = np.flatnonzero(kinds != _LETTER)
        ends = np.maximum(breaks[breaks.searchsorted(self.starts)], self.starts + 1)
        starts = self.starts - (self.units[self.starts] >> 10 == 0xDC00 >> 10)  # a whole emoji
        return [
            self.units[start:end].tobytes().decode("utf-16-le", "replace")
            for start, end in zip(starts, ends, strict=True)
        ]


def tokenize(subject: str, text: str) -> tuple[Tokens, int]:
    """The tokens of the subject followed by the text, and how many words the subject has."""
    head, body = (
        _LINK.sub("httplink", part.lower()).encode("utf-16-le", "replace")
        for part in (subject, text)
    )
    cleaned = (head + _SPACE + body if head else body)[: 2 * MAX_UNITS]
    tokens = cut(np.frombuffer(_SPACE + cleaned + _SPACE, "<u2"))
    return tokens, int(tokens.starts.searchsorted(len(head) // 2 + 1))


def cut(units: NDArray[np.uint16]) -> Tokens:
    """Find the words in cleaned text that has a space at each end."""
    units = _FOLD.take(units)
    kinds = _KIND.take(units)
    # A word begins at any letter or sign, unless it is a letter that follows a letter.
    before = np.flatnonzero(kinds[1:] > (kinds[1:] & kinds[:-1] & _LETTER))
    if not len(before):
        return Tokens(units, before, np.empty(0, np.uint32))
    starts = before + 1
    terms = _POWERS[: len(units)] * (units * (kinds != _GAP))
    words = np.add.reduceat(terms, starts, dtype=np.uint32) * _INVERSES.take(starts)
    return Tokens(units, starts, words)
