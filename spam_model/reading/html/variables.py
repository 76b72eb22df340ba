"""CSS variables, where their value is beyond doubt. Any other stays, and so hides nothing."""

import re
from collections import Counter
from collections.abc import Mapping

MAX_VALUE_CHARS = 40

_DEFINITION = r"(?<![\w-])(--[\w-]++)\s*+:\s*+([^;{}<>\"']*+)"
_CONCEALING = r"none|hidden|collapse|transparent|white|#f.f(?:.f.)?|0[a-z%]*|1p[xt]|-\w+"
_USE = r"var\(\s*+(--[\w-]++)\s*+(?:,[^()]*+)?\)"


def defined(declarations: str) -> dict[str, str]:
    """Return the variables that a list of declarations sets."""
    found = re.findall(_DEFINITION, declarations)
    return {name: value.strip() for name, value in found if len(value) <= MAX_VALUE_CHARS}


def concealing(declarations: str) -> dict[str, str]:
    """Return those of them whose value could hide text."""
    values = defined(declarations)
    return {name: value for name, value in values.items() if re.fullmatch(_CONCEALING, value)}


def set_once(values: dict[str, str], source: str) -> dict[str, str]:
    """Keep the variables that a style sheet or a document does not set again."""
    if not values:
        return values
    counts = Counter(map(str.lower, re.findall(r"--(?<![\w-]--)([\w-]++)\s*+:", source)))
    return {name: value for name, value in values.items() if counts[name[2:]] == 1}


def substitute(css: str, values: Mapping[str, str]) -> str:
    if not values or "var(" not in css:
        return css
    return re.sub(_USE, lambda use: values.get(use[1].lower(), use[0]), css)
