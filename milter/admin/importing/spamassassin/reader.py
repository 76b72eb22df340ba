"""SpamAssassin's files as a list of directives, with includes and conditions resolved."""

import operator
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from milter.admin.importing.draft import Draft
from milter.admin.importing.sources import MAX_NESTING, Line, Sources, is_file
from spam_model.errors import PostsiftError

VERSION = 4.000001
"""The one that `if version` is compared with."""
_PLUGIN = "Mail::SpamAssassin::Plugin::"
# Those that the stock *.pre files load.
_USUAL_PLUGINS = (
    "AskDNS", "AutoLearnThreshold", "Bayes", "BodyEval", "Check", "DKIM", "DMARC", "DNSEval",
    "FreeMail", "HTMLEval", "HTTPSMismatch", "HashBL", "HeaderEval", "ImageInfo", "MIMEEval",
    "MIMEHeader", "Pyzor", "Razor2", "RelayEval", "ReplaceTags", "SPF", "SpamCop", "URIDNSBL",
    "URIDetail", "URIEval", "VBounce", "WLBLEval", "WelcomeListSubject", "WhiteListSubject",
)  # fmt: skip
RULE_KINDS = (
    "header", "body", "uri", "mimeheader", "meta", "rawbody", "full", "uri_detail", "askdns",
    "urirhsbl", "urirhssub", "uridnsbl", "uridnssub",
)  # fmt: skip
_NAMING_A_RULE = {*RULE_KINDS, "score", "describe", "tflags", "priority", "shortcircuit", "reuse"}
_COMPARISONS = {
    ">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt, "==": operator.eq,
}  # fmt: skip
_SITE_FOLDER = re.compile(r"^(?:/usr/local)?/etc/(?:mail/)?spamassassin/")


class Directive(NamedTuple):
    key: str
    """In lower case, and with "welcomelist" and "blocklist" for their old names."""
    value: str
    line: Line


def first_word(text: str) -> tuple[str, str]:
    """And the rest."""
    word, rest, *_ = *text.split(None, 1), "", ""
    return word, rest


def read_directives(path: Path, draft: Draft) -> list[Directive]:
    """From one file, or from a folder's *.pre and then its *.cf."""
    if not path.is_dir():
        return list(_Reader(path.parent, draft).directives(path))
    files = [
        file
        for ending in (".pre", ".cf")
        for file in sorted(path.iterdir())
        if file.suffix.lower() == ending and is_file(file)
    ]
    if not files:
        raise PostsiftError(f"{path}: no *.cf files. Name a file, such as local.cf, or its folder.")
    reader = _Reader(path, draft)
    return [directive for file in files for directive in reader.directives(file)]


class _Reader:
    def __init__(self, folder: Path, draft: Draft) -> None:
        self._folder, self._draft, self._sources = folder, draft, Sources()
        self._plugins = {_PLUGIN + name for name in _USUAL_PLUGINS}

    def directives(self, path: Path, depth: int = 0) -> Iterator[Directive]:
        # For each open `if`, its line and whether it holds. None where that cannot be told.
        conditions: list[tuple[int, bool | None]] = []
        for number, text in enumerate(self._sources.read(path, depth).split("\n"), 1):
            word, value = first_word(re.sub(r"(?<!\\)#.*", "", text).replace(r"\#", "#").strip())
            if not word:
                continue
            key = word.lower().replace("-", "_")
            if key in ("if", "ifplugin"):
                if len(conditions) == MAX_NESTING:
                    raise PostsiftError(f"{path}, line {number}: over {MAX_NESTING} open `if`s.")
                test = value if key == "if" else f"plugin({value})"
                conditions.append((number, self._holds(test)))
            elif key == "endif" and conditions:
                conditions.pop()
            elif key == "else" and conditions:
                start, holds = conditions.pop()
                conditions.append((start, None if holds is None else not holds))
            else:
                line = Line(str(path), number, _label(key, value))
                if reason := _why_inactive(conditions):
                    self._draft.skip(reason, line)
                elif key == "include":
                    yield from self._included(path, value, line, depth)
                else:
                    if key in ("loadplugin", "tryplugin"):
                        self._plugins.add(first_word(value)[0])
                    key = key.replace("whitelist", "welcomelist").replace("blacklist", "blocklist")
                    yield Directive(key, value, self._draft.announce(line))

    def _included(self, path: Path, name: str, line: Line, depth: int) -> Iterator[Directive]:
        # The files may be a copy from another machine.
        copied = self._folder / _SITE_FOLDER.sub("", name) if _SITE_FOLDER.match(name) else None
        if found := next(filter(is_file, filter(None, (copied, path.parent / name))), None):
            yield from self.directives(found, depth + 1)
        else:
            self._draft.skip("there is no such file", line)

    def _holds(self, test: str) -> bool | None:
        parts = re.fullmatch(r"\(*(!?)\(*([^!&|]+?)\)*", "".join(test.split())[:200])
        if not parts:
            return None
        call, _, name = parts[2].partition("(")
        if version := re.fullmatch(r"version([<>=]=|[<>])(\d+\.?\d*)", parts[2]):
            holds = _COMPARISONS[version[1]](VERSION, float(version[2]))
        elif (call == "plugin" and name in self._plugins) or (
            call in ("can", "has") and name.startswith("Mail::SpamAssassin::Conf::feature_")
        ):
            holds = True
        else:
            return None
        return holds != bool(parts[1])


def _why_inactive(conditions: list[tuple[int, bool | None]]) -> str:
    for start, holds in conditions:
        if holds is None:
            return f"it depends on the condition in line {start}, which these files do not settle"
        if not holds:
            return f"the condition in line {start} turns it off"
    return ""


def _label(key: str, value: str) -> str:
    if not re.fullmatch(r"[a-z_]{2,40}\d?", key):
        return ""
    name = first_word(value)[0] if key in _NAMING_A_RULE else ""
    return f"{key} {name}" if re.fullmatch(r"\w{1,100}", name) else key
