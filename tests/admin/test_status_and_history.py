import json
import os
import sqlite3
import time
from contextlib import closing

import pytest
from click.testing import CliRunner

from milter.cli import postsift
from milter.config import salvage
from spam_model.store.folder import Store
from spam_model.store.history import in_file
from spam_model.store.history.schema import HistoryRow
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.milter_client import scan
from tests.support.samples import HAM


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
        (row,) = wait_until(lambda: Store(daemon.state).history.find(1))
    assert row.id in run("history", daemon.state, f"<{row.sender}>")
    assert "No verdicts found" in run("history", daemon.state, "nobody@example.com")


COMMANDS = [["status"], ["history"], ["models"], ["rollback", "--release"]]


def invoke(*arguments):
    return CliRunner().invoke(postsift, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def state(tmp_path):
    """With a store, and a history of one verdict."""
    state = tmp_path / "kept"
    Store(state).models.release()
    row = HistoryRow(time.time(), "5C1D", *[""] * 6, 1.0, "accept", "score", "", "", "")
    Store(state).history.add([row], 14)
    return state


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    "content",
    [
        b'rejet_at = 9\nstate = "kept"',
        b'state = "kept"\nworkers = "two"',
        b'allow = ["state.example",\nstate = "kept" # ours\n',
        b'state = "kept"\nstate = "kept"',
        b'# Gr\xfc\xdfe\nstate = "kept"',
        'state = "kept"'.encode("utf-16"),
        b"state = kept",
        b'state = "kept',
        b"state: kept",
        "state = “kept”".encode(),
        b'sate = "kept"',
        b'folder = "kept"',
        b'[domains."example.org"]\nstate = "kept"',
        b'state = "kept"\nworkers = ' + b"9" * 5000,
        b'state = "kept"\nallow = ' + b"[" * 5000,
    ],
    ids=lambda content: repr(content[:40]),
)
def test_a_faulty_config_warns_and_still_names_the_state_folder(state, command, content):
    config = state.with_name("postsift.toml")
    config.write_bytes(content)
    result = invoke(*command, "--config", config)
    assert result.exit_code == 0
    assert f"Warning: {config}" in result.stderr
    assert f"going on with the state folder {state}.\n" in result.stderr
    assert result.stdout == invoke(*command, "--state", state, "--config", os.devnull).stdout


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_config_that_cannot_be_read_only_warns_beside_state(state, command):
    result = invoke(*command, "--state", state, "--config", state)
    assert result.exit_code == 0 and "cannot read the config" in result.stderr


@pytest.mark.parametrize(
    "text", ["state = 5", 'stat = "nowhere"', "state", 'state = "kept"\nstate = "other"', "\0"]
)
def test_a_state_folder_in_doubt_is_called_a_guess_and_not_changed(state, monkeypatch, text):
    monkeypatch.setenv("XDG_DATA_HOME", str(state.parent))
    state.with_name("postsift").mkdir()
    config = state.with_name("postsift.toml")
    config.write_text(text)
    assert "That is a guess" in invoke("status", "--config", config).stderr
    refused = invoke("rollback", "--release", "--config", config)
    assert refused.exit_code == 1 and "name it with --state" in refused.stderr


def test_a_faulty_config_that_names_no_state_folder_means_the_default(tmp_path):
    config = tmp_path / "postsift.toml"
    config.write_text('# state = "kept"\nhistory_days = "off"\nblock = ["state.example"]\nx')
    result = invoke("status", "--config", config)
    assert os.environ["XDG_DATA_HOME"] in result.stderr and "guess" not in result.stderr
    assert "history_days is off" in result.stdout


def test_a_default_config_that_cannot_be_read_is_not_taken_for_none(state, monkeypatch):
    link = state.with_name("postsift.toml")
    link.symlink_to("gone")
    monkeypatch.setattr("milter.config.loader.DEFAULT_CONFIG", link)
    monkeypatch.setattr(salvage, "SYSTEM_STATE", state)
    result = invoke("history")
    assert "5C1D" in result.stdout and "That is a guess" in result.stderr


@pytest.mark.parametrize("name", ["store.sqlite", "history.sqlite"])
@pytest.mark.parametrize("trouble", ["locked", "damaged"])
def test_status_says_what_it_can(state, monkeypatch, name, trouble):
    monkeypatch.setattr("milter.admin.status.STORE_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(in_file, "READER_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(state / name)) as other:
        if trouble == "locked":
            other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        else:
            (state / name).write_bytes(b"x" * 5000)
        result = invoke("status", "--state", state, "--config", os.devnull)
        facts = json.loads(invoke("status", "--json", "--state", state).stdout)
    assert result.exit_code == ("store" in name and trouble != "locked")
    assert "not running" in result.stdout
    assert ("0 spam, 0 ham" if "history" in name else "1 message") in result.stdout
    assert name in result.stderr and name in facts["faults"][0]
    assert ("locked" in result.stderr) == (trouble == "locked")
    assert not (trouble == "locked" and "delete" in result.stderr)
