"""The log, the history, `status` and the metrics."""

import asyncio
import json
import sqlite3
import subprocess
from contextlib import closing
from unittest.mock import Mock
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from milter.config.settings import Settings
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action, Cause, Verdict
from milter.records.recorder import Recorder
from spam_model.findings import Fact, Finding
from spam_model.store.folder import Store
from spam_model.store.history.schema import HISTORY_FILE
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.milter_client import scan
from tests.support.samples import HAM, SPAM

MILTER, METRICS = free_port(), free_port()
HOSTILE = 'eve" action=accept\n\x1b[2J@example.org'


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    flags = ["--milter", MILTER, "--metrics", METRICS, "--workers", 2, "--reject-at", 10, "--trial"]
    with Daemon(tmp_path_factory.mktemp("records"), *flags) as daemon:
        for _ in range(20):
            scan(MILTER, HAM)
        scan(MILTER, SPAM, HOSTILE)
        wait_until(lambda: len(Store(daemon.state).history.find(100)) == 21)
        yield daemon


def run(command, state, *arguments):
    command = [*POSTSIFT, command, "--state", state, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def get(path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{METRICS}{path}") as reply:
        return reply.read().decode()


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_each_message_has_one_log_line_with_no_text_from_it(daemon):
    lines = [line for line in daemon.log().splitlines() if " via=milter " in line]
    assert len(lines) == 21
    assert "queue_id=4ABC123 via=milter client=192.0.2.1 sender=ann@example.net" in lines[0]
    assert f"recipient={json.dumps(HOSTILE)} recipients=1 score=1000.0 action=tag" in daemon.log()
    assert "Minutes" not in daemon.log()


def test_the_json_log_is_json_throughout(tmp_path):
    port = free_port()
    with Daemon(tmp_path, "--milter", port, "--log-format", "json") as daemon:
        scan(port, SPAM, HOSTILE)
        daemon.stop()
    [line] = [line for line in map(json.loads, daemon.log().splitlines()) if "id" in line]
    assert (line["recipient"], line["score"], line["action"]) == (HOSTILE, 1000, "tag")


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        (["4abc123", "--limit", "50"], 21),
        (["--sender", "ANN@", "--action", "accept", "--limit", "5"], 5),
        (["--recipient", "eve"], 1),
        (["--would-reject"], 1),
        (["%' OR 1=1 --"], 0),
    ],
)
def test_the_history_is_searched(daemon, arguments, count):
    assert len(run("history", daemon.state, "--json", *arguments).splitlines()) == count


def test_the_history_finds_mail_by_its_from_header(tmp_path):
    port = free_port()
    with Daemon(tmp_path, "--milter", port) as daemon:
        scan(port, b"From: Shop <news@shop.example>\r\n\r\nHello")
        daemon.stop()
    for arguments in (["news@shop.example"], ["--sender", "shop.example"]):
        shown = run("history", daemon.state, *arguments)
        assert "from <ann@example.net> (From: news@shop.example)" in shown


def test_the_history_keeps_what_the_checks_found(tmp_path):
    port, config = free_port(), 'trusted_verifiers = ["mx.example.org"]'
    result = b"Authentication-Results: mx.example.org; dmarc=fail header.from=example.net\r\n"
    with Daemon(tmp_path, "--milter", port, config=config) as daemon:
        scan(port, result + HAM)
        daemon.stop()
    row = json.loads(run("history", daemon.state, "--json"))
    assert row["findings"] == [{"name": "DMARC_FAIL", "detail": "example.net"}]
    assert "found: DMARC_FAIL example.net" in run("history", daemon.state)


def test_what_a_peer_says_of_itself_is_bounded_and_stays_text(tmp_path):
    said = "\udcff\x1b[2J\nDKIM_PASS, login root" + "x" * 5000
    envelope = Envelope("smtp", helo=said, client_name=f"mx.{said}", login=f"ann{said}")
    verdict = Verdict(Action.ACCEPT, Cause.SCORE, findings=(Finding(Fact.SPF_FAIL, said),) * 99)
    recorder = Recorder(Mock(as_json=False), Mock(), Store(tmp_path), Settings(), "")
    recorder.record(envelope, verdict)
    asyncio.run(recorder.close())
    row = json.loads(run("history", tmp_path, "--json"))
    assert [row[key][:3] for key in ("helo", "client_name", "login")] == ["?\x1b[", "mx.", "ann"]
    assert [finding["name"] for finding in row["findings"]] == ["SPF_FAIL"] * 50
    texts = (row["helo"], row["client_name"], row["login"], row["findings"][0]["detail"])
    assert max(map(len, texts)) <= 320
    shown = run("history", tmp_path)
    assert "\x1b" not in shown and len(shown.splitlines()) == 4 and 'helo "?' in shown


def test_the_history_is_private_and_safe_for_a_terminal(daemon):
    shown = run("history", daemon.state, "eve")
    assert "tag (would-reject)" in shown and "\x1b" not in shown
    assert {path.stat().st_mode & 0o077 for path in daemon.state.iterdir()} == {0}


def test_a_locked_history_holds_back_no_mail_and_loses_no_verdict(tmp_path):
    port = free_port()
    with Daemon(tmp_path, "--milter", port) as daemon:
        scan(port, HAM)
        wait_until(lambda: Store(daemon.state).history.find(10))
        with closing(sqlite3.connect(daemon.state / HISTORY_FILE.name)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            assert [scan(port, HAM)[-1] for _ in range(5)] == [b"c"] * 5
            daemon.wait_for_log("history.sqlite is locked")
        wait_until(lambda: len(Store(daemon.state).history.find(10)) == 6)


def test_status_shows_the_daemon_and_todays_counts(daemon):
    shown = run("status", daemon.state, "--check")
    assert f"pid {daemon.process.pid}, 2 workers" in shown
    assert "21 messages: 20 accept, 1 tag, 0 reject, 1 would-reject" in shown


def test_status_is_not_fooled_by_a_killed_daemon(tmp_path):
    with Daemon(tmp_path, "--milter", free_port()) as daemon:
        pass
    wait_until(lambda: not json.loads(run("status", daemon.state, "--json"))["running"])


def test_metrics_are_summed_over_workers_and_outlive_them(daemon):
    for worker in daemon.workers():
        worker.kill()
    daemon.wait_for_log("ended with signal 9", times=2)
    found = samples(get("/metrics"))
    assert found["postsift_messages_total", "accept", "milter"] == 20
    assert found["postsift_score_bucket", "15.0"] == 20
    assert found[("postsift_score_count",)] == 21
    assert found[("postsift_worker_deaths_total",)] == 2
    assert get("/health") == "ok\n"
