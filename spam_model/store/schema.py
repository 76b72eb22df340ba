"""The store's tables, as numbered steps. A new store takes them all, and an old one the rest.

A step that was released never changes.
"""

import sqlite3

from spam_model.addressing.addresses import local_part
from spam_model.addressing.domains import address_host
from spam_model.identity import key_of
from spam_model.store.ledger import unpack_message

_FORMAT_1 = """
CREATE TABLE status (
    revision INTEGER NOT NULL,  -- rises with every write
    held INTEGER NOT NULL       -- a rollback holds off promotion
);
INSERT INTO status VALUES (0, 0);
CREATE TABLE versions (
    name TEXT PRIMARY KEY,
    added REAL NOT NULL,
    promotion INTEGER,          -- the highest is current, NULL is refused or rolled back
    note TEXT NOT NULL,
    info TEXT NOT NULL,         -- JSON
    trained_on BLOB NOT NULL    -- message keys
);
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB NOT NULL,
    user TEXT NOT NULL,         -- '' is the administrator
    trusted INTEGER NOT NULL,
    audience TEXT NOT NULL,
    seconder INTEGER,           -- the other user's correction that makes this one everyone's
    spam INTEGER NOT NULL,
    mistake INTEGER NOT NULL,   -- the filter had it wrong
    time REAL NOT NULL,
    sender TEXT NOT NULL,
    sketch BLOB NOT NULL,
    UNIQUE (key, user)
);
CREATE INDEX corrections_by_time ON corrections (time);
CREATE INDEX corrections_by_user ON corrections (user);
CREATE INDEX corrections_by_audience ON corrections (audience, spam);
CREATE INDEX corrections_by_seconder ON corrections (seconder);
CREATE TABLE messages (
    correction INTEGER PRIMARY KEY REFERENCES corrections ON DELETE CASCADE,
    raw BLOB NOT NULL           -- zlib
);
-- The rest is derived from the messages.
CREATE TABLE fitted_models (
    model TEXT PRIMARY KEY,
    used REAL NOT NULL
);
CREATE TABLE readings (
    correction INTEGER REFERENCES corrections ON DELETE CASCADE,
    model TEXT REFERENCES fitted_models ON DELETE CASCADE,
    points REAL NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (correction, model)
);
CREATE TABLE weights (
    audience TEXT,
    model TEXT REFERENCES fitted_models ON DELETE CASCADE,
    packed BLOB NOT NULL,
    PRIMARY KEY (audience, model)
)"""

# A table cannot lose a constraint, so this one is made anew. Two messages that had different keys
# may now have the same, and both corrections stay.
_FORMAT_2 = """
CREATE TABLE new_corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB NOT NULL,
    user TEXT NOT NULL,         -- '' is the administrator
    trusted INTEGER NOT NULL,
    audience TEXT NOT NULL,
    spam INTEGER NOT NULL,
    mistake INTEGER NOT NULL,   -- the filter had it wrong
    time REAL NOT NULL,
    subject_tag TEXT NOT NULL,
    sender TEXT NOT NULL,
    cover INTEGER NOT NULL,     -- spam whose text is only a cover note
    marks TEXT,                 -- one a line. NULL until the message has been read again
    sketch BLOB NOT NULL
);
INSERT INTO new_corrections
    SELECT id, coalesce((SELECT key_of(raw) FROM messages WHERE correction = id), key),
        in_punycode(user), trusted, CASE WHEN trusted THEN audience ELSE in_punycode(user) END,
        spam, mistake, time, '', sender, 0, NULL, sketch
    FROM corrections;
DROP TABLE corrections;
ALTER TABLE new_corrections RENAME TO corrections;
CREATE INDEX corrections_by_key ON corrections (key);
CREATE INDEX corrections_by_time ON corrections (time);
CREATE INDEX corrections_by_user ON corrections (user);
CREATE INDEX corrections_by_audience ON corrections (audience, spam);
CREATE TABLE seconders (        -- the other users' corrections that give one its audience
    correction INTEGER REFERENCES corrections ON DELETE CASCADE,
    seconder INTEGER NOT NULL,
    PRIMARY KEY (correction, seconder)
);
CREATE INDEX seconders_by_seconder ON seconders (seconder);

ALTER TABLE status ADD quorum INTEGER NOT NULL DEFAULT 2;  -- that the audiences are for
UPDATE status SET quorum = 0 WHERE EXISTS (SELECT * FROM corrections);

DELETE FROM readings;
ALTER TABLE readings ADD checksum INTEGER;
DROP TABLE weights;
CREATE TABLE weights (
    audience TEXT,
    model TEXT REFERENCES fitted_models ON DELETE CASCADE,
    checksum INTEGER NOT NULL,
    packed BLOB NOT NULL,
    PRIMARY KEY (audience, model)
)"""

_STEPS = (_FORMAT_1, _FORMAT_2)
FORMAT = len(_STEPS)


def migrate(connection: sqlite3.Connection, found: int) -> None:
    """From format `found`, within the caller's transaction. Foreign keys must be off."""
    connection.create_function("key_of", 1, _key_of_packed)
    connection.create_function("in_punycode", 1, _in_punycode)
    for step in _STEPS[found:]:
        # executescript would commit the open transaction first.
        for statement in step.split(";"):
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def _key_of_packed(packed: bytes) -> bytes | None:
    raw = unpack_message(packed)
    return key_of(raw) if raw else None


def _in_punycode(user: str) -> str:
    return local_part(user) + (f"@{address_host(user)}" if "@" in user else "")
