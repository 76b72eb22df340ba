"""What is learned or recorded at one server acts at the other."""

import subprocess

import pytest

from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from spam_model.store.mirror.mirror import Mirror
from tests.learning.letters import flagged, missed
from tests.people.site import ANN, SUPPLIER, answer, enquiry
from tests.support.cluster import cluster
from tests.support.daemon import POSTSIFT, wait_until
from tests.support.milter_client import added_headers
from tests.support.postgres import pgbouncer
from tests.support.samples import HAM, SPAM
from tests.support.sink import Sink
from tests.support.sorted_mail import sorted_folders

BOB = "bob@example.org"
DISCARDED = [b"d"]


@pytest.fixture(scope="module", params=["directly", "through PgBouncer"])
def servers(request, tmp_path_factory, postgres, require):
    require("pgbouncer")
    with pgbouncer(postgres) as pooler, Sink() as sink:
        url = postgres.new_database()
        if request.param != "directly":
            url = url.replace(f":{postgres.port}/", f":{pooler}/")
        config = (
            f"quarantine_at = 500\nrelease_to = {sink.port}\nhistory_content = 'message'\n"
            "[outgoing]\nrecipients_per_hour = 4"
        )
        with cluster(tmp_path_factory.mktemp("cluster"), url, config=config) as both:
            both[0].sink = sink
            yield both
            assert not [each.log() for each in both if "warning: filtering" in each.log()]


def store_of(server):
    return site_store(load_settings(server.config, state=server.state))


def test_a_correction_by_command(servers):
    one, other = servers
    before = other.score(flagged())
    one.done("learn", "--ham", "-", stdin=flagged())
    wait_until(lambda: other.score(flagged()) == one.score(flagged()) < SPAM_POINTS < before)
    assert Scorer.open(state=other.state).score(flagged()).points < SPAM_POINTS
    other.done("learn", "--forget", "-", stdin=flagged())
    assert "spam" in one.run("check", "-", stdin=flagged()).stdout
    wait_until(lambda: one.score(flagged()) == before)


def test_a_users_correction(servers):
    one, other = servers
    assert b"DidSet" in one.tell(missed(), "spam", BOB)
    wait_until(lambda: other.score(missed(1), BOB) >= SPAM_POINTS)
    assert other.score(missed(1), "eve@example.org") < SPAM_POINTS
    assert b"DidSet" not in other.tell(missed(), "spam", BOB)
    assert b"DidRemove" in other.tell(missed(), "forget", BOB)
    wait_until(lambda: one.score(missed(1), BOB) < SPAM_POINTS)
    assert b"EX_OK" not in one.tell(missed(), "spam", "+")


def test_a_list_change(servers):
    one, other = servers
    one.done("block", "add", "example.net")
    wait_until(lambda: other.score(HAM) == 100)
    other.done("block", "remove", "example.net")
    wait_until(lambda: other.score(HAM) == one.score(HAM) < SPAM_POINTS)


def test_a_promotion_and_a_rollback(servers, another_model, starter_model):
    model, models = another_model(1), store_of(servers[0]).models
    models.add(model, [], "")
    models.promote(model.version)
    for server in servers:
        server.wait_for_log(f"now using model {model.version}")
    servers[1].done("rollback")
    for server in servers:
        server.wait_for_log(f"now using model {starter_model.version}")
    servers[0].done("rollback", "--release")


def test_a_reply_to_an_enquiry_that_left_by_the_other(servers):
    one, other = servers
    assert other.score(answer(), ANN, sender=SUPPLIER) > SPAM_POINTS
    one.scan(enquiry(), SUPPLIER, sender=ANN, login=ANN)
    wait_until(lambda: other.score(answer(), ANN, sender=SUPPLIER) < SPAM_POINTS)


def test_a_logins_limit_is_for_all_servers_together(servers):
    def is_sent(server, count):
        replies = server.scan(HAM, *(f"to{n}@far.test" for n in range(count)), login="kim")
        return not replies[-1].startswith(b"y4")

    def has_heard(server):
        mirror = Mirror(server.state)
        return [each.recipients for each in mirror.logins.tallies() if each.login == "kim"] == [3]

    one, other = servers
    assert is_sent(one, 3)
    wait_until(lambda: has_heard(other))
    other.reload()  # so that no worker has yet to look
    assert not is_sent(other, 2)
    wait_until(lambda: ("postsift_outgoing_blocked", "kim") in one.metrics())
    one.done("outgoing", "clear", "kim")
    wait_until(lambda: is_sent(other, 4))


def test_mail_that_one_has_kept_is_found_and_released_at_the_other(servers):
    one, other = servers
    assert other.scan(SPAM) == DISCARDED
    [kept] = wait_until(lambda: one.rows("quarantine", "list"))
    wait_until(lambda: one.rows("history", kept["id"]))
    with store_of(one).passes.issued(kept["id"], [BOB]) as token:
        header = f"X-Postsift-Released: {kept['id']} {token}\r\n".encode()
        assert other.scan(header + SPAM) != DISCARDED
    one.done("quarantine", "release", kept["id"])
    assert one.sink.messages[-1].data.endswith(SPAM) and not other.rows("quarantine", "list")


def test_a_nul_in_a_header_loses_no_verdict(servers):
    one, other = servers
    one.scan(HAM.replace(b"Minutes", b"=?utf-8?q?nul=00here?="), "odd@example.org")
    [row] = wait_until(lambda: other.rows("history", "--recipient", "odd@"))
    assert "here" in row["subject"] and not other.rows("history", "--subject", "\0\0")


def test_status_and_doctor_name_the_database_and_its_servers(servers):
    one, other = servers
    wait_until(lambda: f"{other.state}" in one.done("status"))
    assert "Stale" not in one.done("status") and "postgresql://" in one.done("status")
    assert "answers, for 2 servers" in one.run("doctor").output


def test_one_training_waits_for_another(servers, tmp_path):
    one, other = servers
    options = ["--config", other.config, "--state", other.state, "--arch", "linear", "--force"]
    command = [*POSTSIFT, "train", *sorted_folders(tmp_path, range(20)), *options]
    with store_of(one).turn("train"):
        before = store_of(one).models.versions()
        train = subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL)
        assert b"Waiting for another training" in train.stderr.readline()
        assert store_of(one).models.versions() == before
    train.communicate()
    assert train.returncode == 0
    one.wait_for_log(f"now using model {store_of(one).models.current().name}")


def test_a_full_quarantine_tags_until_there_is_room(tmp_path, database_url):
    with cluster(
        tmp_path, database_url, config="quarantine_at = 50\nmax_quarantine_bytes = 4000"
    ) as (one, other):
        closed = ("postsift_outbox_closed", "quarantine")
        wait_until(lambda: one.scan(SPAM) != DISCARDED and other.metrics().get(closed))
        assert "X-Spam-Flag" in added_headers(other.scan(SPAM))
        kept = one.log().count("action=quarantine")
        wait_until(lambda: len(other.rows("quarantine", "list")) == kept)
        other.done("quarantine", "delete", *other.done("quarantine", "list", "--ids").split())
        wait_until(lambda: other.scan(SPAM) == DISCARDED)


def test_servers_that_would_store_differently_are_named(tmp_path, database_url):
    with cluster(tmp_path, database_url) as (one, other):
        other.config.write_text(other.config.read_text() + "history_days = 3")
        other.reload()
        wait_until(lambda: "the servers differ in history_days" in one.done("status"))
        assert other.stop() == 0
        assert str(other.state) not in one.done("status")
