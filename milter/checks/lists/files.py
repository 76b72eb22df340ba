"""The files in `allow_files` and `block_files`: an entry a line. A bad line costs only itself."""

import re
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import webencodings

from milter.config import networks, people
from spam_model.errors import PostsiftError
from spam_model.store.lists import ListEntry
from spam_model.store.watch import Watch

MAX_FILE_BYTES = 64 << 20
MAX_NAMED_LINES = 10
MAX_SHOWN_CHARACTERS = 200

_COMMENT = re.compile(r"(?:^|[\s,;])#")
_AROUND = " \t\xa0\u200b\ufeff,;"
_LINE = re.compile(r"(\S+)(?:\s+for\s+(\S+))?", re.IGNORECASE)


class Parsed(NamedTuple):
    entries: list[ListEntry]
    faults: list[str]


def read_list_file(path: Path) -> bytes:
    try:
        if not path.is_file() and path.stat():
            raise PostsiftError(f"{path}: the list is not a file")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PostsiftError(f"{path}: cannot read the list: {error.strerror}") from error
    if len(content) > MAX_FILE_BYTES:
        raise PostsiftError(f"{path}: a list file has at most {MAX_FILE_BYTES >> 20} MiB")
    return content


def parse_list(source: str, content: bytes, is_allowed: bool) -> Parsed:
    entries, faults, count = [], [], 0
    for number, line, note in _lines(content):
        try:
            if not (found := _LINE.fullmatch(line)):
                raise ValueError(f"expected one entry, as in ann@example.org, not {line!r}")
            name = networks.full_entry(_unwrapped(found[1]))
            scope = people.scope(found[2]) if found[2] else people.SITE
            entries.append(ListEntry(str(name), scope, is_allowed=is_allowed, note=note))
        except ValueError as error:
            if (count := count + 1) <= MAX_NAMED_LINES:
                faults.append(f"{source}, line {number}: {str(error)[:MAX_SHOWN_CHARACTERS]}")
    if count > MAX_NAMED_LINES:
        faults.append(f"{source}: {count - MAX_NAMED_LINES} more lines are bad")
    return Parsed(entries, faults)


def _lines(content: bytes) -> Iterator[tuple[int, str, str]]:
    text = webencodings.decode(content, "utf-8")[0]
    for number, written in enumerate(re.split(r"\r\n?|\n", text), 1):
        line, *note = _COMMENT.split(written, 1) if "#" in written else (written,)
        if line := line.strip(_AROUND):
            yield number, line, "".join(note).strip()


def _unwrapped(entry: str) -> str:
    """A spreadsheet puts it in quotes, and a mail program in angle brackets."""
    return entry[1:-1] if entry[0] + entry[-1] in ('""', "''", "<>") else entry


class ListFile:
    def __init__(self, path: Path, is_allowed: bool) -> None:
        """Raises PostsiftError if it cannot be read."""
        self.path = path
        self._is_allowed = is_allowed
        self._watch = Watch(path)
        self._unreadable = ""
        with self._watch.reading():
            content = read_list_file(path)
        self._digest = self._last_seen = blake2b(content).digest()
        self._parsed = parse_list(str(path), content, is_allowed)

    @property
    def entries(self) -> list[ListEntry]:
        return self._parsed.entries

    @property
    def faults(self) -> list[str]:
        bad_lines = [f"{fault}. It is left out." for fault in self._parsed.faults]
        return [self._unreadable] if self._unreadable else bad_lines

    def refresh(self) -> bool:
        """Whether its entries changed. It must read the same twice, or it may be half saved."""
        if not self._watch.has_changed() and self._last_seen == self._digest:
            return False
        try:
            with self._watch.reading():
                content = read_list_file(self.path)
        except PostsiftError as error:
            self._unreadable = f"{error}. Its old entries stay in use."
            return False
        self._unreadable = ""
        before, self._last_seen = self._last_seen, blake2b(content).digest()
        if self._last_seen != before or before == self._digest:
            return False
        self._digest, self._parsed = before, parse_list(str(self.path), content, self._is_allowed)
        return True
