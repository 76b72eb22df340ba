"""Fits a pattern to one of postsift's fields, where the other filter saw more or less than that."""

import re
from functools import cache
from typing import NamedTuple

from publicsuffixlist import PublicSuffixList

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.patterns import Pattern, Tokens, from_perl, is_wildcard, literal
from milter.config import networks

MAX_GAP_CHARACTERS = 80
GAP_REMARK = (
    f"A gap such as .* is now at most {MAX_GAP_CHARACTERS} characters, since the text is one line."
)

ZIP_REMARK = "Wider than before: the names inside a zip file count too."

_SCHEME = re.compile(r"\^?(?:(?:https\?|\\w\+|\(\?:https\?\|ftp\)):)//|:?//")
_SLASH = r"(?:/|\[[:?#]*\\?/[:?#]*\])"
_HOST_END = re.compile(rf"(?:{_SLASH}(?:\.\*)?|\((?:\?:)?(?:{_SLASH}\|\$|\$\|{_SLASH})\))$")
_ENDS_IN_A_NAME = re.compile(r"[\w)\]*+]\\\.(?:([a-z]+)|\((?:\?:)?([a-z|]+)\))(?:\\b)?$", re.I)
_FILE_NAME = re.compile(
    r'(?:\\b)?(?:file)?name(?:\\s\*)?=(?:\\s\*)?("\??)?(.+?)("\??\$?|\$)?', re.I
)


class Part(NamedTuple):
    """A part of a value, by what surrounds it."""

    before: str
    after: str
    outside: str
    """The characters that it cannot hold, as in a class."""


ADDRESS = Part("(?:^|<|, ?)", r"(?:[>,]| \(|$)", r'\s<>,"')
DISPLAY_NAME = Part('^"?', '(?:" ?| )<', '<>"')
DOMAIN = Part("@", "$", "@")
LOCAL_PART = Part("^", "@", "@")
EXTENSION = Part(r"\.", "$", ".")


def within(pattern: Pattern, part: Part) -> Pattern:
    """A pattern for the whole value, from one for that part of it."""
    pattern.narrow()
    rest = (f"[^{part.outside}]", "*")
    branches = []
    for tokens in pattern.branches():
        starts, ends = tokens[:1] == ("^",), tokens[-1:] == ("$",)
        middle = tokens[starts : len(tokens) - ends]
        if {"^", "$"} & set(middle):
            raise Unconvertible("the pattern has ^ or $ inside a group")
        before = (part.before, *(() if starts else rest))
        if part is ADDRESS and not starts and middle[:1] == ("@",):
            before = ()  # an @ marks the address well enough
        confined = (_without(part.outside, token) for token in middle)
        branches.append((*before, *confined, *(() if ends else rest), part.after))
    return pattern.with_branches(branches)


def _without(characters: str, token: str) -> str:
    if not is_wildcard(token):
        return token
    own = token[2:-1] if token[0] == "[" else "" if token == "." else token.lower()
    # A ] or - stands for itself only at the start of a class.
    escape = "\\" if own.startswith(("]", "-")) else ""
    return f"[^{characters}{escape}{own}]"


def in_text(pattern: Pattern) -> Pattern:
    """The others match within a paragraph or a line, where .* cannot span the whole message."""
    branches = []
    for branch in pattern.branches():
        tokens = list(branch[2:] if branch[:2] == (".", "*") else branch)
        if tokens[-2:] == [".", "*"]:
            del tokens[-2:]
        for at, token in enumerate(tokens[1:], 1):
            least = re.fullmatch(r"[*+]|\{(\d{1,4}),\}", token)
            if least and _spans_words(tokens[at - 1]):
                low = int(least[1] or token == "+")
                tokens[at] = f"{{{low},{max(low, MAX_GAP_CHARACTERS)}}}"
        branches.append(tokens)
    return pattern.with_branches(branches)


def _spans_words(token: str) -> bool:
    if token.startswith("[^"):
        return not re.search(r"\\[sw]| ", token)
    return token in (".", r"\D", r"[\s\S]", r"[\S\s]", r"[\w\W]", r"[\d\D]")


def on_host(pattern: Pattern) -> Pattern:
    """From a pattern for a whole link."""
    return pattern.with_branches(map(_host_branch, pattern.branches()))


def _host_branch(tokens: Tokens) -> Tokens:
    text = "".join(tokens)
    scheme = _SCHEME.match(text)
    text = text[scheme.end() :] if scheme else text
    end = _HOST_END.search(text)
    text = text[: end.start()] if end else text
    host = from_perl(text).tokens
    is_open = any(map(is_wildcard, host))
    is_host = _ends_in_a_name(text) or (scheme and not is_open) or (end and r"\." in host)
    if not is_host or {"/", ":", "@", "=", "&", "%", r"\?", "^", "$"} & set(host):
        raise Unconvertible("it is about more than the host, and rules see only a link's host")
    return (*(["^"] if scheme else []), *host, *(["$"] if end else []))


def _ends_in_a_name(text: str) -> bool:
    found = _ENDS_IN_A_NAME.search(text)
    endings = (found[1] or found[2]).split("|") if found else [""]
    return all(map(_suffixes().publicsuffix, endings))


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False)


def on_file_name(pattern: Pattern) -> Pattern:
    """From a pattern for a Content-Type or Content-Disposition header."""
    parts = _FILE_NAME.fullmatch("".join(pattern.tokens))
    if not parts or len(pattern.branches()) > 1:
        raise Unconvertible('only a pattern such as /name=".*\\.exe"/ names an attachment')
    name = ("^", *from_perl(parts[2]).tokens, *(["$"] if parts[3] else []))
    return pattern._replace(tokens=name[3:] if name[1:3] == (".", "*") else name)


def host_and_below(host: str) -> str:
    try:
        return "".join((r"(?:^|\.)", *literal(networks.domain(host.lstrip("."))), "$"))
    except ValueError:
        raise Unconvertible("expected a host name") from None


def header_key(name: str) -> str:
    return "subject" if name.lower() == "subject" else f"header.{name}"


def on_site(pattern: Pattern) -> Pattern:
    """From a pattern for a registered domain. Only an ending means the same for a whole host."""
    ending = re.fullmatch(r"(?:\^?\.[*+])?((?:[\w|()-]|\\\.|\?:)+\$)", "".join(pattern.tokens))
    if not ending or len(pattern.branches()) > 1:
        raise Unconvertible("it is for the registered domain alone, and rules see the whole host")
    return pattern._replace(tokens=from_perl(ending[1]).tokens)


def is_bounded(written: str) -> bool:
    """Whether `in_text` may have shortened a gap in it."""
    return f",{MAX_GAP_CHARACTERS}}}" in written
