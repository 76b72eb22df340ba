"""Words misspelt on purpose, with digits for letters or with accents of no language.

Any one such word may be a name or a code, so nothing changes unless a text has several.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from spam_model.reading.disguises.outline import STAND_INS, outline

MIN_WORDS = 3
MAX_CHARS_A_WORD = 150
"""Such words are a disguise only if they lie this close together, on average."""
SAMPLE_CHARS = 2000
"""How much of a text is searched for words with odd accents."""

_AS_LETTERS = str.maketrans(STAND_INS, "oieaais")
_INSIDE = re.compile(b"1(?<=a1)a")
# Only a word that stands alone: not part of an address, a path or an identifier.
_WORD = (
    r"(?<![^\s(\"])(?=[A-Za-z]++[0134@!$])"
    r"([A-Za-z0134@!$]{1,19}[A-Za-z0134@])(?=[.,:;!?)\"]{0,9}(?!\S))"
)
_SPEAKABLE = r"(?![a-f]{4,}$)(?:[^aeiouy]{0,3}[aeiouy]{1,3}(?![aeiouy])){1,8}[^aeiouy]{0,4}"

_ALPHABETS = tuple(map(frozenset, (
    "àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíóúüñ", "áàâãçéêíóôõúü", "àèéìíîòóùú", "àçèéíïòóúü",
    "áéíóúèëïöü", "åäöéü", "åæøéóòôèê", "áðéíóúýþæöø", "äöõüšžå", "áéíóöőúüű", "ąćęłńóśźż",
    "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "čćđšž", "ăâîşţ", "çğıöşüâîûəë", "āčēģīķļņšūž",
    "ąčęėįšųūž", "àáâãèéêìíòóôõùúýăđĩũ", "ċġħżàèìòù", "ĉĝĥĵŝŭ", "âêîôûŵŷäëïöáàé", "āēīōū",
    "áčđŋšŧž", "çêîşû", "äçňöşüýž",
)))  # fmt: skip
ACCENTED = frozenset().union(*_ALPHABETS)
_STROKED = dict(zip("øłđŧħı", "oldthi", strict=True))


def restore_stand_ins(text: str, shape: bytes, tricks: set[str]) -> str:
    """Read "w1nn3r" as "winner". `shape` is the outline of the text."""
    places = len(_INSIDE.findall(shape))
    if places < MIN_WORDS or places * MAX_CHARS_A_WORD < len(text):
        return text
    if places <= 4 * shape.count(b"a2a"):
        return text  # Codes and hashes have the other digits too.
    words = {word: plain for word in set(re.findall(_WORD, text)) if (plain := _spelt_out(word))}
    inside = sum(b"a1a" in outline(word) for word in words)
    if inside < MIN_WORDS:
        return text
    tricks.add("lookalike_letters")
    return re.sub(_WORD, lambda word: words.get(word[0], word[0]), text)


def _spelt_out(word: str) -> str:
    """Return the word in letters alone, or "" if it looks more like a code."""
    plain = word.translate(_AS_LETTERS)
    if plain == word or not (word[1:].islower() or word.isupper() or len(word) < 4):
        return ""
    if not re.fullmatch(_SPEAKABLE, plain.lower()):
        return ""
    return plain.upper() if word.isupper() and len(word) > 3 else plain


def restore_accented(text: str, accented: Iterable[str], tricks: set[str]) -> str:
    """Read "wïnnér õffèr" as "winner offer". `accented` are the text's letters of `ACCENTED`."""
    letters = frozenset(accented)
    if _is_of_a_language(letters):
        return text
    words = set(re.findall(r"\b[A-Za-z]?[a-zß-öø-ž]{3,20}\b", text[:SAMPLE_CHARS]))
    odd = crowded = 0
    for word in words:
        plain = len(word.encode("ascii", "ignore"))
        # Text in a wrong charset has such words too, but hardly a plain letter in them.
        if plain < len(word) <= 3 * plain:
            odd += not _is_of_a_language(ACCENTED.intersection(word))
            crowded += len(word) - plain > 1
    many_odd = odd >= max(MIN_WORDS, len(words) / 25)
    if not (many_odd or (odd and crowded >= max(3 * MIN_WORDS, len(words) / 2))):
        return text
    tricks.add("marked_letters")
    bare = {char: _STROKED.get(char) or unicodedata.normalize("NFD", char)[0] for char in ACCENTED}
    capitals = {char.upper(): plain.upper() for char, plain in bare.items() if char != "ß"}
    return text.translate(str.maketrans(bare | capitals))


@lru_cache(maxsize=256)
def _is_of_a_language(letters: frozenset[str]) -> bool:
    return any(letters <= alphabet for alphabet in _ALPHABETS)
