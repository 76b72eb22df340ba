"""The part of CSS that decides whether text can be seen.

Whatever is not understood counts as visible: hiding honest text is the worse mistake.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import sub

from spam_model.reading.html.variables import defined, substitute

MAX_STYLE_CHARS = 64_000
"""A longer list of declarations is not read."""
UNREAD_STYLE = ";visibility:visible;font-size:medium;color:unknown"
"""What stands for it: it hides nothing."""
USUAL_STYLE_CHARS = 2000
MAX_VALUE_CHARS = 200
MIN_FONT_PIXELS = 3.0
MIN_OPACITY = 0.1
MIN_CONTRAST = 16
"""The least difference in one of red, green and blue, of 255, that a reader can make out."""
OFF_SCREEN_PIXELS = 500
FAR_PIXELS = 5000
"""To the right and below there is a page to scroll, so text must be moved further."""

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
_LENGTH = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e-\d\d?)?)([a-z%]*)")
_FONT_SIZE = re.compile(r"(?:^| )(0|[\d.]{1,9}[a-z%]+)(?:[/ ]|$)")
_HEX_COLOUR = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})|#([0-9a-f]{6}00|[0-9a-f]{3}0)")
_BACKGROUND_COLOUR = re.compile(r"rgba?\([^)]*\)|[^ ]+")
COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_ESCAPE = re.compile(r"\\(?:0{0,4}([2-7][0-9a-f]) ?)?")
_QUOTED = re.compile(r"""'[^']*+'|"[^"]*+"|\((?<=url\()[^)]*+\)?""")
_NOTHING = r"(?:0?\.0\d*+|0(?:px|%)?)"
_NO_AREA = re.compile(
    r"rect\((?:[01](?:px)?[, ]*){4}\)|inset\((?:50|100)%\)"
    rf"|\b(?:scale[xy]?|circle|opacity)\({_NOTHING}[,) ]|^{_NOTHING}$"
    r"|translate[xy]?\((?:[^,()]*+, ?)?-\d{4,9}px"
)
_EFFECTS = ("clip", "clip-path", "transform", "filter", "scale")
_DISPLAY = re.compile(
    r"none|block|flex|grid|contents|list-item|initial|inherit|unset|revert|run-in"
    r"|inline|table|flow|ruby|-webkit-|-moz-|var\("
)
_SHIFTS = ("left", "top", "right")
_HIDING = frozenset((
    "opacity", "overflow", "overflow-x", "overflow-y", "position", "text-indent", "margin-left",
    "margin-top", "transform", "clip-path", "filter", "scale", "zoom", "content-visibility",
))  # fmt: skip
_DECLARATION = re.compile(
    r";\s*+(color|font(?:-size)?|background(?:-color|-image)?|display|visibility|left|top|right"
    r"|(?:max-)?(?:height|width)|clip|margin(?=[^;-]*+-\d\d\d)|text-shadow|unicode-bidi|direction"
    r"|animation(?:-name)?|-webkit-text-fill-color"
    rf"|{'|'.join(sorted(_HIDING))})\s*+:\s*+([^;]*+)"
)
BREAK = "\r"
"""Marks the edge of a block. The HTML parser turns each CR of the source into LF."""
_GAPS: dict[str | None, str] = {"block": BREAK, "inline": ""}


@dataclass(slots=True, eq=False)
class Look:
    """What an element's text looks like, inheritance included. It is never changed."""

    shows: bool = True
    gone: bool = False
    """Nothing in the element shows, whatever it declares."""
    gap: str | None = None
    """What sets the element off from its neighbours, if `display` says so."""
    visible: bool = True
    font_pixels: float = 16.0
    colour: Colour = (0, 0, 0)
    background: Colour = (255, 255, 255)
    turned: bool = False
    """It shows from right to left, and so not as it stands."""


# Equal looks are mostly one object, which makes a look a cheap key for the cache of `restyle`.
_look = lru_cache(maxsize=1024)(Look)
PLAIN = Look()
GONE = Look(shows=False, gone=True)
FOLDED = Look(shows=False, gone=True)
"""Gone until the reader points or clicks, as a tooltip or a menu is."""


def essentials(declarations: str) -> str:
    """Return the declarations that bear on what shows, in the form ";color:red;display:none"."""
    if len(declarations) <= USUAL_STYLE_CHARS:
        return _essentials(declarations)
    if len(declarations) > MAX_STYLE_CHARS:
        return UNREAD_STYLE
    return last_of_each(_essentials.__wrapped__(declarations))


def last_of_each(css: str) -> str:
    """Shorten long `essentials` to the declarations that win."""
    if len(css) <= USUAL_STYLE_CHARS:
        return css
    winning = {(each.partition(":")[0], "!" in each): each for each in css.split(";")}
    return ";".join([each[:MAX_VALUE_CHARS] for each in winning.values()])


@lru_cache(maxsize=2048)
def _essentials(declarations: str) -> str:
    declarations = declarations.lower()
    if "*" in declarations:
        declarations = COMMENT.sub("", declarations)
    if "\\" in declarations:
        declarations = _ESCAPE.sub(_unescape, declarations)
    if "var(" in declarations:
        declarations = substitute(declarations, defined(declarations))
    if "'" in declarations or '"' in declarations or "url(" in declarations:
        declarations = _QUOTED.sub("()", declarations)
    found = _DECLARATION.findall(";" + declarations)
    return ";" + ";".join(map(":".join, found)) if found else ""


