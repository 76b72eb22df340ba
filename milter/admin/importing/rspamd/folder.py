"""rspamd's folder as one tree of settings, with includes and priorities resolved."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.draft import NO_COUNTERPART, Draft, Entry
from milter.admin.importing.rspamd.ucl import Keys, Leaf, parse_ucl
from milter.admin.importing.sources import Line, Sources, is_file
from spam_model.errors import PostsiftError

LOCAL_PRIORITY, OVERRIDE_PRIORITY = 1, 10
_READ = re.compile(r"(actions|multimap|rbl|settings|groups|metrics|\w+_group)\.conf|(options)\.inc")
_TOP_FILES = {
    "actions.conf": 0,
    "rspamd.conf.local": 0,
    "rspamd.conf.local.override": OVERRIDE_PRIORITY,
    "rspamd.conf.override": OVERRIDE_PRIORITY,
}
_CONFDIR = re.compile(r"^/*(?:\$\{?(?:LOCAL_)?CONFDIR\}?|(?:usr/local/)?etc/rspamd)/+")
_DBDIR = re.compile(r"^/*\$\{?DBDIR\}?")
_REASONS = {
    r"classifier.*|statistic.*|neural.*": "postsift has its own model: see postsift train",
    r"dkim_signing.*|arc\..*": "postsift signs no mail. Keep rspamd for that, or use OpenDKIM",
    r"(?:spf|dkim|dmarc)\.conf": "postsift checks this by itself",
    r"(?:ratelimit|replies)\.conf": "see postsift setup postfix for outgoing mail",
    r"external_relay\.conf": "name your gateways in trusted_relays",
    r".*\.(?:map|list|txt|re)": "no converted multimap uses it",
}


@dataclass
class Node:
    values: list[Entry] = field(default_factory=list)
    children: dict[str, "Node"] = field(default_factory=dict)
    priority: int = 0

    def __getitem__(self, key: str) -> "Node":
        """An empty one for a key that is not set."""
        return self.children.get(key) or Node()

    def walk(self, keys: Keys = ()) -> Iterator[tuple[Keys, "Node"]]:
        yield keys, self
        for key, child in self.children.items():
            yield from child.walk((*keys, key))

    @property
    def lines(self) -> list[Line]:
        return [line for _, node in self.walk() for _, line in node.values]

    @property
    def text(self) -> str:
        if self.children or len({text for text, _ in self.values}) > 1:
            raise Unconvertible(f"{self.lines[0].label} has several values")
        return self.values[0].text if self.values else ""

    @property
    def is_on(self) -> bool:
        return self.text.lower() in ("true", "yes", "on")

    @property
    def number(self) -> float:
        try:
            if math.isfinite(number := float(self.text)) and abs(number) < 1e9:
                return number
        except ValueError:
            pass
        raise Unconvertible("expected a number")

    def require_enabled(self) -> None:
        if self["disabled"].is_on or (self["enabled"].values and not self["enabled"].is_on):
            raise Unconvertible("it is turned off")


class Folder:
    def __init__(self, path: Path, draft: Draft) -> None:
        """`path` is /etc/rspamd, its local.d, or a copy of either."""
        names = {each.name for each in path.iterdir()}
        if names & {"local.d", "override.d", "rspamd.conf"}:
            self._root, self._local = path, path / "local.d"
        else:
            self._root, self._local = path / ".." if path.name in ("", "..") else path.parent, path
        self.tree, self.sources, self._draft = Node(), Sources(), draft
        self._layers = {self._local: LOCAL_PRIORITY}
        # The neighbours of a folder with another name may have nothing to do with it.
        name = self._local.resolve().name
        if self._local != path or name in ("local.d", "override.d"):
            self._layers = {self._root / "local.d": LOCAL_PRIORITY}
            self._local = self._root / "local.d"
            self._layers[self._root / "override.d"] = OVERRIDE_PRIORITY
            for top, priority in _TOP_FILES.items():
                if is_file(self._root / top):
                    self._load(self._root / top, (), priority, priority < OVERRIDE_PRIORITY, 0)
        for layer, priority in self._layers.items():
            for file in sorted(filter(is_file, layer.iterdir() if layer.is_dir() else ())):
                known = _READ.fullmatch(file.name)
                if known and file.resolve() not in self.sources.paths:
                    self._load(file, (known[1] or known[2],), priority, priority == 1, 0)
        if not self.sources.paths and not any(f.suffix in (".conf", ".inc") for f in self._files()):
            raise PostsiftError(f"{path}: no rspamd settings. Name /etc/rspamd or its local.d.")

    def locate(self, written: str) -> Path:
        """The file that a setting names. rspamd's own folder is taken to be this one."""
        if inner := _CONFDIR.match(written):
            rest = written[inner.end() :]
            local = rest.removeprefix("local.d/").lstrip("/")
            return self._local / local if rest.startswith("local.d/") else self._root / rest
        return self._root / _DBDIR.sub("/var/lib/rspamd", written)

    def skip_unread_files(self) -> None:
        for file in self._files():
            if file.resolve() not in self.sources.paths:
                reasons = (why for name, why in _REASONS.items() if re.fullmatch(name, file.name))
                self._draft.skip(next(reasons, NO_COUNTERPART), Line(str(file), 0, ""))

    def _files(self) -> list[Path]:
        found = [self._root / "rspamd.local.lua", *sorted(self._root.glob("lua.local.d/*.lua"))]
        for layer in self._layers:
            shown = (f for f in layer.rglob("*") if "/." not in f"/{f.relative_to(layer)}")
            found += sorted(shown)
        return list(filter(is_file, found))

    def _load(self, file: Path, prefix: Keys, priority: int, merges: bool, depth: int) -> None:
        for leaf in parse_ucl(self.sources.read(file, depth), str(file)):
            keys = (*prefix, *leaf.keys)
            line = Line(str(file), leaf.line, ".".join(leaf.keys))
            if keys[-1] not in (".include", ".try_include"):
                # Without merging, a key replaces all that a lower priority has under it.
                level = len(keys) if merges else len(prefix) + 1
                self._set(keys, Entry(leaf.text, self._draft.announce(line)), priority, level)
            elif files := self._included(leaf):
                given = re.search(r"priority\s*=\s*(\d{1,2})", leaf.options)
                own = (int(given[1]), "merge" in leaf.options) if given else (priority, merges)
                for each in files:
                    self._load(each, keys[:-1], *own, depth + 1)
            elif not re.search(r"try\s*=\s*true", leaf.options) and keys[-1] == ".include":
                self._draft.skip("there is no such file", line)

    def _included(self, leaf: Leaf) -> list[Path]:
        path = self.locate(leaf.text)
        if not re.search(r"glob\s*=\s*true", leaf.options):
            return [path] if is_file(path) else []
        try:
            return sorted(filter(is_file, path.parent.glob(path.name)))
        except (OSError, ValueError):
            return []

    def _set(self, keys: Keys, value: Entry, priority: int, level: int) -> None:
        node, reason = self.tree, "a file of higher priority replaces it"
        for depth, key in enumerate(keys, 1):
            parent, node = node, node.children.setdefault(key, Node(priority=priority))
            if depth == level and node.priority < priority:
                self._draft.skip(reason, *node.lines)
                node = parent.children[key] = Node(priority=priority)
            elif node.priority > priority and (
                depth == len(keys) or (depth > 1 and node.priority >= OVERRIDE_PRIORITY)
            ):
                self._draft.skip(reason, value.line)
                return
        node.values.append(value)
