"""`setup dovecot` and doctor with a delivery socket, on Dovecots that have Sieve settings."""

import re

import pytest

from milter.cli.doctor import doctor
from milter.cli.setup_dovecot import dovecot as setup_command
from spam_model.errors import PostsiftError
from tests.learning.letters import flagged
from tests.support.wired_dovecot import (
    copy_by_hand,
    dovecot_findings,
    invoke,
    is_well,
    learning_daemon,
    scanned,
    set_up,
    take,
)

DOVECOT_PACKAGES = ("dovecot-imapd", "dovecot-lmtpd", "dovecot-sieve")
ALIAS, USER = "info@example.test", "bob@example.test"
CONF = "conf.d/95-postsift.conf"
# Each of the site's scripts adds a line to the message, through a filter of the site's.
OWN_SCRIPT = """require "vnd.dovecot.filter";
if header :is "X-Spam-Flag" "YES" { filter "note" "NAME"; }
"""
NOTE = '#!/bin/sh\nwhile IFS= read -r line; do printf "%s\\n" "$line"; done\necho "ran $1"\n'
OWN_SETTINGS = {
    "2.3": """
plugin {
  sieve_plugins = sieve_extprograms
  sieve_global_extensions = +vnd.dovecot.filter +editheader
  sieve_filter_bin_dir = $DIR/own
  sieve_before = file:$DIR/own/first.sieve;name=first
  sieve_before2 = "$DIR/own/second #2.sieve"
  sieve_before4 = $DIR/own/unreached.sieve
}
""",
    "2.4": """
sieve_plugins = sieve_extprograms
sieve_global_extensions = vnd.dovecot.filter editheader
sieve_filter_bin_dir = $DIR/own
sieve_script second {
  type = before
  path = "$DIR/own/second #2.sieve"
}
sieve_script first {
  type = before
  precedence = 1
  path = $DIR/own/first.sieve
}
""",
}


@pytest.fixture(scope="module")
def daemon(require):
    require("spamc", "setpriv", root=True)
    with learning_daemon(f'[users."{ALIAS}"]\ntag_at = 900', delivery=True) as daemon:
        yield daemon


def add_own_settings(dovecot, file="conf.d/90-sieve.conf"):
    own = dovecot.path / "own"
    own.mkdir()
    for name in ("first", "second #2", "unreached"):
        (own / f"{name}.sieve").write_text(OWN_SCRIPT.replace("NAME", name))
    (own / "note").write_text(NOTE)
    (own / "note").chmod(0o755)
    text = OWN_SETTINGS[dovecot.version].replace("$DIR", str(dovecot.path))
    (dovecot.path / file).write_text(text)
    return dovecot.path / file


def deliveries(dovecot, daemon):
    """By LMTP and by dovecot-lda, a message that only the user's own verdict tags."""
    with dovecot:
        for deliver in (dovecot.deliver_by_lmtp, dovecot.deliver_by_lda):
            deliver(scanned(daemon, flagged(), ALIAS), USER)
            folder, stored = take(dovecot, USER)
            yield folder, re.findall(rb"(?m)^ran (\w+)", stored)


@pytest.mark.parametrize("file", ["conf.d/90-sieve.conf", "local.conf"], ids=["earlier", "later"])
def test_the_sites_scripts_keep_their_order_and_see_the_users_verdict(new_dovecot, daemon, file):
    dovecot = new_dovecot()
    add_own_settings(dovecot, file)
    set_up(dovecot, daemon.config)
    written = (dovecot.path / CONF).read_text()
    set_up(dovecot, daemon.config)
    assert (dovecot.path / CONF).read_text() == written
    assert "Run: sievec" in dovecot_findings(dovecot, daemon)[-1]  # which did not stop setup
    dovecot.run("sievec", dovecot.path / "own")
    assert is_well(dovecot, daemon)
    assert list(deliveries(dovecot, daemon)) == [("Junk", [b"first", b"second"])] * 2


def test_a_site_may_place_our_script_itself(new_dovecot, daemon):
    dovecot = new_dovecot()
    own = add_own_settings(dovecot)
    own.write_text(own.read_text().replace("own/second #2", "postsift/verdict"))
    set_up(dovecot, daemon.config)
    assert "verdict.sieve" not in (dovecot.path / CONF).read_text()
    assert list(deliveries(dovecot, daemon)) == [("Junk", [])] * 2


