import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.cli.batches import BATCH_MESSAGES
from milter.cli.output import printable
from spam_model.features.extraction import GTUBE
from tests.support.sorted_mail import folder, message, messages, refusal, run
from tests.support.stored_mail import mbox

TEST_SPAM = message(True, 0, body=GTUBE)


def verdicts(*arguments, stdin=None):
    result = run("check", "--json", *arguments, stdin=stdin)
    assert result.exit_code == 0
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_file_a_pipe_and_an_mbox_give_the_same_verdicts(tmp_path):
    raws = [message(False, 1), TEST_SPAM]
    files = verdicts(folder(tmp_path / "mail", raws))
    assert [line["source"] for line in files] == [f"{tmp_path}/mail/000{n}.eml" for n in (0, 1)]
    assert [line["action"] for line in files] == ["accept", "tag"]
    assert files[0].keys() == {"source", "score", "probability", "action"}
    scores = [line["score"] for line in files]
    assert [line["score"] for line in verdicts("-", stdin=mbox(*raws))] == scores
    assert verdicts(stdin=raws[0])[0]["score"] == scores[0]


def test_the_action_follows_the_config_and_the_flags(tmp_path):
    config = tmp_path / "postsift.toml"
    config.write_text('tag_at = 2000\n[domains."strict.example"]\ntag_at = 5\nreject_at = 9\n')

    def action(*flags):
        return verdicts("--text", GTUBE, *flags)[0]["action"]

    assert action("--reject-at", 10) == "reject"
    assert action("--config", config) == "accept"
    assert action("--config", config, "--user", "bob@strict.example") == "reject"
    assert action("--config", config, "--user", "postmaster@strict.example") == "tag"


def test_the_reasons_add_up_to_the_score():
    (verdict,) = verdicts("--explain", stdin=message(True, 1))
    assert sum(r["points"] for r in verdict["reasons"]) == pytest.approx(verdict["score"], abs=0.01)
    _, *reasons, total = run("check", "--explain", stdin=message(True, 1)).stdout.splitlines()
    assert len(reasons) == len(verdict["reasons"])
    assert float(total.split()[0]) == pytest.approx(verdict["score"], abs=0.01)


def test_a_file_that_is_not_mail_fails_the_run_but_does_not_stop_it(tmp_path):
    (tmp_path / "notes").write_bytes(b"PK\x03\x04")
    result = run("check", tmp_path / "notes", folder(tmp_path / "mail", messages(False, [1, 2])))
    assert result.exit_code == 1
    assert "notes: a zip archive" in result.stderr
    assert len(result.stdout.splitlines()) == 2


@pytest.mark.parametrize("command", ["check", "text"])
def test_no_mail_is_an_error(command, tmp_path):
    assert "check the path" in refusal(run(command, tmp_path / "missing.eml"))
    assert "no mail in this folder" in refusal(run(command, tmp_path))
    assert "no messages in standard input" in refusal(run(command, "-", stdin=b""))


def test_text_prints_what_a_reader_sees():
    raw = b"Subject: =?utf-8?q?Caf=C3=A9?=\nContent-Type: text/html\n\n<p>Open <b>now</b></p>"
    assert run("text", stdin=raw).stdout == "Subject: Café\n\nOpen now\n"


@pytest.mark.parametrize("command", [["text"], ["check", "--explain"]])
def test_mail_cannot_drive_the_terminal(command, tmp_path):
    controls = "\x1b]0;title\x07 \x9b2J \u202e \x08"
    (tmp_path / f"{controls}\n.eml").write_bytes(message(True, 1, controls, controls))
    assert run(*command, tmp_path).stdout.replace("\n", "").isprintable()


@given(st.text(st.characters(exclude_categories=())))
def test_printable_text_is_one_line_of_the_same_length(text):
    assert printable(text).isprintable()
    assert len(printable(text)) == len(text)


def test_a_large_mbox_keeps_its_order_and_its_scores(tmp_path):
    raws = [message(number % 3 == 0, number) for number in range(6 * BATCH_MESSAGES + 1)]
    (tmp_path / "large").write_bytes(mbox(*raws))
    command = [sys.executable, "-m", "milter.cli", "check", "--json", tmp_path / "large"]
    lines = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    assert [line["source"] for line in lines] == [
        f"{tmp_path}/large#{number + 1}" for number in range(len(raws))
    ]
    assert lines[-1]["score"] == verdicts(stdin=raws[-1])[0]["score"]
