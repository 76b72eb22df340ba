import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from spam_model.training import promotion, workflows
from tests.learning.letters import chatter
from tests.support.sorted_mail import folder, message, messages, refusal, run, sorted_folders
from tests.support.store import store_at
from tests.support.stored_mail import mbox, write

UNITS = Path(__file__).parents[2] / "deploy" / "systemd"


def train(*arguments):
    return run("train", "--arch", "linear", *arguments)


@pytest.fixture(scope="module")
def mail(tmp_path_factory):
    return sorted_folders(tmp_path_factory.mktemp("mail"), range(30))


@pytest.fixture
def state(tmp_path):
    return store_at(tmp_path / "state")


def test_the_same_mail_gives_the_same_file_and_touches_no_state(mail, state, tmp_path):
    assert train(*mail, "--state", state.path, "--out", tmp_path / "a").exit_code == 0
    boxes = {"new": (False, range(15, 30)), "old": (False, range(20)), "junk": (True, range(30))}
    write(tmp_path, {name: mbox(*messages(*box)[::-1]) for name, box in boxes.items()})
    ham = ["--ham", tmp_path / "new", "--ham", tmp_path / "old"]
    result = train("--spam", tmp_path / "junk", *ham, "--out", tmp_path / "b")
    assert "duplicates dropped: 5" in result.stdout
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not state.path.exists()


def test_promotion_rerun_hold_and_force(mail, state, tmp_path):
    assert "Promoted" in train(*mail, "--state", state.path).stdout
    first = state.models.current()
    assert "nothing has changed" in train(*mail, "--state", state.path).stdout
    assert state.models.versions() == [first]
    assert "trained on 60 of these" in run("evaluate", *mail, "--state", state.path).stderr

    more = [*mail, *sorted_folders(tmp_path, range(30, 40)), "--state", state.path]
    assert "Promoted" in train(*more).stdout
    state.models.rollback()
    assert "Not promoted: a rollback" in train(*more).stdout
    assert state.models.current().name == first.name
    assert "Promoted" in train(*more, "--force").stdout
    assert state.models.current().name != first.name


@pytest.mark.parametrize(
    ("module", "step", "flags"),
    [(promotion, "decide", []), (workflows, "tally", ["--force"])],
    ids=["gate", "forced"],
)
def test_a_rollback_during_training_stands(mail, state, tmp_path, monkeypatch, module, step, flags):
    train(*mail, "--state", state.path)
    work = getattr(module, step)

    def interrupted(*arguments):
        if state.models.current():
            state.models.rollback()
        return work(*arguments)

    monkeypatch.setattr(module, step, interrupted)
    result = train(*mail, *sorted_folders(tmp_path, range(30, 40)), "--state", state.path, *flags)
    assert "Not promoted: a rollback" in result.stdout
    assert (state.models.current(), state.models.held()) == (None, True)


def test_swapped_labels_are_caught_before_and_after_a_first_training(mail, state, tmp_path):
    swapped = ["--ham", mail[3], "--spam", mail[1], "--state", state.path]
    assert "swapped" in refusal(train(*swapped))
    assert state.models.current() is None
    train(*mail, "--state", state.path)
    assert "swapped" in refusal(train(*swapped))
    assert len(state.models.versions()) == 1
    written = train(*swapped, "--out", tmp_path / "out")
    assert written.exit_code == 0
    assert "swapped" in written.stderr


def test_new_mail_in_the_wrong_folders_is_not_promoted(mail, state, tmp_path):
    train(*mail, "--state", state.path)
    first = state.models.current()
    _, ham, _, spam = sorted_folders(tmp_path, range(30, 50))
    result = train(*mail, "--ham", spam, "--spam", ham, "--state", state.path)
    assert "Not promoted" in result.stdout
    assert state.models.current() == first


def test_wanted_mail_filed_as_spam_is_not_promoted_though_no_new_ham_shows_it(
    mail, state, tmp_path
):
    train(*mail, "--state", state.path)
    rotas = folder(tmp_path / "rotas", [chatter(seed) for seed in range(40)])
    result = train(*mail, "--spam", rotas, "--state", state.path)
    assert "Not promoted" in result.stdout
    assert f"look like ham, such as {rotas}" in result.stdout


@pytest.mark.parametrize(
    ("option", "raws", "finding"),
    [
        ("--spam", messages(False, range(30, 55)), "look like ham"),
        ("--ham", messages(True, range(30, 55)), "look like spam"),
        ("--spam", [chatter(seed) for seed in range(40)], "look like ham"),
    ],
    ids=["ham", "spam", "ham of another kind"],
)
def test_a_first_training_finds_a_misfiled_mailbox(mail, state, tmp_path, option, raws, finding):
    box = write(tmp_path, {"box": mbox(*raws)}) / "box"
    finding = f"messages in {box} {finding}, such as {box}#"
    arguments = [*mail, option, box, "--state", state.path]
    last_line = train(*arguments).stdout.splitlines()[-1]
    assert last_line.startswith("Not promoted") and finding in last_line
    assert state.models.current() is None
    assert finding in train(*arguments, "--out", tmp_path / "out").stderr
    assert (tmp_path / "out").exists()
    assert "Promoted" in train(*arguments, "--force").stdout


