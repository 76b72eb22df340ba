"""The state folder: model versions and corrections. No other package knows how they are stored.

Reading creates nothing. State that exists but cannot be read raises PostsiftError.
"""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from spam_model.errors import PostsiftError
from spam_model.identity import KEY_BYTES
from spam_model.model import Model
from spam_model.model_file import STARTER, load_model, save_model
from spam_model.state import database
from spam_model.state.ledger import Ledger
from spam_model.state.ownership import as_owner

KEPT_VERSIONS = 5  # of the promoted ones, and as many of the others
READ_BATCH_MESSAGES = 200

_PROMOTE = (
    "UPDATE versions SET promotion = (SELECT coalesce(max(promotion), 0) + 1 FROM versions)"
    " WHERE name = ?"
)


class Version(NamedTuple):
    name: str
    added: float
    promotion: int | None
    """Its place in the line of promoted versions; None if refused or rolled back."""
    note: str
    info: dict[str, Any]


class Correction(NamedTuple):
    key: bytes
    raw: bytes
    spam: bool
    user: str | None
    """None is the administrator."""
    trusted: bool
    time: float


def default_state_path() -> Path:
    from platformdirs import user_data_path

    return user_data_path("postsift")


class State:
    def __init__(self, path: Path) -> None:
        self.path = Path(path)

    @contextmanager
    def ledger(self, *, write: bool = False) -> Iterator[Ledger]:
        """One transaction on the corrections. Others wait for it, so keep it short."""
        with (database.writing if write else database.reading)(self.path) as connection:
            yield Ledger(connection)

    def corrections(self) -> Iterator[Correction]:
        """Every correction with its message. No lock is held while the caller works."""
        last = 0
        while True:
            with self.ledger() as ledger:
                entries = ledger.entries_after(last, READ_BATCH_MESSAGES)
                messages = [ledger.message(entry.id) for entry in entries]
            if not entries:
                return
            for entry, raw in zip(entries, messages, strict=True):
                user = entry.user or None
                yield Correction(
                    entry.key, raw, bool(entry.spam), user, bool(entry.trusted), entry.time
                )
            last = entries[-1].id

    def count_corrections(self) -> tuple[int, int]:
        """(ham, spam)"""
        ((total, spam),) = self._query("SELECT count(*), total(spam) FROM corrections")
        return total - int(spam), int(spam)

    def versions(self) -> list[Version]:
        """Newest first."""
        rows = self._query(
            "SELECT name, added, promotion, note, info FROM versions ORDER BY added DESC"
        )
        return [Version._make((*row[:-1], json.loads(row[-1]))) for row in rows]

    def current(self) -> Version | None:
        """The version in use, or None while that is the starter."""
        return next(iter(self._promoted()), None)

    def model_path(self) -> Path:
        current = self.current()
        return self._file(current.name) if current else STARTER

    def add_version(self, model: Model, trained_on: Iterable[bytes], note: str) -> None:
        """Keep a model, not yet in use, with the keys of the messages that it was trained on."""
        row = (model.version, time.time(), note, json.dumps(model.info), b"".join(trained_on))
        with database.writing(self.path) as connection:
            save_model(model, self._file(model.version))
            self._file(model.version).chmod(0o600)
            connection.execute(
                "INSERT INTO versions (name, added, note, info, trained_on) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (name) DO UPDATE SET added = excluded.added, note = excluded.note",
                row,
            )
            dropped = connection.execute(
                "SELECT name FROM (SELECT name, row_number() OVER (PARTITION BY promotion IS NULL"
                " ORDER BY promotion DESC, added DESC) AS age FROM versions) WHERE age > ?",
                (KEPT_VERSIONS,),
            ).fetchall()
            connection.executemany("DELETE FROM versions WHERE name = ?", dropped)
        with as_owner(self.path):
            for (name,) in dropped:
                self._file(name).unlink(missing_ok=True)

    def trained_on(self, name: str) -> set[bytes]:
        rows = self._query("SELECT trained_on FROM versions WHERE name = ?", name)
        keys = rows[0][0] if rows else b""
        return {keys[start : start + KEY_BYTES] for start in range(0, len(keys), KEY_BYTES)}

    def promote(self, name: str) -> None:
        self._known(name)
        with database.writing(self.path) as connection:
            connection.execute(_PROMOTE, (name,))

    def rollback(self, name: str | None = None) -> None:
        """Leave the current version for `name`, else for the one before it, and hold promotion."""
        line = [version.name for version in self._promoted()]
        if name is None and not line:
            raise PostsiftError(f"nothing to roll back: {self.path} uses the starter model")
        target = name or next(iter(line[1:]), None)
        if target:
            load_model(self._file(self._known(target)))  # never switch to a damaged file
        with database.writing(self.path) as connection:
            if line and line[0] != target:
                query = "UPDATE versions SET promotion = NULL, note = 'rolled back' WHERE name = ?"
                connection.execute(query, (line[0],))
            connection.execute(_PROMOTE, (target,))
            connection.execute("UPDATE status SET held = 1")

    def held(self) -> bool:
        """Whether a rollback holds off promotion."""
        return bool(self._query("SELECT held FROM status")[0][0])

    def release(self) -> None:
        with database.writing(self.path) as connection:
            connection.execute("UPDATE status SET held = 0")

    def _promoted(self) -> list[Version]:
        """The current version, then those that a rollback would reach."""
        promoted = [version for version in self.versions() if version.promotion]
        return sorted(promoted, key=lambda version: -(version.promotion or 0))

    def _known(self, name: str) -> str:
        if name not in (version.name for version in self.versions()):
            raise PostsiftError(f"no model version {name!r} in {self.path}: see `postsift models`")
        return name

    def _file(self, name: str) -> Path:
        if not name.isalnum():
            raise PostsiftError(f"the store in {self.path} is damaged: restore it from a backup")
        return self.path / f"model-{name}{STARTER.suffix}"

    def _query(self, query: str, *values: object) -> list[Any]:
        with database.reading(self.path) as connection:
            return connection.execute(query, values).fetchall()
