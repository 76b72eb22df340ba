"""The lines for outgoing mail beside a site's own milters, and what doctor says of them."""

import os
import re
import signal
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from milter.admin import deploy_folder, postfix_settings
from milter.admin.diagnosis import Level
from milter.admin.postfix_services import postconf_command, read_postfix
from milter.admin.setups import SETUPS, UNREAD, setup_files
from milter.cli import postsift
from milter.config.loader import load_settings
from tests.support.daemon import Daemon, free_port
from tests.support.postfix import Postfix, settle
from tests.support.smtp import HAM
from tests.support.submission import Logins

OURS, SIGNER = "inet:127.0.0.1:8891", "inet:localhost:8892"
SCANNER = "{ unix:scan.sock, { default_action = tempfail } }"
MAIN = "compatibility_level = 3.6\nmyhostname = mx.example.test\n"
SIGNING = f"smtpd_milters = {SIGNER}\nnon_smtpd_milters = $smtpd_milters\n"
SMTPD = "inet n - y - - smtpd"
PORT_25 = f"smtp {SMTPD}\n"
SENDMAIL = "pickup unix n - y 60 1 pickup\ncleanup unix n - y - 0 cleanup\n"
SUBMISSION = f"submission {SMTPD}\nsmtps {SMTPD}\n  -o {{ smtpd_milters = {SCANNER} {SIGNER} }}\n"
PIPE = f"2525 {SMTPD} -o content_filter=scan:\nscan unix - n n - - pipe argv=/bin/true\n"


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.files = {"main.cf": MAIN, "master.cf": SENDMAIL + PORT_25, "postsift.toml": ""}

    def add(self, file, lines, service=None):
        text = self.files[file]
        end = re.search(rf"(?m)^{service} .*\n(?: .*\n)*", text).end() if service else len(text)
        if file == "master.cf" and lines.startswith("# In place"):
            text, end = text.replace(PORT_25, ""), len(text)
        self.files[file] = text[:end] + lines + text[end:]
        for name, text in self.files.items():
            (self.folder / name).write_text(text)
        settle(self.folder)

    def paste(self, setup):
        """What `setup` prints, each block where its heading says, and with no more thought."""
        self.add("main.cf", "")
        command = ["setup", "postfix", setup, "--postfix-config", str(self.folder)]
        printed = CliRunner().invoke(postsift, command, catch_exceptions=False).output
        pattern = r'(?m)^# ---- /\S*/([\w.]+)(?:, .*"(.*)")?\n((?:.+\n)+)'
        for file, service, lines in re.findall(pattern, printed):
            self.add(file, lines, service)

    def faults(self):
        settings = load_settings(self.folder / "postsift.toml")
        found = postfix_settings.examine(settings, self.folder)
        return [(level, text) for level, _, text in found if level is not Level.OK]

    def follow_doctor(self):
        for level, text in self.faults():
            assert level is Level.WARNING
            file, service, line = re.search(r"In (\S+), (?:end (\S+)|set).*?`(.*)`", text).groups()
            self.add(file, f"{'  ' if service else ''}{line}\n", service)

    def milters(self):
        postfix = read_postfix(postconf_command(self.folder))
        return {
            s.name: [(m.endpoint, s.default_action(m)) for m in s.milters] for s in postfix.services
        }


@pytest.fixture
def site(require, tmp_path):
    require("postconf")
    return Site(tmp_path)


def assert_outgoing_milters_are_kept(site):
    milters, both = site.milters(), [(OURS, "accept"), (SIGNER, "tempfail")]
    assert milters["submission"] == milters["cleanup"] == both
    assert milters["smtps"] == [both[0], ("unix:scan.sock", "tempfail"), both[1]]
    assert not site.faults()


@pytest.mark.parametrize("setup", SETUPS)
def test_pasting_keeps_the_sites_own_milters_and_their_default_action(site, setup):
    site.add("main.cf", f"{SIGNING}milter_default_action = tempfail\n")
    site.add("master.cf", SUBMISSION)
    site.paste(setup)
    assert_outgoing_milters_are_kept(site)
    inbound = site.milters()["127.0.0.1:10026" if setup == "front" else "smtp"]
    assert inbound == [(SIGNER, "tempfail")] + [(OURS, "accept")] * (setup == "milter")


@pytest.mark.parametrize("setup", SETUPS)
def test_a_postfix_needs_no_submission_service(site, setup):
    site.paste(setup)
    assert not site.faults()


@pytest.mark.parametrize("milters", [[], [SIGNER], [OURS, SIGNER]])
def test_mail_that_a_filter_gives_back_with_sendmail_does_not_pass_for_outgoing(site, milters):
    site.add("main.cf", f"non_smtpd_milters = {' '.join(milters)}\n")
    site.add("master.cf", PIPE)
    site.paste("milter")
    assert [endpoint for endpoint, _ in site.milters()["cleanup"]] == milters[-1:]
    assert not site.faults()


