"""A draft as TOML. Text from the source goes only through `_comment` and `_string`."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from milter.admin.importing.draft import Draft
from milter.admin.importing.sources import Line
from milter.config.loader import ConfigFile

WIDTH = 100
MAX_REASON_CHARACTERS = 1000
_JOINING = (
    "It is a whole config. To join it to yours, put its settings above your first [table], merge "
    "any that you have already, and put its tables last. Or keep the [[rules]], with nothing else, "
    "in a file that you name in rule_files."
)


def as_config(draft: Draft) -> bytes:
    """Raises PostsiftError rather than return a config that postsift would not load."""
    content = "".join(f"{line}\n" for line in _lines(draft)).encode()
    ConfigFile(Path("the converted config"), content).settings({})
    return content


def summary(draft: Draft) -> str:
    return (
        f"Converted: {draft.used_count:,}. Not converted, or only in part: "
        f"{sum(1 for _ in draft.left_out()):,}, listed at the end. Rules: {len(draft.rules):,}. "
        f"List entries: {sum(map(len, draft.lists.values())):,}."
    )


def _lines(draft: Draft) -> Iterator[str]:
    yield from _prose(f"Converted from {draft.filter_name} by postsift import. {_JOINING}")
    yield from _prose(draft.remarks.get("", ""))
    for key, value in draft.settings.items():
        yield from ("", *_prose(draft.remarks.get(key, "")), _assignment(key, value))
    for key, entries in draft.lists.items():
        if entries:
            yield from ("", f"{key} = [")
            for remark in dict.fromkeys(entries.values()):
                yield from _prose(remark, "    ")
                yield from (f"    {_string(e)}," for e, own in entries.items() if own == remark)
            yield "]"
    for (heading, name), table in draft.tables.items():
        yield from ("", *_prose("With its subdomains." if heading == "domains" else ""))
        yield f"[{heading}.{_string(name)}]"
        yield from (_assignment(key, value) for key, value in table.items())
    for rule in draft.rules.values():
        yield from ("", _comment(_place(rule.origin)), *_prose(" ".join(rule.remarks)), "[[rules]]")
        for key, value in rule.table.items():
            if key.endswith("header"):
                yield from (_assignment(f"{key}.{_key(name)}", v) for name, v in value.items())
            else:
                yield _assignment(key, value)
    if left_out := list(draft.left_out()):
        yield from ("", "### Not converted. Values are not shown, since some are passwords.", "")
    for line, reason in left_out:
        parts = (_place(line), line.label, reason[:MAX_REASON_CHARACTERS])
        yield _comment(": ".join(filter(None, parts)))


def _place(line: Line) -> str:
    return f"{line.file}, line {line.number}" if line.number else f"{line.file}, every line"


def _prose(text: str, indent: str = "") -> list[str]:
    return [indent + _comment(line) for line in textwrap.wrap(text, WIDTH - len(indent) - 2)]


def _comment(text: str) -> str:
    return "# " + (text if text.isprintable() else "".join(map(_escaped, text)))


def _assignment(key: str, value: Any) -> str:
    line = f"{key} = {_value(value)}"
    if isinstance(value, list) and len(line) > WIDTH:
        return "\n".join([f"{key} = [", *(f"    {_value(each)}," for each in value), "]"])
    return line


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ all = {_value(value['all'])} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return _string(value) if isinstance(value, str) else str(value).lower()


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _string(name)


def _string(text: str) -> str:
    if text.isprintable() and not re.search(r'["\\]', text):
        return f'"{text}"'
    if text.isprintable() and "'" not in text:
        return f"'{text}'"
    return '"' + "".join(f"\\{c}" if c in '"\\' else _escaped(c) for c in text) + '"'


def _escaped(character: str) -> str:
    return character if character.isprintable() else f"\\U{ord(character):08X}"
