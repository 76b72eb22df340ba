"""Disguised letters, restored: invisible, styled, over-marked and look-alike ones.

Each step looks first at the text's distinct characters, so honest text costs little, and other
scripts, accents and emoji pass unchanged.
"""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from spam_model.reading.charsets import ASCII_BYTES
from spam_model.reading.disguises.spelling import ACCENTED, restore_accented

MIN_DISGUISED = 3
"""Fewer disguised places than this are undone, but not reported as a trick."""
MAX_DISTINCT_CHARS = 6000
"""No language needs more. Of a text that has more, the commonest are looked at."""

# Patterns are left as strings: most processes never need them, and they are slow to compile.
_BLANKS = "\u2800\u3164\uffa0"
_FILLERS = "\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d"
# Joiners and selectors shape Arabic and Indic words and emoji, so they stay after those.
_SHAPERS = r"\u200c\u200d\ufe0e\ufe0f\U000e0020-\U000e007f"
_SHAPED = r"\u0600-\u0dff\u1000-\u109f\u1780-\u18af\u203c\u2049\u2122-\u2bff\U0001f000-\U0001faff"
_STRAY_SHAPERS = rf"[{_SHAPERS}](?<![{_SHAPED}{_SHAPERS}©®].)(?!\u20e3)[{_SHAPERS}]*"
_IN_WORD = r"\0(?<=[A-Za-z]\0)\0*+[A-Za-z]"
_OVERRIDDEN = "\u202e([^\u202c\u202e\n]*)"
_MARKS = r"\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20e2\ufe20-\ufe2f"
_MARKED_WORD = rf"(?<![^\W\d_])[^\W\d_]*+(?:[{_MARKS}]++[^\W\d_]*+|(?!))++"
_ACCENTS = frozenset(
    map(chr, (*range(0x300, 0x305), *range(0x306, 0x30D), 0x31B, 0x323, 0x326, 0x327, 0x328))
)
_STYLED_NAME = (
    r"(?:(?:NEGATIVE )?(?:CIRCLED|SQUARED)|PARENTHESIZED) LATIN \w+ LETTER (\w)"
    r"|LATIN LETTER SMALL CAPITAL (\w)"
)
_ALSO_EMOJI = frozenset("ℹⓂ🅰🅱🅾🅿")
_LOOKALIKES = dict(
    zip(
        "аеорсухіјѕԁһԛԝӏкмтпгьАВЕКМНОРСТУХІЈЅԚԜӀαεικνορτυχγηωϲϳΑΒΕΖΗΙΚΜΝΟΡΤΥΧϹօսոհɑɡ"
        "ɩɭүҮԌցզᎪᏴᏟᎠᎬᏀᎻᎫᏦᏞᎷᏢᏒᏚᎢᏙᎳᏃꓮꓐꓚꓓꓰꓝꓖꓧꓲꓙꓗꓡꓟꓠꓳꓑꓣꓢꓔꓴꓦꓪꓫꓬꓜⲟⲣⲥⲁ",
        "aeopcyxijsdhqwlkmtnrbABEKMHOPCTYXIJSQWIaeikvoptuxynwcjABEZHIKMNOPTYXCounhag"
        "ilyYGgqABCDEGHJKLMPRSTVWZABCDEFGHIJKLMNOPRSTUVWXYZopca",
        strict=True,
    )
)
_TO_LATIN = str.maketrans(_LOOKALIKES)
_RARE_SCRIPTS = r"\u13a0-\u13f5\u2c80-\u2cb1\ua4d0-\ua4f7"  # Cherokee, Coptic and Lisu
_LETTER = rf"[A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u02af\u0386-\u0586{_RARE_SCRIPTS}]"
_LOOKALIKE_WORD = rf"(?<!{_LETTER})[A-Za-z\xc0-\u024f]*+[\u0251-\u0586{_RARE_SCRIPTS}]{_LETTER}*+"
_LATIN_TWINS = frozenset("aeopcyxikABEKMHOPCTXIonv")
_TO_CYRILLIC = str.maketrans("aeopcyxkABEKMHOPCTX", "аеорсухкАВЕКМНОРСТХ")
_TWINS_ALONE = r"\b[aeopcyxABEKMHOPCTX][aeopcyx]*\b"
_FLAG_LETTERS = {0x1F1E6 + number: chr(ord("a") + number) for number in range(26)}
_THINLY_SPACED = r"%s(?:[^\W\d]%s){3}"

