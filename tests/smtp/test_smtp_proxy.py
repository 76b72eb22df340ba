"""A real daemon between a raw client and a next hop that keeps every byte."""

import re
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from milter.config.loader import load_settings
from milter.frontends.smtp import SmtpProxy
from spam_model.errors import PostsiftError
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.sink import Sink, without_our_headers
from tests.support.smtp import HAM, SPAM, Talk, deliver, stuffed

EHLO, MAIL, RCPT = b"EHLO client.test", b"MAIL FROM:<a@b.test>", b"RCPT TO:<bob@example.test>"
OTHER_CLIENT = "127.0.0.2"


@contextmanager
def proxy(folder, sink, *flags, **options):
    port = free_port()
    next_hop = ["--relay", f"127.0.0.1:{sink.port}"] if sink else []
    with Daemon(folder, "--listen", f"127.0.0.1:{port}", *next_hop, *flags, **options) as daemon:
        daemon.port = port
        yield daemon


def patched(module, assignment):
    """The command line of a postsift in which one name has been changed."""
    code = f"import milter.cli, milter.{module}; milter.{module}.{assignment}"
    return [sys.executable, "-c", f"{code}; milter.cli.postsift()"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Sink() as sink, proxy(tmp_path_factory.mktemp("p"), sink, "--reject-at", 100) as daemon:
        yield daemon, sink


@pytest.fixture
def sink(shared):
    sink = shared[1]
    for record in (sink.replies, sink.messages, sink.commands):
        record.clear()
    return sink


@pytest.fixture
def talk(shared, sink):
    with Talk(shared[0].port) as talk:
        yield talk


@pytest.fixture
def own_sink():
    with Sink() as sink:
        yield sink


@pytest.mark.parametrize(
    "message",
    [
        HAM,
        b"",
        HAM + b".\r\n..\r\n.a\r\n",
        HAM + b"nul \0 and 8 bits \xff\xfe\r\n",
        HAM + b"x" * 300_000 + b"\r\n",
        HAM + b".dot\r\n" * 500_000,
        b"no headers at all\r\n",
    ],
    ids=["plain", "empty", "dots", "binary", "long line", "many blocks", "headless"],
)
def test_a_message_arrives_byte_for_byte_with_one_score(talk, sink, message):
    assert talk.deliver(message) == b"250 Ok: queued as AB12"
    [arrived] = sink.messages
    assert arrived.data.count(b"\r\nX-Spam-Score: ") == 1
    assert without_our_headers(arrived.data) == message


def test_a_flood_of_forged_verdicts_is_removed(talk, sink):
    talk.deliver(b"X-Spam-Flag: NO\r\n" * 20_000 + HAM)
    assert without_our_headers(sink.messages[0].data) == HAM
    assert b"X-Spam-Flag: NO" not in sink.messages[0].data


def test_forged_verdicts_are_removed_even_behind_a_bare_line_end(talk, sink):
    talk.deliver(b"X-Spam-Score: -99\r\nA: b\rX-Spam-Flag: NO\nX-Spam-Status: No\r\n" + HAM)
    assert without_our_headers(sink.messages[0].data) == b"A: b X-Spam-Flag: NO\r\n" + HAM


def test_a_bare_cr_neither_ends_the_headers_nor_makes_one(talk, sink):
    talk.deliver(b"A: b\r\r\nC: d\r\re\r\n\rf\r\nX-Spam-Flag\r: NO\r\n" + HAM)
    assert without_our_headers(sink.messages[0].data) == b"A: b\r\nC: d  e\r\n f\r\n" + HAM
    assert b"X-Spam-Flag" not in sink.messages[0].data


@pytest.mark.parametrize(
    "end", [b"\n.\n", b"\r\n.\n", b"\n.\r\n", b"\r.\r", b"\r\n.\r", b"\r.\r\n"]
)
def test_a_bare_line_end_cannot_smuggle_a_second_message(talk, sink, end):
    second = b"MAIL FROM:<boss@example.test>\r\n" + RCPT + b"\r\nDATA\r\nPay me\r\n"
    talk.begin()
    assert talk.send(HAM + b"x" + end + second + b".\r\n").startswith(b"250")
    assert talk.say(b"QUIT").startswith(b"221")
    [arrived] = sink.messages
    assert arrived.data.endswith(second)


def test_the_envelope_reaches_the_next_hop_as_it_was_written(talk, sink):
    envelope = [
        b"MAIL FROM:<> BODY=8BITMIME SMTPUTF8 RET=HDRS ENVID=MixedCase SIZE=200",
        b'RCPT TO:<"a b"@example.test> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;Bob@example.test',
        b'RCPT TO:<"needless"@example.test>',
        b"RCPT TO:<=?utf-8?q?a=0D=0Ab?=@example.test>",
        "RCPT TO:<jürgen@例え.test>".encode(),
        b"RCPT TO:<\xff@example.test>",
        b"DATA",
    ]
    talk.say(EHLO, *envelope)
    assert talk.send(stuffed(HAM)).startswith(b"250")
    assert sink.messages[0].commands[-len(envelope) :] == envelope


def test_a_thousand_pipelined_recipients_each_get_the_next_hops_own_reply(talk, sink):
    refusal = sink.replies[b"RCPT TO:<no"] = b"550-5.1.1 Unbekannt \xe4\r\n550 5.1.1 Gone"
    names = [b"no" if number % 7 == 0 else b"yes" for number in range(1000)]
    talk.say(EHLO, MAIL)
    talk.socket.sendall(b"".join(b"RCPT TO:<%b@example.test>\r\n" % name for name in names))
    assert [talk.read() for _ in names] == [refusal if n == b"no" else b"250 Ok" for n in names]
    talk.say(b"DATA")
    assert talk.send(stuffed(HAM)).startswith(b"250")


def test_one_connection_carries_many_messages_and_a_refused_one_leaves_no_trace(talk, sink):
    opening = b"%b\r\n%b\r\nDATA\r\n" % (MAIL, RCPT)
    abandoned = b"%b\r\nRCPT TO:<gone@example.test>\r\nRSET\r\n" % MAIL
    talk.say(EHLO)
    talk.socket.sendall(abandoned + b"".join(opening + stuffed(m) for m in (HAM, SPAM, HAM)))
    codes = b" ".join(talk.read()[:3] for _ in range(15))
    assert codes == b"250 250 250 250 250 354 250 250 250 354 550 250 250 354 250"
    assert [m.commands[-3:] for m in sink.messages] == [[MAIL, RCPT, b"DATA"]] * 2
    assert all(len([c for c in m.commands if b"RCPT" in c]) == 1 for m in sink.messages)


def test_a_rejection_gives_an_id_that_the_log_has(shared, talk):
    our_id = re.fullmatch(rb"550 5\.7\.1 .* id (\w+)", talk.deliver(SPAM))[1]
    shared[0].wait_for_log(our_id.decode())


@pytest.mark.parametrize(
    ("commands", "code"),
    [
        ([MAIL], b"503"),
        ([b"EHLO a\rb"], b"501"),
        ([EHLO, RCPT], b"503"),
        ([EHLO, MAIL, MAIL], b"503"),
        ([EHLO, MAIL, b"DATA"], b"503"),
        ([EHLO, b'MAIL FROM:<"a\rRSET"@b.test>'], b"501"),
        ([EHLO, MAIL + b" SIZE=99999999999"], b"552"),
        ([EHLO, b"XCLIENT ADDR=127.0.0.1"], b"500"),
        ([EHLO, b"AUTH LOGIN"], b"500"),
        ([EHLO, b"BDAT 1 LAST"], b"500"),
        ([b"HELO client.test", b"NOOP " + b"x" * 100_000], b"500"),
        ([EHLO, b"NOOP " + b"x" * 2100], b"500"),
        ([EHLO, b'MAIL FROM:<"a\1"@b.test>'], b"501"),
        ([EHLO, b"XFORWARD ADDR=192.0.2.7", b'MAIL FROM:<"a\rRSET"@b.test>'], b"501"),
    ],
)
def test_a_wrong_command_is_refused_and_the_session_goes_on(talk, commands, code):
    assert talk.say(*commands)[:3] == code
    assert talk.deliver().startswith(b"250")


@pytest.mark.parametrize("step", [b"MAIL", b"RCPT", b"DATA", b"."])
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(b"554 5.6.0 No", b"554 5.6.0 No"), (b"451 4.3.0 Later", b"451 4.3.0 Later"),
     (b"", b"421"), (b"nonsense\r\n", b"421"), (b"334 What", b"421")],
)  # fmt: skip
def test_refusals_pass_through_and_all_other_trouble_is_temporary(talk, sink, step, theirs, ours):
    sink.replies[step] = theirs
    assert talk.deliver().startswith(ours)


