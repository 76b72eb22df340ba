"""Style sheets, as rules that can be matched on the way down a document.

A rule whose selector or condition is not understood may reveal text, but never hides any.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spam_model.reading.html.styles import COMMENT, PLAIN, essentials, restyle
from spam_model.reading.html.variables import concealing, set_once

MAX_SELECTOR_CHARS = 200
MAX_STEPS = 16

_MATTERS = re.compile(
    ";(?:color|display|font|back|visib|opacity|overflow|posit|text|trans|clip|margin(?!-top)"
    "|filter|scale|zoom|content|unicode|anim|-webkit)"
)
_NAME = re.compile(r"\[[^\]]*+\]|[.#]?[\w-]+")
_ATTRIBUTE = re.compile(r"""\[([\w-]++)(?:=(["']?)([\w-]++)\2)?\]""")
_ROOTS = (":root", "html", "body", "*")
_COMPOUND = r"(?=[\w*.#])(?:[\w-]++|\*|(?!))?+(?:[.#][\w-]++|(?!))*+"
_UNDERSTOOD = re.compile(rf"{_COMPOUND}(?:\s*+>?\s*+{_COMPOUND}|(?!))*+")
_SUBJECT = re.compile(
    rf"(?<![^\s>+~])({_COMPOUND})(?:(?:\[|:(?:not|nth|first-child|last-child))\S*+)?$"
)
_ON_ACTION = re.compile(":(?:hover|focus|active|checked|target)")
_EVERY_SCREEN = re.compile(
    r"@media(?:\s++(?:only|screen|all|and)\b|\s*+\(min-width:\s*+[12]?\d?\d(?:px)?\)|(?!))++"
)
_DOUBTS = {
    ";color": ";color:unknown",
    ";font-size": ";font-size:medium",
    ";background": ";background-color:unknown",
}
_REVEALING = re.compile(r";display:(?!none)[^;]*|;visibility:visible|;opacity:1")


@dataclass(slots=True, eq=False)
class Step:
    """What is left to match of a rule's selector, outermost element first."""

    names: list[str]
    """What an element must have, like ["p", ".a", "#b", "[c=d]"]. "[c=]" takes any value."""
    child_only: bool
    following: "Step | None"
    weight: tuple[int, int, int, int]
    """Of two rules, the heavier wins: by ids, then classes, then tags, then order."""
    css: str


class Sheet(NamedTuple):
    rules: Mapping[str, list[Step]]
    """Those that bear on what shows, each under a name that it starts with."""
    tested: frozenset[str]
    """The attributes that they test."""
    selectors: int
    work: float
    """What reading it costs a `Budget`, whether it was in the cache or not."""


@lru_cache(maxsize=32)
def read_sheet(sheet: str, limit: int) -> Sheet:
    """With up to `limit` selectors."""
    tested: set[str] = set()
    rules: dict[str, list[Step]] = {}
    order = 0
    for order, (selector, css, always) in enumerate(islice(_rules(sheet), limit), 1):
        if step := _first_step(selector.strip(), css, always, order):
            rules.setdefault(step.names[-1], []).append(step)
            while step and "[" in selector:
                tested.update(name[1:].partition("=")[0] for name in step.names if name[0] == "[")
                step = step.following
    steps = sheet.count(" ") - 2 * sheet.count("  ") + 2 * sheet.count(">")
    work = 0.08 * len(sheet) + 1.5 * sheet.count("}") + 0.3 * sheet.count(",") + 0.8 * steps
    return Sheet(rules, frozenset(tested), order, work + 12 * order)


@lru_cache(maxsize=8)
def root_variables(sheet: str) -> dict[str, str]:
    """Return the variables that could hide text, and hold everywhere and on every screen."""
    roots = [css for selectors, css, always in _blocks(sheet) if always and selectors in _ROOTS]
    return set_once(concealing(";".join(roots)), sheet)


def for_media(sheet: str, media: str | None) -> str:
    """Return a sheet under the condition that its <style> element sets."""
    if not media or any(
        _EVERY_SCREEN.fullmatch(f"@media {each.strip()}")
        for each in media[:60].lower().split(",", 3)
    ):
        return sheet
    return f"@media some{{{sheet}}}"


def _rules(sheet: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each selector, its declarations, and whether they hold on every screen."""
    for selectors, declarations, always in _blocks(sheet):
        # Other rules hold only on some screens, where a background may reveal text.
        css = essentials(declarations) if always or "background" in declarations else ""
        if _MATTERS.search(css):
            for selector in selectors.split(","):
                yield selector, css, always


def _blocks(sheet: str) -> Iterator[tuple[str, str, bool]]:
    conditions: list[bool] = []
    for rule in COMMENT.sub("", sheet).replace("<!--", "").lower().split("}"):
        *openers, declarations = rule.split("{")
        if not openers:
            del conditions[-1:]
            continue
        selectors = openers.pop()
        for opener in openers:
            holds = _EVERY_SCREEN.fullmatch(opener.rpartition(";")[2].strip()) is not None
            conditions.append(holds and conditions[-1:] != [False])
        yield selectors.rpartition(";")[2].strip(), declarations, not conditions or conditions[-1]


def _first_step(selector: str, css: str, always: bool, order: int) -> Step | None:
    selector = " ".join(selector.split())
    if len(selector) > MAX_SELECTOR_CHARS or selector.count(" ") + selector.count(">") > MAX_STEPS:
        return None
    plain = selector
    # Attributes take time to match, so they are only matched where that may hide text.
    if "[" in selector and not restyle(PLAIN, css).shows:
        plain = _ATTRIBUTE.sub(".a", selector)
        selector = _ATTRIBUTE.sub(r"[\1=\3]", selector)
    ids, classes = plain.count("#"), plain.count(".")
    weight = ids, classes, len(_NAME.findall(plain)) - ids - classes, order
    if not (always and _UNDERSTOOD.fullmatch(plain)):
        # It may or may not match, so it can only cast doubt on what would hide text.
        subject = _SUBJECT.search(selector)
        revealing = _REVEALING.findall(css) if always else []
        if _ON_ACTION.search(selector):
            css = ";unfolds:1" if revealing else ""
        else:
            css = "".join([doubt for name, doubt in _DOUBTS.items() if name in css] + revealing)
        if not (subject and css):
            return None
        selector, weight = subject[1], (MAX_SELECTOR_CHARS, 0, 0, order)
    step = None
    for compound in reversed(selector.replace(">", " > ").split()):
        if step and compound == ">":
            step.child_only = True
        else:
            step = Step(_NAME.findall(compound) or ["*"], False, step, weight, css)
    return step