_PLAIN, _SPACE, _INVISIBLE, _SHAPER, _MARK, _STYLED, _WIDE, _LOOKALIKE, _NATIVE, _CJK = range(10)
_ACCENTED, _FLAG = 10, 11


def restore_letters(text: str, tricks: set[str]) -> str:
    """Undo the disguises in a text that is not all ASCII, and add their names to `tricks`."""
    kinds: dict[int, list[str]] = {}
    foreign = text.encode().translate(None, ASCII_BYTES).decode()
    chars = set(foreign)
    if len(chars) > MAX_DISTINCT_CHARS:
        chars = {char for char, _ in Counter(foreign).most_common(MAX_DISTINCT_CHARS)}
    for char in chars:
        kinds.setdefault(_kind(char), []).append(char)
    spaces = kinds.get(_SPACE, ())
    if any(re.search(_THINLY_SPACED % (char, char), text) for char in spaces):
        # Where such spaces part the letters, plain ones part the words.
        text = re.sub(" +", "  ", text)
    for char in spaces:
        text = text.replace(char, "\n" if char in "\u2028\u2029" else " ")
    if "\u202e" in text:
        text = _unreverse(text, tricks)
    if _STYLED in kinds or _WIDE in kinds:
        text = _unstyle(text, kinds, tricks)
    if _FLAG in kinds:
        text = _unflag(text, tricks)
    if _INVISIBLE in kinds or _SHAPER in kinds:
        text = _drop_invisible(text, kinds, tricks)
    if _MARK in kinds:
        text = _drop_noise(text, tricks)
    if _LOOKALIKE in kinds:
        text = _to_latin(text, _NATIVE in kinds, tricks)
    if _ACCENTED in kinds:
        text = restore_accented(text, kinds[_ACCENTED], tricks)
    return text


@lru_cache(maxsize=16384)
def _kind(char: str) -> int:
    category = unicodedata.category(char)
    if char.isspace() or char in _BLANKS:
        return _SPACE
    if char in "\u200c\u200d\ufe0e\ufe0f" or "\U000e0020" <= char <= "\U000e007f":
        return _SHAPER
    selector = "\ufe00" <= char <= "\ufe0d" or "\U000e0000" <= char <= "\U000e0fff"
    if (
        selector
        or char in _FILLERS
        or (category in ("Cf", "Cc") and not "\u0600" <= char <= "\u06ff")
    ):
        return _INVISIBLE
    if category in ("Mn", "Me") and re.match(f"[{_MARKS}]", char):
        return _MARK
    if "\uff01" <= char <= "\uff5e":
        return _WIDE
    if char in _LOOKALIKES:
        return _LOOKALIKE
    if "\u0370" <= char <= "\u058f":
        return _NATIVE
    if char in ACCENTED:
        return _ACCENTED
    if ord(char) in _FLAG_LETTERS:
        return _FLAG
    if "\u3040" <= char <= "\u9fff" or "\uac00" <= char <= "\ud7af":
        return _CJK
    return _STYLED if _plain_form(char) else _PLAIN


def _plain_form(char: str) -> str:
    """Return the letters or digits that a character is a styled form of, or ""."""
    if unicodedata.decomposition(char).startswith(("<font>", "<wide>")) or "ﬀ" <= char <= "ﬆ":
        return unicodedata.normalize("NFKC", char)
    name = unicodedata.name(char, "")
    named = re.fullmatch(_STYLED_NAME, name) if "LATIN" in name else None
    if named is None:
        return ""
    return named[1] if "CAPITAL LETTER" in name else (named[1] or named[2]).lower()


def _unstyle(text: str, kinds: dict[int, list[str]], tricks: set[str]) -> str:
    styled = kinds.get(_STYLED, [])
    if _ALSO_EMOJI.issuperset(styled):
        styled = []
    wide = kinds.get(_WIDE, [])
    # Full-width forms are everyday writing in Chinese, Japanese and Korean.
    suspect = styled if _CJK in kinds else styled + wide
    if sum(char.isalpha() or char in styled for char in suspect) >= MIN_DISGUISED:
        tricks.add("styled_letters")
    folded = suspect + [char for char in wide if char.isalnum()]
    return text.translate({ord(char): _plain_form(char) for char in folded}) if folded else text


