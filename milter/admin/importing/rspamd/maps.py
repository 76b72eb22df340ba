"""The entries of a multimap's map: from files, or written in the setting. Nothing is fetched."""

import re
from collections.abc import Iterable, Iterator

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.draft import Draft, Entry
from milter.admin.importing.patterns import Pattern, from_delimited, from_perl
from milter.admin.importing.rspamd.folder import Folder, Node
from milter.admin.importing.sources import Line, is_file

_KIND = re.compile(r"(regexp|re|glob|set|hash|plain|radix|ipnet)(?:_multi)?;")
_PATH = re.compile(
    r"(?:/*\$\{?[A-Z_]+\}?/.*|\.?/[\w.-]+/[\w./@+ -]*|[\w./-]+\.(?:map|inc|list|txt))"
)
_PATTERN_ONLY = re.compile(r"/[^/]*/[imsxu]*")
_LINE = re.compile(
    r'(?:"((?:[^"\\]|\\.)*)"|(/(?:[^/\\]|\\.)*/[a-zA-Z]*)(?![^\s#])|([^\s#]+))([^#]*)'
)


def read_map(rule: Node, folder: Folder, draft: Draft) -> tuple[str, list[Entry]]:
    """Its kind, which is "regexp", "glob" or "" for plain keys, and its entries."""
    kind = "regexp" if rule["regexp"].is_on else "glob" if rule["glob"].is_on else ""
    node = rule["map"] if rule["map"].lines else rule["url"]
    entries: list[Entry] = []
    for text, line in [*node.values, *node["url"].values, *node["urls"].values]:
        if prefix := _KIND.match(text):
            kind = {"re": "regexp", "regexp": "regexp", "glob": "glob"}.get(prefix[1], "")
            text = text[prefix.end() :]
        name = text.removeprefix("fallback+").removeprefix("file://")
        try:
            if re.match(r"[\w+=]+://", name):
                raise Unconvertible("its map is fetched from elsewhere. Save it as a file")
            if name != text or (_PATH.fullmatch(name) and not _PATTERN_ONLY.fullmatch(name)):
                entries += _keys(_file_lines(name, folder), draft)
            else:
                entries += _keys([Entry(text, line)], draft)
        except Unconvertible as why:
            if len(node.lines) == 1:
                raise
            draft.skip(str(why), line)
    return kind, entries


def _file_lines(name: str, folder: Folder) -> Iterator[Entry]:
    if not is_file(path := folder.locate(name)):
        raise Unconvertible(f"its map {path} is missing")
    if path.suffix in (".zst", ".zstd", ".cdb"):
        raise Unconvertible(f"its map {path} is not text")
    file = str(path)
    for number, text in enumerate(folder.sources.read(path).split("\n"), 1):
        yield Entry(text, Line(file, number, ""))


def _keys(lines: Iterable[Entry], draft: Draft) -> Iterator[Entry]:
    for text, line in lines:
        if parts := _LINE.match(text.strip()):
            draft.announce(line)
            if parts[4].strip() in ("", "1"):
                yield Entry(parts[2] or parts[3] or parts[1].replace('\\"', '"'), line)
            else:
                draft.skip("what follows the first word is a symbol or a weight of its own", line)


def map_pattern(key: str) -> Pattern:
    return from_delimited(key) if key.startswith("/") else from_perl(key)
