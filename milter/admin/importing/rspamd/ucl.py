"""UCL, rspamd's mix of JSON and nginx's syntax, as a flat list of values with their lines.

libucl's bindings need a compiler, and keep no line numbers. Bad text raises PostsiftError.
"""

import re
from typing import NamedTuple, NoReturn

from milter.admin.importing.sources import MAX_NESTING
from spam_model.errors import PostsiftError

Keys = tuple[str, ...]

_SPACE = re.compile(r"(?:\s|#.*|(?!))*+")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_QUOTED = r'"(?:[^"\\\n]|\\.|(?!))*+"|' + r"'(?:[^'\\]|\\[\s\S]|(?!))*+'"
_STRING = re.compile(_QUOTED)
_KEY = re.compile(rf"{_QUOTED}|[\w/][\w./@-]*")
# As in: group "name" { ... }
_NAMES = re.compile(rf"(?:[ \t]*(?:{_QUOTED}|[\w.-]++)|(?!))++\s*\{{")
_BARE = re.compile(r"(?:\$\{\w+\}|\[[\w:.]*\]|/(?!\*)|[^,;\n}\]#/]|(?!))++")
_HEREDOC = re.compile(r"<<([A-Z]+)\n")
_MACRO = re.compile(r"\.(\w+)[ \t]*(?:\(([^)]*)\))?")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


class Leaf(NamedTuple):
    keys: Keys
    """The values of an array share theirs. A macro's last is its name, with the dot."""
    text: str
    """Numbers and switches too, as they were written. An empty object or array gives ""."""
    line: int
    options: str = ""
    """What a macro has in brackets."""


def parse_ucl(text: str, file: str) -> list[Leaf]:
    return _Parser(text, file).document()


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        self._text, self._file, self._at = text, file, 0
        self._line, self._counted = 1, 0
        self._leaves: list[Leaf] = []

    def document(self) -> list[Leaf]:
        self._members((), "}" if self._takes("{") else "", 0)
        if self._next():
            self._fail("there is more after the last }")
        return self._leaves

    def _members(self, keys: Keys, closing: str, depth: int) -> None:
        while not self._ends(closing):
            if macro := self._match(_MACRO):
                self._next()
                self._add((*keys, f".{macro[1]}"), macro[2] or "")
                continue
            if not (key := self._match(_KEY)):
                self._fail("expected a setting's name")
            own = (*keys, _unquoted(key[0]))
            if names := _NAMES.match(self._text, self._at):
                own += tuple(map(_unquoted, _KEY.findall(names[0])))
                self._at = names.end() - 1
            elif not self._takes("="):
                self._takes(":")
            self._value(own, depth)

    def _value(self, keys: Keys, depth: int) -> None:
        if max(depth, len(keys)) > MAX_NESTING:
            self._fail(f"it is nested over {MAX_NESTING} deep")
        count = len(self._leaves)
        if self._takes("{"):
            self._members(keys, "}", depth + 1)
        elif self._takes("["):
            while not self._ends("]"):
                self._value(keys, depth + 1)
        else:
            self._add(keys)
        if len(self._leaves) == count:
            self._leaves.append(Leaf(keys, "", self._line_number()))

    def _add(self, keys: Keys, options: str = "") -> None:
        line = self._line_number()
        if start := self._match(_HEREDOC):
            end = self._text.find(f"\n{start[1]}", self._at - 1)
            if end < 0:
                self._fail("the text after << has no end")
            text, self._at = self._text[self._at : end], end + 1 + len(start[1])
        elif quoted := self._match(_STRING):
            text = _unquoted(quoted[0])
        elif self._text.startswith(('"', "'"), self._at):
            self._fail("a quote is not closed")
        elif bare := self._match(_BARE):
            text = bare[0].strip()
        else:
            self._fail("expected a value")
        self._leaves.append(Leaf(keys, text, line, options))

    def _ends(self, closing: str) -> bool:
        """Whether the object or array ends here. "" stands for the end of the file."""
        while self._takes(",") or self._takes(";"):
            pass
        if not self._next() and closing:
            self._fail(f"a {closing} is missing")
        return self._takes(closing) if closing else not self._next()

    def _takes(self, sign: str) -> bool:
        found = self._next() == sign
        self._at += found
        return found

    def _next(self) -> str:
        """The next character, past any space and comments."""
        while self._match(_SPACE) and self._text.startswith("/*", self._at):
            depth = 0
            for mark in _COMMENT_MARK.finditer(self._text, self._at):
                if not (depth := depth + (1 if mark[0] == "/*" else -1)):
                    self._at = mark.end()
                    break
            else:
                self._fail("a /* comment is not closed")
        return self._text[self._at : self._at + 1]

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _line_number(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fail(self, problem: str) -> NoReturn:
        raise PostsiftError(
            f"{self._file}, line {self._line_number()}: {problem}. "
            "Check the file with rspamadm configtest, and fill in any template first."
        )


def _unquoted(written: str) -> str:
    if written[0] == "'":
        return written[1:-1].replace("\\'", "'").replace("\\\n", "")
    if written[0] != '"':
        return written
    text = re.sub(
        r"\\(?:u([0-9a-fA-F]{4})|(.))",
        lambda found: chr(int(found[1], 16)) if found[1] else _ESCAPES.get(found[2], found[2]),
        written[1:-1],
    )
    # JSON writes a character beyond U+FFFF as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
