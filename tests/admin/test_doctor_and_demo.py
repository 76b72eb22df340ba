import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from milter.admin import postfix_settings
from milter.admin.diagnosis import Level
from milter.admin.setups import setup_files
from milter.checks.auth_results import BORDER
from milter.cli import postsift
from milter.config.loader import load_settings
from milter.daemon.plan import make_plan
from tests.support.daemon import Daemon, free_port
from tests.support.postfix import settle
from tests.support.sink import Sink

ROOT = Path(__file__).parents[2]
SMTPD = "smtp inet n - y - - smtpd\n"


def doctor(folder, *options):
    files = ["--config", folder / "postsift.toml", "--state", folder / "state"]
    options = [*files, "--postfix-config", folder, *options]
    result = CliRunner().invoke(postsift, ["doctor", *map(str, options)], catch_exceptions=False)
    return result.exit_code, result.output


def test_the_demo_shows_all_three_verdicts_and_commands_that_run(monkeypatch, tmp_path):
    (tmp_path / "milter.py").write_text("raise SystemExit('not ours')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    output = CliRunner().invoke(postsift, ["demo"], catch_exceptions=False).output
    verdicts = [line.split()[0] for line in output.splitlines() if ".eml: " in line]
    assert verdicts == ["accepted", "accepted", "tagged", "tagged", "rejected"], output
    assert shutil.which(shlex.split(output.splitlines()[-1])[0])


def test_the_demo_says_why_its_proxy_did_not_start(tmp_path):
    result = CliRunner().invoke(postsift, ["demo", "--model", str(tmp_path / "gone.model")])
    assert result.exit_code == 1 and "gone.model" in result.output
    assert result.output.count("Error") == 1


def test_doctor_names_the_line_of_a_mistyped_setting(tmp_path):
    (tmp_path / "postsift.toml").write_text('\nmiltre = "8891"')
    code, report = doctor(tmp_path)
    assert code == 1 and "line 2" in report


def test_doctor_sends_one_who_has_no_listener_to_setup(tmp_path):
    (tmp_path / "postsift.toml").touch()
    code, report = doctor(tmp_path)
    assert code == 1 and "postsift setup postfix" in report


def test_doctor_sees_a_daemon_that_does_not_follow_the_config(tmp_path):
    config = f"spamd = {free_port()}\n"
    with Daemon(tmp_path, config=config) as daemon:
        assert not re.search("warning +(?!Dovecot)\\w", doctor(tmp_path)[1])
        assert "keeps nothing in" in doctor(tmp_path, "--state", tmp_path / "other")[1]
        daemon.config.write_text(config + "reject_at = 1")
        report = doctor(tmp_path)[1]
        assert "has not read the changed config" in report and "below tag_at" in report
        daemon.config.write_text(config + 'user = "someone"')
        daemon.reload()
        assert "last reload failed" in doctor(tmp_path)[1]
        daemon.config.write_text(config)
        daemon.reload()
        assert " daemon " not in doctor(tmp_path)[1]


@pytest.mark.parametrize(("before", "warned"), [("", True), ("inet:127.0.0.1:8892,", False)])
def test_doctor_wants_a_trusted_verifier_to_run_first(require, tmp_path, before, warned):
    require("postconf")
    (tmp_path / "main.cf").write_text(f"smtpd_milters = {before} inet:127.0.0.1:8891\n")
    (tmp_path / "master.cf").write_text(SMTPD)
    settings = load_settings(Path(os.devnull), milter=8891, trusted_verifiers=["mx.example.org"])
    texts = [finding.text for finding in postfix_settings.examine(settings, tmp_path)]
    assert (postfix_settings.NO_VERIFIER in texts) == warned
    assert postfix_settings.NO_BORDER in texts
    with (tmp_path / "main.cf").open("a") as main:
        rule = f"check_client_access static:{{PREPEND Authentication-Results: {BORDER}; auth=none}}"
        main.write(f"smtpd_data_restrictions = {rule}\n")
    texts = [finding.text for finding in postfix_settings.examine(settings, tmp_path)]
    assert postfix_settings.NO_BORDER not in texts


def test_doctor_reports_every_fault_in_one_run(tmp_path):
    (tmp_path / "postsift.toml").write_text(f'spamd = "{free_port()}"\nmodel = "bad.model"')
    (tmp_path / "bad.model").write_text("damaged")
    (tmp_path / "state").mkdir()
    (tmp_path / "state").chmod(0o777)
    code, report = doctor(tmp_path)
    failed = [line.split()[1] for line in report.splitlines() if line.startswith("FAILED")]
    assert (code, failed) == (1, ["state", "model", "spamd"])
    assert "chmod 700" in report


def test_doctor_sends_gtube_through_a_daemon_that_was_started_with_flags(tmp_path):
    flags = ["--spamd", free_port(), "--milter", tmp_path / "milter.sock"]
    with Daemon(tmp_path, *flags, "--listen", free_port(), "--deliver-to", tmp_path / "mail"):
        _, report = doctor(tmp_path)
    assert report.count("GTUBE was flagged") == 3, report
    assert len(list(tmp_path.glob("mail/new/*"))) == 1


def test_doctor_sees_a_next_hop_that_relays_for_strangers(tmp_path):
    with Sink() as sink:
        config = f'listen = "{free_port()}"\nrelay = "{sink.port}"\nrelay_identity = "proxy"'
        (tmp_path / "postsift.toml").write_text(config)
        code, report = doctor(tmp_path)
    assert code == 1 and "open relay" in report
    assert b"DATA" not in sink.commands


@pytest.mark.parametrize(
    ("setup", "file", "change", "complaint"),
    [
        ("milter", "main.cf", "smtpd_milters = inet:127.0.0.1:18891", "does not use postsift"),
        (
            "milter",
            "main.cf",
            "smtpd_milters = { inet:127.0.0.1:8891, default_action=reject }",
            "would bounce",
        ),
        (
            "milter",
            "main.cf",
            "smtpd_milters = inet:127.0.0.1:8891\nmilter_default_action = reject",
            "would bounce",
        ),
        ("milter", "main.cf", "milter_mail_macros = i", "{auth_authen}"),
        ("milter", "main.cf", "mynetworks = 127.0.0.1 [::]/0", "open relay"),
        (
            "milter",
            "master.cf",
            "  -o smtpd_relay_restrictions=permit,reject",
            "open relay on smtp",
        ),
        ("before-queue", "master.cf", "  -o content_filter=smtp:[127.0.0.1]:10025", "would loop"),
        ("after-queue", "main.cf", "message_size_limit = 0", "max_message_bytes"),
        ("after-queue", "postsift.toml", "max_message_bytes = 1000", "max_message_bytes"),
    ],
)
def test_doctor_sees_a_fault_in_postfixs_settings(
    require, tmp_path, setup, file, change, complaint
):
    require("postconf")
    files = {"main.cf": "", "master.cf": SMTPD} | setup_files(setup)
    files["main.cf"] += "compatibility_level = 3.6\nmyhostname = mx.example.test\n"

    def faults():
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        settle(tmp_path)
        findings = postfix_settings.examine(load_settings(tmp_path / "postsift.toml"), tmp_path)
        return " ".join(finding.text for finding in findings if finding.level is Level.FAILED)

    assert not faults()
    files[file] += f"{change}\n"
    assert complaint in faults()


ADDITIONS = ("opendkim", "quarantine")
READY_CONFIGS = sorted(
    path for path in ROOT.glob("deploy/*/**/postsift.toml") if path.parent.name not in ADDITIONS
)


@pytest.mark.parametrize("config", READY_CONFIGS)
def test_each_ready_config_is_one_that_the_daemon_accepts(config):
    assert make_plan(load_settings(config)).listeners


def test_the_manual_has_the_lines_that_setup_prints():
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("postfix", "proxy"))
    assert all(path.read_text() in manual for path in ROOT.glob("deploy/postfix/*/*"))
    page = (ROOT / "docs/quarantine.md").read_text()
    assert all(path.read_text() in page for path in ROOT.glob("deploy/quarantine/*"))


@pytest.mark.parametrize("name", ["postsift.service", "postsift-console.service"])
def test_systemd_accepts_the_unit(require, tmp_path, name):
    require("systemd-analyze")
    unit = (ROOT / "deploy/systemd" / name).read_text()
    # The check wants the program to exist.
    copy = tmp_path / name
    copy.write_text(re.sub(r"/opt/postsift/bin/\w+", shutil.which("true"), unit))
    verdict = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert verdict.returncode == 0 and name not in verdict.stderr, verdict.stderr
