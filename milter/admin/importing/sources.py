"""The other filter's files, read within limits. One that cannot be read raises PostsiftError."""

import re
from pathlib import Path
from typing import NamedTuple

import webencodings

from spam_model.errors import PostsiftError

MAX_BYTES = 32 << 20
"""Of all files together. A file counts each time that it is included."""
MAX_FILES = 2000
MAX_INCLUDE_DEPTH = 10
MAX_NESTING = 30
UNDECODABLE = "\ufffd"


class Line(NamedTuple):
    file: str
    number: int
    """0 stands for the whole file."""
    label: str
    """What the line sets. Never its value, which may be a password."""


class Sources:
    def __init__(self) -> None:
        self.paths: set[Path] = set()
        self._bytes = self._files = 0

    def read(self, path: Path, depth: int = 0) -> str:
        """With LF line ends. `depth` is the number of includes that led here."""
        if depth > MAX_INCLUDE_DEPTH:
            raise PostsiftError(
                f"{path}: includes go over {MAX_INCLUDE_DEPTH} deep. Does it include itself?"
            )
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES - self._bytes + 1)
        except OSError as error:
            raise PostsiftError(f"{path}: cannot read it: {error.strerror}") from error
        self._bytes += len(content)
        self._files += 1
        if self._bytes > MAX_BYTES or self._files > MAX_FILES:
            raise PostsiftError(
                f"{path}: an import reads at most {MAX_BYTES >> 20} MiB in {MAX_FILES:,} files."
            )
        text = webencodings.decode(content, "utf-8")[0]
        if "\0" in text:
            raise PostsiftError(f"{path}: not a text file. Unpack it, or save it as UTF-8.")
        self.paths.add(path.resolve())
        return re.sub(r"\r\n?", "\n", text)


def is_file(path: Path) -> bool:
    """A config may name anything, such as a device or a name that is too long."""
    try:
        return path.is_file()
    except OSError:
        return False
