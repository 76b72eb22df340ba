"""What is kept of correspondents, for how long, and the commands that seed and erase it."""

import json
import sqlite3
import time
from contextlib import closing, suppress
from email.utils import formatdate
from hashlib import blake2b

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from milter.checks.people.correspondents import first_days
from milter.checks.people.mark_table import MarkTable, StoredMarks
from milter.cli import postsift
from spam_model.days import DAY_SECONDS
from spam_model.store.folder import Store
from spam_model.store.outgoing import marks
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.watch import Watch
from tests.people.site import ANN, BOB, SUPPLIER, VERIFIED, answer, enquiry

pytestmark = pytest.mark.usefixtures("database")

BOTH = {"REPLY_TO_US", "CORRESPONDENT"}


def run(site, *arguments, status=0):
    arguments = [*arguments, "--config", site.config]
    result = CliRunner().invoke(postsift, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def known(site, user=ANN):
    site.sync()
    return site.facts(answer(), user, found=VERIFIED)


def count(site):
    return sum(map(len, site.store.marks.shards())) // marks.RECORD_BYTES


def mail_root(folder, days_ago, raw=None):
    for name in ("cur", "new", ".Sent/cur", ".Sent/new"):
        (folder / "vmail/example.test/ann" / name).mkdir(parents=True)
    date = f"Date: {formatdate(time.time() - days_ago * DAY_SECONDS)}\nBcc: b@far.test\n"
    (folder / "vmail/example.test/ann/.Sent/cur/1:2,S").write_bytes(
        date.encode() + (raw or enquiry())
    )
    return folder / "vmail"


def test_another_worker_follows_and_a_restart_remembers(new_site):
    one, other = new_site(), new_site()
    one.send()
    assert known(other) == set()
    one.sync()
    assert known(other) == known(new_site()) == BOTH


@pytest.mark.sqlite
def test_nothing_is_kept_in_the_clear_and_only_the_owner_reads_it(site):
    site.send(login="")
    site.sync()
    for path in site.settings.state_folder.iterdir():
        assert not path.stat().st_mode & 0o077
        assert not any(word in path.read_bytes() for word in (b"supplier", b"enquiry", b"example"))


@pytest.mark.sqlite
def test_the_marks_mean_nothing_without_the_secret(site, new_site, caplog):
    site.send()
    site.sync()
    (site.settings.state_folder / "secret.key").unlink()
    assert "secret.key is missing" in run(site, "correspondents", "forget", ANN, status=1)
    assert known(new_site()) == set() and "secret.key is missing" in caplog.text


@pytest.mark.parametrize("user", [ANN, "ANN+x@example.test", "ann", "asmith"])
def test_one_users_can_be_erased(site, user):
    site.send(login="asmith")
    site.send(enquiry(author=BOB, message_id="<2@example.test>"), login=BOB, sender=BOB)
    site.sync()
    assert "Erased 5 hashes" in run(site, "correspondents", "forget", user)
    assert known(site) == {"KNOWN_TO_COLLEAGUE"}
    assert known(site, BOB) == {"CORRESPONDENT"}
    site.send()
    assert known(site) == BOTH


def test_erasing_a_user_spares_those_who_named_them_in_reply_to(site):
    site.send(enquiry(f"Reply-To: {BOB}\n"))
    site.sync()
    run(site, "correspondents", "forget", BOB)
    assert (known(site), known(site, BOB)) == (BOTH, {"KNOWN_TO_COLLEAGUE"})


def test_a_sent_folder_makes_no_correspondents_for_another_domain(site, tmp_path):
    run(site, "correspondents", "seed", mail_root(tmp_path, 40, enquiry(author="ceo@other.test")))
    assert (known(site), known(site, "ceo@other.test")) == ({"CORRESPONDENT"}, set())


def test_old_marks_are_erased(site, wait):
    site.send()
    site.sync()
    left = []
    for days in (30, 1, 335):
        wait(days=days)
        site.store.marks.expire(*first_days(365))
        left.append(count(site))
    assert left == [3, 1, 0]


def test_writing_again_renews_a_correspondent(site, new_site, wait):
    for _ in range(2):
        site.send()
        site.sync()
        wait(days=300)
    site.store.marks.expire(*first_days(365))
    assert known(new_site()) == {"CORRESPONDENT"}


def test_off_keeps_nothing(site, new_site):
    site.send()
    site.sync()
    off = new_site('correspondent_days = "off"')
    off.store.marks.expire(*first_days(None))
    off.send()
    assert (known(off), count(off)) == (set(), 0)


def test_past_the_limit_ids_go_first(site, monkeypatch):
    monkeypatch.setattr(marks, "MAX_MARKS", 1)
    site.send()
    site.sync()
    site.store.marks.expire(*first_days(365))
    assert known(site) == {"CORRESPONDENT"}


@pytest.mark.parametrize(("days_ago", "found"), [(2, BOTH), (40, {"CORRESPONDENT"}), (400, set())])
def test_seeding_goes_by_each_messages_date(site, tmp_path, days_ago, found):
    run(site, "correspondents", "seed", mail_root(tmp_path, days_ago))
    assert known(site) == found


def test_seeding_twice_changes_nothing_and_brings_back_nothing_erased(site, tmp_path):
    root = mail_root(tmp_path, 40)
    assert "messages: 1; users: 1; new hashes: 2" in run(site, "correspondents", "seed", root)
    assert "new hashes: 0" in run(site, "correspondents", "seed", root)
    run(site, "correspondents", "forget", ANN)
    run(site, "correspondents", "seed", root)
    assert known(site) == set()


def test_train_seeds_even_with_too_little_to_train_on(site, tmp_path):
    root = mail_root(tmp_path, 2)
    run(site, "train", "--mail-root", root, "--out", tmp_path / "a.model", status=1)
    assert known(site) == set()
    assert "Seeded" in run(site, "train", "--mail-root", root, status=1)
    assert known(site) == BOTH


def test_commands_see_what_the_daemon_has_remembered(site, tmp_path):
    site.send()
    site.sync()
    answers = [
        run(site, "correspondents", "lookup", SUPPLIER, "--user", u) for u in (ANN, BOB, "x")
    ]
    assert [each.split()[0] for each in answers] == [ANN, "Someone", SUPPLIER]
    (path := tmp_path / "answer.eml").write_bytes(answer())
    checked = [json.loads(run(site, "check", "--json", path, "--user", u)) for u in (ANN, BOB)]
    assert [each["action"] for each in checked] == ["accept", "reject"]


@pytest.mark.sqlite
def test_a_locked_file_only_delays_the_writing(site, new_site, caplog):
    site.send(to=["first@far.test"])
    site.sync()
    site.send()
    with closing(sqlite3.connect(site.settings.state_folder / "outgoing.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        site.sync(Store(site.settings.state_folder, 0))
    assert "locked" in caplog.text and site.facts(answer())
    site.sync()
    assert known(new_site()) == BOTH


@pytest.mark.parametrize("name", ["outgoing.sqlite", "secret.key"])
@pytest.mark.sqlite
def test_damage_is_named_and_the_daemon_goes_on(site, new_site, caplog, name):
    (site.settings.state_folder / name).write_bytes(b"damaged" * 999)
    site = new_site()
    site.send()
    assert known(site) == BOTH and name in caplog.text
    assert name in run(site, "correspondents", "forget", ANN, status=1)
    assert name in run(site, "status") and name in run(site, "check", "--text", "Hi", "--user", ANN)


def test_a_watch_sees_each_change_and_a_failed_read(tmp_path, wait):
    watch = Watch(path := tmp_path / "file")
    for text in (None, "one", "other"):
        if text:
            path.write_text(text)
        assert watch.has_changed()
        wait(minutes=1)
        with suppress(OSError), watch.reading():
            raise OSError
        assert watch.has_changed()
        with watch.reading():
            pass
        assert not watch.has_changed()


MARKS = st.lists(st.tuples(st.binary(min_size=16, max_size=16), st.integers(1, 40_000)), min_size=1)


@given(MARKS)
def test_memory_and_the_store_hold_each_marks_latest_day(tmp_path_factory, added):
    store, table, follower = Store(tmp_path_factory.mktemp("state")).marks, MarkTable(), MarkTable()
    # As random as hashes are, apart from the bits that name the shard.
    added = [(mark[:2] + blake2b(mark, digest_size=14).digest(), day) for mark, day in added]
    for mark, day in added:
        table.add(NewMark(mark, day * DAY_SECONDS, False, b""))
    table.write(store)
    follower.catch_up(store)
    for mark, day in dict(sorted(added)).items():
        for each in (table, follower, StoredMarks(store)):
            assert each.has(mark, day) and each.has(mark[:8], day, mark[12:])
            assert not each.has(mark, day + 1)
