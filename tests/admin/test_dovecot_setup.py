"""`postsift setup dovecot` and doctor, on real Dovecots that have settings of their own."""

import grp
import os
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from milter.admin.diagnosis import Level
from milter.admin.dovecot import examination
from milter.admin.dovecot.doveconf import PROTOCOLS, Protocol
from milter.admin.dovecot.wiring import Wiring
from milter.cli.doctor import doctor
from milter.config.loader import load_settings
from spam_model.errors import PostsiftError
from tests.learning.letters import missed
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.wired_dovecot import (
    CONF,
    GROUP,
    TAG,
    copy_by_hand,
    dovecot_findings,
    folders_with_mail,
    is_well,
    lesson_of_a_move,
    move,
    new_user,
    set_up,
    taught,
)

DOVECOT_PACKAGES = ("dovecot-imapd", "dovecot-lmtpd", "dovecot-sieve")
OWN_SCRIPTS = ("before", "after", "junk", "any")
NOTE_GROUPS = """#!/bin/sh
while read -r line; do :; done
while read -r name value; do
  if [ "$name" = Groups: ]; then echo "$value" >"$0.groups"; fi
done </proc/$$/status
"""
OWN_SETTINGS = {
    "2.3": """
mail_access_groups = mail
mail_plugins = notify mail_log
plugin {
  mail_log_events = copy
  sieve_before = $DIR/own/before.sieve
  sieve_after = $DIR/own/after.sieve
  sieve_plugins = sieve_extprograms sieve_imapsieve
  sieve_extensions = +editheader -regex -special-use
  sieve_global_extensions = +vnd.dovecot.pipe +vnd.dovecot.environment
  sieve_pipe_bin_dir = $DIR/own
  imapsieve_mailbox1_name = Junk
  imapsieve_mailbox1_causes = COPY
  imapsieve_mailbox1_before = file:$DIR/own/junk.sieve
  imapsieve_mailbox2_name = *
  imapsieve_mailbox2_causes = COPY
  imapsieve_mailbox2_after = file:$DIR/own/any.sieve
}
""",
    "2.4": """
mail_access_groups = mail
mail_plugins = notify mail_log
mail_log_events = copy
sieve_plugins = sieve_extprograms
sieve_extensions {
  editheader = yes
  regex = no
  special-use = no
}
sieve_global_extensions = vnd.dovecot.pipe vnd.dovecot.environment
sieve_pipe_bin_dir = $DIR/own
sieve_script before {
  type = before
  path = $DIR/own/before.sieve
}
sieve_script after {
  type = after
  path = $DIR/own/after.sieve
}
mailbox Junk {
  sieve_script junk {
    type = before
    cause = copy
    path = $DIR/own/junk.sieve
  }
}
sieve_script any {
  type = after
  cause = copy
  path = $DIR/own/any.sieve
}
""",
}


def add_own_settings(dovecot, file):
    """Each of the site's scripts pipes to a program that notes the groups that it has."""
    own = dovecot.path / "own"
    own.mkdir()
    needs = 'require ["copy", "editheader", "vnd.dovecot.pipe", "vnd.dovecot.environment"];'
    for name in OWN_SCRIPTS:
        (own / f"{name}.sieve").write_text(f'{needs}\npipe :copy "{name}";')
        (own / name).write_text(NOTE_GROUPS)
        (own / name).chmod(0o755)
        (own / f"{name}.groups").touch()
        (own / f"{name}.groups").chmod(0o666)
    text = OWN_SETTINGS[dovecot.version].replace("$DIR", str(dovecot.path))
    (dovecot.path / file).write_text(text)


def noted_groups(dovecot):
    """By the name of each script that has run."""
    notes = {name: (dovecot.path / f"own/{name}.groups").read_text() for name in OWN_SCRIPTS}
    return {name: set(map(int, note.split())) for name, note in notes.items() if note}


@pytest.mark.parametrize("file", ["conf.d/90-sieve.conf", "local.conf"], ids=["earlier", "later"])
def test_a_sites_own_settings_keep_working(new_dovecot, site_daemon, file):
    dovecot, user = new_dovecot(), new_user()
    add_own_settings(dovecot, file)
    set_up(dovecot, site_daemon.config)
    written = (dovecot.path / "conf.d/95-postsift.conf").read_text()
    set_up(dovecot, site_daemon.config)
    assert (dovecot.path / "conf.d/95-postsift.conf").read_text() == written
    assert is_well(dovecot, site_daemon)
    with dovecot:
        dovecot.deliver_by_lmtp(TAG + missed(), user)
        move(dovecot, user, ("Junk", 1), "INBOX")
        assert taught(site_daemon, user) == ["ham"], dovecot.log()
        move(dovecot, user, ("INBOX", 1), "Junk")
        assert taught(site_daemon, user) == ["spam"]
        mail, ours = grp.getgrnam("mail").gr_gid, site_daemon.socket.stat().st_gid
        groups = noted_groups(dovecot)
        assert ours not in groups["before"] | groups["after"]
        assert {mail, ours} <= groups["junk"] & groups["any"]
        wait_until(lambda: "copy from INBOX" in dovecot.log(), "the site's own plugin")


