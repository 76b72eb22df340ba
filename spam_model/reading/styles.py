"""The part of CSS that decides whether text can be seen.

Whatever is not understood counts as visible: hiding honest text is the worse mistake.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

MAX_STYLE_CHARS = 2000
"""How much of one element's declarations is read."""
MAX_SHEET_CHARS = 64_000
"""How much of one <style> element is read."""
MIN_FONT_PIXELS = 3.0
MIN_OPACITY = 0.1
MIN_CONTRAST = 16
"""The least difference in one of red, green and blue, of 255, that a reader can make out."""
OFF_SCREEN_PIXELS = 500

Colour = tuple[int, ...]
"""Red, green and blue."""
UNKNOWN: Colour = ()
"""An image, or a colour that is not understood: it contrasts with everything."""
CLEAR: Colour = (-1,)

_NAMED_COLOURS = {
    "white": "ffffff", "black": "000000", "red": "ff0000", "lime": "00ff00", "blue": "0000ff",
    "yellow": "ffff00", "aqua": "00ffff", "cyan": "00ffff", "fuchsia": "ff00ff",
    "magenta": "ff00ff", "gray": "808080", "grey": "808080", "silver": "c0c0c0",
    "green": "008000", "navy": "000080", "maroon": "800000", "purple": "800080",
    "teal": "008080", "olive": "808000", "orange": "ffa500", "snow": "fffafa",
    "ivory": "fffff0", "whitesmoke": "f5f5f5", "ghostwhite": "f8f8ff", "azure": "f0ffff",
    "floralwhite": "fffaf0", "mintcream": "f5fffa",
}  # fmt: skip
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "rem": 16}
_RELATIVE = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_NO_VALUE = ("", "none", "inherit", "initial", "unset", "currentcolor")
_LENGTH = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d*)?|\.\d+))([a-z%]*)")
_FONT_SIZE = re.compile(r"(?:^| )(0|[\d.]{1,9}[a-z%]+)(?:[/ ]|$)")
_HEX_COLOUR = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})|#([0-9a-f]{6}00|[0-9a-f]{3}0)")
_BACKGROUND_COLOUR = re.compile(r"rgba?\([^)]*\)|[^ ]+")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_ESCAPE = re.compile(r"\\(?:0{0,4}([2-7][0-9a-f]) ?)?")
_SIMPLE_SELECTOR = re.compile(r"[a-z0-9]*[.#][\w-]+|[a-z][a-z0-9]*")
_LAST_NAME = re.compile(r"(?<![\w.#-])[a-z0-9]*+(?:[.#][\w-]++)?$")
_NO_AREA = re.compile(r"rect\((?:[01](?:px)?[, ]*){4}\)|inset\((?:50|100)%\)|scale[xy]?\(0[,)]")


class Style(NamedTuple):
    """What one element declares; None leaves a property as inherited."""

    gone: bool = False
    """Neither the element nor anything in it shows."""
    visible: bool | None = None
    font_pixels: float | None = None
    font_scale: float = 1.0
    colour: Colour | None = None
    background: Colour | None = None
    block: bool | None = None


class Look(NamedTuple):
    """What an element's text looks like, inheritance included."""

    shows: bool = True
    visible: bool = True
    font_pixels: float = 16.0
    colour: Colour = (0, 0, 0)
    background: Colour = (255, 255, 255)


@lru_cache(maxsize=2048)
def apply(outer: Look, style: Style) -> Look:
    """Return the look inside an element."""
    visible = outer.visible if style.visible is None else style.visible
    font = outer.font_pixels * style.font_scale if style.font_pixels is None else style.font_pixels
    colour = outer.colour if style.colour is None else style.colour
    background = outer.background if style.background is None else style.background
    blends = bool(colour and background) and all(
        abs(ink - paper) < MIN_CONTRAST for ink, paper in zip(colour, background, strict=False)
    )
    # Clear text over an image is how headings are filled with a gradient.
    unseen = bool(background) if colour == CLEAR else blends
    return Look(
        visible and font >= MIN_FONT_PIXELS and not unseen, visible, font, colour, background
    )


@lru_cache(maxsize=2048)
def parse_style(declarations: str) -> Style:
    """Read declarations such as "color: red; display: none"; later ones win."""
    declarations = declarations.lower()
    if "/*" in declarations:
        declarations = _COMMENT.sub("", declarations)
    if "\\" in declarations:
        declarations = _ESCAPE.sub(
            lambda code: chr(int(code[1], 16)) if code[1] else "", declarations
        )
    values: dict[str, str] = {}
    important: dict[str, str] = {}
    for declaration in declarations.split(";"):
        name, _, value = declaration.partition(":")
        value, bang, _ = value.partition("!")
        (important if bang else values)[name.strip()] = value.strip()
    values.update(important)

    font_pixels, font_scale = _font(values)
    visibility = values.get("visibility")
    display = values.get("display")
    return Style(
        display == "none" or (not _HIDING.isdisjoint(values) and _has_no_room(values)),
        None if visibility in (None, "inherit") else visibility not in ("hidden", "collapse"),
        font_pixels,
        font_scale,
        _colour(values.get("color", "")),
        _background(values),
        {"block": True, "inline": False}.get(display or ""),
    )


