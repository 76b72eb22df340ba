import contextlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.frontends.milter.session import MilterError, MilterSession
from milter.pipeline.verdict import Action
from tests.support.milter_client import (
    added_headers,
    connect,
    content,
    envelope,
    offer,
    packet,
    split_packets,
)
from tests.support.samples import FORGED, HAM, UNSCORED, verdict

END = packet(b"E")
OPENING = offer() + connect()
MESSAGE = envelope() + content(HAM) + END


def converse(*chunks, answer=UNSCORED, limit=1 << 20):
    """The messages that the session finds, and the packets that it sends."""
    session, messages = MilterSession(limit), []
    for chunk in chunks:
        session.receive(chunk)
        while message := session.next_message():
            messages.append(message)
            session.answer(answer)
    return messages, split_packets(session.take_output())


def test_only_data_and_the_end_get_an_answer():
    [(raw, found)], answers = converse(OPENING + MESSAGE)
    assert answers == [b"O" + struct.pack(">III", 6, 0x11, 0x1EF1C0), b"c", b"c"]
    assert raw.replace(b"\r\n", b"\n") == HAM.replace(b"\r\n", b"\n")
    assert (found.client, found.sender, found.recipients, found.queue_id, found.outgoing) == (
        "192.0.2.1", "ann@example.net", ["bob@example.org"], "4ABC123", False,
    )  # fmt: skip


def test_the_envelope_names_the_client_its_last_helo_and_each_messages_login():
    helos = packet(b"H", b"first.test\0") + packet(b"H", b"\xffsecond.test\0")
    login = packet(b"D", b"M{auth_authen}\0ann\0")
    nameless = packet(b"K") + connect().replace(b"mx.example.net", b"[192.0.2.1234]")
    messages, _ = converse(OPENING + helos + login + MESSAGE + MESSAGE + nameless + MESSAGE)
    assert [(found.client_name, found.helo, found.login) for _, found in messages] == [
        ("mx.example.net", "\ufffdsecond.test", "ann"),
        ("mx.example.net", "\ufffdsecond.test", ""),
        ("", "", ""),
    ]


def test_nothing_depends_on_where_a_read_ends():
    whole = OPENING + MESSAGE + packet(b"A") + MESSAGE
    messages, answers = converse(whole)
    one_by_one = converse(*(whole[at : at + 1] for at in range(len(whole))))
    assert [raw for raw, _ in one_by_one[0]] == [raw for raw, _ in messages] != []
    assert one_by_one[1] == answers


def test_an_old_peer_gets_every_answer_and_values_without_their_space():
    _, answers = converse(offer(2, 0x3F, 0x3F) + connect() + MESSAGE, answer=verdict(1))
    assert answers[0] == b"O" + struct.pack(">III", 2, 0x11, 0)
    assert answers.count(b"c") == 11
    assert b"i\0\0\0\0X-Spam-Score\0001.0\0" in answers


def test_forged_headers_are_deleted_from_the_last_even_past_the_size_limit():
    [(raw, _)], answers = converse(
        OPENING + envelope() + content(HAM.replace(b"Date", FORGED + b"Date")) + END,
        answer=verdict(7),
        limit=20,
    )
    assert len(raw) < 50
    assert [a for a in answers if a[:1] == b"m"] == [
        b"m\0\0\0\2X-Spam-Flag\0\0",
        b"m\0\0\0\1X-Spam-Flag\0\0",
        b"m\0\0\0\1X-Spam-Score\0\0",
        b"m\0\0\0\1X-Spam-Status\0\0",
    ]
    assert added_headers(answers)["X-Spam-Flag"] == "YES"


def test_a_forged_header_behind_a_bare_cr_is_joined_to_its_line_wherever_a_read_ends():
    head = b"A: 1\r\nB: 2\ra\r\na: 3\rX-Spam-Flag: NO\r\nA: 4\r\nA: 5\rX-Spam-Score: 1\r\n"
    whole = OPENING + envelope() + content(head + HAM) + END
    for cut in range(len(whole)):
        assert [a for a in converse(whole[:cut], whole[cut:])[1] if a[:1] == b"m"] == [
            b"m\0\0\0\2a\0 3 X-Spam-Flag: NO\0",
            b"m\0\0\0\4A\0 5 X-Spam-Score: 1\0",
        ]


def test_a_flood_that_postfix_would_take_hours_to_delete_still_gets_our_verdict():
    flood = content(b"X-Spam-Flag: NO\r\n" * 30_000 + HAM)
    _, answers = converse(OPENING + envelope() + flood + END, answer=verdict(7))
    assert [answer[:1] for answer in answers[2:]] == [b"i"] * 4 + [b"c"]


def test_a_rejection_gives_an_id_and_no_score():
    [(_, found)], answers = converse(OPENING + MESSAGE, answer=verdict(77.7, Action.REJECT))
    assert answers[2:] == [b"y" + found.rejection.encode() + b"\0"]
    assert found.id in found.rejection and "77.7" not in found.rejection


def test_an_aborted_message_leaves_nothing_for_the_next():
    login = packet(b"D", b"M{auth_authen}\0ann\0")
    aborted = login + envelope("eve@example.org") + content(FORGED + HAM) + packet(b"A")
    messages, answers = converse(OPENING + login + MESSAGE + aborted + MESSAGE)
    assert [found.outgoing for _, found in messages] == [True, False]
    assert messages[1][0] == messages[0][0]
    assert set(answers[1:]) == {b"c"}


@pytest.mark.parametrize(
    ("address", "port", "outgoing"),
    [("127.0.0.1", 0, True), ("127.0.0.1", 40000, False), ("192.0.2.1", 0, False)],
)
def test_only_the_client_that_postfix_makes_up_counts_as_local(address, port, outgoing):
    [(_, found)], _ = converse(offer() + connect(address, port) + MESSAGE)
    assert found.outgoing is outgoing is (not found.client_name)


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.0\r\n",
        b"\0\0\0\0O",
        END,
        offer(actions=1),
        packet(b"O"),
        offer() + packet(b"?"),
    ],
)
def test_another_protocol_is_refused_at_once(data):
    with pytest.raises(MilterError):
        converse(data)


@given(st.lists(st.tuples(st.sampled_from(b"ABCDEHKLMNOQRTU"), st.binary(max_size=12))))
def test_any_packets_give_whole_answers_or_the_one_error(packets):
    with contextlib.suppress(MilterError):
        stream = b"".join(packet(bytes([command]), data) for command, data in packets)
        _, answers = converse(offer(), stream, answer=verdict(7, subject_tag="[SPAM]"))
        assert {answer[:1] for answer in answers} <= {b"O", b"c", b"i", b"m"}
