"""What we tell a real Postfix about a client, and what we read from its Received header."""

import asyncio
import re
import socket

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from milter.config.endpoints import TcpAddress
from milter.frontends.smtp.client_info import ClientInfo
from milter.frontends.smtp.forwarding import (
    XFORWARD_NAMES,
    parse_xforward,
    proxy_header,
    xclient_command,
    xforward_commands,
)
from milter.frontends.smtp.host_names import look_up
from milter.frontends.smtp.next_hop import NextHopError
from milter.frontends.smtp.relay import Relay
from milter.frontends.smtp.trace import is_outgoing, login, received
from milter.frontends.smtp.wire import parse_path, xtext
from tests.support.daemon import free_port, wait_until
from tests.support.network import entered
from tests.support.postfix import Postfix
from tests.support.smtp import Talk

STRANGER = "192.0.2.7"
LONGEST_NAME = ".".join(["a" * 63] * 4)
OPTIONS = {
    "proxy": "smtpd_upstream_proxy_protocol=haproxy",
    "xclient": "smtpd_authorized_xclient_hosts=127.0.0.1",
    "xforward": "smtpd_authorized_xforward_hosts=127.0.0.1",
}
VARIANTS = {
    "": "",
    "ipv4": "-o inet_protocols=ipv4",
    "strict": "-o smtpd_delay_reject=no -o smtpd_helo_restrictions=reject_non_fqdn_helo_hostname"
    " -o smtpd_client_restrictions=check_client_access,inline:{192.0.2.66=REJECT}",
}
PIECES = [b"a", b"1", b".", b"-", b"_", b"+", b"=", b" ", b'"', b"<", b"\\", b"\xff", "é".encode()]
awkward = st.lists(
    st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 1, 2, 63, 64, 300])),
    min_size=1,
    max_size=6,
).map(lambda runs: b"".join(piece * count for piece, count in runs).strip() or b"a")


@pytest.fixture(scope="module")
def postfix(require):
    require("postfix", "ip", root=True)
    ports = {(identity, variant): free_port() for identity in OPTIONS for variant in VARIANTS}
    master = "".join(
        f"127.0.0.1:{port} inet n - n - - smtpd -o {OPTIONS[identity]} {VARIANTS[variant]}\n"
        for (identity, variant), port in ports.items()
    )
    with entered(), Postfix("inet_protocols = all", master) as postfix:
        postfix.ports = ports
        yield postfix


