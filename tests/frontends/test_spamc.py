"""The spamd front end, with the real spamc."""

import json
import re
import subprocess

import pytest

from milter.pipeline.verdict import shown_score
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.milter_client import added_headers, open_socket, scan
from tests.support.samples import FORGED, HAM, SPAM

PORT, MILTER = free_port(), free_port()


@pytest.fixture(scope="module")
def daemon(require, tmp_path_factory):
    require("spamc")
    folder = tmp_path_factory.mktemp("spamd")
    config = 'learn_socket = "learn.sock"\nmax_message_bytes = 200_000\nreject_at = 10'
    with Daemon(folder, "--spamd", PORT, "--milter", MILTER, "--workers", 2, config=config) as up:
        up.learn_socket = folder / "learn.sock"
        yield up


def spamc(*options, message=b"", socket=None):
    where = ["-U", socket] if socket else ["-d", "127.0.0.1", "-p", str(PORT)]
    command = ["spamc", "-x", "-s", "9000000", *where, *options]
    return subprocess.run(command, input=message, capture_output=True, timeout=60)


def test_ping(daemon):
    assert spamc("-K").returncode == 0


def test_check_sets_the_exit_status(daemon):
    spam = spamc("-c", message=SPAM)
    assert (spam.stdout, spam.returncode) == (b"1000.0/5.0\n", 1)
    assert spamc("-c", message=HAM).returncode == 0


def test_a_flood_of_forged_verdicts_is_removed(daemon):
    result = spamc(message=FORGED * 2000 + SPAM).stdout
    assert result.endswith(SPAM)
    assert result.lower().count(b"x-spam-") == 4


def test_symbols_and_reports_name_the_reasons(daemon):
    assert b"GTUBE" in spamc("-y", message=SPAM).stdout.split(b",")
    assert b" GTUBE\n" in spamc("-r", message=SPAM).stdout
    assert b"5.0 required" in spamc("-R", message=HAM).stdout
    assert b"required" not in spamc("-r", message=HAM).stdout


@pytest.mark.parametrize("options", [[], ["--headers"]])
@pytest.mark.parametrize("newline", [b"\r\n", b"\n"])
@pytest.mark.parametrize("padding", [0, 50_000])
def test_the_message_comes_back_whole_with_our_headers(daemon, options, newline, padding):
    original = (SPAM + b"More of the same.\r\n" * padding).replace(b"\r\n", newline)
    result = spamc(*options, message=FORGED.replace(b"\r\n", newline) + original).stdout
    assert result.startswith(b"X-Spam-Flag: YES" + newline)
    assert result.endswith(original)
    assert result.lower().count(b"x-spam-") == 4


@pytest.mark.parametrize("options", [[], ["--headers"]])
def test_odd_line_ends_hide_no_forged_header_and_lose_no_text(daemon, options):
    rest = b"X-Spam-Flag: NO\nSubject: mixed\n\r\nFirst paragraph\n\nSecond\n"
    assert spamc(*options, message=b"A: b\r" + rest).stdout.endswith(b"\nA: b " + rest)


def test_headers_over_the_size_limit_do_not_come_back_cut(daemon):
    assert spamc("--headers", message=b"A: b\r\n" * 50_000 + HAM).stdout == b""
    daemon.wait_for_log("headers are too large")


def test_spamd_the_milter_and_check_give_one_score(daemon):
    command = [*POSTSIFT, "check", "--state", daemon.state, "--json", "-"]
    checked = subprocess.run(command, input=HAM, capture_output=True, check=True)
    score = shown_score(json.loads(checked.stdout)["score"])
    assert spamc("-c", message=HAM).stdout.decode() == f"{score}/5.0\n"
    assert added_headers(scan(MILTER, HAM))["X-Spam-Score"] == score


def test_exims_conversation(daemon):
    message = (
        b"From MAILER-DAEMON Mon May  4 10:00:00 2026\nX-Envelope-From: <a@example.net>\n" + SPAM
    )
    with open_socket(PORT) as exim:
        exim.sendall(
            b"REPORT SPAMC/1.2\r\nUser: nobody\r\nContent-length: %d\r\n\r\n" % len(message)
        )
        exim.sendall(message)
        reply = exim.makefile("rb").read()
    assert re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 1000.0 / 5.0\r\n\r\n.*GTUBE", reply, re.S)


def test_tell_is_off_by_default(daemon):
    assert spamc("-L", "spam", message=HAM).returncode != 0
    daemon.wait_for_log("TELL is off")


def test_tell_with_no_user_is_not_taken_for_the_administrators_word(daemon):
    with open_socket(daemon.learn_socket) as client:
        head = b"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\nContent-length: %d\r\n\r\n"
        client.sendall(head % len(HAM) + HAM)
        assert client.makefile("rb").read().startswith(b"SPAMD/1.0 76 ")


def test_tell_teaches_for_that_user_alone_and_can_be_undone(daemon):
    def tell(label):
        return spamc("-u", "bob", "-L", label, message=HAM, socket=daemon.learn_socket).stdout

    def tagged(user):
        return {spamc("-c", "-u", user, message=HAM).returncode for _ in range(6)}

    assert daemon.learn_socket.stat().st_mode & 0o777 == 0o660
    assert b"successfully" in tell("spam")
    assert b"already" in tell("spam")
    wait_until(lambda: tagged("bob") == {1})
    assert tagged("carol") == {0}
    assert b"successfully" in tell("forget")
    wait_until(lambda: tagged("bob") == {0})