_SHIFTS = ("left", "top", "right")
_HIDING = frozenset(
    (
        *("opacity", "overflow", "overflow-x", "overflow-y", "position", "text-indent"),
        *("margin-left", "margin-top", "transform", "clip-path"),
    )
)


def _has_no_room(values: Mapping[str, str]) -> bool:
    """Whether the element is transparent, clipped to nothing or moved off the screen."""

    def sizes(*names: str) -> list[float]:
        lengths = (_length(values[name]) for name in names if name in values)
        return [number * _PIXELS.get(unit, 16) for number, unit in filter(None, lengths)]

    opacity = _length(values.get("opacity", ""))
    if opacity and opacity[0] * _RELATIVE.get(opacity[1], 1) < MIN_OPACITY:
        return True
    clipped = any(values.get(f"overflow{axis}") in ("hidden", "clip") for axis in ("", "-x", "-y"))
    if clipped and any(size <= 1 for size in sizes("height", "max-height", "width", "max-width")):
        return True
    placed = values.get("position") in ("absolute", "fixed", "relative")
    shifts = sizes("text-indent", "margin-left", "margin-top", *(_SHIFTS if placed else ()))
    return any(shift <= -OFF_SCREEN_PIXELS for shift in shifts) or any(
        _NO_AREA.match(values.get(name, "")) for name in ("clip", "clip-path", "transform")
    )


def _length(value: str) -> tuple[float, str] | None:
    length = _LENGTH.fullmatch(value)
    return (float(length[1]), length[2]) if length else None


def _font(values: Mapping[str, str]) -> tuple[float | None, float]:
    size = values.get("font-size", "")
    if not size and "font" in values:
        found = _FONT_SIZE.search(values["font"])
        size = found[1] if found else "medium"
    if size in ("", "inherit", "unset", "smaller", "larger"):
        return None, 1.0
    number, unit = _length(size) or (16.0, "px")
    if number < 0:
        return None, 1.0
    if unit in _RELATIVE:
        return None, number * _RELATIVE[unit]
    return number * _PIXELS.get(unit, 16), 1.0


@lru_cache(maxsize=512)
def _colour(value: str) -> Colour | None:
    if value in _NO_VALUE:
        return None
    if value == "transparent":
        return CLEAR
    if digits := _HEX_COLOUR.fullmatch(_NAMED_COLOURS.get(value, value)):
        if digits[2]:
            return CLEAR
        return tuple(bytes.fromhex(digits[1] if len(digits[1]) == 6 else _doubled(digits[1])))
    numbers = [(float(number), unit) for number, unit in _LENGTH.findall(value)]
    if not value.startswith(("rgb", "hsl")) or len(numbers) < 3:
        return UNKNOWN
    if len(numbers) > 3 and (alpha := numbers[3][0] * _RELATIVE.get(numbers[3][1], 1)) < 1:
        return CLEAR if alpha < MIN_OPACITY else UNKNOWN
    if value.startswith("hsl"):
        return (255, 255, 255) if numbers[2][0] >= 98 else UNKNOWN
    return tuple(min(255, round(n * 2.55 if unit else n)) for n, unit in numbers[:3])


def _doubled(digits: str) -> str:
    return "".join(digit * 2 for digit in digits)


def _background(values: Mapping[str, str]) -> Colour | None:
    shorthand = values.get("background", "")
    if values.get("background-image", "") not in _NO_VALUE or "url(" in shorthand:
        return UNKNOWN
    colour = _colour(values.get("background-color", ""))
    if colour is None and shorthand:
        colours = [_colour(word) for word in _BACKGROUND_COLOUR.findall(shorthand)]
        known = [each for each in colours if each and "gradient" not in shorthand]
        colour = known[0] if known else colours[0]
    return None if colour == CLEAR else colour


def read_sheet(sheet: str, rules: dict[str, str]) -> None:
    """Add a style sheet's declarations to `rules`, under keys like "p", ".a", "p.a" and "#b".

    Rules that hold only sometimes (in @media, or with a longer selector) never hide anything.
    But one that may reveal text is taken at its word.
    """
    sheet = _COMMENT.sub("", sheet[:MAX_SHEET_CHARS]).replace("<!--", "").lower()
    depth = 0
    for rule in sheet.split("}"):
        *openers, declarations = rule.split("{")
        if openers and not depth and len(openers) == 1 and _MATTERS.search(declarations):
            for selector in openers[0].rpartition(";")[2].split(",", 100):
                _add_rule(selector.strip()[-200:], declarations, rules)
        elif openers and "background" in declarations and "url(" in declarations:
            _add_rule("* " + openers[-1].strip()[-200:], declarations, rules)
        depth = max(0, depth + len(openers) - 1)


_MATTERS = re.compile("color|display|font|background|visibility|opacity|overflow|position|indent")


def _add_rule(selector: str, declarations: str, rules: dict[str, str]) -> None:
    if not _SIMPLE_SELECTOR.fullmatch(selector):
        last = _LAST_NAME.search(selector.rpartition(" ")[2])
        if last is None or not last[0] or ":" in selector:
            return
        selector = last[0]
        declarations = (
            ("color:unknown;" if "color" in declarations else "")
            + ("font-size:medium" if "font-size" in declarations else "")
            + (";background:unknown" if "background" in declarations else "")
        )
    rules[selector] = f"{rules.get(selector, '')}{declarations};"[-MAX_STYLE_CHARS:]
