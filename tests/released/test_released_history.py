"""The history that an earlier release made gives its space back, too."""

import sqlite3
from contextlib import closing

from milter import history


def test_the_file_shrinks_and_keeps_its_rows(release):
    path = release.state / history.FILE_NAME
    before = path.stat().st_size
    with closing(sqlite3.connect(path)) as connection, connection:
        expired = (
            f"INSERT INTO verdicts SELECT 0, {', '.join(history.Row._fields[1:])} FROM verdicts"
        )
        for _ in range(6):
            connection.execute(expired)
    assert path.stat().st_size > 10 * before
    history.HistoryWriter(release.state, 14).write([])
    assert path.stat().st_size <= before
    assert [row.as_dict() for row in history.find(release.state, 1000)][::-1] == release.history
