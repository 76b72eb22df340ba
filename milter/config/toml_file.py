"""A TOML file of the administrator's. Any fault raises PostsiftError, with the file and line."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from milter.config import values
from spam_model.errors import PostsiftError


def read_content(path: Path, what: str = "config") -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PostsiftError(f"{path}: cannot read the {what}: {error.strerror}") from error


def read_value(config: Path, read: values.Reader, value: Any) -> Any:
    def anchored(result: Any) -> Any:
        # Commands start in different folders, and must all mean the same file.
        return config.parent.absolute() / result if isinstance(result, Path) else result

    result = read(value)
    return tuple(map(anchored, result)) if type(result) is tuple else anchored(result)


def nearest(key: str, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(key, list(names), n=1, cutoff=0)[0]


class TomlFile:
    def __init__(self, path: Path, content: bytes) -> None:
        import tomllib  # here, since most commands run with no config file

        self.path = path
        try:
            self.text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
            self.table = tomllib.loads(self.text)
        except UnicodeDecodeError as error:
            raise PostsiftError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            raise PostsiftError(
                f"{path}: not valid TOML: {error}. {_syntax_fix(str(error), self.text)}"
            ) from error
        except (ValueError, RecursionError) as error:
            raise PostsiftError(f"{path}: a value is too long, or nested too deeply.") from error

    def find(self, key: str, start: int = 0) -> int:
        """tomllib keeps no positions, so look for the key in the text, past any comments."""
        pattern = rf"""^[^#\n]*?(?<![\w-])({re.escape(key)})["']?\s*[=.\]]"""
        line_start = self.text.rfind("\n", 0, start) + 1
        match = re.compile(pattern, re.MULTILINE).search(self.text, line_start)
        return match.start(1) if match else start

    def error_at(self, offset: int, problem: str) -> PostsiftError:
        line = self.text.count("\n", 0, offset) + 1
        return PostsiftError(f"{self.path}, line {line}: {problem}")


def _syntax_fix(problem: str, text: str) -> str:
    if re.match("Cannot (overwrite|declare)", problem):
        return "That is set twice: keep one."
    if re.match(r"Unescaped '\\|Invalid hex", problem):
        return "Put text that has a backslash in 'single quotes'."
    place = re.search(r"line (\d+), column (\d+)", problem)
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if not found.isascii() or found == "\0":
        return f"Retype the character U+{ord(found):04X} there, and save the file as UTF-8."
    return 'Write name = value, with text in "quotes" and # before each comment.'
