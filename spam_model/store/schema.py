"""The tables of model versions and corrections, as numbered steps."""

from spam_model.addressing.addresses import local_part
from spam_model.addressing.domains import address_host
from spam_model.identity import key_of
from spam_model.store.database import Schema
from spam_model.store.rows import unpack_message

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

# The log of changes takes the place of the revision, and names each table of weights by an id.
_FORMAT_3 = """
ALTER TABLE corrections RENAME COLUMN sender TO author;
ALTER TABLE messages ADD findings TEXT;  -- one a line. NULL if they were not recorded
ALTER TABLE readings RENAME TO vectors;

CREATE TABLE new_status (
    held INTEGER NOT NULL,      -- a rollback holds off promotion
    quorum INTEGER NOT NULL     -- that the audiences are for. 0 until they have been found
);
INSERT INTO new_status SELECT held, quorum FROM status;
DROP TABLE status;
ALTER TABLE new_status RENAME TO status;

CREATE TABLE new_weights (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    audience TEXT,
    model TEXT REFERENCES fitted_models ON DELETE CASCADE,
    checksum INTEGER NOT NULL,
    packed BLOB NOT NULL,
    UNIQUE (audience, model)
);
INSERT INTO new_weights (audience, model, checksum, packed)
    SELECT audience, model, checksum, packed FROM weights;
DROP TABLE weights;
ALTER TABLE new_weights RENAME TO weights;

CREATE TABLE changes (          -- empty only while the store has never had a correction
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stamp INTEGER NOT NULL,     -- random, to tell this line from that of another store
    correction INTEGER,         -- the id of one that was added, changed or erased
    weights INTEGER             -- or of such a table
);
INSERT INTO changes (stamp) SELECT random() WHERE EXISTS (SELECT * FROM corrections)"""

# Tables now hold the reported spam, and messages read differently: links are unwrapped and files
# opened. A site's own model keeps its version, so nothing else would have these derived again.
_FORMAT_4 = """
DELETE FROM weights;
DELETE FROM vectors;
UPDATE corrections SET marks = NULL;
-- Negated, it is kept for when the audiences are found again.
UPDATE status SET quorum = -abs(quorum) WHERE EXISTS (SELECT * FROM corrections)"""

# Users' choices of sender need to know more of each message. The weights stay as they are.
_FORMAT_5 = """
ALTER TABLE corrections ADD origin TEXT;  -- NULL until the message has been read again
CREATE TABLE backlog (          -- corrections of a burst, until their messages are read
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL,
    user TEXT NOT NULL,
    spam INTEGER NOT NULL,
    time REAL NOT NULL,
    raw BLOB NOT NULL           -- zlib
);
UPDATE status SET quorum = -abs(quorum) WHERE EXISTS (SELECT * FROM corrections)"""


# A probe is one of the 16 words that end a sketch, doubled, plus 1 for spam.
_FORMAT_6 = """
CREATE TABLE probes (
    probe INTEGER,
    correction INTEGER,
    siblings INTEGER NOT NULL,  -- how many probes that correction has
    PRIMARY KEY (probe, correction)
) WITHOUT ROWID;
WITH RECURSIVE places (place) AS (SELECT 4 UNION ALL SELECT place + 4 FROM places WHERE place < 64)
INSERT OR IGNORE INTO probes
    SELECT 2 * word + (spam != 0), id, count(*) OVER (PARTITION BY id) FROM (
        SELECT id, spam, little_endian(substr(CAST(sketch AS BLOB), -place, 4)) AS word
        FROM corrections, places WHERE user != '' AND NOT cover AND length(sketch) >= 64
    ) WHERE word != 0xFFFFFFFF ORDER BY 1"""


def _little_endian(word: bytes) -> int:
    return int.from_bytes(word, "little")


def _key_of(packed: bytes) -> bytes | None:
    raw = unpack_message(packed)
    return key_of(raw) if raw else None


def _in_punycode(user: str) -> str:
    return local_part(user) + (f"@{address_host(user)}" if "@" in user else "")


SCHEMA = Schema(
    (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4, _FORMAT_5, _FORMAT_6),
    (_key_of, _in_punycode, _little_endian),
)
