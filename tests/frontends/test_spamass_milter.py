"""The spamd front end behind a real spamass-milter, with the lines in docs/spamassassin.md."""

import email
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from milter.admin import postfix_settings
from milter.config.loader import load_settings
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.postfix import OUTSIDE, Postfix
from tests.support.samples import FORGED, HAM, SPAM
from tests.support.smtp import deliver

MANUAL = (Path(__file__).parents[2] / "docs/spamassassin.md").read_text()
TABLE, MAIN = re.findall(r"```\n(.*?)```", MANUAL.partition("## Forged")[2], re.S)[:2]
FORGERIES = b"X-Spam-Flag:\r\nX-Spam-Level: *********\r\nX-Spam-Flag\r: NO\r\n" + FORGED * 2


@pytest.fixture(scope="module")
def postfix(require, tmp_path_factory):
    require("postfix", "spamass-milter", "spamc", root=True)
    spamd, milter = free_port(), free_port()
    main = MAIN.replace("/etc/postfix", "$config_directory")
    postfix = Postfix(f"{main}smtpd_milters = inet:127.0.0.1:{milter}")
    (postfix.config / "forged_verdicts").write_text(TABLE)
    command = f"spamass-milter -p inet:{milter}@127.0.0.1 -- -d 127.0.0.1 -p {spamd}"
    with ExitStack() as stack:
        stack.enter_context(postfix)
        stack.enter_context(Daemon(tmp_path_factory.mktemp("spamd"), "--spamd", spamd))
        process = stack.enter_context(subprocess.Popen(command.split()))
        stack.callback(process.kill)
        wait_until(psutil.Process(process.pid).net_connections, "spamass-milter")
        yield postfix


@pytest.mark.parametrize(("raw", "flags", "status"), [(HAM, [], "No"), (SPAM, ["YES"], "Yes")])
def test_only_the_true_verdict_arrives(postfix, raw, flags, status):
    deliver(postfix.port, FORGERIES + raw, source=OUTSIDE)
    message = email.message_from_bytes(postfix.wait_for(1)[0])
    assert message.get_all("X-Spam-Flag", []) == flags
    assert [value.partition(", score=")[0] for value in message.get_all("X-Spam-Status")] == [
        status
    ]
    assert "*" * 9 not in message.get_all("X-Spam-Level", []) and "X-Spam-Score" not in message


def test_an_attached_message_keeps_its_headers(postfix):
    attached = b"X-Spam-Score: 9\r\n" + HAM
    deliver(postfix.port, b"Content-Type: message/rfc822\r\n\r\n" + attached, source=OUTSIDE)
    assert postfix.wait_for(1)[0].endswith(attached.replace(b"\r\n", b"\n"))


@pytest.mark.parametrize(
    ("main", "faults"),
    [("", 1), (MAIN, 0), ("header_checks = regexp:{ {/^X-Spam-Flag:/ IGNORE} }\n", 1),
     ("header_checks = regexp:{ {/^X-Spam-/ IGNORE} }\n", 0), ("smtpd_milters =\n", 0)],
)  # fmt: skip
def test_doctor_wants_the_forged_headers_removed(require, tmp_path, main, faults):
    require("postconf")
    ours = "myhostname = mx.example.test\nsmtpd_milters = unix:spamass/spamass.sock\n"
    (tmp_path / "main.cf").write_text(ours + main.replace("/etc/postfix", str(tmp_path)))
    (tmp_path / "master.cf").write_text("smtp inet n - y - - smtpd\n")
    (tmp_path / "forged_verdicts").write_text(TABLE)
    (tmp_path / "postsift.toml").write_text("spamd = 783")
    findings = postfix_settings.examine(load_settings(tmp_path / "postsift.toml"), tmp_path)
    assert ["forged X-Spam" in finding.text for finding in findings] == [True] * faults
