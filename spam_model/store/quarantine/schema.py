"""The quarantine's tables, as numbered steps."""

from spam_model.store.database import Schema
from spam_model.store.store_file import FileKind

_FORMAT_1 = """
CREATE TABLE status (
    bytes INTEGER NOT NULL        -- of all messages
);
INSERT INTO status VALUES (0);
CREATE TABLE messages (           -- a row of history, with the whole envelope, and then:
    time REAL, id TEXT PRIMARY KEY, queue_id TEXT, via TEXT, client TEXT, sender TEXT, author TEXT,
    recipients TEXT, score REAL, action TEXT, cause TEXT, model TEXT, outcome TEXT, reasons TEXT,
    helo TEXT, client_name TEXT, login TEXT, findings TEXT, message_id TEXT, subject TEXT,
    folded_subject TEXT,
    waiting TEXT NOT NULL,        -- the recipients to whom it has not been released, one a line
    size INTEGER NOT NULL,
    is_outgoing INTEGER NOT NULL
);
CREATE INDEX messages_by_time ON messages (time);
CREATE INDEX released_by_time ON messages (time) WHERE waiting = '';
CREATE TABLE contents (
    id TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    raw BLOB NOT NULL
);
CREATE TABLE told (               -- whose digests have listed a message
    id TEXT REFERENCES messages ON DELETE CASCADE,
    reader TEXT,                  -- '' is the administrator
    PRIMARY KEY (id, reader)
) WITHOUT ROWID;
CREATE TABLE passes (             -- one for each release or digest that is under way
    token TEXT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    recipients TEXT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    expires REAL NOT NULL
)"""

QUARANTINE_FILE = FileKind(
    "quarantine.sqlite",
    Schema((_FORMAT_1,)),
    "It has the only copy of the kept mail: if it is damaged, move it aside. Do not delete it.",
)
