"""Copying the shared database to a folder of SQLite files, and back. Each is one transaction."""

from pathlib import Path

from spam_model.store.folder import ALL_PARTS, LOCK_WAIT_SECONDS
from spam_model.store.history.schema import HISTORY_FILE, HistoryRow
from spam_model.store.layout import layout
from spam_model.store.model_files import PATTERN, ModelFiles, name_of
from spam_model.store.ownership import as_owner
from spam_model.store.part import Connection
from spam_model.store.postgres.connection import PostgresConnection
from spam_model.store.postgres.database import Access, Database
from spam_model.store.postgres.files import add_model, fetch_model, read_secret, set_secret
from spam_model.store.postgres.schema import COMMON
from spam_model.store.secret import Secret
from spam_model.store.store_file import FileKind, StoreFile

_BULK = "PRAGMA synchronous = OFF; PRAGMA cache_spill = ON; PRAGMA cache_size = -100000"


def copy_out(database: Database, folder: Path) -> None:
    with database.transaction(COMMON, Access.READ) as source:
        Secret(folder).replace(read_secret(source))
        for (name,) in source.execute("SELECT name FROM model_files").fetchall():
            fetch_model(source, name, ModelFiles(folder))
        for kind in ALL_PARTS:
            source.script(database.entering(kind))
            # The history's file knows its oldest rows by their places.
            order = "ORDER BY time" if kind is HISTORY_FILE else ""
            with _file(folder, kind).writing() as target:
                for table in layout(kind.schema).values():
                    target.execute(f"DELETE FROM {table.name}")
                    table.copy(source, target, order)


def copy_in(folder: Path, database: Database) -> None:
    """The files have today's formats."""
    with database.alone() as target:
        if secret := Secret(folder).read():
            set_secret(target, secret)
        target.execute("TRUNCATE model_files")
        for path in folder.glob(PATTERN):
            with as_owner(folder):
                add_model(target, name_of(path.name), path.read_bytes(), path.stat().st_mtime)
        for kind in ALL_PARTS:
            target.script(database.entering(kind))
            with _file(folder, kind).reading() as source:
                _replace_tables(kind, source, target)


def _replace_tables(kind: FileKind, source: Connection, target: PostgresConnection) -> None:
    tables = layout(kind.schema)
    target.execute(f"TRUNCATE {', '.join(tables)}")
    for table in tables.values():
        if kind is HISTORY_FILE:
            rows = source.stream(f"SELECT {', '.join(table.columns)} FROM {table.name}")
            target.insert(
                table.name, table.columns, (row for row in rows if HistoryRow._make(row).is_sound())
            )
        else:
            table.copy(source, target)
        if "id INTEGER PRIMARY KEY" in table.definition:
            target.execute(
                f"SELECT setval(ids, greatest(nextval(ids), (SELECT max(id) FROM {table.name})))"
                " FROM pg_get_serial_sequence(?, 'id') AS ids",
                (table.name,),
            )
        target.execute(f"ANALYZE {table.name}")


def _file(folder: Path, kind: FileKind) -> StoreFile:
    return StoreFile(folder, LOCK_WAIT_SECONDS, kind._replace(pragmas=_BULK, last_resort=""))
