"""Nothing stops or is lost while the database is down, frozen, full, newer or failing over."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from spam_model.model.score import SPAM_POINTS
from tests.learning.letters import flagged, missed
from tests.people.site import ANN, SUPPLIER, answer, enquiry
from tests.support.cluster import Server, cluster
from tests.support.cluster_faults import cluster_run
from tests.support.daemon import free_port, wait_until
from tests.support.samples import HAM, SPAM
from tests.support.store import wait_for_outbox

BOB = "bob@example.org"
DISCARDED = [b"d"]
KEEP = "quarantine_at = 500"


@contextmanager
def full(postgres):
    """With the error that a full disk gives."""
    tables = ("history.verdicts", "quarantine.messages", "store.corrections", "lists.entries")
    refuse = "BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END"
    postgres.sql(
        f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $${refuse}$$", postgres.url
    )
    for table in tables:
        trigger = (
            f"CREATE TRIGGER refuse BEFORE INSERT ON postsift_{table} EXECUTE FUNCTION refuse()"
        )
        postgres.sql(trigger, postgres.url)
    yield
    postgres.sql("DROP FUNCTION refuse CASCADE", postgres.url)


@contextmanager
def newer(postgres):
    change = "UPDATE postsift.formats SET format = format {} 1 WHERE part = 'postsift_store'"
    postgres.sql(change.format("+"), postgres.url)
    yield
    postgres.sql(change.format("-"), postgres.url)


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda postgres: postgres.down(), "Check that it runs"),
        (lambda postgres: postgres.frozen(), "Check that it runs"),
        (full, "Free some space"),
        (newer, "Upgrade postsift"),
    ],
    ids=["down", "frozen", "full", "newer"],
)
def test_a_server_filters_on_restarts_and_catches_up(tmp_path, own_postgres, trouble, words):
    with cluster(tmp_path, own_postgres.url, config=KEEP) as (one, other):
        other.done("learn", "--ham", "-", stdin=flagged())
        other.done("block", "add", "blocked.example")
        other.scan(enquiry(), SUPPLIER, sender=ANN, login=ANN)

        def knows_it_all():
            return (
                one.score(flagged()) < SPAM_POINTS
                and one.score(HAM, sender="a@blocked.example") == 100
                and one.score(answer(), ANN, sender=SUPPLIER) < SPAM_POINTS
            )

        wait_until(knows_it_all)
        with trouble(own_postgres):
            assert one.scan(SPAM, "first@example.org") == DISCARDED
            assert b"DidSet" in one.tell(missed(), "spam", BOB)
            one.wait_for_log(words)
            refused = one.run("block", "add", "other.example")
            assert refused.exit_code == 1 and words in refused.stderr
            one.kill()
            one.start()
            assert knows_it_all() and one.scan(SPAM, "second@example.org") == DISCARDED
            wait_until(lambda: one.metrics().get(("postsift_outbox_rows", "quarantine")) == 2)
            wait_until(lambda: "messages for the quarantine waiting: 2" in one.done("status"))
            wait_until(lambda: one.metrics()["postsift_database_faults",])
        wait_until(lambda: other.score(missed(1), BOB) >= SPAM_POINTS)
        wait_for_outbox(one.state)
        assert len(other.rows("quarantine", "list")) == 2
        wait_until(lambda: len(other.rows("history", "--recipient", "second@")) == 1)
        one.wait_for_log("in step with the database again")


def test_what_is_stale_is_said_and_commands_that_score_go_on(tmp_path, own_postgres):
    with Server(tmp_path / "mx", own_postgres.url) as server:
        server.done("learn", "--spam", "-", stdin=missed())
        wait_until(lambda: server.score(missed()) >= SPAM_POINTS)
        with own_postgres.down():
            for part in ("models and corrections", "lists"):  # each goes stale at its own moment
                wait_until(lambda part=part: f"the {part} as they were" in server.done("status"))
            assert "1 spam" in server.done("status")
            assert server.metrics()["postsift_stale_seconds", "corrections"] > 5
            doctor = server.run("doctor")
            assert doctor.exit_code == 1 and "the lists as they were" in doctor.output
            check = server.run("check", "--explain", "-", stdin=missed())
            assert "LEARNED_SPAM" in check.stdout and "may be stale" in check.stderr
        wait_until(lambda: "Stale" not in server.done("status"))


def test_a_new_server_starts_with_no_database_and_then_gets_everything(tmp_path, own_postgres):
    with Server(tmp_path / "old", own_postgres.url) as old:
        old.scan(enquiry(), SUPPLIER, sender=ANN, login=ANN)
        assert old.stop() == 0
    own_postgres.kill()
    with Server(tmp_path / "new", own_postgres.url) as new:
        assert "starting from the starter" in new.log()
        assert new.score(answer(), ANN, sender=SUPPLIER) > SPAM_POINTS
        own_postgres.start()
        wait_until(lambda: new.score(answer(), ANN, sender=SUPPLIER) < SPAM_POINTS)


def test_servers_follow_a_failover_that_has_lost_commits(tmp_path, own_postgres):
    standby = own_postgres.standby()
    url = own_postgres.url.replace(
        f":{own_postgres.port}/", f":{own_postgres.port},127.0.0.1:{standby.port}/"
    )
    try:
        with cluster(tmp_path, url, config=KEEP) as (one, other):
            one.done("learn", "--ham", "-", stdin=flagged())
            query = "SELECT count(*) FROM postsift_store.corrections"
            wait_until(
                lambda: (
                    standby.sql("SELECT pg_last_wal_replay_lsn()")
                    == own_postgres.sql("SELECT pg_current_wal_flush_lsn()")
                )
            )
            assert standby.sql(query, url) == [(1,)]
            standby.stop()
            one.done("block", "add", "example.net")
            one.done("learn", "--spam", "-", stdin=missed())
            wait_until(
                lambda: other.score(HAM) == 100 and other.score(missed(), sender="") > SPAM_POINTS
            )
            own_postgres.kill()
            assert one.scan(SPAM) == DISCARDED
            standby.start()
            standby.sql("SELECT pg_promote()")
            wait_until(lambda: other.score(missed(), sender="") < SPAM_POINTS > other.score(HAM))
            wait_until(lambda: other.rows("quarantine", "list"))
            assert other.score(flagged(), sender="") < SPAM_POINTS
    finally:
        standby.__exit__()


@pytest.mark.parametrize("name", ["store.sqlite", "lists.sqlite", "secret.key", "model-*"])
def test_a_damaged_mirror_is_copied_again(tmp_path, database_url, shared, another_model, name):
    shared.models.add(model := another_model(1), [], "")
    shared.models.promote(model.version)
    with Server(tmp_path / "mx", database_url) as server:
        server.done("learn", "--spam", "-", stdin=missed())
        server.stop()
        next((server.state / "mirror").glob(name)).write_bytes(b"damaged" * 1000)
        server.start()
        assert server.score(missed()) >= SPAM_POINTS
        assert server.log().count(f"model={model.version} workers") == 2


def test_a_killed_courier_is_replaced_and_one_ends_with_its_supervisor(tmp_path, database_url):
    def courier():
        for child in server.workers():
            with suppress(psutil.Error):
                if any(
                    each.raddr and f":{each.raddr.port}/" in database_url
                    for each in child.net_connections()
                ):
                    return child
        return None

    with Server(tmp_path / "mx", database_url, KEEP) as server:
        wait_until(courier).kill()
        server.wait_for_log("the courier ended")
        assert server.scan(SPAM) == DISCARDED
        wait_until(lambda: server.rows("quarantine", "list"))
        second = wait_until(courier)
        os.kill(server.process.pid, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(second.pid) or second.status() == "zombie")


def test_the_fault_run_in_small(tmp_path, new_postgres):
    report = cluster_run(tmp_path, messages=900, rate=100, rounds=1, outage=1.5)
    assert report.passed and report.accepted == 900, report
    assert report.released and report.corrections and report.scores_moved


def test_a_database_that_was_lost_gets_nothing_until_it_is_restored(tmp_path, own_postgres):
    with Server(tmp_path / "mx", own_postgres.new_database("lost"), KEEP) as server:
        server.done("learn", "--spam", "-", stdin=missed())
        server.done("backup", backup := tmp_path / "backup.zip")
        wait_until(lambda: server.score(missed()) >= SPAM_POINTS)
        own_postgres.sql("DROP DATABASE lost WITH (FORCE)")
        own_postgres.new_database("lost")
        assert server.scan(SPAM) == DISCARDED
        server.wait_for_log("is not the database that this server has used")
        assert server.run("backup", backup).exit_code == 1
        assert own_postgres.sql("SELECT to_regnamespace('postsift')", "/lost") == [(None,)]
        server.stop()
        assert "messages for the quarantine waiting: 1" in server.done("status")
        server.start()
        assert server.score(missed()) >= SPAM_POINTS
        server.done("restore", backup)
        wait_until(lambda: server.rows("quarantine", "list"))


def test_a_server_starts_on_a_full_disk(tmp_path, database_url, require):
    require("mount", root=True)
    server = Server(tmp_path / "mx", database_url, KEEP)
    server.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "full", server.state], check=True)
    try:
        server.done("learn", "--spam", "-", stdin=missed())
        with server:
            server.stop()
            with suppress(OSError):
                (server.state / "filler").write_bytes(bytes(2 << 20))
            server.start()
            assert server.score(missed()) >= SPAM_POINTS and server.score(SPAM) == 1000
    finally:
        subprocess.run(["umount", "--lazy", server.state], check=True)


def test_doctor_does_not_blame_the_proxy_for_the_database(tmp_path, own_postgres):
    config = f"listen = {free_port()}\ndeliver_to = 'Maildir'"
    with Server(tmp_path / "mx", own_postgres.url, config) as server:
        own_postgres.kill()
        wait_until(lambda: server.metrics()["postsift_database_faults",])
        assert "cannot be seen without the database" in server.run("doctor").output
