"""The patterns of rules. They are RE2's, so a search takes time in proportion to the text."""

import re
from typing import Any

import re2

MAX_PATTERN_STEPS = 3000
"""The size of a compiled pattern. At worst, a search takes every step for every byte."""
MAX_PATTERN_CHARACTERS = 10_000
_PATTERN_BYTES, _SET_BYTES = 1 << 20, 8 << 20

_ESCAPED = re.compile(r"\\Q.*?(?:\\E|$)|\\.")
# A word in brackets matches any one of its letters, and nothing can follow the end of the text.
_PASTED = re.compile(r"(?:^\^?| )\[[^\W\d_]{3,}\](?= |$)|\$ ?\w+(?![^\[]*\])")
_HINTS = (
    (r"\(\?<?[=!]", "RE2 cannot look ahead or behind. Use a second, negated condition."),
    (r"\\[1-9]", "RE2 has no back-references."),
    (r"^[*?+]", r"It is a regular expression: for *.exe, write '\.exe$'."),
    (r"\{\d*,?\d{4}", "A count can be at most 1000."),
    ("", r"To find a sign such as ( [ + * or ? itself, put \ before it."),
)


def options(*, for_set: bool = False) -> re2.Options:
    chosen = re2.Options()
    chosen.case_sensitive = chosen.log_errors = False
    chosen.never_capture = True
    chosen.max_mem = _SET_BYTES if for_set else _PATTERN_BYTES
    return chosen


def pattern(value: Any) -> str:
    """Raises ValueError. The pattern may match anything."""
    if not isinstance(value, str):
        raise ValueError(f"expected a pattern in quotes, not {value!r}")
    if len(value) > MAX_PATTERN_CHARACTERS:
        raise ValueError(f"a pattern has at most {MAX_PATTERN_CHARACTERS:,} characters")
    if re.search(r"[\0-\x08\x0a-\x1f]", value):
        raise ValueError(
            f"{value!r} holds a line end or a control character. Write it on one line, and in "
            r"'single quotes', which keep \b as it is."
        )
    if slashed := re.fullmatch("/(.+)/[imsx]{0,3}", value):
        raise ValueError(
            f"write the pattern with no slashes around it: '{slashed[1]}'. Case is ignored. "
            r"To find a slash there, write \/."
        )
    if sign := _PASTED.search(_ESCAPED.sub("_", value)):
        raise ValueError(
            f"{sign[0].strip(' ^')} does not stand for itself in a pattern. To find text as it "
            r"is, put it between \Q and \E, as in '\Q[URGENT] Pay $100\E'."
        )
    try:
        steps = re2.compile(value, options()).programsize
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        if "too large" not in cause:
            hint = next(hint for sign, hint in _HINTS if re.search(sign, value))
            raise ValueError(f"not a pattern: {cause[:200]}. {hint}") from None
        steps = MAX_PATTERN_STEPS + 1
    if steps > MAX_PATTERN_STEPS:
        raise ValueError(
            "the pattern is too large. Write .* in place of a count such as .{0,900}, or give "
            "its alternatives as a list: ['one', 'two']."
        )
    return value


def host_pattern(value: Any) -> str:
    if re.search(r"/(?![^\[]*\])", narrow_pattern(value)):
        raise ValueError(r"only a link's host is matched, so leave out the rest: 'example\.com$'")
    return str(value)


def narrow_pattern(value: Any) -> str:
    compiled = re2.compile(pattern(value), options())
    if compiled.search("") and compiled.search("\0"):
        raise ValueError(f"{value!r} matches all mail. Look for a stray | * or ?")
    return str(value)