def test_a_first_training_takes_spam_that_the_starter_misses(state, tmp_path):
    words = ["habari", "kesho", "shuleni", "mkutano", "asubuhi", "baada", "pesa", "zawadi"]
    raws = [
        message(True, number, "Habari", " ".join(random.Random(number).choices(words, k=40)))
        for number in range(40)
    ]
    mail = ["--ham", folder(tmp_path / "ham", messages(False, range(40)))]
    mail += ["--spam", folder(tmp_path / "spam", raws), "--state", state.path]
    assert json.loads(run("evaluate", "--json", *mail).stdout)["at_probability_0.5"]["recall"] < 0.5
    assert "Warning" not in train(*mail, "--out", tmp_path / "out").stderr
    assert "Promoted" in train(*mail).stdout


def test_corrections_are_trained_on_and_survive(mail, state):
    missed = message(False, 99)
    run("learn", "--spam", "--state", state.path, "-", stdin=missed)
    result = train(*mail, "--state", state.path)
    assert "30 ham and 31 spam (corrections: 1" in result.stdout
    assert state.models.current()
    checked = run("check", "--json", "--state", state.path, stdin=missed)
    assert json.loads(checked.stdout)["action"] == "tag"


def test_conflicts_and_likely_mislabels_are_listed(tmp_path):
    both = message(False, 500, "Filed twice")
    ham = [*messages(False, range(150)), both]
    spam = [*messages(True, range(150)), both, message(False, 501, "Misfiled")]
    mail = ["--ham", folder(tmp_path / "ham", ham), "--spam", folder(tmp_path / "spam", spam)]
    output = train(*mail, "--out", tmp_path / "out", "--report", tmp_path / "r.html").stdout
    conflicts, _, mislabelled = output.partition("Likely mislabelled")
    assert "Filed twice" in conflicts
    assert "Misfiled" in mislabelled
    assert "Misfiled" in (tmp_path / "r.html").read_text()


def test_a_mail_store_is_searched_and_described(tmp_path):
    files = {}
    for place, spam in (("cur", False), (".Junk/cur", True)):
        for number, raw in enumerate(messages(spam, range(12))):
            files[f"example.org/ann/Maildir/{place}/1700000000.{number}:2,S"] = raw
    result = train("--mail-root", write(tmp_path / "vmail", files), "--out", tmp_path / "out")
    assert "ann@example.org: Junk (spam), INBOX (ham)" in result.stdout
    assert "12 ham and 12 spam" in result.stdout


def test_bad_input_gets_one_line_and_changes_nothing(mail, tmp_path):
    old, inbox = tmp_path / "old.model", tmp_path / "Inbox"
    write(tmp_path, {"old.model": b"old", "Inbox": mbox(message(False, 1))})
    (tmp_path / "empty").mkdir()
    for arguments, cause in (
        (mail[:2], "needs both classes"),
        ([*mail[:3], tmp_path / "missing"], "check the path"),
        ([*mail[:3], tmp_path / "empty"], "no mail in this folder"),
        (sorted_folders(tmp_path, range(9)), "at least 10"),
        ([*mail[:3], mail[1]], "under both labels"),
        ([*mail, "--out", inbox], "not a postsift model"),
        ([*mail, "--out", tmp_path], "not a postsift model"),
        ([*mail, "--out", tmp_path / "missing" / "new.model"], "cannot write"),
        ([*mail, "--report", tmp_path / "missing" / "report.html"], "cannot write"),
    ):
        assert cause in refusal(train("--out", old, *arguments))
    assert old.read_bytes() == b"old"
    assert inbox.read_bytes() == mbox(message(False, 1))


@pytest.mark.parametrize("library", ["sklearn", "keras"])
def test_a_missing_extra_is_named_before_any_mail_is_read(library, mail, tmp_path):
    code = f"import sys; sys.modules[{library!r}] = None; from milter.cli import main; main()"
    command = [sys.executable, "-c", code, "train", *mail, "--out", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert "postsift[train]" in line
    assert (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize("name", ["postsift-train", "postsift-digest"])
def test_systemd_accepts_a_timer_and_its_service(require, tmp_path, name):
    require("systemd-analyze")
    for unit in UNITS.glob(f"{name}.*"):
        text = unit.read_text().replace("/opt/postsift/bin/postsift", sys.executable)
        (tmp_path / unit.name).write_text(text)
    command = ["systemd-analyze", "verify", *tmp_path.iterdir()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0
    assert name not in result.stderr
