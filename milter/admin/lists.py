"""What `postsift allow` and `postsift block` do."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from milter.checks.lists.files import ListFile
from milter.checks.lists.senders import is_network
from milter.checks.lists.site_lists import configured_entries, list_files
from milter.config import networks, people
from milter.config.settings import Settings
from milter.config.stores import site_store
from milter.pipeline.policy import NEVER_REJECTED
from spam_model.addressing.addresses import local_part
from spam_model.errors import PostsiftError
from spam_model.features.evidence.hosts import is_open_to_all, place
from spam_model.store.folder import Store
from spam_model.store.lists import ListEntry, Position

ADDED, CONFIG = "added", "config"
MAX_NOTE_CHARACTERS = 500
WAIT_SECONDS = 20
WIDE_PREFIX = 8


class Listed(NamedTuple):
    entry: ListEntry
    source: str
    """ADDED by a command, CONFIG, or a file's path."""

    def as_dict(self) -> dict[str, Any]:
        entry = self.entry
        return {
            "list": list_name(entry),
            "entry": entry.name,
            "for": entry.scope or None,
            "own": bool(entry.is_own),
            "note": entry.note,
            "added": entry.changed or None,
            "expires": None if entry.expires == math.inf else entry.expires,
            "source": self.source,
        }


def list_name(entry: ListEntry) -> str:
    return "allow" if entry.is_allowed else "block"


def entry_name(written: str) -> str:
    return str(_read(networks.full_entry, written.strip().removeprefix("<").removesuffix(">")))


def scope_name(written: str | None) -> str:
    return people.SITE if written is None else str(_read(people.scope, written))


def add_entries(settings: Settings, entries: Sequence[ListEntry]) -> list[ListEntry | None]:
    """All or none. Returns the entry whose place each has taken."""
    for entry in entries:
        if entry.is_own and (not entry.scope or entry.scope.startswith("@")):
            raise PostsiftError("--own is for one user's list: give --for with an address.")
        if len(entry.note) > MAX_NOTE_CHARACTERS:
            raise PostsiftError(f"a note has at most {MAX_NOTE_CHARACTERS} characters")
        if entry.is_allowed and is_network(entry.name) and entry.name.endswith("/0"):
            raise PostsiftError(f"{entry.name} is the whole internet, and would let all spam in")
    return _store(settings).lists.add(entries)


def remove_entries(settings: Settings, entries: Sequence[ListEntry]) -> list[bool]:
    return _store(settings).lists.remove(entries)


class AllEntries:
    """Of both lists, wherever they are written. Asked again, it reads only what has changed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._files: list[ListFile] | None = None
        self._written: list[Listed] | None = None
        self._added: dict[tuple[object, ...], Listed] = {}
        self._position: Position | None = None

    def read(self, warn: Callable[[str], None]) -> list[Listed]:
        written = self.written(warn)
        self._position, is_whole, changed = _store(self._settings).lists.changes(self._position)
        if is_whole:
            self._added.clear()
        self._added.update((entry[:3], Listed(entry, ADDED)) for entry in changed)
        now = time.time()
        return written + [each for each in self._added.values() if each.entry.expires > now]

    def written(self, warn: Callable[[str], None]) -> list[Listed]:
        """Those in the config and in its files."""
        if self._files is None:
            self._written = None
            try:
                self._files = list_files(self._settings)
            except PostsiftError as error:
                warn(str(error))
        files = self._files or []
        # A file must read the same twice before its new entries count.
        if [file for file in files * 2 if file.refresh()] or self._written is None:
            self._written = [Listed(entry, CONFIG) for entry in configured_entries(self._settings)]
            self._written += [Listed(each, str(f.path)) for f in files for each in f.entries]
        for fault in (fault for file in files for fault in file.faults):
            warn(fault)
        return self._written


def all_entries(settings: Settings, warn: Callable[[str], None]) -> list[Listed]:
    return AllEntries(settings).read(warn)


def find_entries(
    settings: Settings, is_allowed: bool, text: str, scope: str | None, warn: Callable[[str], None]
) -> list[Listed]:
    """Those of one list with this text in their name or note, and that hold for this mail."""
    scopes = None if scope is None else people.scopes_of(scope_name(scope))
    written, text = AllEntries(settings).written(warn), text.lower()
    # The store ignores the case of ASCII letters alone.
    added = _store(settings).lists.in_force(is_allowed, text if text.isascii() else "")
    return [
        each
        for each in (*written, *(Listed(entry, ADDED) for entry in added))
        if each.entry.is_allowed == is_allowed
        and (scopes is None or each.entry.scope in scopes)
        and text in f"{each.entry.name} {each.entry.note}".lower()
    ]


def place_of(entry: ListEntry) -> str:
    whose = f"for {entry.scope.removeprefix('@')}" if entry.scope else "for the whole site"
    return f"the {'own ' * entry.is_own}{list_name(entry)} list {whose}"


def cautions(settings: Settings, entry: ListEntry) -> Iterator[str]:
    """Where a new entry may not do what its author expects."""
    name, domain = entry.name, entry.name.removeprefix("=")
    is_domain = not (is_network(name) or "@" in name)
    if entry.is_allowed and not is_network(name):
        if not settings.can_verify_senders:
            yield f'{name} counts only where SPF or DKIM passes, and dns is "off".'
        if is_domain and is_open_to_all(name):
            yield f"anyone can get an address in {name}, and so past the filter."
    if not entry.is_allowed:
        if is_domain and place(domain).free_mail:
            yield f"{name} is a mail provider, and this blocks all of its users."
        if name in settings.allow:
            yield f"{name} is also in the config's allow list, which wins for the whole site."
        if entry.scope and local_part(entry.scope) in NEVER_REJECTED:
            yield f"mail for {entry.scope} is tagged, but never refused or kept."
    if is_network(name) and int(name.rpartition("/")[2]) < WIDE_PREFIX:
        yield f"{name} is a large part of the internet."


def _read(read: Callable[[str], object], written: str) -> object:
    try:
        return read(written)
    except ValueError as error:
        raise PostsiftError(str(error)[:400]) from None


def _store(settings: Settings) -> Store:
    return site_store(settings, WAIT_SECONDS)
