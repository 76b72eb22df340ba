import email
import email.policy
import json
import sqlite3
import stat
import subprocess
import time
from contextlib import closing, contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.frontends.smtp.wire import parse_path
from milter.pipeline.keeping import pass_header
from spam_model.addressing.addresses import envelope_address, is_plain_address
from spam_model.errors import PostsiftError
from spam_model.store.database import SqliteConnection
from spam_model.store.quarantine import messages
from spam_model.store.quarantine.schema import QUARANTINE_FILE
from tests.control.site import BOB, EVE, OTHER, Site, done, rule, run, with_subject
from tests.support.daemon import GTUBE, POSTSIFT, Daemon, free_port, wait_until
from tests.support.milter_client import added_headers, scan
from tests.support.samples import FORGED, HAM, SPAM
from tests.support.sink import Sink
from tests.support.smtp import deliver
from tests.support.store import sql, store_at, stored_bytes

pytestmark = pytest.mark.usefixtures("database")

DISCARDED = [b"d"]
RULES = rule("subject = '^keep'\naction = 'quarantine'")


@contextmanager
def serving(folder, more=""):
    port = free_port()
    with Sink() as sink:
        config = f"quarantine_at = 50\nrelease_to = {sink.port}\n{more}\n{RULES}"
        with Daemon(folder, "--milter", port, config=config) as daemon:
            daemon.port, daemon.sink = port, sink
            yield daemon


@pytest.fixture
def daemon(tmp_path):
    with serving(tmp_path) as daemon:
        yield daemon


def listed(place, *options):
    lines = done(place, "quarantine", "list", "--json", *options).splitlines()
    return list(map(json.loads, lines))


def keep(daemon, raw=SPAM, *to, **more):
    assert scan(daemon.port, raw, *to, **more) == DISCARDED
    return listed(daemon)[-1]["id"]


@pytest.mark.parametrize(
    ("config", "to", "envelope", "action"),
    [
        ("", [BOB], {}, "quarantine"),
        ("reject_at = 100", [BOB], {}, "reject"),
        ("reject_at = 100", [BOB], {"may_reject": False}, "quarantine"),
        ("[users.bob]\nreject_at = 100", [BOB, EVE], {}, "quarantine"),
        ("[users.bob]\nreject_at = 100\nquarantine_at = 'off'", [BOB, EVE], {}, "tag"),
        ("[domains.'other.example']\nquarantine_at = 'off'", [BOB, OTHER], {}, "tag"),
        ("", [BOB, "postmaster@example.org"], {}, "tag"),
        ("trial = true", [BOB], {}, "tag"),
        ("", [BOB], {"is_cut": True}, "tag"),
        ("", [BOB], {"outgoing": True}, "accept"),
        ("[outgoing]\nhold_at = 20", [OTHER, "abuse@x.example"], {"outgoing": True}, "quarantine"),
        ("[outgoing]\nhold_at = 20", ["abuse@x.example"], {"outgoing": True}, "accept"),
        ("trial = true\n[outgoing]\nhold_at = 20", [OTHER], {"outgoing": True}, "accept"),
        (
            "[outgoing]\nhold_at = 20\n[outgoing.logins.news]\nhold_at = 'off'",
            [OTHER],
            {"outgoing": True, "login": "News"},
            "accept",
        ),
    ],
)
def test_mail_is_kept_only_where_that_holds_for_everyone(tmp_path, config, to, envelope, action):
    verdict = Site(tmp_path, f"quarantine_at = 50\n{config}").judge(SPAM, *to, **envelope)
    assert verdict.action == action
    assert (verdict.incoming_score is None) == ("outgoing" in envelope)


def test_a_users_word_keeps_nothing(tmp_path):
    site = Site(tmp_path, "quarantine_at = 5")
    done(site, "learn", "--spam", "--user", BOB, "-", stdin=HAM)
    assert site.judge().action == "tag"


@pytest.mark.sqlite
def test_a_message_is_on_disk_at_the_reply_and_only_its_owner_can_read_it(daemon):
    assert scan(daemon.port, SPAM) == DISCARDED
    daemon.kill()
    assert GTUBE.decode() in done(daemon, "quarantine", "show", listed(daemon)[0]["id"].lower())
    assert stat.S_IMODE((daemon.state / "quarantine.sqlite").stat().st_mode) == 0o600


