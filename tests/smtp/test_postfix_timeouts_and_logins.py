"""The shipped time-outs against ours, and what doctor says of Postfix's side of the proxy."""

import re
from pathlib import Path

import pytest

from milter.admin import postfix_settings
from milter.admin.diagnosis import Level
from milter.admin.setups import setup_files
from milter.config.loader import load_settings
from milter.config.settings import Settings
from tests.support.postfix import settle

DEPLOY = Path(__file__).parents[2] / "deploy"
RFC_5321_FINAL_DOT_SECONDS = 600
FILTERED = "inet n - n - - smtpd -o content_filter=postsift:[127.0.0.1]:10025"
HIDING = f"{FILTERED} -o smtpd_hide_client_session=yes"
EVERYONE = "-o local_header_rewrite_clients=static:all"


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("postfix/before-queue/master.cf", "smtpd_proxy_timeout="),
        ("postfix/after-queue/master.cf", "smtp_data_done_timeout="),
        ("haproxy/haproxy.cfg", "timeout client "),
        ("haproxy/haproxy.cfg", "timeout server "),
    ],
)
def test_what_stands_before_us_waits_longer_than_we_do(file, setting):
    figure, unit = re.search(rf"{setting}(\d+)(\w)", (DEPLOY / file).read_text()).groups()
    theirs, ours = int(figure) * postfix_settings.SECONDS_IN[unit], Settings()
    assert theirs - ours.scoring_seconds > ours.relay_seconds >= RFC_5321_FINAL_DOT_SECONDS


@pytest.mark.parametrize(
    ("setup", "old", "new", "level", "text"),
    [
        ("before-queue", "timeout=660s", "timeout=100s", Level.WARNING, "smtpd_proxy_timeout"),
        ("after-queue", "timeout=660s", "timeout=9m", Level.WARNING, "smtp_data_done_timeout"),
        ("before-queue", "options=speed_adjust", "options= -o smtpd_authorized_xforward_hosts=::1",
         Level.WARNING, "could be forged"),
        ("after-queue", "# From the", f"587 {HIDING}\n#", Level.FAILED, "would be filtered"),
        ("after-queue", "# From the", f"587 {HIDING} {EVERYONE}\n#", None, ""),
        ("after-queue", "# From the", f"[::1]:25 {HIDING}\n#", Level.WARNING, "is not filtered"),
        ("after-queue", "# From the", f"25 {HIDING} {EVERYONE}\n#", Level.FAILED, "strangers"),
        ("front", "0.0.0.0:25", "[::]:25", Level.FAILED, "inet_protocols"),
    ],
)  # fmt: skip
def test_doctor_judges_a_change_to_a_shipped_setup(require, tmp_path, setup, old, new, level, text):
    require("postconf")
    main = "compatibility_level = 3.6\nmyhostname = mx.example.test\ninet_protocols = ipv4\n"
    for name, lines in (setup_files(setup) | {"main.cf": main}).items():
        (tmp_path / name).write_text(lines.replace(old, new))
    settle(tmp_path)
    findings = postfix_settings.examine(load_settings(tmp_path / "postsift.toml"), tmp_path)
    # That port 587 should use the milter in place of the proxy is another matter.
    found = [(f.level, text in f.text) for f in findings if "mail on 587" not in f.text]
    assert found == ([(level, True)] if level else [])
