import json
import os

from click.testing import CliRunner

from milter import history
from milter.cli import postsift
from tests.daemon.samples import HAM
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import scan


def run(command, state, *options, config=os.devnull):
    arguments = [command, "--state", state, "--config", config, *options]
    return CliRunner().invoke(postsift, list(map(str, arguments)), catch_exceptions=False).output


def test_status_names_the_starter_and_a_missing_state_folder(tmp_path):
    shown = run("status", tmp_path / "typo")
    assert "the starter, installed" in shown and "typo does not exist" in shown


def test_status_claims_no_counts_without_a_history(tmp_path):
    config = tmp_path / "postsift.toml"
    config.write_text('history_days = "off"')
    assert "not counted" in run("status", tmp_path, config=config)
    assert json.loads(run("status", tmp_path, "--json", config=config))["today"] is None


def test_status_shows_a_failed_reload_until_one_succeeds(tmp_path):
    with Daemon(tmp_path, "--milter", free_port()) as daemon:
        daemon.config.write_text('allow = ["ann@example.org"]')
        daemon.reload()
        assert "FAILED: allow: anyone can forge" in run("status", daemon.state)
        assert "gone.model" in run("status", daemon.state, "--model", tmp_path / "gone.model")
        daemon.config.write_text("")
        daemon.reload()
        assert "FAILED" not in run("status", daemon.state)


def test_history_takes_an_address_as_it_prints_it_and_explains_a_miss(tmp_path):
    port = free_port()
    with Daemon(tmp_path, "--milter", port) as daemon:
        scan(port, HAM)
        (row,) = wait_until(lambda: history.find(daemon.state, 1))
    assert row.id in run("history", daemon.state, f"<{row.sender}>")
    assert "No verdicts found" in run("history", daemon.state, "nobody@example.com")
