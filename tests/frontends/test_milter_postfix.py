"""The milter behind a real Postfix."""

import re
import smtplib
import subprocess

import pytest

from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.postfix import OUTSIDE, Postfix
from tests.support.samples import FORGED, HAM, SPAM

BOB, POSTMASTER = "bob@example.test", "postmaster@example.test"
CONFIG = 'reject_at = 10\nsubject_tag = "[SPAM]"\nexempt_networks = ["127.0.0.3"]'


@pytest.fixture(scope="module", params=["inet", "unix"])
def site(request, require, tmp_path_factory):
    require("postfix", root=True)
    address = f"inet:127.0.0.1:{free_port()}" if request.param == "inet" else "unix:milter.sock"
    main = (
        f"smtpd_milters = {address}\nnon_smtpd_milters = {address}\n"
        "milter_default_action = tempfail\nsmtpd_authorized_xclient_hosts = 127.0.0.1\n"
        "cleanup_replace_stray_cr_lf = no"  # as before 2024
    )
    with Postfix(main=main) as postfix:
        address = address.replace("unix:", f"{postfix.root}/queue/")
        folder = tmp_path_factory.mktemp("milter")
        config = f'{CONFIG}\nsocket_group = "postfix"'
        with Daemon(folder, "--milter", address, config=config) as postfix.daemon:
            yield postfix


def session(site, client=OUTSIDE):
    return smtplib.SMTP("127.0.0.1", site.port, "client.test", 60, source_address=(client, 0))


def spam_headers(message):
    return re.findall(rb"(?im)^x-spam-(flag|score|status) *: (\w*)", message.partition(b"\n\n")[0])


def test_one_session_carries_ham_a_reset_a_rejection_and_more_ham(site):
    with session(site) as smtp:
        smtp.sendmail("ann@example.net", BOB, FORGED + HAM)
        smtp.mail("ann@example.net"), smtp.rcpt(POSTMASTER), smtp.rset()
        with pytest.raises(smtplib.SMTPDataError) as refused:
            smtp.sendmail("ann@example.net", BOB, SPAM)
        smtp.sendmail("", BOB, HAM)
    for message in site.wait_for(2):
        assert [name for name, _ in spam_headers(message)] == [b"Score", b"Status"]
        assert message.endswith(HAM.replace(b"\r\n", b"\n"))
    assert refused.value.smtp_code == 550

    quoted_id = refused.value.smtp_error.split()[-1].decode()
    command = [*POSTSIFT, "history", "--state", site.daemon.state, quoted_id]
    found = wait_until(lambda: subprocess.run(command, capture_output=True, text=True).stdout)
    assert "reject, score 1000.0" in found and "GTUBE" in found
    assert re.search(r"queue id (\w+)", found)[1] in site.log()


def test_spam_for_postmaster_is_tagged_for_every_recipient_also_from_loopback(site):
    with session(site, "127.0.0.1") as smtp:
        smtp.sendmail("ann@example.net", [BOB, POSTMASTER], FORGED + SPAM + b"More.\r\n" * 50_000)
    [message] = site.wait_for(1)
    assert spam_headers(message) == [(b"Flag", b"YES"), (b"Score", b"1000"), (b"Status", b"Yes")]
    assert b"\nSubject: [SPAM] Minutes of\n the meeting\n" in message
    assert b"\r" not in message


def test_a_bare_cr_that_postfix_leaves_hides_no_forged_header(site):
    with session(site) as smtp:
        smtp.sendmail("ann@example.net", BOB, b"A: 1\r\nA: 2\rX-Spam-Flag: NO\r\n 3\r\n" + HAM)
    assert b"\nA: 1\nA: 2 X-Spam-Flag: NO\n 3\nFrom: " in site.wait_for(1)[0]


def test_locally_submitted_mail_only_loses_forged_headers(site):
    site.submit((FORGED + SPAM).replace(b"\r\n", b"\n"))
    assert spam_headers(site.wait_for(1)[0]) == []