def test_setup_leaves_the_usual_port_to_a_signer_that_has_it(site):
    signer = "inet:localhost:8891"
    site.add("main.cf", f"smtpd_milters = {signer}\nnon_smtpd_milters = $smtpd_milters\n")
    site.paste("milter")
    assert [endpoint for endpoint, _ in site.milters()["smtp"]] == [signer, "inet:127.0.0.1:8892"]
    assert not site.faults()
    again = ["--postfix-config", site.folder, "--config", site.folder / "postsift.toml"]
    printed = CliRunner().invoke(postsift, ["setup", "postfix", *map(str, again)]).output
    assert f"smtpd_milters = {signer}, {{ inet:127.0.0.1:8892, default" in printed


def test_setup_names_the_files_that_it_was_given_and_leaves_their_state_folder_alone(site):
    site.add("postsift.toml", 'state = "/srv/postsift"\n')
    config = site.folder / "postsift.toml"
    options = ["--config", str(config), "--postfix-config", str(site.folder)]
    printed = CliRunner().invoke(postsift, ["setup", "postfix", *options]).output
    assert "state =" not in printed and "/etc/" not in printed
    assert f"# ---- {config}\n# In place of" in printed
    assert f"# ---- {site.folder}/main.cf\n" in printed
    assert f"postfix -c {site.folder} reload\n#   postsift doctor {' '.join(options)}\n" in printed


KEEPS = "quarantine_at = 10.0\n"


@pytest.mark.parametrize(
    ("setup", "config", "port"),
    [
        ("milter", f'{KEEPS}release_to = "127.0.0.1:10027"', 10027),
        ("after-queue", f'{KEEPS}release_to = "localhost:10099"', 10099),
        ("milter", KEEPS, 10027),
        ("front", '[[rules]]\nname = "KEEP"\nsubject = "x"\naction = "quarantine"', 10027),
        ("milter", 'release_to = "127.0.0.1:10027"', None),
        ("before-queue", KEEPS, None),
        ("front", f'{KEEPS}release_to = "127.0.0.1:10026"', None),
        ("milter", f'{KEEPS}release_to = "127.0.0.1:25"', None),
        ("milter", f'{KEEPS}release_to = "192.0.2.25:10027"', None),
    ],
)
def test_setup_prints_the_release_service_where_it_is_lacking(site, setup, config, port):
    site.add("postsift.toml", f'dns = "off"\n{config}\n')
    options = ["--config", site.folder / "postsift.toml", "--postfix-config", site.folder]
    command = ["setup", "postfix", setup, *map(str, options)]
    printed = CliRunner().invoke(postsift, command, catch_exceptions=False).output
    assert ("release-cleanup" in printed) == bool(port)
    sets_it = 'release_to = "127.0.0.1:10027"\n' in printed
    assert sets_it == bool(port and "release_to" not in config)
    if port:
        service = (deploy_folder("quarantine") / "master.cf").read_text()
        service = service.replace("10027", str(port))
        assert service in printed.partition("/master.cf\n")[2].partition("# ----")[0]
        site.add("master.cf", service)
        again = CliRunner().invoke(postsift, command, catch_exceptions=False).output
        assert "/main.cf" in again and "release-cleanup" not in again


@pytest.mark.parametrize("name", ["postfix", "quarantine"])
def test_a_wheel_holds_what_setup_prints(name):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert included[f"deploy/{name}"] == f"milter/admin/deploy/{name}"


def test_setup_says_when_it_cannot_know_the_sites_milters(require, tmp_path, monkeypatch):
    require("postconf")
    result = CliRunner().invoke(postsift, ["setup", "postfix", "--postfix-config", str(tmp_path)])
    assert result.exit_code == 1 and "main.cf" in result.output
    monkeypatch.setenv("MAIL_CONFIG", str(tmp_path))
    printed = CliRunner().invoke(postsift, ["setup", "postfix"]).output
    assert all(text in printed for text in [UNREAD, *setup_files("milter").values()])


@pytest.mark.parametrize("mend", [Site.follow_doctor, lambda site: site.paste("milter")])
def test_a_site_with_postsift_in_smtpd_milters_alone_is_warned_and_can_mend_that(site, mend):
    site.add("postsift.toml", "milter = 8891\n" if mend is Site.follow_doctor else "")
    site.add("main.cf", f"smtpd_milters = {SIGNER} {OURS}\nnon_smtpd_milters = {SIGNER}\n")
    site.add("main.cf", "milter_default_action = tempfail\n")
    site.add("master.cf", SUBMISSION)
    mend(site)
    assert_outgoing_milters_are_kept(site)


def test_doctors_fix_names_a_socket_as_a_chrooted_service_sees_it(site):
    site.add("postsift.toml", f'milter = "{site.folder}/postsift/milter.sock"\n')
    site.add("main.cf", f"queue_directory = {site.folder}\n")
    site.add("main.cf", "smtpd_milters = { unix:postsift/milter.sock, default_action=accept }\n")
    site.follow_doctor()
    assert site.milters()["cleanup"] == [("unix:postsift/milter.sock", "accept")]
    assert not site.faults()


