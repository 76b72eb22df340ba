"""Python before 3.11.5, and so Debian 12's, keeps what a possessive group's failed round consumed.

There `(?:ab?c)*+` matches all of "aca". A last branch that always fails, `|(?!)`, puts the
position back. An atomic group would also do, but it takes memory for every round.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNGUARDED = re.compile(r"(?<!\|\(\?!\))(?<!\\)\)(?:[*+?]|\{[^ ]*\})\+")


def test_the_guard_works_on_this_python():
    assert re.match(r"(?:ab?c|(?!))*+", "aca")[0] == "ac"


def test_every_possessive_group_has_the_guard():
    assert UNGUARDED.search("(?:ab?c)*+")
    sources = [*ROOT.glob("milter/**/*.py"), *ROOT.glob("spam_model/**/*.py")]
    lines = [line for path in sources for line in path.read_text().splitlines()]
    assert [line for line in lines if UNGUARDED.search(line)] == []
