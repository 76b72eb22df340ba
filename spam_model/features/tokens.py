"""Cut text into hashed words and character 4-grams, whole arrays at a time.

Cleaning is lower case, one token for any link, and 0 for any digit, so that a number keeps only
its length. Punctuation ends a word. Stored models depend on every constant here.
"""

import re
from codecs import BOM_UTF32
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]

MAX_CHARACTERS = 66_000
"""The most of one text that is cut into words: more than the reader ever gives."""
MAX_GRAMS = 2000
MAX_FOOTER_CHARACTERS = 600
MIN_STEM_LETTERS, MAX_STEM_LETTERS = 4, 10

LINK = re.compile(r"https?://\S+")
LINK_WORD = "httplink"
# Rules of dashes are left alone: forms put their content below one.
_FOOTER = re.compile(r"\n(?:--|_{10,})[ \r]*$", re.MULTILINE)
# Tables cover the low 16 bits of a character, where emoji land in the private use area.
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
    (0xF000, 0xFAFF, _ALONE),  # emoji
    (0xFE00, 0xFE6F, _GAP),  # variation selectors
    (0xFF00, 0xFFFF, _GAP),  # wide punctuation
)
_KIND = np.full(1 << 16, _LETTER, np.uint8)
for _first, _last, _kind in _RANGES:
    _KIND[_first : _last + 1] = _kind
_KIND[[ord(sign) for sign in "!?$%@£¥"]] = _ALONE

_FOLD = np.arange(1 << 16, dtype="<u2")
_FOLD[ord("0") : ord("9") + 1] = ord("0")
_FOLD[: ord(" ")] = ord(" ")
_VALUE = np.where(_KIND == _GAP, 0, _FOLD).astype(np.uint32)

# A word's hash is a polynomial in its letters. Sums of letter * BASE**position, divided by the
# power at which each word starts, give the hashes of all words at once.
_BASE = 0x01000193
_POWERS = np.full(MAX_CHARACTERS + 2, _BASE, np.uint32).cumprod(dtype=np.uint32)
_INVERSES = np.full(len(_POWERS), pow(_BASE, -1, 1 << 32), np.uint32).cumprod(dtype=np.uint32)
_INVERSES *= np.uint32(0x9E3779B1)  # spreads short words over the high bits, which pick a bucket
# NumPy takes longer to make an array of a scalar than to multiply a message's words by it.
_PAIR_MIX = np.array(0x85EBCA6B, np.uint32)
_LOW_BITS = np.array(0xFFFF, np.uint32)
_LETTER_BIT = np.array(_LETTER, np.uint8)
_STEM_PLACES = np.arange(1, MAX_STEM_LETTERS + 1)
_STEM_POWERS = _POWERS[:MAX_STEM_LETTERS] * _INVERSES[:1]
_GRAM_MIX = np.array(0x9E3779B97F4A7C15, np.uint64)


@dataclass(slots=True)
class Tokens:
    text: str
    starts: NDArray[np.int32]
    """Where each word begins in the text."""
    words: Hashes
    pairs: Hashes
    """Each word joined to the next."""
    opening: bytes
    """The start of the cleaned text, two bytes a character."""

    def grams(self) -> Hashes:
        """The hash of each run of four characters. Run n ends at character n + 2 of the text."""
        count = max(0, len(self.opening) // 2 - 3)
        overlapping = np.ndarray(count, "<u8", self.opening, 0, 2)
        return (overlapping * _GRAM_MIX).view("<u4")[1::2]

    def stems(self, places: NDArray[np.intp]) -> Hashes:
        """A row for each of these words, in rising order: its openings, each hashed as a word.

        An opening that runs past the end of its word gives the word's hash, or that of no word.
        """
        starts = self.starts.take(places)
        codes = _codes(self.text[: starts[-1] + MAX_STEM_LETTERS])
        letters = _VALUE.take(codes.take(starts[:, np.newaxis] + _STEM_PLACES, mode="clip"))
        letters *= _STEM_POWERS
        return letters.cumsum(axis=1, dtype=np.uint32)[:, MIN_STEM_LETTERS - 1 :]

    def footer(self) -> int:
        """Where a signature or a list's footer begins in the text, or else the text's length."""
        rule = _FOOTER.search(self.text, len(self.text) - MAX_FOOTER_CHARACTERS)
        return rule.end() if rule else len(self.text)

    def spell(self, most: int) -> list[str]:
        """The first words as they are written, in lower case."""
        return [self.text[start:end].lower() for start, end in self.spans(most)]

    def spans(self, most: int) -> list[tuple[int, int]]:
        """Where each of the first words starts and ends in the text."""
        breaks = np.flatnonzero(_KIND.take(_codes(self.text)[1:]) != _LETTER)
        starts = self.starts[:most]
        ends = np.maximum(breaks[breaks.searchsorted(starts)], starts + 1)
        return list(zip(starts.tolist(), ends.tolist(), strict=True))


def fold_links(text: str) -> str:
    return LINK.sub(LINK_WORD, text)


def tokenize(text: str) -> Tokens:
    text = text[:MAX_CHARACTERS]
    codes = _codes(text)
    kinds = _KIND.take(codes)
    # A word begins at any letter or sign, unless it is a letter that follows a letter.
    starts = (kinds[1:] > (kinds[:-1] & _LETTER_BIT)).nonzero()[0]
    terms = _VALUE.take(codes[1:])
    terms *= _POWERS[: len(terms)]
    words = np.add.reduceat(terms, starts, 0, np.uint32)
    words *= _INVERSES.take(starts)
    pairs = words[:-1] * _PAIR_MIX + words[1:]
    opening = _FOLD.take(codes[: MAX_GRAMS + 3]).tobytes()
    return Tokens(text, starts.astype(np.int32), words, pairs, opening)


def _codes(text: str) -> NDArray[np.intp]:
    """One number for each character in lower case, with a space at each end."""
    lower = f" {text} ".replace("İ", "i").lower()  # the one letter that lower() would make two
    codes = np.frombuffer(lower.encode("utf-32", "replace"), np.uint32, offset=len(BOM_UTF32))
    return (codes & _LOW_BITS).astype(np.intp)
