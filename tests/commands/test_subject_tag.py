"""Spam that was delivered with the subject tag trains and scores as it did without."""

import json

import pytest

from milter.config import loader as configuration
from tests.support.sorted_mail import folder, message, messages, refusal, run
from tests.support.store import store_at


def tagged(raw):
    return raw.replace(b"Subject: ", b"Subject: JUNK? ")


@pytest.fixture
def config(tmp_path):
    (tmp_path / "postsift.toml").write_text('subject_tag = "JUNK?"')
    return ["--config", tmp_path / "postsift.toml"]


@pytest.fixture
def twins(tmp_path):
    ham, spam = folder(tmp_path / "ham", messages(False, range(15))), messages(True, range(15))
    return [
        ["--ham", ham, "--spam", folder(tmp_path / name, raws)]
        for name, raws in (("plain", spam), ("tagged", map(tagged, spam)))
    ]


def test_train_writes_the_same_file(twins, config, tmp_path):
    def trained(*arguments):
        assert run("train", "--arch", "linear", "--out", tmp_path / "m", *arguments).exit_code == 0
        return (tmp_path / "m").read_bytes()

    assert trained(*twins[1], *config) == trained(*twins[0]) != trained(*twins[1])


def test_train_takes_the_tag_off_corrections_and_keeps_their_keys(twins, config, tmp_path):
    states = [store_at(tmp_path / name) for name in "ab"]
    for state, mail, raw in zip(
        states, twins, (message(True, 99), tagged(message(True, 99))), strict=True
    ):
        run("learn", "--spam", "--state", state.path, "-", stdin=raw)
        run("train", "--arch", "linear", "--state", state.path, *mail, *config)
    name = states[0].models.current().name
    assert states[1].models.current().name == name
    assert next(states[1].corrections.messages()).key in states[1].models.trained_on(name)
    assert "trained on 30 of these" in run("evaluate", *twins[1], "--state", states[1].path).stderr


def test_evaluate_gives_the_same_figures(config, tmp_path):
    raw = message(False, 1)
    ham, spam = folder(tmp_path / "ham", [raw]), folder(tmp_path / "spam", [tagged(raw)])
    mail = ["--json", "--ham", ham, "--spam", spam]
    assert json.loads(run("evaluate", *mail, *config).stdout)["auc"] == 0.5
    assert json.loads(run("evaluate", *mail).stdout)["auc"] != 0.5


@pytest.mark.parametrize("command", [["check", "--json", "--explain"], ["text"]], ids=str)
def test_check_and_text_print_the_same(command, config):
    plain = run(*command, stdin=message(True, 1)).stdout
    assert run(*command, *config, stdin=tagged(message(True, 1))).stdout == plain
    assert run(*command, stdin=tagged(message(True, 1))).stdout != plain


def test_a_broken_config_stops_the_command_only_if_it_was_named(config, monkeypatch):
    config[1].write_text("subject_tag = ")
    assert "not valid TOML" in refusal(run("text", *config, stdin=message(True, 1)))
    monkeypatch.setattr(configuration, "DEFAULT_CONFIG", config[1])
    result = run("text", stdin=message(True, 1))
    assert result.exit_code == 0
    assert "going on without the config" in result.stderr
