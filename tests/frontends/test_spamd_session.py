import contextlib
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.frontends.spamd.session import SpamdError, SpamdSession, verdict_reply
from tests.support.samples import FORGED, HAM, UNSCORED, verdict


def request(verb, message=HAM, version="1.5", more=""):
    head = f"{verb} SPAMC/{version}\r\nUser: bob\r\n{more}Content-length: {len(message)}\r\n\r\n"
    return head.encode() + message


def read(*chunks, limit=1 << 20):
    session = SpamdSession(limit)
    return next(filter(None, map(session.receive, chunks)), None) or session.receive_end()


def test_nothing_depends_on_where_a_read_ends():
    data = request("CHECK")
    assert all(read(data[:cut], data[cut:]) == read(data) for cut in range(len(data)))
    assert (read(data).message, read(data).fields["user"]) == (HAM, "bob")


def test_with_no_length_the_message_runs_to_the_end_of_the_stream():
    assert read(b"CHECK SPAMC/1.0\r\n\r\n", HAM).message == HAM


def test_exim_gets_the_spam_header_straight_after_the_status():
    reply = verdict_reply(read(request("REPORT", version="1.2")), verdict(4.97))
    assert reply.startswith(b"SPAMD/1.1 0 EX_OK\r\nSpam: False ; 4.9 / 5.0\r\n\r\nContent analysis")


def test_unscored_mail_comes_back_with_no_spam_header():
    assert verdict_reply(read(request("PROCESS", FORGED + HAM)), UNSCORED).endswith(
        b"0\r\n\r\n" + HAM
    )


def test_past_the_size_limit_only_process_keeps_the_rest():
    assert read(request("CHECK"), limit=100).message == HAM[:100]
    assert read(request("PROCESS"), limit=100).message == HAM


def test_a_compressed_message_is_inflated_up_to_the_limit():
    bomb = zlib.compress(HAM + b"x" * 1_000_000)
    assert len(read(request("CHECK", bomb, more="Compress: zlib\r\n"), limit=5000).message) == 5000
    with pytest.raises(SpamdError, match="too large"):
        read(request("PROCESS", bomb, more="Compress: zlib\r\n"), limit=5000)


@pytest.mark.parametrize(
    "data",
    [
        b"EHLO example.net\r\n",
        request("EXPLODE"),
        request("CHECK")[:-1],
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
        request("CHECK", more="A: b\r\n" * 2000),
        request("CHECK", more="Compress: zlib\r\n"),
    ],
    ids=len,
)
def test_a_broken_request_is_a_protocol_error(data):
    with pytest.raises(SpamdError) as raised:
        read(data)
    assert raised.value.reply.startswith(b"SPAMD/1.0 76 ")


PIECES = [b"\r\n", b"\n", b"Content-length: ", b"3", b"Compress: zlib", b"\xff", b"User:"]


@given(st.sampled_from([b"PROCESS", b"HEADERS", b"SYMBOLS"]), st.lists(st.sampled_from(PIECES)))
def test_any_request_gives_a_reply_of_the_stated_length_or_the_one_error(verb, pieces):
    with contextlib.suppress(SpamdError):
        reply = verdict_reply(read(verb + b" SPAMC/1.5\r\n", *pieces), verdict(7))
        head, _, body = reply.partition(b"\r\n\r\n")
        assert b"Content-length: %d\r\n" % len(body) in head


def test_a_large_message_is_held_once():
    block = b"x" * 100_000
    tracemalloc.start()
    try:
        message = read(b"PROCESS SPAMC/1.5\r\n\r\n", *[block] * 50).message
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * len(message)