@pytest.fixture(scope="module", autouse=True)
def reverse_names():
    """Stands in for DNS. Each name leads back to STRANGER."""
    names, real = {}, socket.getaddrinfo

    def forward(host, *rest):
        return [(0, 0, 0, "", (STRANGER, 0))] if isinstance(host, bytes) else real(host, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getnameinfo", lambda peer, _: (names.get(peer[0], "a.test"), "0"))
        patch.setattr(socket, "getaddrinfo", forward)
        yield names


def ask(postfix, identity, client, variant=""):
    """The first refusal, or else the reply, to a message for another site."""

    async def converse():
        address = TcpAddress("127.0.0.1", postfix.ports[identity, variant])
        delivery = Relay(address, identity, "postsift.test").delivery()
        try:
            await delivery.extensions(client)
            reply = await delivery.mail(client, parse_path(b"FROM", b"FROM:<>"))
            if reply.startswith(b"2"):
                reply = await delivery.rcpt(parse_path(b"TO", b"TO:<a@elsewhere.test>"))
            return reply
        finally:
            delivery.close()

    return asyncio.run(converse())


def stranger(address=STRANGER, server="192.0.2.1", helo=b"client.test"):
    return ClientInfo(address, 4000, server, 25, helo, extended=True)


# After XFORWARD, Postfix judges by our own address, and the test's Postfix sends no mail out.
EXPECTED = {"proxy": b"Relay access", "xclient": b"Relay access", "xforward": b"no outbound mail"}


@pytest.mark.parametrize("identity", OPTIONS)
@given(helo=awkward)
@example(helo=b"aa" + "é".encode() * 1020)
def test_no_helo_name_defers_mail_or_opens_a_relay(postfix, identity, helo):
    assert EXPECTED[identity] in ask(postfix, identity, stranger(helo=helo))


@given(st.dictionaries(st.sampled_from(XFORWARD_NAMES.split()), awkward, min_size=1))
@example({b"NAME": LONGEST_NAME.encode(), b"HELO": b"+" * 600, b"IDENT": b"a" * 300})
@example({b"ADDR": b"IPv6:fe80::1%eth0", b"NAME": b"[TEMPUNAVAIL]", b"PORT": b"123456"})
def test_postfix_takes_whatever_we_forward_at_the_first_try(postfix, attributes):
    client = ClientInfo("127.0.0.1", forwarded={k: xtext(v) for k, v in attributes.items()})
    with Talk(postfix.ports["xforward", ""]) as talk:
        for command in xforward_commands(client, XFORWARD_NAMES.split()):
            assert len(command) <= 510 and talk.say(command).startswith(b"250")


@given(awkward.map(lambda name: name.decode(errors="replace")))
@example("mail-.example.net")
@example("-mail.example.net")
@example(LONGEST_NAME)
@example("a." + LONGEST_NAME)
def test_no_reverse_name_defers_mail_or_opens_a_relay(postfix, reverse_names, name):
    for address in (STRANGER, "192.0.2.8"):  # the name leads back to the first alone
        reverse_names[address] = name
        assert b"Relay access" in ask(postfix, "xclient", stranger(address))
        client = stranger(address)
        client.name, reverse_name = look_up(address)
        assert len(xclient_command(client, reverse_name, [b"REVERSE_NAME", b"PORT"])) <= 510


@pytest.mark.parametrize(
    ("name", "shown"), [("mail_1.a-b.test", "mail_1.a-b.test"), ("0xc0000207", "unknown")]
)
def test_postfix_learns_a_good_name_and_no_number(postfix, reverse_names, name, shown):
    reverse_names[STRANGER] = name
    ask(postfix, "xclient", stranger(helo=name.encode()))
    logged = rf"RCPT from {shown}\[{STRANGER}\].*helo=<{name}>"
    wait_until(lambda: re.search(logged, postfix.log()))


@pytest.mark.parametrize("identity", OPTIONS)
@pytest.mark.parametrize("server", ["192.0.2.1", "2001:db8::2"])
@pytest.mark.parametrize("address", [STRANGER, "2001:db8::", "::2", "1:0:2:3:4:5:6:7"])
def test_no_pair_of_addresses_defers_mail_or_opens_a_relay(postfix, identity, address, server):
    assert EXPECTED[identity] in ask(postfix, identity, stranger(address, server))


def test_without_ipv6_in_postfix_only_a_mere_log_entry_does_without_the_address(postfix):
    assert EXPECTED["xforward"] in ask(postfix, "xforward", stranger("2001:db8::1"), "ipv4")
    for identity in ("proxy", "xclient"):
        with pytest.raises(NextHopError):
            ask(postfix, identity, stranger("2001:db8::1"), "ipv4")


@pytest.mark.parametrize("identity", ["proxy", "xclient"])
def test_a_client_that_the_sites_checks_reject_at_once_is_told_so(postfix, identity):
    assert ask(postfix, identity, stranger(helo=b"short"), "strict").startswith(b"504 5.5.2")
    assert ask(postfix, identity, stranger("192.0.2.66"), "strict").startswith(b"554 5.7.1")


@given(st.binary())
def test_no_name_that_a_client_gives_can_break_out_of_a_header_or_a_command(helo):
    client = ClientInfo("2001:db8::1", 4000, "2001:db8::2", 25, helo=helo)
    assert re.fullmatch(
        rb"Received: from [\w?.:\[\]-]* \(\[IPv6:2001:db8::1\]\)\r\n(\t[ -~]+\r\n){2}",
        received(client, "mx.test", encrypted=False, our_id="1"),
    )
    [command] = xforward_commands(client, [b"ADDR", b"HELO"])
    assert re.fullmatch(rb"XFORWARD ADDR=IPV6:2001:db8::1 HELO=[!-<>-~]*", command)
    assert proxy_header(client) == b"PROXY TCP6 2001:db8::1 2001:db8::2 4000 25\r\n"


def test_xforward_names_the_first_client():
    client = ClientInfo("127.0.0.1", forwarded=parse_xforward(b"addr=IPv6:2001:DB8::1 IDENT=4F2"))
    assert (client.origin, client.queue_id) == ("2001:db8::1", "4F2")
    assert parse_xforward(b"LOGIN=me") is None


@pytest.mark.parametrize(
    ("attributes", "name", "helo"),
    [
        (b"NAME=mx.example.net HELO=a+20b", "mx.example.net", "a b"),
        (b"NAME=[UNAVAILABLE] HELO=[UNAVAILABLE]", "", ""),
        (b"NAME=[TEMPUNAVAIL] HELO=[192.0.2.7]", "", "[192.0.2.7]"),
        (b"ADDR=192.0.2.7", "", ""),
    ],
)
def test_xforward_names_the_first_clients_host_and_helo(attributes, name, helo):
    client = ClientInfo("127.0.0.1", helo=b"our.postfix", forwarded=parse_xforward(attributes))
    assert (client.origin_name, client.origin_helo) == (name, helo)


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (b"\t(Authenticated sender: ann@example.org)\n", "ann@example.org"),
        (b'\t(Client CN "x) (Authenticated sender: boss)")\n', ""),
        (b"", ""),
    ],
)
def test_the_login_comes_only_from_postfixs_own_comment(lines, name):
    forged = LOGIN.replace(FROM, FROM + b"\t(Authenticated sender: boss)\n")
    raw = (LOGIN.replace(FROM, FROM + lines) + forged).replace(b"\n", b"\r\n")
    assert login(raw, ClientInfo(forwarded={b"ADDR": b"192.0.2.7"})) == name