def test_doctor_names_what_a_copy_by_hand_hides(new_dovecot, site_daemon):
    dovecot, user = new_dovecot(), new_user()
    add_own_settings(dovecot, "conf.d/90-sieve.conf")
    own = dovecot.path / "conf.d/90-sieve.conf"
    own.write_text(re.sub(r"(regex|special-use) = no|-regex|-special-use", "", own.read_text()))
    copy_by_hand(dovecot, site_daemon.socket)
    with dovecot:
        dovecot.deliver_by_lmtp(TAG + missed(), user)
        assert folders_with_mail(dovecot, user) == ["Junk"]
        finding = dovecot_findings(dovecot, site_daemon)[-1]
        assert re.match("FAILED .*overrides your own .*sieve_pipe_bin_dir", finding)
        assert ("before" in noted_groups(dovecot)) != ("sieve_before" in finding)
        by_hand = (dovecot.path / "conf.d/95-postsift.conf").read_text()
        set_up(dovecot, site_daemon.config)
        assert is_well(dovecot, site_daemon)
        assert (dovecot.path / "conf.d/95-postsift.conf.old").read_text() == by_hand


def test_a_short_list_of_extensions_and_a_spam_folder_below_inbox(new_dovecot, site_daemon):
    junk = 'namespace inbox {\nprefix = INBOX.\nmailbox "Held mail" {\nspecial_use = \\Junk\n}\n}'
    dovecot, user = new_dovecot(junk=junk), new_user()
    line = "sieve_extensions = fileinto reject\n"
    text = f"plugin {{\n{line}}}\n" if dovecot.version == "2.3" else line
    (dovecot.path / "conf.d/90-sieve.conf").write_text(text)
    set_up(dovecot, site_daemon.config)
    with dovecot:
        for _ in ("makes the folder", "finds it"):
            dovecot.deliver_by_lmtp(TAG + missed(), user)
        assert folders_with_mail(dovecot, user) == ["INBOX.Held mail"] * 2, dovecot.log()
        assert lesson_of_a_move(dovecot, site_daemon, "INBOX.Held mail", "INBOX") == "ham"
        assert lesson_of_a_move(dovecot, site_daemon, "INBOX", "INBOX.Spam") == "spam"
        assert lesson_of_a_move(dovecot, site_daemon, "INBOX.Spam", "INBOX.Papierkorb") == ""


def test_setup_mends_the_other_versions_file_which_doctor_reports(new_dovecot, site_daemon):
    dovecot = new_dovecot()
    [other] = (path for version, path in CONF.items() if version != dovecot.version)
    shutil.copy(other, dovecot.path / "conf.d")
    assert re.match("FAILED .*95-postsift.conf line", dovecot_findings(dovecot, site_daemon)[-1])
    set_up(dovecot, site_daemon.config)
    assert is_well(dovecot, site_daemon)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("listen =", "lisen =", "lisen"),
        ("!include_try conf.d/*.conf", "", "does not read"),
        ("!include_try local.conf", "protocol imap {\nmail_plugins = quota\n}", "lacks imap_sieve"),
    ],
)
def test_setup_changes_nothing_if_it_cannot_succeed(new_dovecot, site_daemon, old, new, complaint):
    dovecot = new_dovecot()
    dovecot.config.write_text(dovecot.config.read_text().replace(old, new))
    (dovecot.path / "conf.d/95-postsift.conf").write_text("# an earlier one\n")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in dovecot.path.rglob("*")}

    before = files()
    with pytest.raises(PostsiftError, match=complaint):
        set_up(dovecot, site_daemon.config)
    assert files() == before


def test_setup_and_doctor_see_that_dovecot_would_not_start(require, new_dovecot, site_daemon):
    require("openssl")
    dovecot = new_dovecot(tls=True)
    dovecot.certificate.unlink()
    assert re.match("FAILED .*certificate.pem", dovecot_findings(dovecot, site_daemon)[-1])
    with pytest.raises(PostsiftError, match=r"certificate\.pem"):
        set_up(dovecot, site_daemon.config)


def test_doctor_notices_that_learning_is_not_set_up(new_dovecot, site_daemon, tmp_path):
    dovecot = new_dovecot()
    assert re.match("FAILED .*no IMAPSieve rule", dovecot_findings(dovecot, site_daemon)[1])
    config = tmp_path / "postsift.toml"
    config.write_text(f"milter = {site_daemon.port}")
    with dovecot, patch.dict(os.environ, PATH=dovecot.programs, CONFIG_FILE=str(dovecot.config)):
        [finding] = examination.examine(load_settings(config), None)
        assert finding.level is Level.WARNING and "learning is not set up" in finding.text
        set_up(dovecot, site_daemon.config)
        [finding] = examination.examine(load_settings(config), None)
        assert finding.level is Level.FAILED and "no learn socket" in finding.text