@lru_cache(maxsize=4096)
def restyle(outer: Look, css: str) -> Look:
    """Return the look inside an element, given the `essentials` of its declarations."""
    declarations = css.split(";")
    if "!" in css:
        # Later ones win, so the important ones go last.
        declarations += [each.partition("!")[0] for each in declarations if "!" in each]
    values = {}
    for declaration in declarations:
        name, _, value = declaration.partition(":")
        if name != "display" or _DISPLAY.match(value):
            values[name] = value.rstrip()
    if values.get("animation", values.get("animation-name", "")) not in _NO_VALUE:
        # It may end in any state.
        values = {name: value for name, value in values.items() if name not in _HIDING}
        values.pop("visibility", None)

    display = values.get("display")
    may_hide = "margin" in values or not _HIDING.isdisjoint(values)
    if display == "none" or (may_hide and _has_no_room(values)):
        return FOLDED if "unfolds" in values else GONE
    visibility = values.get("visibility", "inherit")
    visible = outer.visible if visibility == "inherit" else visibility not in ("hidden", "collapse")
    font = _font_pixels(values, outer.font_pixels)
    colour = _colour(values.get("-webkit-text-fill-color", "")) or _colour(values.get("color", ""))
    colour = outer.colour if colour is None else colour
    background = _background(values)
    background = outer.background if background is None else background
    shows = visible and font >= MIN_FONT_PIXELS and _stands_out(colour, background)
    turned = outer.turned
    if "override" in values.get("unicode-bidi", ""):
        turned = values.get("direction") == "rtl"
    gap = _GAPS.get(display)
    return _look(
        shows and not turned, False, gap, visible, font, colour, background, shows and turned
    )


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else ""


@lru_cache(maxsize=512)
def _stands_out(colour: Colour, background: Colour) -> bool:
    # Even clear text shows over an image: that is how headings are filled with a gradient.
    if UNKNOWN in (colour, background):
        return True
    return colour != CLEAR and max(map(abs, map(sub, colour, background))) >= MIN_CONTRAST


def _has_no_room(values: Mapping[str, str]) -> bool:
    """Whether the element is transparent, clipped to nothing or moved off the screen."""

    def sizes(*names: str) -> list[float]:
        lengths = (_length(values[name]) for name in names if name in values)
        return [number * _PIXELS.get(unit, 16) for number, unit in filter(None, lengths)]

    for name in ("opacity", "zoom"):
        share = _length(values.get(name, ""))
        # A zoom of 0 is none at all.
        if share and (share[0] or name == "opacity") and _ratio(*share) < MIN_OPACITY:
            return True
    if values.get("content-visibility") == "hidden":
        return True
    # A run of text has no size of its own to be clipped to.
    boxed = values.get("display") != "inline" or values.get("position") in ("absolute", "fixed")
    clipped = boxed and any(
        values.get(f"overflow{axis}") in ("hidden", "clip") for axis in ("", "-x", "-y")
    )
    if clipped and any(size <= 1 for size in sizes("height", "max-height", "width", "max-width")):
        return True
    placed = values.get("position") in ("absolute", "fixed", "relative")
    shifts = sizes("text-indent", "margin-left", "margin-top", *(_SHIFTS if placed else ()))
    # The top margin comes first. Which is the left one depends on how many are given.
    if margins := _LENGTH.findall(values.get("margin", "").replace("auto", "0")):
        left = margins[(0, 1, 1, 3)[min(len(margins), 4) - 1]]
        shifts += [float(number) * _PIXELS.get(unit, 16) for number, unit in (margins[0], left)]
    in_pixels = [side for side in _SHIFTS if values.get(side, "").endswith("px")]
    if placed and any(shift >= FAR_PIXELS for shift in sizes(*in_pixels)):
        return True
    return any(shift <= -OFF_SCREEN_PIXELS for shift in shifts) or any(
        _NO_AREA.search(values[name]) for name in _EFFECTS if name in values
    )


def _ratio(number: float, unit: str) -> float:
    return number * _RELATIVE.get(unit, 1)


@lru_cache(maxsize=512)
def _length(value: str) -> tuple[float, str] | None:
    length = _LENGTH.fullmatch(value.removeprefix("calc(").removesuffix(")"))
    return (float(length[1]), length[2]) if length else None


def _font_pixels(values: Mapping[str, str], inherited: float) -> float:
    size = values.get("font-size", "")
    if not size and "font" in values:
        found = _FONT_SIZE.search(values["font"])
        size = found[1] if found else "medium"
    if size in ("", "inherit", "unset", "smaller", "larger") or size.startswith("-"):
        return inherited
    number, unit = _length(size) or (16.0, "px")
    return number * (inherited * _RELATIVE[unit] if unit in _RELATIVE else _PIXELS.get(unit, 16))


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
    if len(numbers) > 3 and (alpha := _ratio(*numbers[3])) < 1:
        return CLEAR if alpha < MIN_OPACITY else UNKNOWN
    if value.startswith("hsl"):
        return (255, 255, 255) if numbers[2][0] >= 98 else UNKNOWN
    return tuple(min(255, round(n * 2.55 if unit else n)) for n, unit in numbers[:3])


def _doubled(digits: str) -> str:
    return "".join(digit * 2 for digit in digits)


def _background(values: Mapping[str, str]) -> Colour | None:
    shorthand = values.get("background", "")[:200]
    if values.get("background-image", "") not in _NO_VALUE or "url(" in shorthand:
        return UNKNOWN
    if values.get("text-shadow", "") not in _NO_VALUE:
        return UNKNOWN
    colour = _colour(values.get("background-color", ""))
    if colour is None and shorthand.strip():
        colours = [_colour(word) for word in _BACKGROUND_COLOUR.findall(shorthand)]
        known = [each for each in colours if each and "gradient" not in shorthand]
        colour = known[0] if known else colours[0]
    return None if colour == CLEAR else colour