def test_a_release_has_the_envelope_and_the_bytes_and_no_verdict(daemon):
    body = b".dot\r\n8 bits \xff\r\n"
    id_ = keep(daemon, FORGED + SPAM + body, BOB, '"e ve"@example.org', "jö@example.org", sender="")
    done(daemon, "quarantine", "release", "--learn", "4ABC123")
    [arrived] = daemon.sink.messages
    assert arrived.commands[-5:-1] == [
        b"MAIL FROM:<> BODY=8BITMIME SMTPUTF8",
        *(f"RCPT TO:<{to}>".encode() for to in (BOB, '"e ve"@example.org', "jö@example.org")),
    ]
    assert arrived.data.endswith(SPAM + body) and b"x-spam" not in arrived.data.lower()
    assert b"([192.0.2.1])" in arrived.data
    assert listed(daemon) == [] and listed(daemon, "--all")[0]["id"] == id_
    assert "released already" in run(daemon, "quarantine", "release", id_).stderr
    assert "accept (released)" in done(daemon, "history", id_)
    assert "already learned as ham" in done(daemon, "learn", "--ham", "--id", id_)


def test_several_are_learned_with_one_fit_even_if_one_fails(daemon):
    ids = [keep(daemon, with_subject(f"keep {n}")) for n in range(2)]
    assert daemon.stop() == 0
    result = run(daemon, "quarantine", "release", "--learn", ids[0], "NONE", ids[1])
    assert result.exit_code == 1 and result.stdout.count("learned as ham") == 2
    store = store_at(daemon.state)
    assert store.corrections.count() == (2, 0)
    assert not store.corrections.unfitted(store.models.load_current().version)


def test_learning_says_when_a_rule_will_keep_the_next_one_too(daemon):
    id_ = keep(daemon, with_subject("keep"))
    assert done(daemon, "quarantine", "list", "--ids") == f"{id_}\n"
    assert "because of a rule: R" in run(daemon, "quarantine", "release", "--learn", id_).stderr


def test_whoever_is_refused_or_left_out_goes_on_waiting(daemon):
    id_, replies = keep(daemon, SPAM, BOB, EVE, OTHER), daemon.sink.replies
    done(daemon, "quarantine", "release", id_, "--recipient", "Bob")
    replies[b"."] = b"451 4.3.0 Later"
    assert "451 4.3.0" in run(daemon, "quarantine", "release", id_).stderr
    assert listed(daemon)[0]["waiting"] == [EVE, OTHER]
    replies.clear()
    replies[b"RCPT TO:<eve"] = b"550 5.1.1 Unknown"
    assert run(daemon, "quarantine", "release", id_).exit_code == 1
    unreachable = run(daemon, "quarantine", "release", id_, "--via", free_port())
    assert "cannot connect" in unreachable.stderr and listed(daemon)[0]["waiting"] == [EVE]


def test_a_second_release_waits_its_turn_and_a_killed_one_loses_nothing(daemon):
    id_, sink = keep(daemon), daemon.sink
    sink.replies[b"DATA"] = None
    options = "--config", daemon.config, "--state", daemon.state
    with subprocess.Popen([*POSTSIFT, "quarantine", "release", id_, *options]) as first:
        wait_until(lambda: b"DATA" in sink.commands)
        assert "is being released" in run(daemon, "quarantine", "release", id_).stderr
        first.kill()
    [(token,)] = sql(store_at(daemon.state), QUARANTINE_FILE, "SELECT token FROM passes")
    assert not store_at(daemon.state).passes.holds(id_, token, [BOB])
    sink.replies.clear()
    done(daemon, "quarantine", "release", id_)
    assert len(sink.messages) == 1


def test_a_pass_holds_during_its_release_and_for_its_recipients_alone(daemon):
    id_ = "0" * 12
    with store_at(daemon.state).passes.issued(id_, [BOB]) as token:
        released = pass_header(id_, token) + SPAM
        assert scan(daemon.port, released, BOB) == [b"c"]
        assert scan(daemon.port, released, BOB, EVE) == DISCARDED
        assert scan(daemon.port, pass_header(id_, "0" * 32) + SPAM, BOB) == DISCARDED
        with pytest.raises(PostsiftError), store_at(daemon.state).passes.issued(id_, [BOB]):
            pass
    assert scan(daemon.port, released, BOB) == DISCARDED
    assert b"m\0\0\0\1X-Postsift-Released\0\0" in scan(daemon.port, pass_header(id_, token) + HAM)


@given(st.text('a@.<>"\\ (),;:[]\n'))
def test_an_address_that_is_plain_comes_back_from_an_envelope_as_it_went_in(written):
    address = envelope_address(written)
    if is_plain_address(address):
        assert parse_path(b"TO", f"TO:<{address}> SIZE=1".encode()).address == address


@pytest.mark.sqlite
def test_a_full_quarantine_tags_and_released_mail_makes_room(tmp_path):
    with serving(tmp_path, "max_quarantine_bytes = 2800\nsubject_tag = '[SPAM]'") as daemon:
        id_ = keep(daemon)
        replies = scan(daemon.port, with_subject("keep"))
        assert "X-Spam-Flag" in added_headers(replies) and b"[SPAM] keep" in b"".join(replies)
        daemon.wait_for_log("action=tag cause=quarantine-failed")
        assert "nearly full" in done(daemon, "status")
        done(daemon, "quarantine", "release", id_)
        assert [keep(daemon)] == [row["id"] for row in listed(daemon, "--all")]