@pytest.mark.parametrize(("protocols", "level"), [("imap lmtp", "warning"), ("lmtp", "ok")])
def test_doctor_warns_of_imap_without_learning_and_exits_with_0(
    new_dovecot, tmp_path, protocols, level
):
    dovecot = new_dovecot(f"protocols = {protocols}")  # never started
    environment = {"PATH": dovecot.programs, "CONFIG_FILE": str(dovecot.config)}
    with Daemon(tmp_path, config=f"spamd = {free_port()}") as daemon:
        options = ["--config", str(daemon.config), "--state", str(daemon.state)]
        result = CliRunner().invoke(doctor, options, env=environment, catch_exceptions=False)
    [line] = (line for line in result.output.splitlines() if line.split()[1] == "Dovecot")
    assert (line.split()[0], result.exit_code) == (level, 0), result.output
    assert ("postsift setup dovecot" in line) == (level == "warning")


def test_doctor_fails_on_closed_files_and_setup_opens_them(new_dovecot, site_daemon):
    dovecot, user = new_dovecot(), new_user()
    set_up(dovecot, site_daemon.config)
    folder = dovecot.path / "postsift"
    ours = [folder, *folder.iterdir(), dovecot.path / "conf.d/95-postsift.conf"]
    for path in ours:
        path.chmod(0o711 if path.name == "postsift-learn" else path.stat().st_mode & 0o700)
    findings = "\n".join(dovecot_findings(dovecot, site_daemon))
    for path in ours:
        assert re.search(f"FAILED .*{path} has mode .*postsift setup dovecot", findings)
    usual = os.umask(0o077)
    try:
        set_up(dovecot, site_daemon.config)
    finally:
        os.umask(usual)
    assert is_well(dovecot, site_daemon)
    with dovecot:
        dovecot.deliver_by_lmtp(TAG + missed(), user)
        move(dovecot, user, ("Junk", 1), "INBOX")
        assert taught(site_daemon, user) == ["ham"], dovecot.log()


def test_a_closed_folder_of_the_sites_is_named_and_left_alone(new_dovecot, site_daemon):
    dovecot = new_dovecot()
    add_own_settings(dovecot, "conf.d/90-sieve.conf")
    set_up(dovecot, site_daemon.config)
    own, ours = dovecot.path / "own", dovecot.path / "postsift"
    for folder in (own, ours):
        folder.chmod(0o750)
    assert f"chmod o+x {own}" in "".join(dovecot_findings(dovecot, site_daemon))
    with pytest.raises(PostsiftError, match=f"cannot enter {own}"):
        set_up(dovecot, site_daemon.config)
    assert [folder.stat().st_mode & 0o777 for folder in (own, ours)] == [0o750, 0o750]
    shutil.chown(own, group="mail")  # which the site gives to its mail users
    set_up(dovecot, site_daemon.config)
    assert is_well(dovecot, site_daemon)


def test_doctor_names_each_fault_in_the_wiring(new_dovecot, site_daemon):
    dovecot = new_dovecot()
    set_up(dovecot, site_daemon.config)
    conf, program = "conf.d/95-postsift.conf", "postsift/postsift-learn"
    unreached = {"2.3": ("mailbox1", "mailbox2"), "2.4": ("copy append", "flag")}
    for file, pattern, new, complaint in [
        (conf, GROUP, "mail", f"mail_access_groups lacks {GROUP}"),
        (conf, "imap_sieve", "quota", "mail_plugins lacks imap_sieve"),
        (conf, "sieve_extprograms( = yes)?", "", "sieve_plugins lacks sieve_extprograms"),
        (conf, r"dovecot\.pipe", "dovecot.filter", "lacks vnd.dovecot.pipe"),
        (conf, "bin_dir = .*", "bin_dir = /usr", "not in sieve_pipe_bin_dir"),
        (conf, *unreached[dovecot.version], "no IMAPSieve rule"),
        (conf, "protocol lmtp", "protocol pop3", "not filed by lmtp"),
        (program, r"learn\.sock", "other.sock", "but learn_socket is"),
        ("postsift/learn.sieve", "Spamverdacht", "Werbung", "has not been compiled"),
    ]:
        path = dovecot.path / file
        text = path.read_text(encoding="utf-8")
        path.write_text(re.sub(pattern, new, text), encoding="utf-8")
        assert complaint in "".join(dovecot_findings(dovecot, site_daemon))
        path.write_text(text, encoding="utf-8")
    for path, mode, complaint in [
        (dovecot.path / program, 0o644, "mode is 755"),
        (site_daemon.socket.parent, 0o700, "cannot enter"),
    ]:
        usual = path.stat().st_mode
        path.chmod(mode)
        findings = dovecot_findings(dovecot, site_daemon)
        path.chmod(usual)
        assert complaint in "".join(findings)


@pytest.mark.parametrize("version", CONF)
def test_the_ready_file_is_what_setup_writes_for_a_site_with_no_settings(version):
    site = dict.fromkeys(PROTOCOLS, Protocol(version, {}))
    assert (
        Wiring(site, Path("/etc/dovecot/postsift"), "postsift", True).text()
        == CONF[version].read_text()
    )
