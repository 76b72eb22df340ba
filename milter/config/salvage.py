"""What a faulty config still says, for the commands that must work when things have gone wrong."""

import codecs
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from milter.config import loader
from milter.config.loader import READERS
from milter.config.settings import Settings
from milter.config.toml_file import read_content, read_value
from spam_model.errors import PostsiftError

SYSTEM_STATE = Path("/var/lib/postsift")
"""Where every config that we ship puts it."""
MIN_LIKENESS = 0.6

_QUOTES = "\"'`“”„‘’«»"
_NAMES_DATABASE = re.compile(rb"(?im)^[^#\n]*(postgres(ql)?:|\bdatabase\s*=)")
_LOOSE_LINE = re.compile(r"""\s*["']?([\w.-]+)["']?(?:\s*[=:]+|\s)\s*([^\s#,\]].*)""")


class Salvaged(NamedTuple):
    settings: Settings
    fault: str = ""
    state_is_sure: bool = True


def salvage_settings(config: Path | None, state: Path | None) -> Salvaged:
    """As `load_settings`, but a faulty file gives what is sound in it, and its first fault."""
    if config is None and not loader.has_default_config():
        return Salvaged(Settings(state=state))
    path, content = config or loader.DEFAULT_CONFIG, None
    try:
        content = read_content(path)
        flags = {"state": state} if state else {}
        return Salvaged(loader.ConfigFile(path, content).settings(flags))
    except PostsiftError as error:
        settings, is_sure = _salvage(path, content)
        if not settings.database and content and _NAMES_DATABASE.search(content):
            raise  # the state folder's own store would be the wrong one
        if state:
            settings, is_sure = replace(settings, state=state), True
        return Salvaged(settings, str(error), is_sure)


def _salvage(config: Path, content: bytes | None) -> tuple[Settings, bool]:
    """The settings that are sound, and whether their state folder is sure rather than a guess.

    `content` is None if the file cannot be read.
    """
    if content is None:
        system = config == loader.DEFAULT_CONFIG and SYSTEM_STATE.exists()
        return Settings(state=SYSTEM_STATE if system else None), False
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")
    sound = {}
    for key, value in (_parse(text) or _parse_each_line(text)).items():
        with suppress(KeyError, ValueError):
            sound[key] = read_value(config, READERS[key], value)
    if "state" in sound:
        # A line that sets it outweighs one that only looks as if it might.
        return Settings(**sound), len(set(_meant_folders(config, text, exactly=True))) <= 1
    meant = set(_meant_folders(config, text))
    existing = sorted(folder for folder in meant if folder and _is_state_folder(folder))
    if existing:
        return Settings(**sound, state=existing[0]), len(existing) == 1
    is_text = "\0" not in text and "\ufffd" not in text
    is_named = bool(meant or re.search(r"^[^#\n]*\bstate\b(?![.@-])", text, re.MULTILINE))
    return Settings(**sound), is_text and not is_named


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def _parse_each_line(text: str) -> dict[str, Any]:
    """Of two lines for one key, the first counts."""
    return {k: v for line in reversed(text.splitlines()) for k, v in _parse(line).items()}


def _meant_folders(config: Path, text: str, *, exactly: bool = False) -> Iterator[Path | None]:
    """What each line that may be meant to set `state` gives, or None if that is not a path."""
    for line in text.splitlines():
        if not (match := _LOOSE_LINE.match(line)):
            continue
        key, value = match[1], re.sub(r"\s#.*", "", match[2]).strip().strip(_QUOTES + "[],;")
        try:
            folder = read_value(config, READERS["state"], _parse(line).get(key, value))
        except ValueError:
            folder = None
        if key == "state" or (not exactly and key not in READERS and _may_be_state(key, folder)):
            yield folder


def _may_be_state(key: str, folder: Path | None) -> bool:
    likeness = SequenceMatcher(None, key.lower(), "state").ratio()
    if "state" in key.lower() or likeness >= MIN_LIKENESS:
        return True
    return bool(folder and _is_state_folder(folder))


def _is_state_folder(folder: Path) -> bool:
    with suppress(OSError):
        return any(
            p.suffix == ".sqlite" or p.match("daemon-*.json") or p.name == "mirror"
            for p in folder.iterdir()
        )
    return False
