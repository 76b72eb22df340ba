"""Each set-up in deploy/postfix, on a real Postfix.

The server and the outside client are in network namespaces of their own.
"""

import email
import re
import shutil
import subprocess

import pytest

from milter.admin.setups import SETUPS, setup_files
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.network import CLIENT
from tests.support.postfix import OUTSIDE, Postfix
from tests.support.site import (
    ENVELOPE,
    EXEMPT_CLIENT,
    LOGIN,
    PORT_25,
    SIZE_LIMIT,
    SUBMISSION,
    Site,
    running,
)
from tests.support.smtp import HAM, SPAM, deliver, stuffed


@pytest.fixture(scope="module", params=[*SETUPS, "front with xclient"])
def site(request, require, tmp_path_factory):
    require("postfix", "ip", root=True)
    setup, _, xclient = request.param.partition(" with ")
    files = setup_files(setup)
    if xclient:  # the two changes that docs/proxy.md gives
        files["postsift.toml"] = files["postsift.toml"].replace('"proxy"', '"xclient"')
        files["master.cf"] = files["master.cf"].replace(
            "smtpd_upstream_proxy_protocol=haproxy",
            "smtpd_authorized_xclient_hosts=127.0.0.1 -o local_header_rewrite_clients=",
        )
    with running(setup, files, tmp_path_factory.mktemp("site")) as site:
        yield site


def test_outside_mail_arrives_whole_with_one_verdict_and_its_true_client(site):
    body = b".dot\r\n" + b"long" * 1000 + b"\r\n8 bits \xff\r\n"
    with site.talk() as talk:
        assert talk.deliver(b"X-Spam-Score: -99\r\n" + HAM + body).startswith(b"250")
    [message] = site.postfix.wait_for(1)
    assert message.endswith((HAM + body).replace(b"\r\n", b"\n"))
    assert len(re.findall(rb"^X-Spam-Score: ", message, re.MULTILINE)) == 1
    assert b"-99" not in message.partition(b"X-Spam-Score")[2].partition(b"\n")[0]
    assert re.search(rb"\(unknown \[%b\]\)\n\tby mx.example.test" % CLIENT.encode(), message)
    site.daemon.wait_for_log(f"client={CLIENT}")
    assert site.history("").helo == "client.test"


def test_spam_is_rejected_in_the_dialogue_or_else_only_tagged(site):
    with site.talk() as talk:
        reply = talk.deliver(SPAM)
    if site.setup == "after-queue":
        assert b"X-Spam-Flag: YES" in site.postfix.wait_for(1)[0]
    else:
        assert reply.startswith(b"550 5.7.1")


def test_an_outside_client_can_neither_relay_nor_claim_to_be_another(site):
    with site.talk() as talk:
        assert not re.search(b"XCLIENT|XFORWARD", talk.say(b"EHLO client.test"))
        assert talk.say(b"XCLIENT ADDR=127.0.0.1").startswith(b"5")
        assert talk.say(b"XFORWARD ADDR=127.0.0.1 SOURCE=LOCAL").startswith(b"5")
        assert b"Relay access denied" in talk.deliver(to=b"someone@elsewhere.test")
        assert b"User unknown" in talk.deliver(to=b"nobody@example.test")
    for port in (8891, 10025, 10026):
        with pytest.raises(ConnectionRefusedError):
            site.talk(port)


def test_a_forged_login_is_no_way_past_the_filter(site):
    forged = b"Received: from a (a [127.0.0.1])\r\n\tby mx (Postfix) with ESMTPSA id 1;\r\n\tx\r\n"
    # After a bare CR, the first line continues Postfix's own header.
    for start in (forged, b"\r" + forged.partition(b"\n")[2], b"Received: by mx (Postfix);\r\n"):
        with site.talk() as talk:
            talk.deliver(start + HAM)
        assert b"X-Spam-Score" in site.postfix.wait_for(1)[0]