@pytest.mark.parametrize("setup", ["front", "before-queue", "after-queue"])
def test_a_proxy_with_no_milter_gets_one_warning(site, setup):
    files = setup_files(setup)
    site.add("postsift.toml", re.sub(r"(?m)^milter.*", "", files["postsift.toml"]))
    site.add("master.cf", files["master.cf"] + SUBMISSION)
    [(level, text)] = site.faults()
    assert level is Level.WARNING and 'Set milter = "127.0.0.1:8891"' in text


@pytest.mark.parametrize("setup", ["milter", "before-queue", "after-queue"])
def test_outgoing_mail_does_not_hide_that_port_25_is_unfiltered(site, setup):
    files = setup_files(setup)
    site.add("postsift.toml", files["postsift.toml"])
    site.add("main.cf", files["main.cf"] + "smtpd_milters =\n")
    site.add("master.cf", f"submission {SMTPD}\n{files['submission.cf']}")
    [(level, text)] = site.faults()
    assert level is Level.FAILED and "does not use postsift" in text


@pytest.mark.parametrize(
    ("setup", "service", "lines", "complaint"),
    [
        ("front", None, "non_smtpd_milters =", "sendmail command misses"),
        ("front", None, f"non_smtpd_milters = {OURS}", "sendmail command would stop"),
        ("front", None, "smtpd_milters = $postsift_outgoing", "10026 would be scored twice"),
        ("front", None, f"{SIGNING}non_smtpd_milters = $postsift_outgoing {SIGNER}",
         f"replaced {SIGNER} on submission"),
        ("front", "pickup", "-o receive_override_options=no_milters", "Take no_milters out"),
        ("front", "cleanup", "-o non_smtpd_milters=", "end cleanup with"),
        ("front", "submission", f"-o smtpd_milters={OURS}", "submission would stop"),
        ("front", "submission", f"-o smtpd_milters={OURS} -o milter_default_action=accept", None),
        ("front", "submission", f"-o smtpd_milters=$postsift_outgoing,{OURS}", "scored twice"),
        ("front", "submission", f"\n2525 {SMTPD} -o smtpd_sasl_auth_enable=yes", "2525 misses"),
        ("front", "submission", f"\n[::1]:465 {SMTPD}", "465 misses"),
        ("front", None, "smtpd_sasl_auth_enable = yes", None),
        ("before-queue", None, "smtpd_sasl_auth_enable = yes", "log in on smtp miss"),
        ("before-queue", None, "smtpd_proxy_filter = 127.0.0.1:10025\nsmtpd_proxy_timeout = 660s",
         "-o smtpd_proxy_filter=` to submission"),
        ("after-queue", None, "smtpd_milters = $postsift_outgoing", "smtp would be scored twice"),
        ("after-queue", "pickup", "-o content_filter=postsift:[127.0.0.1]:10025", "to pickup"),
        ("milter", None, "smtpd_sasl_auth_enable = yes\nmilter_default_action = reject", None),
        ("milter", "smtp", f"-o smtpd_sasl_auth_enable=yes -o smtpd_milters={OURS}", "cannot send"),
        ("milter", None, f"non_smtpd_milters = {SIGNER}\nnon_smtpd_milters = $postsift_outgoing",
         f"drops {SIGNER}"),
        ("milter", "submission", f"\n{PIPE}", "passes for outgoing"),
        ("milter", "cleanup", f"-o non_smtpd_milters=\n{PIPE}", None),
    ],
)  # fmt: skip
def test_doctor_judges_a_change_to_the_pasted_lines(site, setup, service, lines, complaint):
    site.add("master.cf", f"submission {SMTPD}\n")
    site.paste(setup)
    site.add(*(("master.cf", f"  {lines}\n", service) if service else ("main.cf", f"{lines}\n")))
    found = [(level, complaint and complaint in text) for level, text in site.faults()]
    assert found == ([(Level.WARNING, True)] if complaint else []), site.faults()


def test_a_hung_postsift_lets_mail_go_and_a_stopped_signer_still_does_not(require, tmp_path):
    require("postfix", root=True)
    port = free_port()
    with (
        Logins() as logins,
        Daemon(tmp_path, "--milter", port) as daemon,
        Postfix(*logins.milter_site(port, "milter_default_action = tempfail")) as postfix,
    ):
        assert logins.send("carol", HAM, ["supplier@elsewhere.test"]).startswith(b"250")
        daemon.wait_for_log("outgoing")
        os.killpg(daemon.process.pid, signal.SIGSTOP)
        postfix.submit(HAM)
        assert logins.send("dave", HAM).startswith(b"250")
        postfix.wait_for(2)

        daemon.kill()
        both = f"$postsift_outgoing,inet:127.0.0.1:{free_port()}"
        postfix.run("postconf", "-P", f"127.0.0.1:{logins.port}/inet/smtpd_milters={both}")
        settle(postfix.config)
        postfix.stop()
        postfix.start()
        assert logins.send("dave", HAM).startswith(b"45")
