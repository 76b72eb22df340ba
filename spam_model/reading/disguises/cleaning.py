"""Decoded text to the text that is scored: bounded, evenly spaced, its disguises undone."""

import re

from spam_model.reading.charsets import CONTROL_BYTES
from spam_model.reading.disguises.letters import restore_letters
from spam_model.reading.disguises.outline import outline
from spam_model.reading.disguises.spacing import join_spaced
from spam_model.reading.disguises.spelling import restore_stand_ins
from spam_model.reading.repeats import drop_repeats
from spam_model.reading.spans import both_ends

MAX_TEXT_CHARS = 64_000
"""The text that is kept, half from its start and half from its end."""
MAX_LINE_CHARS = 1000
"""The same for a subject or a name."""

_SQUEEZED_CHARS = 8000
_SPACES = re.compile("   *")  # A longer literal start is found faster than "  +".
_BLANK_LINES = re.compile("\n\n\n+")
_WHITE_SPACE = bytes.maketrans(b"\t\v\f\r", b"  \n\n")
_BLANKS = (
    r"\0- \x7f-\xa0\xad\u0300-\u036f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200f"
    r"\u2028-\u202f\u205f-\u206f\u2800\u3000\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
VISIBLE = re.compile(f"[^{_BLANKS}]")
_PADDING = rf"[{_BLANKS}][{_BLANKS}]{{15,}}+"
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


def _without_padding(text: str, limit: int = MAX_TEXT_CHARS) -> str:
    """A text over the limit loses what shows nothing or only repeats, and then its middle."""
    if len(text) <= limit:
        return text
    return both_ends(drop_repeats(_squeeze(drop_repeats(text), limit)), limit + limit // 2, " ")


def _undisguise(text: str, tricks: set[str], limit: int) -> str:
    text = _without_padding(text, limit)
    data = text.encode("utf-8", "replace")
    if "\r" in text:
        data = data.replace(b"\r\n", b"\n")
    data = data.translate(_WHITE_SPACE, CONTROL_BYTES)
    text = data.decode()
    if not text.isascii():
        text = restore_letters(text, tricks)
    shape = outline(text)
    return join_spaced(restore_stand_ins(text, shape, tricks), shape, tricks)


def _squeeze(text: str, limit: int) -> str:
    """Take the padding out of a long text, from both ends inwards until enough text is found."""
    head: list[str] = []
    tail: list[str] = []
    start, end, kept = 0, len(text), 0
    step = max(limit, _SQUEEZED_CHARS)
    while start < end and kept < 3 * limit:
        head.append(re.sub(_PADDING, _gap, text[start : min(end, start + step)]))
        start += step
        tail.append(re.sub(_PADDING, _gap, text[max(start, end - step) : end]))
        end -= step
        kept += len(head[-1]) + len(tail[-1])
    return "".join((*head, *reversed(tail)))


def _gap(padding: re.Match[str]) -> str:
    return "\n" if "\n" in padding[0] else " " if " " in padding[0] else padding[0][0]


def strip_filter_tags(subject: str) -> str:
    """Remove "[SPAM]" and the like: another filter's verdict must not become ours."""
    lower = subject.lower()
    return _FILTER_TAG.sub("", subject).strip() if "spam" in lower or "junk" in lower else subject
