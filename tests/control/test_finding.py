import json
import time

import pytest

from spam_model.store.history import contents
from spam_model.store.history.contents import Content
from spam_model.store.history.schema import HistoryRow
from spam_model.store.search import folded
from tests.control.site import Site, done, run, with_subject
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import added_headers, scan
from tests.support.store import store_at, stored_bytes

pytestmark = pytest.mark.usefixtures("database")

HOUR = 3600
SECRET = with_subject("=?utf-8?q?Pr=C3=BCfung?= 4711")


def row(id_, hours_ago, score, subject="", **more):
    plain = HistoryRow(time.time() - hours_ago * HOUR, id_, *[""] * 6, score, *[""] * 5)
    return plain._replace(subject=subject, folded_subject=folded(subject), **more)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--since", "2h"], "C"),
        (["--until", "2 days"], "A"),
        (["--since", "2020-01-01", "--until", "today"], "ABC"),
        (["--message-id", "<ONE@x.example>"], "A"),
        (["--login", "Ann"], "B"),
        (["--subject", "СЧЁТ  за"], "A"),
        (["--subject", "100%"], "B"),
        (["--subject", "_"], ""),
        (["--min-score", "0", "--max-score", "5"], "B"),
        (["--max-score", "-1"], "A"),
        (["--rule", "wave"], "B"),
    ],
)
def test_a_search_finds_its_rows(tmp_path, options, expected):
    site = Site(tmp_path)
    rows = [
        row("A", 72, -3, "Ваш счёт за май", message_id="<one@x.example>", findings="RULE WAVE_2"),
        row("B", 5, 5, "100% sure", login="ann@x.example", findings="RULE WAVE (not for all)"),
        row("C", 1, None, "1000", login="anne"),
    ]
    store_at(site.state).history.add(rows, 14)
    lines = done(site, "history", "--json", *options).splitlines()
    assert "".join(json.loads(line)["id"] for line in lines) == expected


def test_a_bad_time_is_named(tmp_path):
    assert "2027-01-31" in run(Site(tmp_path), "history", "--since", "01/02/2027").stderr


def sent(daemon, port, raw):
    before = done(daemon, "history", "--json")
    scan(port, raw)
    wait_until(lambda: done(daemon, "history", "--json") != before)
    return json.loads(done(daemon, "history", "--json", "--limit", 1))


def test_by_default_neither_subject_nor_message_is_kept(tmp_path):
    with Daemon(tmp_path, "--milter", port := free_port()) as daemon:
        found = sent(daemon, port, SECRET)
        daemon.stop()
    assert (found["message_id"], found["subject"]) == ("<1@example.net>", "")
    assert (
        b"fung" not in stored_bytes(store_at(daemon.state))
        and not (daemon.state / "messages.sqlite").exists()
    )
    assert "history_content" in run(daemon, "learn", "--spam", "--id", found["id"]).stderr
    assert "history_content" in run(daemon, "history", "--subject", "4711").stderr


def test_a_kept_message_is_found_learned_and_erased_with_the_setting(tmp_path):
    config = "history_content = 'message'"
    with Daemon(tmp_path, "--milter", port := free_port(), config=config) as daemon:
        id_ = sent(daemon, port, SECRET)["id"]
        assert id_ in done(daemon, "history", "--subject", "PRÜFUNG")
        assert "learned as spam" in done(daemon, "learn", "--spam", "--id", "4ABC123")
        wait_until(lambda: "X-Spam-Flag" in added_headers(scan(port, SECRET)))
        assert "forgotten" in done(daemon, "learn", "--forget", "--id", id_)
        daemon.stop()
        daemon.config.write_text("")
        daemon.start()
        wait_until(lambda: not (daemon.state / "messages.sqlite").exists())
        wait_until(lambda: not done(daemon, "history", "--subject", "4711"))
        daemon.stop()
    assert b"fung" not in stored_bytes(store_at(daemon.state))


def test_subjects_and_copies_expire_before_their_rows(tmp_path, monkeypatch):
    store, now = store_at(tmp_path), time.time()
    store.history.add([row("A", 50, 1, "old"), row("B", 1, 1, "new")], 14, now - 48 * HOUR)
    assert [each.subject for each in store.history.find(9)] == ["new", ""]
    store.contents.add(
        [Content("A", now - 50 * HOUR, b"old"), Content("B", now, b"new")], now - 48 * HOUR
    )
    assert (store.contents.get("A"), store.contents.get("B")) == (None, b"new")
    monkeypatch.setattr(contents, "MAX_PACKED_BYTES", 5)
    store.contents.add([Content("C", now, b"newest")], 0)
    assert (store.contents.get("B"), store.contents.get("C")) == (None, b"newest")