def test_odd_line_ends_leave_the_headers_whole_and_hide_no_forged_one(site):
    with site.talk() as talk:
        talk.deliver(b"A: b\r\r\nA: b\rX-Spam-Score: -99\r\nX-Spam-Score\r: -99\r\n" + HAM)
    message = email.message_from_bytes(site.postfix.wait_for(1)[0])
    [score] = message.get_all("X-Spam-Score")
    assert score != "-99" and message["Subject"] == "Minutes of Tuesday"


@pytest.mark.parametrize("second", [b"From ann", b" folded"])
def test_what_follows_an_mbox_line_does_not_push_our_headers_into_the_body(site, second):
    with site.talk() as talk:
        talk.deliver(b"From ann\r\n%b\r\n%b" % (second, HAM))
    message = email.message_from_bytes(site.postfix.wait_for(1)[0])
    assert message["X-Spam-Score"]
    assert message["Subject"] or site.setup != "front"  # elsewhere Postfix reads the lines first


@pytest.mark.parametrize("name", [b"a" * 256, b"+" * 2000], ids=len)
def test_a_long_helo_name_delays_no_mail(site, name):
    with site.talk() as talk:
        assert talk.say(b"EHLO " + name, *ENVELOPE).startswith(b"354")
        assert talk.send(stuffed(HAM)).startswith(b"250")
    assert b"X-Spam-Score" in site.postfix.wait_for(1)[0]


def test_an_odd_sender_is_refused_at_once_or_delivered_but_never_bounced(site):
    with site.talk() as talk:
        reply = talk.say(b"EHLO client.test", b'MAIL FROM:<"a\1b"@sender.test>', *ENVELOPE[1:])
        if site.setup == "front":
            assert reply.startswith(b"501")
        else:
            assert talk.send(stuffed(HAM)).startswith(b"250")
            site.postfix.wait_for(1)


def test_the_sites_own_mail_is_neither_tagged_nor_rejected(site):
    login_ports = [587] if site.setup == "front" else [587, 25]
    for port in login_ports:
        with site.talk(port) as talk:
            assert talk.say(b"EHLO client.test", LOGIN, *ENVELOPE).startswith(b"354")
            assert talk.send(stuffed(SPAM)).startswith(b"250")
    with site.talk(source=EXEMPT_CLIENT) as talk:
        assert talk.deliver(SPAM).startswith(b"250")
    site.postfix.submit(SPAM)
    assert not any(b"X-Spam" in m for m in site.postfix.wait_for(len(login_ports) + 2))


def test_outgoing_mail_is_recorded_once_with_its_login(site):
    for port, user in (587, "carol"), (465, "dave@example.test"):
        site.send("own@example.test", port, user, SPAM)
    site.postfix.submit(SPAM, sender="own@example.test")
    assert not any(b"X-Spam" in message for message in site.postfix.wait_for(3))
    rows = site.recorded("own@")
    assert sorted(row.login for row in rows) == ["", "carol", "dave@example.test"]
    assert {(row.action, row.cause, row.score) for row in rows} == {("accept", "outgoing", 1000)}


@pytest.mark.parametrize("to", [b"bob@example.test", b"info@example.test", b"team@local.test"])
def test_inbound_mail_is_scored_once_also_through_an_alias(site, to):
    sender = f"to-{to.decode()}.test"
    site.send(sender, to=to)
    assert site.postfix.wait_for(1)[0].count(b"X-Spam-Score") == 1
    [row] = site.recorded(sender)
    assert row.cause != "outgoing"


def test_postfixs_own_bounce_is_not_scored(site):
    before = len(site.recorded(""))
    site.send("bob@example.test", to=b"gone@local.test")
    head, _, returned = site.postfix.wait_for(1)[0].partition(b"\n\n")
    assert b"MAILER-DAEMON" in head and b"X-Spam" not in head and b"X-Spam-Score" in returned
    assert len(site.recorded("")) == before + 2  # the message, and the one that `recorded` sends


