"""The console's tables, as numbered steps."""

from spam_model.store.database import Schema
from spam_model.store.store_file import FileKind

_FORMAT_1 = """
CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    domains TEXT NOT NULL,        -- one a line. None for the site's administrator
    password_hash TEXT NOT NULL,
    created REAL NOT NULL
);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    account TEXT NOT NULL,
    domains TEXT NOT NULL,        -- that account's, at the time
    client TEXT NOT NULL,
    summary TEXT NOT NULL,
    message TEXT NOT NULL,        -- the id of the one that it is about, if any
    label TEXT NOT NULL,          -- what became of that message: 'spam', 'ham', 'deleted' or ''
    correction TEXT NOT NULL,     -- its key, in hex, if the change taught the filter
    undo TEXT NOT NULL,           -- JSON, or empty if there is no way back
    is_undone INTEGER NOT NULL
);
CREATE INDEX changes_by_time ON changes (time);
CREATE INDEX changes_by_domains ON changes (domains, id);
CREATE INDEX changes_by_message ON changes (message);
CREATE INDEX changes_by_correction ON changes (correction)"""

CONSOLE_FILE = FileKind(
    "console.sqlite",
    Schema((_FORMAT_1,)),
    "If it is damaged, use `postsift restore`. Moving it away loses the console's accounts and "
    "the record of their changes.",
)