def test_a_250_to_the_data_command_is_not_taken_for_delivery(talk, sink):
    sink.replies[b"DATA"] = b"250 Out of step"
    assert talk.deliver().startswith(b"421")


def test_a_message_outlives_a_next_hop_that_tires_of_waiting_for_it(talk, sink):
    talk.begin()
    sink.hang_up()
    wait_until(lambda: not sink.connections)
    assert talk.send(stuffed(HAM)).startswith(b"250")
    assert RCPT in sink.messages[0].commands


def test_half_a_message_is_never_passed_on(talk, sink):
    talk.begin()
    talk.socket.sendall(HAM)
    talk.close()
    wait_until(lambda: not sink.connections)
    assert b"DATA" not in sink.commands


def test_a_link_serves_the_next_client_and_is_closed_when_none_comes(shared, sink):
    wait_until(lambda: deliver(shared[0].port) and sink.messages[-1].commands[0][:4] == b"MAIL")
    wait_until(lambda: not sink.connections)


def test_a_client_that_reads_no_replies_is_not_read_from_either(talk):
    talk.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            talk.socket.sendall(b"EHLO a\r\n" * 10_000)


def test_a_bug_of_ours_defers_the_message_and_is_logged_once(tmp_path, own_sink):
    with proxy(tmp_path, own_sink, command=patched("pipeline.headers", "rewrite = None")) as daemon:
        with Talk(daemon.port) as talk:
            assert (talk.deliver()[:3], talk.read()) == (b"421", b"")
        assert daemon.stop() == 0
        assert daemon.log().count("Traceback") == 1


