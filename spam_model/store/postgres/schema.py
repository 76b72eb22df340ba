"""Setting the database up, and migrating it.

Each part of the store has a schema of its own, such as `postsift_lists`. The schema `postsift`
holds what only PostgreSQL needs: the parts' formats, and what a state folder has as files.
"""

import os
from collections.abc import Mapping

from spam_model.errors import PostsiftError
from spam_model.store.database import Schema
from spam_model.store.folder import ALL_PARTS
from spam_model.store.layout import layout
from spam_model.store.postgres.connection import PostgresConnection
from spam_model.store.postgres.files import set_secret
from spam_model.store.secret import SECRET_BYTES
from spam_model.store.store_file import FileKind

_FORMAT_1 = """
CREATE TABLE model_files (
    name TEXT PRIMARY KEY,
    written REAL NOT NULL,
    content BLOB NOT NULL
);
CREATE TABLE secret (
    content BLOB NOT NULL
);
CREATE TABLE identities (         -- a hash of the secret, and of each that a restore has replaced
    identity TEXT PRIMARY KEY
);
CREATE TABLE servers (
    name TEXT PRIMARY KEY,
    seen REAL NOT NULL,           -- by the database's clock
    facts TEXT NOT NULL           -- JSON
);
CREATE TABLE last_words (         -- when a user last spoke of a message
    digest BLOB PRIMARY KEY,      -- of both
    time REAL NOT NULL
);
CREATE TABLE receipts (           -- for the items that an outbox has last handed over
    token TEXT PRIMARY KEY,
    time REAL NOT NULL
)"""

# Most of them are packed already, and PostgreSQL's attempt takes longer than storing them.
_BYTES_COLUMNS = """SELECT CAST(table_name AS TEXT), CAST(column_name AS TEXT)
    FROM information_schema.columns WHERE table_schema = ? AND data_type = 'bytea'"""

COMMON = FileKind("", Schema((_FORMAT_1,)), "")
KINDS = (COMMON, *ALL_PARTS)


def schema_name(kind: FileKind) -> str:
    return "_".join(filter(None, ("postsift", kind.name.partition(".")[0])))


def is_current(formats: Mapping[str, int], place: str) -> bool:
    """Raises PostsiftError if a later release has migrated any part."""
    ours = {schema_name(kind): kind.schema.format for kind in KINDS}
    for name, found in formats.items():
        if found > ours.get(name, found):
            raise PostsiftError(
                f"{place} has a newer schema: {name} has format {found}, but this release reads "
                f"up to {ours[name]}. Upgrade postsift on this server."
            )
    return all(formats.get(name) == number for name, number in ours.items())


def stored_formats(connection: PostgresConnection, place: str) -> dict[str, int]:
    """In a new database, this makes their table."""
    if connection.encoding != "UTF8":
        raise PostsiftError(
            f"{place} has the encoding {connection.encoding}. Create the database again with "
            "`createdb --encoding UTF8 --template template0`."
        )
    return dict(
        connection.script(
            "CREATE SCHEMA IF NOT EXISTS postsift;"
            "CREATE TABLE IF NOT EXISTS postsift.formats (part TEXT PRIMARY KEY, format INTEGER);"
            "SELECT * FROM postsift.formats"
        )
    )


def migrate(connection: PostgresConnection, formats: Mapping[str, int]) -> None:
    for kind in KINDS:
        name = schema_name(kind)
        connection.script(f"CREATE SCHEMA IF NOT EXISTS {name}; SET LOCAL search_path = {name}")
        if found := formats.get(name):
            for statement in kind.schema.statements(found):
                connection.execute(statement)
        else:
            for table in layout(kind.schema).values():
                for statement in (table.definition, *table.indexes):
                    connection.execute(statement)
                connection.insert(table.name, table.columns, table.first_rows)
            if kind is COMMON:
                set_secret(connection, os.urandom(SECRET_BYTES))
        for table, column in connection.execute(_BYTES_COLUMNS, (name,)).fetchall():
            connection.script(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")
        connection.execute("DELETE FROM postsift.formats WHERE part = ?", (name,))
        connection.execute("INSERT INTO postsift.formats VALUES (?, ?)", (name, kind.schema.format))