def test_doctor_sees_that_the_sites_before_scripts_have_changed(new_dovecot, daemon):
    dovecot = new_dovecot()
    own = add_own_settings(dovecot)
    set_up(dovecot, daemon.config)
    dovecot.run("sievec", dovecot.path / "own")
    text = own.read_text()
    for old, new, complaint in [
        ("sieve_before4", "sieve_before3", "overrides your own sieve_before"),
        ("sieve_before2", "#", "still runs .*second #2"),
    ]:
        own.write_text(text.replace(old, new))
        findings = "".join(dovecot_findings(dovecot, daemon))
        # Only for 2.3 does our file repeat them.
        assert bool(re.search(complaint, findings)) == (dovecot.version == "2.3")
    set_up(dovecot, daemon.config)
    assert is_well(dovecot, daemon)


def test_a_copy_by_hand_gives_own_verdicts(new_dovecot, daemon):
    dovecot = new_dovecot()
    copy_by_hand(dovecot, daemon.socket)
    assert is_well(dovecot, daemon)
    assert list(deliveries(dovecot, daemon)) == [("Junk", [])] * 2


def test_with_no_delivery_socket_there_is_one_hint_and_no_step(new_dovecot, daemon, site_daemon):
    dovecot = new_dovecot()
    assert invoke(setup_command, dovecot, site_daemon.config).output.count("delivery_socket") == 1
    assert not list(dovecot.path.rglob("*verdict*"))
    assert "verdict" not in (dovecot.path / CONF).read_text()
    assert is_well(dovecot, site_daemon)
    assert "".join(dovecot_findings(dovecot, site_daemon)).count("delivery_socket") == 1
    finding = dovecot_findings(dovecot, daemon)[-1]
    assert re.match("FAILED .* by lmtp or lda: no Sieve script runs postsift-verdict", finding)


def test_doctor_names_each_missing_link(new_dovecot, daemon):
    dovecot = new_dovecot()
    set_up(dovecot, daemon.config)
    program = "postsift/postsift-verdict"
    for file, pattern, new, complaint in [
        (CONF, "protocol lda", "protocol pop3", "by lda: no Sieve script runs"),
        (CONF, r" sieve\b", " quota", "lda: mail_plugins lacks sieve"),
        (CONF, "sieve_extprograms( = yes)?", "", "lda: sieve_plugins lacks sieve_extprograms"),
        (CONF, r"dovecot\.filter", "dovecot.execute", "lacks vnd.dovecot.filter"),
        (CONF, "filter_bin_dir = .*", "filter_bin_dir = /usr", "not in sieve_filter_bin_dir"),
        (program, r"delivery\.sock", "other.sock", "but delivery_socket is"),
        ("postsift/verdict.sieve", "At delivery", "First", "verdict.sieve has not been compiled"),
    ]:
        path = dovecot.path / file
        text = path.read_text()
        path.write_text(re.sub(pattern, new, text))
        assert complaint in "".join(dovecot_findings(dovecot, daemon))
        path.write_text(text)
    for path, mode, complaint in [
        (dovecot.path / program, 0o700, "postsift-verdict has mode 700"),
        (dovecot.path / "postsift/verdict.svbin", 0o600, "verdict.svbin has mode 600"),
        (daemon.delivery_socket, 0o660, "cannot write to"),
        (daemon.delivery_socket.parent, 0o750, "another that all can enter"),
    ]:
        usual = path.stat().st_mode
        path.chmod(mode)
        findings = dovecot_findings(dovecot, daemon)
        path.chmod(usual)
        assert re.search(f"FAILED .*{complaint}", "\n".join(findings))


def test_setup_refuses_a_socket_that_delivery_cannot_reach(new_dovecot, daemon):
    dovecot, folder = new_dovecot(), daemon.delivery_socket.parent
    folder.chmod(0o750)
    try:
        with pytest.raises(PostsiftError, match=f"cannot enter {folder}.*Nothing changed"):
            set_up(dovecot, daemon.config)
    finally:
        folder.chmod(0o755)
    assert not (dovecot.path / CONF).exists()


def test_doctor_probes_the_socket(new_dovecot, daemon, site_daemon, tmp_path):
    dovecot, config = new_dovecot(), tmp_path / "postsift.toml"
    for socket, level in [
        (daemon.delivery_socket, "ok"),
        (site_daemon.socket, "FAILED"),  # it speaks the same protocol
        (tmp_path / "missing.sock", "FAILED"),
    ]:
        config.write_text(f'milter = {daemon.port}\ndelivery_socket = "{socket}"')
        report = invoke(doctor, dovecot, config, "--state", daemon.state).output
        assert re.search(f"(?m)^{level} +delivery +{socket}", report), report