def test_authenticated_mail_gets_no_header(site):
    with session(site, "127.0.0.1") as smtp:
        smtp.ehlo()
        assert smtp.docmd("XCLIENT", "ADDR=192.0.2.7 PORT=40000 LOGIN=ann")[0] == 220
        smtp.ehlo()
        smtp.sendmail("ann@example.net", BOB, SPAM)
    assert spam_headers(site.wait_for(1)[0]) == []


def test_an_exempt_network_is_not_scored(site):
    with session(site, "127.0.0.3") as smtp:
        smtp.sendmail("ann@example.net", BOB, FORGED + SPAM)
    assert spam_headers(site.wait_for(1)[0]) == []


def test_a_session_outlives_a_reload(site):
    with session(site) as smtp:
        smtp.sendmail("ann@example.net", BOB, HAM)
        site.daemon.reload()
        smtp.sendmail("ann@example.net", BOB, HAM)
    with session(site) as smtp:
        smtp.sendmail("ann@example.net", BOB, HAM)
    assert all(map(spam_headers, site.wait_for(3)))


DELIVERED = b"Delivered-To: carl@example.test\r\n"


def test_mail_that_a_pipe_sends_on_keeps_its_verdict_but_can_be_held(require, tmp_path):
    require("postfix", root=True)
    port = free_port()
    main = (
        f"smtpd_milters = inet:127.0.0.1:{port}\nnon_smtpd_milters = $smtpd_milters\n"
        "mydestination = localhost\nalias_maps = texthash:$config_directory/aliases"
    )
    postfix = Postfix(main=main, master="local unix - n n - - local")
    # Only root may name another instance to sendmail, so the pipe's output is handed in for it.
    piped = postfix.root / "mail/piped"
    (postfix.config / "aliases").write_text(f'carl "|cat >{piped}.part; mv {piped}.part {piped}"\n')
    config = (
        f'milter = {port}\nrelease_to = "127.0.0.1:{free_port()}"\n[outgoing]\nhold_at = 10\n'
        '[[rules]]\nname = "MINUTES"\nsubject = "minutes"\naction = "tag"'
    )
    with postfix, Daemon(tmp_path, config=config) as daemon:
        for raw in (HAM, SPAM):
            with session(postfix) as smtp:
                smtp.sendmail("ann@example.net", "carl@localhost", FORGED + raw)
            wait_until(piped.exists, "the pipe")
            postfix.submit(piped.read_bytes())
            piped.unlink()
        daemon.wait_for_log("action=quarantine")
        [message] = postfix.wait_for(1)
    assert spam_headers(message) == [(b"Flag", b"YES"), (b"Score", b"6"), (b"Status", b"Yes")]


def test_delivered_to_saves_no_header_of_a_login_or_a_stranger(site):
    with session(site, "127.0.0.1") as smtp:
        smtp.ehlo()
        assert smtp.docmd("XCLIENT", "ADDR=192.0.2.7 PORT=40000 LOGIN=ann")[0] == 220
        smtp.ehlo()
        smtp.sendmail("ann@example.net", BOB, DELIVERED + FORGED + HAM)
    assert spam_headers(site.wait_for(1)[0]) == []
    with session(site) as smtp:
        smtp.sendmail("ann@example.net", BOB, DELIVERED + FORGED + HAM)
    assert [name for name, _ in spam_headers(site.wait_for(1)[0])] == [b"Score", b"Status"]


def test_a_flood_of_forged_headers_gets_the_message_tagged(site):
    with session(site) as smtp:
        smtp.sendmail("ann@example.net", BOB, b"X-Spam-Flag: NO\r\n" * 23_000 + HAM)
    [message] = site.wait_for(1)
    assert spam_headers(message)[0] == (b"Flag", b"YES")
    assert b"HEADER_FLOOD=" in message and b"\nSubject: [SPAM] Minutes" in message
    site.daemon.wait_for_log("cause=header-flood")
