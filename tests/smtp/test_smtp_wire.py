import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from milter.frontends.smtp import wire
from milter.frontends.smtp.wire import DataDecoder, encode_data, parse_path

awkward = st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b".", b"a", b"\0"])).map(b"".join)


def decode(stream, step):
    decoder, pieces = DataDecoder(), []
    for start in range(0, len(stream), step):
        pieces.append(decoder.feed(stream[start : start + step]))
        if decoder.rest is not None:
            return b"".join(pieces), decoder.rest + stream[start + step :]
    raise AssertionError("the message did not end")


@given(awkward, st.integers(1, 9))
@example(b".\r\n", 1)
@example(b"A: b\r\r\r\nC: d\re\r\r\n.\r\r", 1)
@example(b"a\n.\nMAIL", 2)
@example(b"a\r\n.\nb\n.\r\nc\r.\rd", 1)
def test_only_crlf_dot_crlf_ends_a_message_wherever_the_reads_end(data, step):
    stream = data + b"\r\n.\r\nQUIT\r\n"
    lines = stream.split(b"\r\n")
    end = lines.index(b".")
    unstuffed = b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end])
    expected = re.sub(rb"\r*\n", b"\n", unstuffed).replace(b"\r", b" ").replace(b"\n", b"\r\n")
    assert decode(stream, step) == (expected, b"\r\n".join(lines[end + 1 :]))


def test_an_endless_run_of_crs_is_not_kept():
    decoder, block = DataDecoder(), b"\r" * wire.BLOCK_BYTES
    assert len(b"".join(decoder.feed(block) for _ in range(10))) > 8 * len(block)


@given(st.lists(st.sampled_from([b"", b".", b"..", b".a", b"a."])), st.integers(1, 7))
def test_a_message_survives_the_wire_wherever_its_blocks_end(lines, block_bytes):
    message = b"".join(line + b"\r\n" for line in lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "BLOCK_BYTES", block_bytes)
        blocks = encode_data((message[:5], memoryview(message)[5:]))
        assert decode(b"".join(blocks), 1000) == (message, b"")


@pytest.mark.parametrize(
    ("argument", "address", "size"),
    [
        (b"FROM:<a@b.test>", "a@b.test", 0),
        (b"from: <a@b.test> BODY=8BITMIME size=12", "a@b.test", 12),
        (b"FROM:<>", "", 0),
        (b"FROM:a@b.test SIZE=5", "a@b.test", 5),
        (b'FROM:<"a> SIZE=9 \\"b"@c.test>', '"a> SIZE=9 \\"b"@c.test', 0),
        (b"FROM:<@x.test,@y.test:a@b.test>", "a@b.test", 0),
        (b"FROM:<=?utf-8?q?a=0D=0Ab?=@x.test>", "=?utf-8?q?a=0D=0Ab?=@x.test", 0),
        (b"FROM:<\xff@b.test>", "\ufffd@b.test", 0),
    ],
)
def test_a_path_is_read_but_kept_as_written(argument, address, size):
    assert parse_path(b"FROM", argument) == (argument, address, size)


@pytest.mark.parametrize("argument", [b"", b"FROM:", b"TO:<a@b>", b"FROM:<a", b'FROM:<"a\rb"@c>'])
def test_a_malformed_path_is_refused(argument):
    assert parse_path(b"FROM", argument) is None
