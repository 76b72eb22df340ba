"""Decoded text to the text that is scored: bounded, evenly spaced, its disguises undone."""

import re
from string import ascii_letters

from spam_model.reading.letters import restore_letters
from spam_model.reading.repeats import drop_repeats
from spam_model.reading.spans import both_ends

MAX_TEXT_CHARS = 64_000
"""The text that is kept, half from its start and half from its end."""
MAX_LINE_CHARS = 1000
"""The same for a subject or a name."""
MIN_SPACED_LETTERS = 4
MIN_SPACED_TRICK_LETTERS = 6
"""Shorter runs of spaced letters are closed up, but may be an honest list or abbreviation."""

_SPACES = re.compile("   *")  # A longer literal start is found faster than "  +".
_BLANK_LINES = re.compile("\n\n\n+")
_CONTROLS = bytes((*range(9), *range(14, 32), 127))
_WHITE_SPACE = bytes.maketrans(b"\t\v\f\r", b"  \n\n")
_GAPS = " \n.-_*|~+"
_WIDE_GAPS = "·•‐‑–—"
# Any character beyond ASCII has become "?" by the time that this table is used.
_SHAPES = bytes(
    ord("a" if char in ascii_letters + "?" else " " if char in _GAPS else "0")
    for char in map(chr, range(256))
)
_SPACED_SHAPE = re.compile(b" a " + b" {0,2}+a " * (MIN_SPACED_LETTERS - 1))
_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏА-я]"
_MARK = f"[._*|~+{_WIDE_GAPS}-]"
_LONE_LETTER = rf"{_LETTER}(?![^\W_]|['’])"
# A word keeps to one gap, since another parts it from the next; or it has marks and no spaces.
_SPACED = (
    rf"(?<![\w'’/=%])(?!a [A-Z] [A-Z]){_LETTER}(?:"
    rf"(?!(.).\1.\1)(?:{_MARK}{_LONE_LETTER}){{4,}}"
    rf"|( |{_MARK}){_LETTER}(?:\2{_LONE_LETTER})*"
    rf"|(  | ?{_MARK}{{1,2}} |{_MARK}{{2,3}}){_LETTER}(?:\3{_LONE_LETTER})+)(?![^\W_])"
)
_BLANK = r"[\0- \x7f-\xa0\xad\u034f\u2000-\u200f\u2028-\u202f\u205f-\u206f\u2800\u3000\u3164\ufeff]"
_PADDING = rf"{_BLANK}{_BLANK}{{15,}}+"
_SPAM_WORD = r"(?:(?:possible|probable|probably|suspected|likely|potential)[ -])?(?:spam|junk)"
_FILTER_TAG = re.compile(
    rf"(?:[\[{{(<]|\*{{2,9}}|\+{{2,9}}|#{{2,9}}) ?[*?]{{0,9}}{_SPAM_WORD}"
    r"(?:[ :=(/?*!.,\d)%-]|score|high|low|medium|mail|verdacht|suspect(?:ed)?){0,24}"
    r"(?:[\]})>]|[*+#]{2,9}):? ?"
    rf"|^{_SPAM_WORD}(?:-low|-med|-high)?: ?",
    re.I,
)


def clean_text(text: str, tricks: set[str], limit: int = MAX_TEXT_CHARS) -> str:
    """Undo disguises, adding their names to `tricks`, and collapse white space."""
    text = "\n".join(map(str.strip, _undisguise(text, tricks, limit).split("\n")))
    return both_ends(_BLANK_LINES.sub("\n\n", _SPACES.sub(" ", text)).strip(), limit, " ")


def clean_line(text: str, tricks: set[str]) -> str:
    """Clean a subject or a name."""
    return " ".join(_undisguise(text, tricks, MAX_LINE_CHARS).split())[:MAX_LINE_CHARS]


def _undisguise(text: str, tricks: set[str], limit: int) -> str:
    if len(text) > limit:
        text = both_ends(drop_repeats(_squeeze(drop_repeats(text), limit)), limit + limit // 2, " ")
    data = text.encode("utf-8", "replace")
    if "\r" in text:
        data = data.replace(b"\r\n", b"\n")
    data = data.translate(_WHITE_SPACE, _CONTROLS)
    text = data.decode()
    if not text.isascii():
        text = restore_letters(text, tricks)
        outline = text
        for gap in _WIDE_GAPS:
            outline = outline.replace(gap, "-")
        data = outline.encode("ascii", "replace")
    # One byte for each character, so that a simple search finds the few lines worth a closer look.
    return _join_spaced(text, b" %b " % data.translate(_SHAPES), tricks)


def _squeeze(text: str, limit: int) -> str:
    """Take the padding out of a long text, from both ends inwards until enough text is found."""
    head: list[str] = []
    tail: list[str] = []
    start, end, kept = 0, len(text), 0
    while start < end and kept < 3 * limit:
        head.append(re.sub(_PADDING, _gap, text[start : min(end, start + limit)]))
        start += limit
        tail.append(re.sub(_PADDING, _gap, text[max(start, end - limit) : end]))
        end -= limit
        kept += len(head[-1]) + len(tail[-1])
    return "".join((*head, *reversed(tail)))


def _gap(padding: re.Match[str]) -> str:
    return "\n" if "\n" in padding[0] else " " if " " in padding[0] else padding[0][0]


def strip_filter_tags(subject: str) -> str:
    """Remove "[SPAM]" and the like: another filter's verdict must not become ours."""
    lower = subject.lower()
    return _FILTER_TAG.sub("", subject).strip() if "spam" in lower or "junk" in lower else subject


def _join_spaced(text: str, shape: bytes, tricks: set[str]) -> str:
    """Close up "s p a c e d" and "d.o.t.t.e.d" words, on the lines that have a long one."""
    pieces: list[str] = []
    done = 0
    while found := _SPACED_SHAPE.search(shape, done):
        start = max(done, text.rfind("\n", done, found.start()) + 1)
        end = text.find("\n", found.end() - 2)
        end = len(text) if end < 0 else end
        pieces += text[done:start], _join_line(text[start:end], tricks)
        done = end
    return "".join((*pieces, text[done:]))


def _join_line(line: str, tricks: set[str]) -> str:
    longest = 0

    def close_up(run: re.Match[str]) -> str:
        nonlocal longest
        word = "".join(filter(str.isalpha, run[0]))
        longest = max(longest, len(word))
        return word

    joined = re.sub(_SPACED, close_up, line)
    if longest >= MIN_SPACED_TRICK_LETTERS:
        tricks.add("spaced_letters")
    return joined if longest >= MIN_SPACED_LETTERS else line
