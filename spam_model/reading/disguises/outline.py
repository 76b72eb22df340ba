"""A text with one byte for each character, so that a simple search finds what is worth a look.

A letter is "a", a gap " ", a sign that may stand in for a letter "1", and any other digit "2".
"""

from string import ascii_letters

WIDE_GAPS = "·•‐‑–—"
LIST_GAPS = "\n/\\,:;'^=#"
"""These also part the items of honest lists and paths."""
STAND_INS = "0134@!$"

# Any character beyond ASCII has become "?" by the time that this table is used.
_CLASSES = {"a": ascii_letters + "?", " ": " .-_*|~+" + LIST_GAPS, "1": STAND_INS, "2": "256789"}
_NAMES = {ord(char): ord(name) for name, chars in _CLASSES.items() for char in chars}
_TABLE = bytes(_NAMES.get(byte, ord("0")) for byte in range(256))


def outline(text: str) -> bytes:
    """Return the outline of a text, with a gap added at each end."""
    if not text.isascii():
        for gap in WIDE_GAPS:
            text = text.replace(gap, "-")
    return b" %b " % text.encode("ascii", "replace").translate(_TABLE)
