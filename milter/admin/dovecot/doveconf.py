"""Dovecot's settings, as `doveconf` reports them, for versions 2.3 and 2.4. It changes nothing.

A program of Dovecot's that is missing or fails raises PostsiftError.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from spam_model.errors import PostsiftError

IMAP = "imap"
DELIVERY = ("lmtp", "lda")
COMPILER = "sievec"
PROTOCOLS = (IMAP, *DELIVERY, COMPILER)
PIPE = "vnd.dovecot.pipe"
FILTER = "vnd.dovecot.filter"
BEFORE = "sieve_before"
# Of the Sieve extensions that our scripts use.
OFF_BY_DEFAULT = ("special-use", PIPE, FILTER)

Key = tuple[str, ...]
"""The headings of the blocks around a setting, then its name."""


@dataclass(frozen=True, slots=True)
class Protocol:
    """The settings in force for one protocol. Those left at their defaults are missing."""

    version: str
    values: Mapping[Key, str]

    def value(self, name: str) -> str:
        return self.values.get((name,), "")

    def words(self, name: str) -> list[str]:
        """A list. The `NAME = yes` and `NAME = no` of a 2.4 block come as +NAME and -NAME."""
        signs = {"yes": "+", "no": "-"}
        in_block = [
            signs.get(value, "") + key[1]
            for key, value in self.values.items()
            if len(key) == 2 and key[0] == name
        ]
        return re.findall(r"[^\s,]+", self.value(name)) + in_block

    def has(self, name: str, word: str) -> bool:
        words = self.words(name)
        return (word in words or f"+{word}" in words) and f"-{word}" not in words

    def users_have(self, extension: str) -> bool:
        words = self.words("sieve_extensions")
        # A list with no + or - replaces the default one.
        replaced = words and not any(word.startswith(("+", "-")) for word in words)
        by_default = not replaced and extension not in OFF_BY_DEFAULT
        return self.has("sieve_extensions", extension) or (
            by_default and f"-{extension}" not in words
        )

    def next_after(self) -> str:
        """The first free one of 2.3's sieve_after, sieve_after2 and so on."""
        return next(name for name in numbered("sieve_after") if not self.value(name))

    def series(self, name: str) -> list[str]:
        """The values of 2.3's NAME, NAME2 and so on. Dovecot stops at the first that is missing."""
        return list(takewhile(bool, map(self.value, numbered(name))))

    def imapsieve_rules(self) -> list[str]:
        """The prefix of each of 2.3's rules. Dovecot stops at the first number that is missing."""
        prefixes = (f"imapsieve_mailbox{number}" for number in count(1))
        return list(takewhile(lambda prefix: self.value(f"{prefix}_name"), prefixes))

    def scripts(self, *, delivery: bool) -> list[Path]:
        """The files and folders of the administrator's scripts, for delivery or else for IMAP."""
        if self.version != "2.3":
            cause = "delivery" if delivery else "copy"
            places = [
                place
                for (*blocks, name), place in self.values.items()
                if name in ("path", "sieve_script_path")
                and any(block.startswith("sieve_script ") for block in blocks)
                and cause in self.values.get((*blocks, "cause"), "delivery").lower()
            ]
        elif delivery:
            places = self.series(BEFORE) + self.series("sieve_after")
        else:
            rules = self.imapsieve_rules()
            places = [self.value(f"{r}_{when}") for r in rules for when in ("before", "after")]
        return [Path(place.removeprefix("file:").partition(";")[0]) for place in places if place]

    def junk_folder(self) -> str:
        """The full name of the folder that is marked \\Junk, or that should be made for spam."""
        inboxes = (
            key[0] for key, value in self.values.items() if (key[1:], value) == (("inbox",), "yes")
        )
        namespace = next(inboxes, "")
        marked = [
            key[:-1]
            for key, value in self.values.items()
            if key[-1] == "special_use" and key[:-2] in ((namespace,), ()) and "\\Junk" in value
        ]
        # Of several, the one that Dovecot makes for every user.
        marked.sort(key=lambda blocks: self.values.get((*blocks, "auto"), "no") == "no")
        name = _unquoted(marked[0][-1].removeprefix("mailbox ")) if marked else "Junk"
        return self.values.get((namespace, "prefix"), "") + name


@dataclass(frozen=True, slots=True)
class Dovecot:
    version: str
    """The first two numbers."""
    config: Path

    @classmethod
    def find(cls, config: Path | None) -> Self:
        """This reads no config, so it works while that is broken."""
        first_line = _run("doveconf", "-d").partition("\n")[0]
        found = re.fullmatch(r"# (2\.[34])\..*?: (.*)", first_line)
        if not found:
            raise PostsiftError(f"only Dovecot 2.3 and 2.4 are known, and this is {first_line!r}")
        return cls(found[1], (config or Path(found[2])).absolute())

    def run(self, program: str, *arguments: str | Path) -> str:
        return _run(program, "-c", self.config, *arguments)

    def protocols(self) -> dict[str, Protocol]:
        # For a protocol, 2.4 shows only what its block adds to a list, so start from the rest.
        shared = parse(self.run("doveconf", "-n"))
        own = {name: self.run("doveconf", "-n", "-f", f"protocol={name}") for name in PROTOCOLS}
        return {name: Protocol(self.version, shared | parse(text)) for name, text in own.items()}

    def check(self) -> None:
        """As at Dovecot's start, which also opens the files that settings name. Needs root."""
        self.run("doveconf", "-nx")

    def serves_imap(self) -> bool:
        """Whether it is set to, running or not."""
        settings = Protocol(self.version, parse(self.run("doveconf", "protocols")))
        return settings.has("protocols", IMAP)


def is_installed() -> bool:
    return bool(shutil.which("doveconf"))


def parse(text: str) -> dict[Key, str]:
    """The output of `doveconf -n`. 2.3's `plugin` block is opened up, since 2.4 has none."""
    values = {}
    blocks: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if setting := re.fullmatch(r"([^\s#]+) =(.*)", line):
            key = (*(block for block in blocks if block != "plugin"), setting[1])
            values[key] = _unquoted(setting[2].strip())
        elif line.endswith(" {"):
            blocks.append(line.removesuffix(" {"))
        elif line == "}":
            del blocks[-1:]
    return {key: value for key, value in values.items() if not key[0].startswith("protocol ")}


def quoted(value: str) -> str:
    """A value that `parse` gave, as a config file must have it."""
    if not re.search(r"""#|^["'<$]|\s\$|\\$""", value):
        return value
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", value))


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r'"(.*)"', text)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else text


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}{number}" for number in count(2))


def _run(program: str, *arguments: str | Path) -> str:
    if not shutil.which(program):
        package = "dovecot-sieve" if program == COMPILER else "dovecot-core"
        raise PostsiftError(f"{program} is not on this machine. Install {package}")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise PostsiftError(" ".join(done.stderr.split()).rstrip(".") or f"{program} failed")
    return done.stdout