def test_users_can_send_while_postsift_is_down(site):
    assert site.postfix.run("postconf", "-h", "milter_default_action").stdout != "accept\n"
    site.daemon.stop()
    try:
        site.postfix.submit(HAM)
        for port in SUBMISSION:
            site.send("alice@example.test", port, "alice")
        site.postfix.wait_for(3)
    finally:
        site.daemon.start()


@pytest.mark.parametrize("setup", ["milter", "before-queue", "after-queue"])
def test_the_history_has_the_clients_names_and_a_users_login_and_score(require, tmp_path, setup):
    require("postfix", "ip", root=True)
    files = setup_files(setup)
    # XCLIENT gives the client a host name with no DNS query.
    main = f"smtpd_sasl_authenticated_header = yes\nsmtpd_authorized_xclient_hosts = {CLIENT}\n"
    files["main.cf"] += main
    with running(setup, files, tmp_path) as site:
        for sender, name, auth in (b"eve", b"[UNAVAILABLE]", []), (b"alice", b"a.test", [LOGIN]):
            with site.talk() as talk:
                talk.say(b"XCLIENT NAME=" + name, b"EHLO a+b.test", *auth)
                talk.say(b"MAIL FROM:<%b@sender.test>" % sender, *ENVELOPE[1:])
                assert talk.send(stuffed(SPAM if auth else HAM)).startswith(b"250")
        stranger, user = site.history("eve@"), site.history("alice@")
    assert (stranger.helo, stranger.client_name, stranger.login) == ("a+b.test", "", "")
    assert (user.helo, user.client_name, user.login) == ("a+b.test", "a.test", "alice")
    assert (user.action, user.cause, user.score) == ("accept", "outgoing", 1000)


def test_a_bare_line_feed_smuggles_nothing_past_the_filter(site):
    with site.talk() as talk:
        talk.begin()
        talk.send(HAM + b"\n.\n" + b"\r\n".join(ENVELOPE) + b"\r\nSubject: second\r\n.\r\n")
        talk.say(b"NOOP")
        # Where Postfix reads the client itself, it may see two messages. Then we score both.
        arrived = site.postfix.wait_for(1)
        if b"Subject: second" not in b"".join(arrived):
            arrived += site.postfix.wait_for(1)
    assert all(b"X-Spam-Score" in message for message in arrived)
    assert len(arrived) == 1 or site.setup != "front"


def test_a_message_just_under_postfixs_size_limit_never_bounces(site):
    for room in range(200, 3000, 200):
        with site.talk() as talk:
            reply = talk.deliver(HAM + b"x" * (SIZE_LIMIT - len(HAM) - room) + b"\r\n")
        if reply.startswith(b"250"):
            site.postfix.wait_for(1)
        else:
            assert reply.startswith(b"552")
    assert reply.startswith(b"250")


def test_doctor_finds_nothing_wrong(site):
    report = site.doctor()
    assert report.returncode == 0, report.stdout + report.stderr
    findings = [line.split() for line in report.stdout.splitlines()]
    doubts = [" ".join(words) for words in findings if words[0] != "ok" and words[1] != "Dovecot"]
    # This site lets users log in on port 25 too.
    assert len(doubts) == site.setup.endswith("queue")
    assert all("-o smtpd_sasl_auth_enable=no` to smtp," in doubt for doubt in doubts)
    assert "GTUBE was flagged" in report.stdout


def test_no_mail_is_lost_while_postsift_is_down(site):
    assert site.daemon.stop() == 0
    try:
        assert "systemctl restart postsift" in site.doctor().stdout
        if site.setup == "front":
            with pytest.raises(ConnectionRefusedError):
                site.talk()
            return
        with site.talk() as talk:
            reply = talk.deliver()
        if site.setup == "after-queue":
            wait_until(lambda: "status=deferred" in site.postfix.log())
    finally:
        site.daemon.start()
    assert reply.startswith(b"451" if site.setup == "before-queue" else b"250")
    if site.setup != "before-queue":
        site.postfix.run("postqueue", "-f")
        [message] = site.postfix.wait_for(1)
        assert (b"X-Spam-Score" in message) == (site.setup == "after-queue")


