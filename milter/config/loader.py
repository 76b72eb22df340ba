"""From the TOML config file and the flags to Settings.

Any fault raises PostsiftError, with the file and the line where there is one.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from milter.config import networks, people, values
from milter.config.settings import OutgoingLimits, Settings, Thresholds
from milter.config.toml_file import TomlFile, nearest, read_content, read_value
from spam_model.errors import PostsiftError

DEFAULT_CONFIG = Path("/etc/postsift/postsift.toml")
Readers = Mapping[str, values.Reader]


def _readers(kind: type) -> Readers:
    return {f.name: get_args(f.type)[1] for f in fields(kind) if get_origin(f.type) is Annotated}


READERS = _readers(Settings)
_THRESHOLDS = {f.name: READERS[f.name] for f in fields(Thresholds)}
_LIMITS = _readers(OutgoingLimits)
_TABLES = ("domains", "users", "outgoing")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Read `config`, else the default file if there is one. Flags that are not None win."""
    given = {key: _read_flag(key, value) for key, value in flags.items() if value is not None}
    if config is None and not has_default_config():
        return Settings(**given)
    path = config or DEFAULT_CONFIG
    return ConfigFile(path, read_content(path)).settings(given)


def has_default_config() -> bool:
    """A file behind a closed folder or a broken link is one that cannot be read, not none."""
    try:
        DEFAULT_CONFIG.lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def _read_flag(key: str, value: Any) -> Any:
    try:
        return READERS[key](value)
    except ValueError as error:
        raise PostsiftError(f"--{key.replace('_', '-')}: {error}") from error


class ConfigFile(TomlFile):
    def settings(self, flags: Mapping[str, Any]) -> Settings:
        domains, users, outgoing = (self.table.pop(name, {}) for name in _TABLES)
        own_rules = self.table.pop("rules", [])
        found = self._read(self.table, READERS)
        if flags.keys() & {"relay", "deliver_to"}:
            # There is one next hop, so a flag for either kind replaces the file's.
            found |= {"relay": None, "deliver_to": None}
        settings = Settings(**found | dict(flags))
        if not isinstance(outgoing, dict):
            raise self._error("outgoing", "write [outgoing] on a line, and its settings below.")
        logins = outgoing.pop("logins", {})
        limits = OutgoingLimits(**self._read(outgoing, _LIMITS, "outgoing", "[outgoing]"))
        by_domain = self._tables("domains", domains, "domain", networks.domain, _THRESHOLDS)
        by_login = self._tables("outgoing.logins", logins, "login", people.login, _LIMITS)
        if own_rules or settings.rule_files:
            from milter.config.rule_files import read_rules  # RE2 is for sites that have rules

            settings = replace(settings, rules=read_rules(self, own_rules, settings.rule_files))
        return replace(
            settings,
            domains={name: replace(settings.thresholds, **own) for name, own in by_domain.items()},
            users=self._tables("users", users, "user", people.user, _THRESHOLDS),
            outgoing=limits,
            logins={name: replace(limits, **own) for name, own in by_login.items()},
        )

    def _tables(
        self, heading: str, tables: Any, noun: str, read_name: Callable[[str], str], known: Readers
    ) -> dict[str, dict[str, Any]]:
        """What each of the tables under a heading sets, by its name."""
        example = "example.org" if noun == "domain" else "ann@example.org"
        hint = f'write each {noun} as a table, with its name in quotes: [{heading}."{example}"]'
        if not isinstance(tables, dict):
            raise self._error(heading.rpartition(".")[2], hint)
        found: dict[str, dict[str, Any]] = {}
        for name, table in tables.items():
            if not isinstance(table, dict) or any(isinstance(v, dict) for v in table.values()):
                raise self._error(name, hint)
            own = self._read(table, known, name, f"a {noun}")
            found.setdefault(self._value(name, name, read_name), {}).update(own)
        return found

    def _read(
        self, table: Mapping[str, Any], known: Readers, table_name: str = "", owner: str = ""
    ) -> dict[str, Any]:
        for key in table:
            if key not in known:
                raise self._error(key, _why_unknown(key, known, owner), table_name)
        return {k: self._value(k, value, known[k], table_name) for k, value in table.items()}

    def _value(self, key: str, value: Any, read: values.Reader, table_name: str = "") -> Any:
        try:
            return read_value(self.path, read, value)
        except ValueError as error:
            raise self._error(key, str(error), table_name) from error

    def _error(self, key: str, problem: str, table_name: str = "") -> PostsiftError:
        start = self.find(table_name) if table_name else 0
        return self.error_at(self.find(key, start), f"{key}: {problem}")


def _why_unknown(key: str, known: Readers, owner: str) -> str:
    """`owner` is what the key's table stands for, or "" at the top of the file."""
    if key in READERS:
        return f"{owner} cannot have its own. Move the line above the first [table]."
    if key == "logins" or (owner == "[outgoing]" and "@" in key):
        return 'write a login\'s own limit under [outgoing.logins."ann@example.org"].'
    if key in _LIMITS:
        return "that belongs under [outgoing], or [outgoing.logins] for one login."
    names = [*known, *(() if owner else (*_TABLES, "rules"))]
    return f"no such setting. The nearest is {nearest(key.lower(), names)}."