def _unflag(text: str, tricks: set[str]) -> str:
    """Read the letters that flags are made of as letters, if they do not come in pairs."""
    if sum(len(run) % 2 for run in re.findall("[🇦-🇿]+", text)) < MIN_DISGUISED:
        return text
    tricks.add("styled_letters")
    return text.translate(_FLAG_LETTERS)


def _drop_invisible(text: str, kinds: dict[int, list[str]], tricks: set[str]) -> str:
    invisible = kinds.get(_INVISIBLE, [])
    if "\xad" in invisible:
        # Typesetters put soft hyphens in long words only.
        if len(re.findall(r"\xad(?<![\w\xad]{4}\xad)(?<=\w\xad)\w{1,3}\b", text)) >= MIN_DISGUISED:
            tricks.add("invisible_letters")
        text = text.replace("\xad", "")
    if len(invisible) > 20:
        text = text.translate(dict.fromkeys(map(ord, invisible), "\0"))
    else:
        for char in invisible:
            text = text.replace(char, "\0")
    if _SHAPER in kinds:
        text = re.sub(_STRAY_SHAPERS, "\0", text)
    if len(re.findall(_IN_WORD, text)) >= MIN_DISGUISED:
        tricks.add("invisible_letters")
    return text.replace("\0", "")


def _unreverse(text: str, tricks: set[str]) -> str:
    """Put text under a right-to-left override in the order in which it is shown."""

    def as_shown(run: re.Match[str]) -> str:
        if any(unicodedata.bidirectional(char) in ("R", "AL") for char in set(run[1])):
            return run[1]
        if len(run[1]) >= MIN_DISGUISED:
            tricks.add("reversed_letters")
        return run[1][::-1]

    return re.sub(_OVERRIDDEN, as_shown, text)


def _drop_noise(text: str, tricks: set[str]) -> str:
    """Compose real accents, and drop the marks of words that no language would mark so."""
    noisy = 0

    def clean(word: re.Match[str]) -> str:
        nonlocal noisy
        letters = "".join(filter(str.isalpha, word[0]))
        marks = len(word[0]) - len(letters)
        crowded = marks >= max(4, len(letters) - 1)
        if crowded or (letters.isascii() and not _ACCENTS.issuperset(set(word[0]) - set(letters))):
            noisy += marks
            return letters
        return unicodedata.normalize("NFC", word[0]) if marks < 20 else word[0]

    text = re.sub(_MARKED_WORD, clean, text)
    if noisy >= MIN_DISGUISED:
        tricks.add("marked_letters")
    return text


def _to_latin(text: str, has_native: bool, tricks: set[str]) -> str:
    """Replace look-alike letters in Latin words.

    `has_native` says that the text has Greek, Cyrillic or Armenian letters with no Latin twin.
    """
    mixed = 0

    def restore(found: re.Match[str]) -> str:
        nonlocal mixed
        word = found[0]
        latin = {char for char in word if char < "\u0250"}
        # In a Russian or Greek text, a stray Latin twin is the odd one out.
        if not latin or (mostly_native and latin <= _LATIN_TWINS):
            return word
        restored = word.translate(_TO_LATIN)
        if len(word) < 3 or max(restored) > "\u024f":
            return word
        mixed += 1
        return restored

    mostly_native = has_native and len(text.encode()) > 1.3 * len(text)
    if has_native:
        text = _to_cyrillic(text, tricks)
    text = re.sub(_LOOKALIKE_WORD, restore, text)
    if mixed >= (MIN_DISGUISED if len(text) > 200 else 1):
        tricks.add("lookalike_letters")
    # With no real word of that script about, words of look-alikes alone are Latin too.
    return text.translate(_TO_LATIN) if mixed and not has_native else text


def _to_cyrillic(text: str, tricks: set[str]) -> str:
    """Replace Latin twins in Russian words, if there are more than slips of the keyboard."""
    if len(re.findall("[aeopcyx](?<=[А-я].)", text)) < MIN_DISGUISED:
        return text
    mixed = {
        word[0] for word in re.finditer(_LOOKALIKE_WORD, text) if _as_cyrillic(word) != word[0]
    }
    if sum(not word.translate(_TO_LATIN).isascii() for word in mixed) < MIN_DISGUISED:
        return text
    tricks.add("lookalike_letters")
    return re.sub(f"{_LOOKALIKE_WORD}|{_TWINS_ALONE}", _as_cyrillic, text)


def _as_cyrillic(word: re.Match[str]) -> str:
    native = word[0].translate(_TO_CYRILLIC)
    return native if min(native) >= "Ѐ" else word[0]