def test_only_what_the_next_hop_can_do_is_offered(tmp_path):
    with Sink(("8BITMIME", "SIZE 2000", "CHUNKING", "AUTH PLAIN", "XCLIENT ADDR")) as sink:
        with proxy(tmp_path, sink) as daemon, Talk(daemon.port, source=OTHER_CLIENT) as talk:
            offers = [line[4:] for line in talk.say(EHLO).splitlines()[1:]]
            assert offers == [b"PIPELINING", b"8BITMIME", b"SIZE 2000"]
            assert talk.say(b"XFORWARD ADDR=192.0.2.1").startswith(b"550")
            assert talk.deliver(HAM + b"x" * 2000 + b"\r\n").startswith(b"552")
            assert talk.deliver().startswith(b"250")
        assert len(sink.messages) == 1


def test_a_new_size_limit_at_the_next_hop_is_noticed_with_no_mail(tmp_path, own_sink):
    command = patched("frontends.smtp.relay", "EXTENSIONS_SECONDS = 0")
    with proxy(tmp_path, own_sink, command=command) as daemon, Talk(daemon.port) as talk:
        for offer in ("SIZE 2000", "SIZE 9000"):
            own_sink.extensions = (offer,)
            assert offer.encode() in talk.say(EHLO)


def test_a_next_hop_that_is_down_or_silent_defers_mail_until_it_is_back(tmp_path, own_sink):
    with proxy(tmp_path, own_sink, config="relay_seconds = 2") as daemon:
        own_sink.stop()
        assert deliver(daemon.port).startswith(b"421")
        daemon.wait_for_log("Connection refused")
        own_sink.start()
        own_sink.replies[b"."] = None
        assert deliver(daemon.port).startswith(b"421")
        daemon.wait_for_log("no reply in 2 seconds")
        own_sink.replies.clear()
        assert deliver(daemon.port).startswith(b"250")


def test_a_client_that_tires_of_a_silent_next_hop_leaves_a_line_in_the_log(shared, talk, sink):
    sink.replies[b"."] = None
    talk.begin()
    talk.socket.sendall(stuffed(HAM))
    wait_until(lambda: b"." in sink.commands)
    talk.close()
    shared[0].wait_for_log("no reply yet")


def test_a_refused_identity_ends_the_session_before_any_mail(tmp_path, own_sink):
    own_sink.replies[b"XCLIENT"] = b"550 5.7.0 Not you"
    with proxy(tmp_path, own_sink, "--relay-identity", "xclient") as daemon:
        assert deliver(daemon.port).startswith(b"421")
    assert not [command for command in own_sink.commands if command.startswith(b"MAIL")]


