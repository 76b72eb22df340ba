"""The templates and the static files. Every value is escaped, and has no control character left."""

import re
import time
from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from milter.admin.ages import age, plural
from milter.pipeline.verdict import shown_score
from milter.records.printable import printable
from spam_model.store.history.schema import MAX_NUMBER

FOLDER = Path(__file__).parent
STATIC = {path.name: path.read_bytes() for path in (FOLDER / "static").iterdir()}

_WITHIN_LINES = re.compile(r"[^\r\n\t]+")
_VERSION = blake2b(b"".join(STATIC[name] for name in sorted(STATIC)), digest_size=4).hexdigest()


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)


def load_templates() -> None:
    """Now, so that no page waits for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def message_path(id_: str) -> str:
    return f"/messages/{quote(id_, safe='')}"


def as_sentence(text: str) -> str:
    """An error's text, which is written to follow "Error: "."""
    return _capital(text) if text.endswith((".", "?")) else f"{_capital(text)}."


def _capital(text: str) -> str:
    """Not of an address or an id."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def _prose(text: str) -> Markup:
    """A command's words, with their `code` set apart."""
    pieces = printable(text).split("`")
    code = Markup("<code>{}</code>").format
    return Markup().join(code(each) if place % 2 else each for place, each in enumerate(pieces))


def _inert(value: object) -> object:
    """A character that turns the writing round could make one address look like another."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return _WITHIN_LINES.sub(lambda line: printable(line[0]), value)
    return value


def _local(moment: float, form: str = "%a %-d %b %Y, %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(min(max(moment, 0), MAX_NUMBER)))


def _brief(moment: float) -> str:
    is_today = _local(moment, "%F") == time.strftime("%F")
    return _local(moment, "Today %H:%M" if is_today else "%-d %b %H:%M")


def _url(path: str, query: Mapping[str, object]) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"


_templates = Environment(
    loader=FileSystemLoader(FOLDER / "templates"),
    autoescape=True,
    auto_reload=False,
    finalize=_inert,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "age": age,
    "brief": _brief,
    "capital": _capital,
    "counted": plural,
    "local": _local,
    "message_path": message_path,
    "number": "{:,}".format,
    "prose": _prose,
    "score": lambda points: "–" if points is None else shown_score(points).replace("-", "−"),
    "sentence": as_sentence,
    "signed": lambda points: f"{points:+.1f}".replace("-", "−"),
}
_templates.globals |= {
    "static": lambda name: f"/static/{name}?{_VERSION}",
    "time_zone": lambda: time.strftime("%Z"),
    "url": lambda path, **query: _url(path, query),
}
