"""The model versions in the store, and which of them is in use.

A version whose file is missing is passed over, so that the daemon starts. `fault` says so.
The model's own code is imported only where it is used: it takes as long as the rest of a command.
"""

import json
import time
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from spam_model.errors import PostsiftError
from spam_model.identity import KEY_BYTES
from spam_model.store.model_files import ModelFiles
from spam_model.store.part import Connection, Part

if TYPE_CHECKING:
    from spam_model.model.classifier import Model

KEPT_VERSIONS = 5  # of the promoted ones, and as many of the others

_PROMOTE = (
    "UPDATE versions SET promotion = (SELECT coalesce(max(promotion), 0) + 1 FROM versions)"
    " WHERE name = ?"
)
_LINE = "SELECT name, added FROM versions WHERE promotion > 0 ORDER BY promotion DESC"
"""The current version, then those that a rollback would reach."""


class Version(NamedTuple):
    name: str
    added: float
    promotion: int | None
    """Its place in the line of promoted versions; None if refused or rolled back."""
    note: str
    info: dict[str, Any]
    """What the model says of itself. Empty if that record is damaged."""


class Standing(NamedTuple):
    """What a rollback or a promotion changes."""

    current: str | None
    held: bool


class ModelVersions:
    def __init__(self, part: Part, files: ModelFiles) -> None:
        self._part = part
        self._files = files

    def versions(self) -> list[Version]:
        """Newest first."""
        rows = self._query(
            "SELECT name, added, promotion, note, info FROM versions ORDER BY added DESC"
        )
        return [self._version(*row) for row in rows]

    def current(self) -> Version | None:
        """The version in use, or None while that is the starter."""
        name = self._current_name()
        return next((version for version in self.versions() if version.name == name), None)

    def fault(self) -> str:
        """Why the version that was last promoted is not in use, or ""."""
        promoted, current = self.standing().current, self._current_name()
        if promoted in (None, current):
            return ""
        return (
            f"the file of model {promoted} is missing from {self._part.place}, so "
            f"{f'model {current}' if current else 'the starter'} is in use. Put it back, use "
            "`postsift restore`, or train again."
        )

    def load_current(self) -> "Model":
        from spam_model.model.file import load_model

        return load_model(self._current_path())

    def current_stamp(self) -> Hashable:
        """Quick to get, and another whenever `load_current` may give another model."""
        from spam_model.model.file import file_stamp

        return file_stamp(self._current_path())

    def add(self, model: "Model", trained_on: Iterable[bytes], note: str) -> None:
        """Keep a model, not yet in use, with the keys of the messages that it was trained on."""
        from spam_model.model.file import file_content

        row = (model.version, time.time(), note, json.dumps(model.info), b"".join(trained_on))
        with self._part.writing() as connection:
            self._files.save(model.version, file_content(model))
            connection.execute(
                "INSERT INTO versions (name, added, note, info, trained_on) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (name) DO UPDATE SET note = excluded.note,"
                " trained_on = excluded.trained_on, added ="
                " CASE WHEN versions.promotion > 0 THEN versions.added ELSE excluded.added END",
                row,
            )
            dropped = connection.execute(
                "SELECT name FROM (SELECT name, row_number() OVER (PARTITION BY promotion IS NULL"
                " ORDER BY promotion DESC, added DESC) AS age FROM versions) AS aged WHERE age > ?",
                (KEPT_VERSIONS,),
            ).fetchall()
            connection.executemany("DELETE FROM versions WHERE name = ?", dropped)
        self._files.drop([name for (name,) in dropped])

    def trained_on(self, name: str) -> set[bytes]:
        """Message keys. Those of a version from a store of format 1 are of that format."""
        rows = self._query("SELECT CAST(trained_on AS BLOB) FROM versions WHERE name = ?", name)
        keys = (rows[0][0] if rows else None) or b""
        return {keys[start : start + KEY_BYTES] for start in range(0, len(keys), KEY_BYTES)}

    def promote(self, name: str, expected: Standing | None = None) -> bool:
        """Put a version in use, unless a rollback or a promotion has come since `expected`."""
        self._require(name)
        with self._part.writing() as connection:
            if expected and expected != _standing(connection):
                return False
            connection.execute(_PROMOTE, (name,))
            connection.execute("UPDATE versions SET added = ? WHERE name = ?", (time.time(), name))
        return True

    def standing(self) -> Standing:
        with self._part.reading() as connection:
            return _standing(connection)

    def rollback(self, name: str | None = None) -> None:
        """Leave the current version for `name`, else for the one before it, and hold promotion.

        Every version that is newer than the target leaves the line, so that the next rollback
        goes further back.
        """
        from spam_model.model.file import load_model

        if name is None and self.standing().current is None:
            raise PostsiftError(f"nothing to roll back: {self._part.place} uses the starter model")
        if name:
            self._require(name)
        with self._part.writing() as connection:
            line = connection.execute(_LINE).fetchall()
            target = name or next((each for each, added in line if added < line[0][1]), None)
            if target:
                load_model(self._files.path(target))  # never switch to a damaged file
            connection.execute(
                "UPDATE versions SET promotion = NULL, note = 'rolled back' WHERE promotion > 0"
                " AND added > coalesce((SELECT added FROM versions WHERE name = ?), 0)",
                (target,),
            )
            connection.execute(_PROMOTE, (target,))
            connection.execute("UPDATE status SET held = 1")

    def held(self) -> bool:
        """Whether a rollback holds off promotion."""
        return self.standing().held

    def release(self) -> None:
        with self._part.writing() as connection:
            connection.execute("UPDATE status SET held = 0")

    def _version(self, name: str, added: float, promotion: int, note: str, info: str) -> Version:
        try:
            place = promotion and int(promotion)
            return Version(str(name), float(added), place, str(note), _parsed(info))
        except (TypeError, ValueError) as error:
            raise self._damaged() from error

    def _damaged(self) -> PostsiftError:
        return PostsiftError(f"the store in {self._part.place} is damaged: use `postsift restore`")

    def _require(self, name: str) -> None:
        if name not in (version.name for version in self.versions()):
            raise PostsiftError(
                f"no model version {name!r} in {self._part.place}: see `postsift models`"
            )

    def _current_name(self) -> str | None:
        with self._part.reading() as connection:
            names = promoted_names(connection)
        return next(filter(self._files.has, names), None)

    def _current_path(self) -> Path:
        from spam_model.model.file import STARTER

        name = self._current_name()
        return self._files.path(name) if name else STARTER

    def _query(self, query: str, *values: object) -> list[Any]:
        with self._part.reading() as connection:
            return connection.execute(query, values).fetchall()


def promoted_names(connection: Connection) -> list[str]:
    """The latest first."""
    return [name for name, _ in connection.execute(_LINE)]


def _parsed(info: str) -> dict[str, Any]:
    try:
        return dict(json.loads(info))
    except (TypeError, ValueError):
        return {}


def _standing(connection: Connection) -> Standing:
    (held,) = connection.execute("SELECT max(held) FROM status").fetchone()
    current = connection.execute(_LINE).fetchone()
    return Standing(current[0] if current else None, bool(held))