def test_after_the_queue_nothing_gets_a_5xx_even_if_the_config_forgot_to_say_so(tmp_path, own_sink):
    config = 'max_message_bytes = 1000\nreject_at = 10\nexempt_networks = ["192.0.2.8"]'
    with proxy(tmp_path, own_sink, config=config) as daemon, Talk(daemon.port) as talk:

        def from_queue(client, message):
            talk.say(EHLO, b"XFORWARD ADDR=%b IDENT=4F2" % client, MAIL, RCPT, b"DATA")
            return talk.send(stuffed(message))[:3]

        assert from_queue(b"192.0.2.7", SPAM) == b"250"
        assert from_queue(b"192.0.2.7", SPAM * 9) == b"452"
        assert from_queue(b"192.0.2.8", SPAM) == b"250"
        talk.say(MAIL, RCPT, b"DATA")
        assert talk.send(stuffed(SPAM)).startswith(b"550"), "XFORWARD holds for one message"
    assert [b"X-Spam-Flag: YES" in m.data for m in own_sink.messages] == [True, False]


def test_limits_defer_mail_and_let_go_again(tmp_path, own_sink):
    config = "max_held_bytes = 400000\nmax_message_bytes = 300000\n"
    config += "max_connections = 4\nmax_client_connections = 2"
    large = HAM + b"x" * 250_000 + b"\r\n"
    with proxy(tmp_path, own_sink, config=config) as daemon, ExitStack() as open_ones:

        def connect(source):
            return open_ones.enter_context(Talk(daemon.port, source=source))

        first, second, third = [connect(OTHER_CLIENT) for _ in range(3)]
        assert (third.greeting[:3], third.read()) == (b"421", b"")
        assert [connect("127.0.0.1").greeting[:3] for _ in range(3)] == [b"220", b"220", b"421"]
        assert "max_connections" in daemon.log() and "max_client_connections" in daemon.log()
        own_sink.replies[b"."] = None
        first.begin()
        first.socket.sendall(stuffed(large))
        wait_until(lambda: b"." in own_sink.commands)
        own_sink.replies.clear()
        assert second.deliver(large).startswith(b"452")
        first.close()
        wait_until(lambda: second.deliver(large).startswith(b"250"))


def test_large_messages_leave_no_memory_behind(tmp_path, own_sink):
    with proxy(tmp_path, own_sink) as daemon:
        deliver(daemon.port, HAM * 1000)
        [worker] = daemon.workers()
        before = worker.memory_info().rss
        for megabytes in (28, 20, 20):
            line = b"x" * 1_000_000 + b"\r\n"
            assert deliver(daemon.port, HAM + line * megabytes).startswith(b"250")
        wait_until(lambda: worker.memory_info().rss < before + 12_000_000)


def test_idle_and_dripping_clients_are_cut_off(tmp_path, own_sink):
    with proxy(tmp_path, own_sink, config="idle_seconds = 1\nmessage_seconds = 2") as daemon:
        with Talk(daemon.port) as idle, Talk(daemon.port) as dripping:
            wait_until(lambda: dripping.say(b"NOOP").startswith(b"421"))
            assert (idle.read()[:3], idle.read()) == (b"421", b"")
        with Talk(daemon.port) as dripping:
            dripping.begin()
            with pytest.raises(ConnectionError):
                wait_until(lambda: dripping.socket.sendall(b"x"))
    assert not own_sink.messages


def test_sigterm_finishes_the_message_under_way(tmp_path, own_sink):
    with proxy(tmp_path, own_sink) as daemon, Talk(daemon.port) as busy, Talk(daemon.port) as idle:
        busy.begin()
        daemon.process.send_signal(signal.SIGTERM)
        assert idle.read().startswith(b"421")
        assert busy.send(stuffed(HAM)).startswith(b"250")
        assert daemon.process.wait(60) == 0


