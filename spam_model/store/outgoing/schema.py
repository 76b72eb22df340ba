"""The tables of outgoing mail, as numbered steps."""

from spam_model.store.database import Schema
from spam_model.store.store_file import FileKind

_FORMAT_1 = """
CREATE TABLE status (
    generation INTEGER NOT NULL,  -- random, and new whenever marks have been removed
    serial INTEGER NOT NULL       -- how many marks have been added
);
INSERT INTO status VALUES (random(), 0);
CREATE TABLE marks (
    mark BLOB PRIMARY KEY,
    day INTEGER NOT NULL,         -- since 1970, of the latest message that made it
    brief INTEGER NOT NULL,       -- it has the shorter of the two lifetimes
    writers BLOB NOT NULL         -- the hashes of those who can have it erased
) WITHOUT ROWID;
CREATE TABLE latest (             -- the last marks again, for the workers to follow
    serial INTEGER PRIMARY KEY,
    records BLOB NOT NULL
);
CREATE TABLE erasures (
    writer BLOB PRIMARY KEY,
    time REAL NOT NULL
);
CREATE TABLE submissions (
    login TEXT,
    period INTEGER,
    messages INTEGER NOT NULL,
    recipients INTEGER NOT NULL,
    spam_messages INTEGER NOT NULL,
    spam_recipients INTEGER NOT NULL,
    PRIMARY KEY (login, period)
) WITHOUT ROWID;
CREATE TABLE notices (
    login TEXT,
    kind TEXT,
    time REAL NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (login, kind)
)"""

# Servers follow each other's counts.
_FORMAT_2 = """
ALTER TABLE status ADD counted INTEGER NOT NULL DEFAULT 0;  -- rises whenever counts do
ALTER TABLE submissions ADD counted INTEGER NOT NULL DEFAULT 0;
CREATE INDEX submissions_by_change ON submissions (counted)"""

OUTGOING_FILE = FileKind(
    "outgoing.sqlite",
    Schema((_FORMAT_1, _FORMAT_2)),
    "If it is damaged, move it away. That forgets whom users have written to, until "
    "`postsift correspondents seed` reads their Sent folders.",
)
