"""The history that an earlier release made gives its space back, too."""

import sqlite3
from contextlib import closing

from spam_model.store.history import verdicts


def test_the_file_shrinks_and_keeps_its_rows(release):
    path = release.state / verdicts.FILE_NAME
    before = path.stat().st_size
    with closing(sqlite3.connect(path)) as connection, connection:
        expired = (
            f"INSERT INTO verdicts SELECT 0, {', '.join(verdicts.Row._fields[1:])} FROM verdicts"
        )
        for _ in range(6):
            connection.execute(expired)
    assert path.stat().st_size > 10 * before
    verdicts.HistoryWriter(release.state, 14).write([])
    assert path.stat().st_size <= before
    assert [row.as_dict() for row in verdicts.find(release.state, 1000)][::-1] == release.history
