"""What a state folder has as files: the models, and the secret."""

import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from spam_model.errors import PostsiftError
from spam_model.store.model_files import ModelFiles
from spam_model.store.ownership import create_folder
from spam_model.store.part import Connection, Part
from spam_model.store.secret import Secret


class SharedModelFiles(ModelFiles):
    """A model is loaded from a copy in the folder, which is fetched when it is first needed."""

    def __init__(self, folder: Path, main: Part) -> None:
        super().__init__(folder)
        self._main = main

    def path(self, name: str) -> Path:
        if not (path := super().path(name)).exists():
            create_folder(self._folder.parent)
            with self._main.reading() as connection:
                if not fetch_model(connection, name, ModelFiles(self._folder)):
                    raise PostsiftError(f"{self._main.place} has lost the file of model {name}")
        return path

    def has(self, name: str) -> bool:
        with self._main.reading() as connection:
            query = "SELECT 1 FROM model_files WHERE name = ?"
            return bool(connection.execute(query, (name,)).fetchone())

    def save(self, name: str, content: bytes, written: float | None = None) -> None:
        with self._main.writing() as connection:
            connection.execute("DELETE FROM model_files WHERE name = ?", (name,))
            add_model(connection, name, content, written or time.time())

    def drop(self, names: Iterable[str]) -> None:
        with self._main.writing() as connection:
            query = "DELETE FROM model_files WHERE name NOT IN (SELECT name FROM versions)"
            connection.execute(query)
        ModelFiles(self._folder).drop(names)


class SharedSecret(Secret):
    """It is made when the database is set up."""

    def __init__(self, common: Part) -> None:
        self._common = common

    def read(self) -> bytes:
        with self._common.reading() as connection:
            return read_secret(connection)


def add_model(connection: Connection, name: str, content: bytes, written: float) -> None:
    connection.execute("INSERT INTO model_files VALUES (?, ?, ?)", (name, written, content))


def fetch_model(connection: Connection, name: str, into: ModelFiles) -> bool:
    query = "SELECT content, written FROM model_files WHERE name = ?"
    if row := connection.execute(query, (name,)).fetchone():
        into.save(name, *row)
    return bool(row)


def identity_of(secret: bytes) -> str:
    """What tells one site's database from another's."""
    return sha256(secret).hexdigest()


def set_secret(connection: Connection, secret: bytes) -> None:
    connection.execute("DELETE FROM secret")
    connection.execute("INSERT INTO secret VALUES (?)", (secret,))
    query = "INSERT INTO identities VALUES (?) ON CONFLICT DO NOTHING"
    connection.execute(query, (identity_of(secret),))


def read_secret(connection: Connection) -> bytes:
    return connection.execute("SELECT content FROM secret").fetchone()[0]