def test_a_filter_set_for_all_mail_still_leaves_local_mail_alone(require, tmp_path):
    require("postfix", "ip", root=True)
    files = setup_files("after-queue")
    files["main.cf"] += "content_filter = postsift:[127.0.0.1]:10025\n"
    files["postsift.toml"] = files["postsift.toml"].replace("after_queue = true", "")
    with running("after-queue", files, tmp_path) as site:
        site.postfix.submit(SPAM)
        assert b"X-Spam" not in site.postfix.wait_for(1)[0]
        with site.talk() as talk:
            talk.deliver(SPAM)
        assert b"X-Spam-Flag: YES" in site.postfix.wait_for(1)[0]
        assert "Set after_queue = true" in site.doctor().stdout


@pytest.mark.parametrize(
    ("setup", "for_all_mail"),
    [
        ("before-queue", "smtpd_proxy_filter = 127.0.0.1:10025"),
        ("after-queue", "content_filter = postsift:[127.0.0.1]:10025"),
    ],
)
def test_hidden_sessions_spare_users_and_no_stranger(require, tmp_path, setup, for_all_mail):
    require("postfix", "ip", root=True)
    if not subprocess.check_output(["postconf", "-dh", "smtpd_hide_client_session"]):
        pytest.skip("needs Postfix 3.10")
    files = setup_files(setup)
    files["main.cf"] += f"{for_all_mail}\nsmtpd_hide_client_session = yes\n"
    stock = "submissions inet n - n - - smtpd -o local_header_rewrite_clients=static:all\n"
    files["master.cf"] += stock
    with running(setup, files, tmp_path) as site:
        for port, auth in [(465, [LOGIN]), (25, [LOGIN]), (25, [])]:
            with site.talk(port) as talk:
                talk.say(b"EHLO client.test", *auth, *ENVELOPE)
                talk.send(stuffed(HAM))
            assert (b"X-Spam-Score" in site.postfix.wait_for(1)[0]) == (not auth)


@pytest.mark.parametrize("setup", ["before-queue", "after-queue"])
def test_postscreen_stays_and_the_sites_checks_run_only_once(require, tmp_path, setup):
    require("postfix", "ip", root=True)
    files = setup_files(setup)
    postscreen = "smtp inet n - n - 1 postscreen\nsmtpd pass - - n - - smtpd\n"
    files["master.cf"] = files["master.cf"].replace(PORT_25, postscreen)
    # This would refuse the message on its way back in.
    refusal = "check_client_access inline:{127.0.0.1=REJECT}"
    stages = ("client", "helo", "sender", "recipient", "data", "end_of_data")
    files["main.cf"] += "".join(f"smtpd_{stage}_restrictions = {refusal}\n" for stage in stages)
    files["main.cf"] += "postscreen_cache_map =\npostscreen_access_list = static:permit\n"
    with running(setup, files, tmp_path) as site, site.talk() as talk:
        assert talk.deliver().startswith(b"250")
        assert b"X-Spam-Score" in site.postfix.wait_for(1)[0]
        assert "postscreen" in site.postfix.log()


def test_a_chrooted_smtpd_reaches_a_milter_socket_in_its_queue_folder(require, tmp_path):
    require("postfix", root=True)
    port = free_port()
    chrooted = f"127.0.0.1:{port} inet n - y - - smtpd"
    with Postfix("smtpd_milters = unix:postsift/milter.sock", chrooted, port=port) as postfix:
        folder = postfix.root / "queue/postsift"
        folder.mkdir(mode=0o750)
        shutil.chown(folder, group="postfix")
        with Daemon(tmp_path, config=f'milter = "{folder}/milter.sock"') as daemon:
            assert deliver(port, SPAM, source=OUTSIDE).startswith(b"250")
            assert b"X-Spam-Flag: YES" in postfix.wait_for(1)[0]
            report = Site("milter", postfix, daemon, outside=0).doctor()
    assert report.returncode == 0, report.stdout