@pytest.mark.sqlite
def test_what_cannot_be_kept_is_tagged_and_delivered(daemon):
    keep(daemon)
    assert "X-Spam-Flag" in added_headers(scan(daemon.port, SPAM, "b\ufffd@example.org"))
    with closing(sqlite3.connect(daemon.state / "quarantine.sqlite")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert "X-Spam-Flag" in added_headers(scan(daemon.port, SPAM))
    (daemon.state / "quarantine.sqlite").write_bytes(b"damaged" * 1000)
    assert "X-Spam-Flag" in added_headers(scan(daemon.port, SPAM))
    assert "Do not delete it" in run(daemon, "quarantine", "list").stderr


@pytest.mark.sqlite
def test_mail_is_kept_while_a_search_still_takes_its_rows(daemon, monkeypatch):
    first, take = keep(daemon), SqliteConnection.rows

    def slowly(connection, query):
        rows = connection.execute(query)
        assert scan(daemon.port, SPAM) == DISCARDED
        rows.close()
        return take(connection, query)

    monkeypatch.setattr(SqliteConnection, "rows", slowly)
    assert [each["id"] for each in listed(daemon)] == [first]
    monkeypatch.undo()
    assert len(listed(daemon)) == 2


def test_a_long_list_has_each_message_once_even_if_times_are_equal(daemon, monkeypatch):
    monkeypatch.setattr(messages, "READ_BATCH_MESSAGES", 2)
    first, quarantine = keep(daemon), store_at(daemon.state).quarantine
    kept, ids = quarantine.get(first), [f"{first}{n}" for n in range(5)]
    copies = [kept._replace(verdict=kept.verdict._replace(id=each)) for each in reversed(ids)]
    quarantine.add([(each, SPAM) for each in copies], 1 << 20)
    assert [each["id"] for each in listed(daemon)] == [first, *ids]
    assert len(listed(daemon, "--limit", "3")) == 3


def test_deleted_and_expired_mail_is_gone_from_the_disk(daemon, monkeypatch):
    first, quarantine = keep(daemon, with_subject("keep first")), store_at(daemon.state).quarantine
    keep(daemon, with_subject("keep second"))
    assert "learned as spam" in done(daemon, "quarantine", "delete", "--learn", first)
    assert quarantine.expire(30) == 0 and len(listed(daemon)) == 1
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 31 * 86400)
    assert "in no digest" in done(daemon, "status")
    assert quarantine.expire(30) == 1
    store = store_at(daemon.state)
    assert b"keep second" not in stored_bytes(store)
    assert sql(store, QUARANTINE_FILE, "SELECT bytes FROM status") == [(0,)]
    if not store.database:
        assert b"keep" not in (daemon.state / "quarantine.sqlite").read_bytes()


def test_a_digest_lists_the_least_sure_first_and_each_message_once(daemon):
    sure = keep(daemon, SPAM, BOB, EVE)
    unsure = keep(daemon, with_subject("keep \x1b[2J www.evil.example"), BOB)
    done(daemon, "quarantine", "digest", "--send", "--each-user")
    for _ in range(2):
        done(daemon, "quarantine", "digest", "--to", "admin@example.org")
    sent = [
        email.message_from_bytes(m.data, policy=email.policy.SMTP) for m in daemon.sink.messages
    ]
    assert [mail["To"] for mail in sent] == [BOB, EVE, "admin@example.org"]
    bobs, eves, admins = (mail.get_content() for mail in sent)
    assert bobs.index(unsure) < bobs.index(sure) and admins.index(unsure) < admins.index(sure)
    assert EVE not in bobs and unsure not in eves and EVE in admins
    assert "www[.]evil[.]example" in bobs and "\x1b" not in admins
    assert unsure in done(daemon, "quarantine", "digest")


def test_a_refused_digest_is_sent_again(daemon):
    keep(daemon)
    daemon.sink.replies[b"RCPT"] = b"450 4.2.0 Later"
    assert run(daemon, "quarantine", "digest", "--send").exit_code == 1
    daemon.sink.replies.clear()
    assert "Sent to postmaster" in done(daemon, "quarantine", "digest", "--send")


def test_the_proxy_keeps_mail_from_its_maildir_and_releases_into_it(tmp_path):
    port, maildir = free_port(), tmp_path / "Maildir"
    flags = "--listen", port, "--deliver-to", maildir, "--quarantine-at", 50
    with Daemon(tmp_path, *flags) as daemon:
        assert deliver(port, SPAM).startswith(b"250") and not list(maildir.glob("new/*"))
        done(daemon, "quarantine", "release", listed(daemon)[0]["id"])
    assert next(maildir.glob("new/*")).read_bytes().endswith(SPAM)