def outgoing(header, attributes, after_queue=None):
    client = ClientInfo("127.0.0.1", forwarded=parse_xforward(b"ADDR=192.0.2.7 " + attributes))
    return is_outgoing(header.replace(b"\n", b"\r\n"), client, after_queue or bool(client.queue_id))


FROM = b"Received: from a (a [192.0.2.7])\n"
LOGIN = FROM + b"\tby mx (Postfix) with ESMTPSA id 4F2;\n\tdate\n"
NO_LOGIN = LOGIN.replace(b"ESMTPSA", b"ESMTPS")
HIDDEN = b"Received: by mx (Postfix) id 4F2\n\tfor <bob@example.test>; date\n"


@pytest.mark.parametrize(
    "header",
    [
        LOGIN,
        b"Received-SPF: none\n" + LOGIN,
        LOGIN.replace(b"ESMTPSA", b"UTF8SMTPA"),
        LOGIN.replace(b"(Postfix)", b"(Our (own) server)"),
        LOGIN.replace(FROM, FROM + b"\t(using TLSv1.3 (256/256 bits)\n\t key-exchange X25519)\n"),
        # As header_checks rewrite it, for privacy.
        LOGIN.replace(FROM + b"\t", b"Received: from an own user (hidden) "),
        LOGIN.replace(FROM + b"\t", b"Received: "),
    ],
)
def test_each_form_of_postfixs_received_header_shows_a_login(header):
    assert outgoing(header, b"IDENT=4F2")
    assert outgoing(header.replace(b" id 4F2", b""), b"")


@pytest.mark.parametrize(
    "header",
    [
        NO_LOGIN + LOGIN,
        NO_LOGIN + HIDDEN,
        NO_LOGIN + LOGIN.removeprefix(FROM),
        b"Subject: x\n\n" + LOGIN,
        NO_LOGIN.replace(FROM, FROM + b'\t(Client CN "by mx (Postfix) with ESMTPSA id 4F2;")\n'),
        FROM + b'\tby mx (Postfix) with ESMTP\n\tfor <" by mx with ESMTPSA id 4F2 "@a>; date\n',
    ],
)
@pytest.mark.parametrize("attributes", [b"", b"IDENT=4F2", b"SOURCE=LOCAL"])
def test_nothing_that_a_sender_writes_shows_a_login(header, attributes):
    assert not outgoing(header, attributes)


@pytest.mark.parametrize("header", [LOGIN, HIDDEN])
def test_after_the_queue_the_header_must_name_the_queue_id(header):
    assert not outgoing(header, b"SOURCE=LOCAL IDENT=99C")
    assert not outgoing(header, b"SOURCE=LOCAL", after_queue=True)


@pytest.mark.parametrize(
    ("header", "ident"),
    [
        (HIDDEN, b" IDENT=4F2"),
        (HIDDEN.replace(b" id 4F2", b""), b""),
        (b"Received: by mx (Postfix);\n\tdate\n", b""),
    ],
)
def test_a_hidden_session_is_outgoing_only_from_a_source_that_postfix_calls_local(header, ident):
    assert outgoing(header, b"SOURCE=LOCAL" + ident)
    assert not outgoing(header, b"SOURCE=REMOTE" + ident)
