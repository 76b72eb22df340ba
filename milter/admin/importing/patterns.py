"""Perl's and PCRE's patterns, and wildcards, as RE2's. What RE2 lacks raises Unconvertible."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import re2

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.sources import UNDECODABLE
from milter.config import patterns

Tokens = tuple[str, ...]

_TOKEN = re.compile(
    r"""(?:\\x[89a-fA-F][0-9a-fA-F])+ | \\[xpP]\{[^}]*\} | \\x[0-9a-fA-F]{2} | \\0[0-7]{0,2} | \\.
      | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\]|(?!))*+\]
      | \(\?\#[^)]*\) | \(\?P?<\w+> | \(\?<?[=!] | \(\?[a-z-]*[:)] | \(\?. | \(\*
      | (?:[*+?]|\{\d+(?:,\d*)?\}|\{,\d+\})[?+]? | .""",
    re.VERBOSE | re.DOTALL,
)
_COUNT = re.compile(r"[*+?]|\{[\d,]+\}")
_HIGH_BYTE = re.compile(r"\\x(?:[89a-f][0-9a-f]|\{0*[89a-f][0-9a-f]\})|\\[23][0-7]{2}", re.I)
_CLOSING = {"{": "}", "(": ")", "<": ">", "[": "]"}
_SAME = {
    r"\A": "^", r"\Z": "$", r"\z": "$", r"\h": r"[ \t]", r"\e": r"\x1b", r"\N": ".", "\t": r"\t",
}  # fmt: skip
_SIGNS = frozenset(r"\.^$|?*+()[]{}")
_BYTES = "the pattern is about single bytes, and postsift matches characters"


class Pattern(NamedTuple):
    tokens: Tokens
    """A token is a character, an escape, a whole class, a count or a group's bracket."""
    ignores_case: bool = True
    by_line: bool = False
    """Perl's /m. postsift matches within one line anyway."""

    def written(self) -> str:
        """As a rule takes it."""
        text = "".join(self.tokens)
        if not self.ignores_case and text.lower() != text.upper():
            text = f"(?-i){text}"
        if text.startswith("/"):  # which postsift would take for a delimiter
            text = f"\\{text}"
        try:
            return patterns.pattern(text)
        except ValueError as error:
            is_large = re.search("too large|at most", str(error))
            problem = "is too large for postsift" if is_large else "is not valid in RE2"
            raise Unconvertible(f"the pattern {problem}") from None

    def narrow(self) -> str:
        """The same, if it asks for something. The filters disagree on what is empty or absent."""
        if re2.compile(text := self.written(), patterns.options()).search(""):
            raise Unconvertible("the pattern also matches where there is nothing")
        return text

    def branches(self) -> list[Tokens]:
        """The alternatives outside all groups."""
        found: list[list[str]] = [[]]
        depth = 0
        for token in self.tokens:
            depth += (token[0] == "(") - (token[0] in "()" and token[-1] == ")")
            if token == "|" and not depth:
                found.append([])
            else:
                found[-1].append(token)
        return list(map(tuple, found))

    def with_branches(self, branches: Iterable[Iterable[str]]) -> "Pattern":
        return self._replace(tokens=tuple(t for branch in branches for t in ("|", *branch))[1:])


def from_delimited(written: str) -> Pattern:
    """Such as /offer/i or m{offer}."""
    parts = re.fullmatch(r"(?:m(?=\W)|(?=/))(\W)(.*)(\W)([a-zA-Z]*)", written, re.DOTALL)
    if not parts or parts[3] != _CLOSING.get(parts[1], parts[1]):
        raise Unconvertible("expected a pattern such as /offer/i")
    return from_perl(parts[2], parts[4])


def from_perl(source: str, flags: str = "") -> Pattern:
    if UNDECODABLE in source:
        raise Unconvertible("the pattern is not in UTF-8")
    if len(source) > patterns.MAX_PATTERN_CHARACTERS:
        raise Unconvertible("the pattern is too large for postsift")
    if set(flags) - set("imsxauogOL"):
        raise Unconvertible("the pattern has a flag that RE2 lacks")
    tokens: list[str] = []
    for token in _TOKEN.findall(source):
        if "x" in flags and token == "#":
            break
        if token.startswith("(?#") or ("x" in flags and token.isspace()):
            continue
        # After a character's bytes, a count repeats only the last of them.
        if is_count(token) and tokens and _HIGH_BYTE.match(tokens[-1]):
            raise Unconvertible(_BYTES)
        tokens.append(token)
    converted = tuple(each for token in tokens for each in _converted(token))
    return Pattern(converted, "i" in flags, "m" in flags)


def _converted(token: str) -> Tokens:
    if token[0] == "\\" and _HIGH_BYTE.match(token):
        try:
            return tuple(bytes.fromhex(token.replace(r"\x", "")).decode())
        except ValueError:
            raise Unconvertible(_BYTES) from None
    if token[0] == "[" and len(token) > 1:
        if _HIGH_BYTE.search(token):
            raise Unconvertible(_BYTES)
        inside = {r"\h": r" \t", r"\e": r"\x1b", r"\b": r"\x08", "\t": r"\t"}
        return (re.sub(r"\\.|\t", lambda found: inside.get(found[0], found[0]), token),)
    if re.fullmatch(r"\(\?<?[=!]", token):
        raise Unconvertible("the pattern looks ahead or behind, which RE2 cannot")
    if re.fullmatch(r"\\[1-9gk]", token):
        raise Unconvertible("the pattern has a back-reference, which RE2 lacks")
    if re.fullmatch(r"\\[nr]|\\x0[aAdD]|\\01[25]", token):
        raise Unconvertible("the pattern looks for a line end, which rules do not see")
    if re.fullmatch(r"\(\?P?<\w+>", token):
        return ("(?:",)
    if is_count(token):
        if len(token) > 1 and token[-1] == "+":
            raise Unconvertible("the pattern has a possessive count, which RE2 lacks")
        # Whether a count is lazy has no bearing on whether there is a match.
        return ((token[0] + token[1:].removesuffix("?")).replace("{,", "{0,"),)
    if token in (r"\Q", r"\E", r"\v", r"\C"):  # RE2 takes them, but means something else
        raise Unconvertible("the pattern has an escape that RE2 lacks")
    if len(token) == 2 and token[0] == "\\" and not (token[1].isascii() and token[1].isalnum()):
        return literal(token[1])
    return (_SAME.get(token, token),)


def is_count(token: str) -> bool:
    return bool(_COUNT.match(token))


def is_wildcard(token: str) -> bool:
    return token in (".", r"\S", r"\W", r"\D") or token.startswith("[^")


def literal(text: str) -> Tokens:
    return tuple(f"\\{c}" if c in _SIGNS else _SAME.get(c, c) for c in text)


def from_glob(glob: str) -> Pattern:
    """* is any text and ? any character. It matches the whole value."""
    if UNDECODABLE in glob:
        raise Unconvertible("the entry is not in UTF-8")
    wild = {"*": (".", "*"), "?": (".",)}
    middle = [token for c in glob.strip("*") for token in wild.get(c) or literal(c)]
    start, end = ["^"] * (not glob.startswith("*")), ["$"] * (not glob.endswith("*"))
    return Pattern((*start, *middle, *end))


def as_glob(pattern: Pattern) -> str:
    """For a pattern that is only text, with any text before or after it."""
    parts = re.fullmatch(r"(\^?\.[*+]|\^|)((?:[\w@=-]|\\[.+])+)(\$?)", "".join(pattern.tokens))
    if not parts:
        raise Unconvertible("the pattern names no one address or domain")
    return "*" * (parts[1] != "^") + parts[2].replace("\\", "") + "*" * (not parts[3])
