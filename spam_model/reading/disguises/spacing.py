"""Words whose letters are set apart, as in "s p a c e d" and "d.o.t.t.e.d", closed up again."""

import re

from spam_model.reading.disguises.outline import LIST_GAPS, WIDE_GAPS, outline

MIN_SPACED_LETTERS = 4
MIN_SPACED_TRICK_LETTERS = 6
"""Shorter runs of spaced letters are closed up, but may be an honest list or abbreviation."""

_SPACED_SHAPE = re.compile(b" a " + b" {0,2}+a " * (MIN_SPACED_LETTERS - 1))
_LONG_SHAPE = b" a" * MIN_SPACED_TRICK_LETTERS + b" "
_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏΆ-ώЁ-џ]"
_MARK = f"[._*|~+{WIDE_GAPS}-]"
_LONE_LETTER = rf"{_LETTER}(?![^\W_]|['’])"
# A word keeps to one gap, since another parts it from the next; or it has marks and no spaces.
_SPACED = (
    rf"(?<![\w'’/=%])(?!a [A-Z] [A-Z]){_LETTER}(?:"
    rf"(?!(.).\1.\1)(?:{_MARK}{_LONE_LETTER}){{4,}}"
    rf"|( |{_MARK}){_LETTER}(?:\2{_LONE_LETTER})*"
    rf"|(  | ?{_MARK}{{1,2}} |{_MARK}{{2,3}}){_LETTER}(?:\3{_LONE_LETTER})+)(?![^\W_])"
)
_LISTED = rf"(?<![\w/\\]){_LETTER}([{re.escape(LIST_GAPS)}]){_LETTER}(?:\1{_LETTER})+(?!\w)"
_VOWELS = frozenset("aeiouyаеиоуыяαεηιου")
_IDEOGRAPH = r"[\u3041-\u30ff\u4e00-\u9fff]"
_SPACED_IDEOGRAPHS = rf"{_IDEOGRAPH}([ /]|{_MARK}){_IDEOGRAPH}(?:\1{_IDEOGRAPH}){{2,}}"


def join_spaced(text: str, shape: bytes, tricks: set[str]) -> str:
    """Close up the spaced words on the lines that have a long one. `shape` is the outline."""
    found = _SPACED_SHAPE.search(shape)
    if not found:
        return text
    if _LONG_SHAPE in shape and (joined := _join_listed(text)) != text:
        tricks.add("spaced_letters")
        text, shape = joined, outline(joined)
        found = _SPACED_SHAPE.search(shape)
    pieces: list[str] = []
    done = 0
    while found:
        start = max(done, text.rfind("\n", done, found.start()) + 1)
        end = text.find("\n", found.end() - 2)
        end = len(text) if end < 0 else end
        pieces += text[done:start], _join_line(text[start:end], tricks)
        done = end
        found = _SPACED_SHAPE.search(shape, done)
    return "".join((*pieces, text[done:]))


def _join_listed(text: str) -> str:
    """Close up "l/i/s/t/e/d" words, if one with the same gap is long and could be spoken."""
    gaps = {run[1] for run in re.finditer(_LISTED, text) if _is_word(run[0][::2].lower())}
    return re.sub(_LISTED, lambda run: run[0][:: 1 + (run[1] in gaps)], text) if gaps else text


def _is_word(letters: str) -> bool:
    vowels = sum(map(_VOWELS.__contains__, letters))
    in_order = sum(map(str.__le__, letters, letters[1:])) >= len(letters) - 2
    return (
        len(letters) >= MIN_SPACED_TRICK_LETTERS
        and len(letters) <= 4 * vowels < 3 * len(letters)
        and not in_order
    )


def _join_line(line: str, tricks: set[str]) -> str:
    longest = 0

    def close_up(run: re.Match[str]) -> str:
        nonlocal longest
        word = "".join(filter(str.isalpha, run[0]))
        longest = max(longest, len(word))
        # Honest mail spaces out the capitals of a heading or a logo.
        heading = run[2] == " " and word.isupper() and run.start() <= indent
        if len(word) >= MIN_SPACED_TRICK_LETTERS and not heading:
            tricks.add("spaced_letters")
        return word

    if not line.isascii():
        line = re.sub(_SPACED_IDEOGRAPHS, lambda run: run[0][::2], line)
    indent = len(line) - len(line.lstrip())
    joined = re.sub(_SPACED, close_up, line)
    return joined if longest >= MIN_SPACED_LETTERS else line