def test_starttls_keeps_the_balancers_client_and_forgets_the_rest(
    tmp_path, own_sink, make_certificate
):
    certificate, key = make_certificate("first.test")
    config = f'tls_cert = "{certificate}"\ntls_key = "{key}"\ntrusted_proxies = ["127.0.0.1"]\n'
    config += 'relay_identity = "proxy"\nmax_client_connections = 1'
    header = b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 25\r\n"
    with proxy(tmp_path, own_sink, config=config) as daemon:
        assert Talk(daemon.port, first=EHLO + b"\r\n").greeting.startswith(b"421")
        assert Talk(daemon.port, first=b"PROXY UNKNOWN\r\n").deliver().startswith(b"421")
        with Talk(daemon.port, source=OTHER_CLIENT) as untrusted:
            assert untrusted.send(header).startswith(b"500")
        with Talk(daemon.port, first=header) as broken:
            broken.say(EHLO, b"STARTTLS")
            broken.socket.shutdown(socket.SHUT_WR)
            assert broken.read() == b""
        with Talk(daemon.port, first=header) as talk:
            assert b"STARTTLS" in talk.say(EHLO)
            talk.send(b"STARTTLS\r\n" + EHLO + b"\r\n")  # plain text slipped in behind the command
            assert talk.encrypt() == ssl.PEM_cert_to_DER_cert(certificate.read_text())
            assert talk.say(MAIL).startswith(b"503")
            assert not re.search(b"STARTTLS|AUTH|XFORWARD", talk.say(EHLO))
            talk.begin()
            make_certificate("second.test")
            daemon.reload()
            assert talk.send(stuffed(HAM + b"x" * 2_000_000 + b"\r\n")).startswith(b"250")
            assert talk.say(b"QUIT").startswith(b"221")
        with Talk(daemon.port, first=header) as talk:
            talk.say(EHLO, b"STARTTLS")
            assert talk.encrypt() == ssl.PEM_cert_to_DER_cert(certificate.read_text())
        assert "Traceback" not in daemon.log()
    [arrived] = own_sink.messages
    assert arrived.commands[:2] == [header.strip(), EHLO]
    assert b"([192.0.2.7])" in arrived.data and b" with ESMTPS " in arrived.data


def test_only_listed_postfix_hosts_are_admitted(tmp_path, own_sink):
    with proxy(tmp_path, own_sink, "--postfix-hosts", OTHER_CLIENT) as daemon:
        assert deliver(daemon.port).startswith(b"421")
        assert deliver(daemon.port, source=OTHER_CLIENT).startswith(b"250")


def test_a_maildir_takes_mail_for_its_domains_only(tmp_path):
    maildir = tmp_path / "Maildir"
    flags = ["--deliver-to", maildir, "--deliver-domains", "example.test"]
    with proxy(tmp_path, None, *flags) as daemon, Talk(daemon.port) as talk:
        assert talk.deliver(to=b"bob@elsewhere.test").startswith(b"550")
        assert talk.deliver(to=b"bob@EXAMPLE.test").startswith(b"250")
    [path] = maildir.glob("*/*")
    assert path.parent.name == "new" and path.stat().st_mode & 0o077 == 0
    assert without_our_headers(path.read_bytes()) == b"Return-Path: <ann@sender.test>\r\n" + HAM


def test_a_full_disk_defers_mail_and_leaves_no_half_file(tmp_path, require):
    require("mount", root=True)
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "small", disk], check=True)
    try:
        with proxy(tmp_path, None, "--deliver-to", disk) as daemon:
            assert deliver(daemon.port, HAM * 1000).startswith(b"4")
            daemon.wait_for_log("No space left")
            assert not list(disk.glob("*/*"))
            assert deliver(daemon.port).startswith(b"250")
    finally:
        subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"listen": "0.0.0.0:25", "relay": "26"}, "open relay"),
        ({"listen": "[::]:25", "relay": "26", "relay_identity": "xforward"}, "open relay"),
        ({"listen": "25", "relay": "26", "trusted_proxies": ["127.0.0.1"]}, "open relay"),
        ({"listen": "0.0.0.0:25", "relay": "26", "postfix_hosts": ["0.0.0.0/0"]}, "whole internet"),
        ({"listen": "0.0.0.0:25", "deliver_to": "Maildir"}, "--deliver-domains"),
        ({"listen": "25"}, "one next hop"),
        ({"listen": "25", "relay": "25"}, "the proxy itself"),
        ({"listen": "25", "relay": "26", "tls_cert": "missing.pem"}, "missing.pem"),
    ],
)
def test_unsafe_settings_stop_the_start(tmp_path, flags, complaint):
    (config := tmp_path / "empty.toml").touch()
    with pytest.raises(PostsiftError, match=complaint):
        SmtpProxy(load_settings(config, **flags), owner=None)
