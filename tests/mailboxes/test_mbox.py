import base64
import gzip
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spam_model.mailboxes import mbox as mbox_module
from spam_model.mailboxes.mbox import LOOKAHEAD_BYTES, read_mbox
from spam_model.mailboxes.message import StoredMessage
from tests.support.stored_mail import SEPARATOR, SEPARATOR_TIME, mail, mbox, read, subjects

THREE = [mail("a"), mail("b", "One.\n\nTwo.\n"), mail("c")]


@pytest.fixture
def split(tmp_path):
    def run(content, label=None):
        (tmp_path / "box").write_bytes(content)
        return read(tmp_path / "box", label)

    return run


def raws(messages):
    return [message.raw for message in messages]


def with_length(subject, body, error=0):
    return mail(subject, body, f"Content-Length: {len(body) + error}\n")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    "separator",
    [
        "From MAILER-DAEMON Tue Mar  5 09:30:00 2024",
        "From - Tue Mar 05 09:30:00 2024",
        "From - Di Mär 05 09:30:00 2024",
        "From 123@xxx Tue Mar 11 01:31:25 +0000 2025",
        "From ann at example.com  Tue Mar  5 09:30:00 2024",
        'From "ann lee"@example.com Tue Mar  5 09:30 CET 2024 remote from x',
        "From ???@??? Tue, 5 Mar 2024 09:30:00 +0000",
        "From ann 2024-03-05T09:30:00Z",
        "From  Tue Mar  5 09:30:00 2024",
        "From 0a1b2c Mon Sep 17 00:00:00 2001",
        "From ann@example.com",
        "From nobody",
        "From ",
    ],
)
def test_any_separator_and_line_end_splits(split, separator, line_end):
    content = mbox(*THREE, separator=f"{separator}\n".encode()).replace(b"\n", line_end)
    assert [raw.replace(b"\r", b"") for raw in raws(split(content))] == THREE


@pytest.mark.parametrize(
    "damage",
    [
        lambda box: b"\xef\xbb\xbf" + box,
        lambda box: b"\n\r\n\n" + box,
        lambda box: box.rstrip(),
        lambda box: box + b"\n\n\n",
        lambda box: box.replace(b"\n\nFrom b", b"\nFrom b"),
        lambda box: box.replace(SEPARATOR, SEPARATOR * 2),
        lambda box: box.replace(SEPARATOR, SEPARATOR + b">" + SEPARATOR),
        lambda box: box.replace(SEPARATOR, b"From \n").replace(b"From \n", SEPARATOR, 1),
    ],
)
def test_untidy_files_give_the_same_messages(split, damage):
    assert [raw.strip() for raw in raws(split(damage(mbox(*THREE))))] == [m.strip() for m in THREE]


@pytest.mark.parametrize(
    "text",
    [
        "From all of us, good luck.\n",
        "From Bob\nTo: Alice\n",
        "From Berlin 2024-03-05 10:00\nTo: Paris\n",
        "From Monday March 4 10:30 we are closed.\nSubject: the move\n",
        "From bob@example.com\nTo: Alice\nSubject: forwarded\n",
        "From 10:30 on 5 March 2024 we meet\nSubject: budget\n",
        "From ann@example.com Tue Mar  5 09:30:00 2024\nis how each entry starts.\n",
        "From 0a1b2c Mon Sep 17 00:00:00 2001\nFrom: dev@example.com\nSubject: [PATCH]\n",
    ],
)
def test_an_unquoted_from_line_in_a_body_does_not_split(split, text):
    messages = [mail("a", f"Hi.\n\n{text}"), mail("b")]
    assert raws(split(mbox(*messages))) == messages


def test_a_sentence_does_not_split_an_mbox_whose_separators_have_no_date(split):
    messages = [mail("a", "Hi.\n\nFrom Bob\nTo: Alice\n"), mail("b")]
    assert raws(split(mbox(*messages, separator=b"From nobody\n"))) == messages


def multipart(subject, *parts, end="--cut--\n"):
    body = "".join(f"--cut\n\n{part}" for part in parts) + end
    return mail(subject, body, 'Content-Type: multipart/mixed;\n boundary="cut"\n')


def test_an_unquoted_mbox_in_an_attachment_does_not_split(split):
    enclosed = mbox(mail("inner"), mail("next")).decode()
    messages = [multipart("a", "See these.\n", enclosed, enclosed), mail("b"), multipart("c", "")]
    assert raws(split(mbox(*messages))) == messages


def test_a_multipart_that_was_cut_short_swallows_nothing(split):
    cut = multipart("a", "Half of a\n", end="")
    messages = [cut, mail("b"), multipart("c", "Whole.\n"), mail("d", "--cut\n"), cut]
    assert raws(split(mbox(*messages))) == messages


def test_one_level_of_quoting_is_removed(split):
    stored = mail("a", ">From here\n>>From there\n> From elsewhere\n")
    assert raws(split(mbox(stored))) == [mail("a", "From here\n>From there\n> From elsewhere\n")]


def test_a_true_length_keeps_an_enclosed_mbox_whole(split):
    outer = with_length("a", f"See:\n\n{mbox(mail('inner')).decode()}>From kept\n")
    assert raws(split(mbox(outer, mail("b"), outer))) == [outer, mail("b"), outer]


@pytest.mark.parametrize("error", [-7, -3, 9, 60, 10**6, 10**30])
def test_a_false_length_is_ignored(split, error):
    messages = [with_length("a", "Hello.\n", error), mail("b")]
    assert raws(split(mbox(*messages))) == messages


def test_deleted_and_dummy_messages_are_not_mail(split):
    content = mbox(
        mail("DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA", fields="X-IMAP: 1 2\n"),
        mail("a", fields="X-IMAPbase: 1 2\nX-Status: AF\nX-Mozilla-Status: 0001\n"),
        mail("deleted", fields="X-Status: AD\n"),
        mail("expunged", fields="X-Mozilla-Status: 000d\n"),
        mail("imap", fields="X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00200000\n"),
        mail("b", "X-Status: D\n", fields="X-Mozilla-Status: nonsense\n"),
    )
    assert subjects(split(content)) == ["a", "b"]


def test_takeout_labels_decide_the_class(split, caplog):
    russian = base64.b64encode("Спам,Непрочитанные".encode()).decode()
    labels = {
        "inbox": "Inbox,Category Updates",
        "archived": 'Archived,"Lists,Trash,Old"',
        "spam": "Opened,\n Spam",
        "russian": f"=?UTF-8?B?{russian}?=",
        "japanese": "迷惑メール",
        "french": "=?UTF-8?Q?Ouvert,Messages_envoy=C3=A9s?=",
        "trash": "Papierkorb,Spam",
        "draft": "Drafts",
        "chat": "Chat",
    }
    content = mbox(*(mail(key, fields=f"X-Gmail-Labels: {text}\n") for key, text in labels.items()))
    assert subjects(split(content)) == list(labels)
    assert subjects(split(content, "spam")) == ["spam", "russian", "japanese"]
    assert subjects(split(content, "ham")) == ["inbox", "archived"]
    assert "3 marked as spam; 4 marked as deleted" in caplog.text


def test_a_giant_message_is_cut_in_bounded_memory_and_the_next_is_read(split, monkeypatch):
    monkeypatch.setattr(mbox_module, "MAX_MESSAGE_BYTES", 1 << 20)
    bomb = gzip.compress(mbox(mail("giant", "x" * (40 << 20) + "\n"), mail("b")), 1)
    tracemalloc.start()
    giant, following = split(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(giant.raw), following.raw) == (1 << 20, mail("b"))
    assert peak < 8 << 20


LINES = st.sampled_from(["", "From me", ">From you", "From ", "To: x", "text", "y" * 50_000])


@given(st.lists(st.lists(LINES, max_size=8), min_size=1, max_size=6), st.integers(7, 5000))
def test_mboxrd_round_trips_wherever_the_reads_end(bodies, size):
    messages = [mail("s", "".join(f"{line}\n" for line in body)) for body in bodies]
    quoted = (
        m.replace(b"\n>From ", b"\n>>From ").replace(b"\nFrom ", b"\n>From ") for m in messages
    )
    content = mbox(*quoted)
    rest = (content[at : at + size] for at in range(LOOKAHEAD_BYTES, len(content), size))
    assert raws(read_mbox(content[:LOOKAHEAD_BYTES], rest, "box")) == messages


PIECES = [SEPARATOR, b"From ", b"\n", b"\r", b"Content-Length: 3", b"X-Gmail-Labels: =?x?B?", b"?="]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=6)).map(b"".join))
def test_no_content_breaks_the_splitter_or_the_clock(content):
    first, *others = read_mbox(mbox(mail("a")) + SEPARATOR + b"To: x\n" + content, iter([]), "box")
    assert first.raw == mail("a")
    assert all(message.time is None or message.time > 0 for message in others)


@pytest.mark.parametrize(
    ("fields", "stored", "expected"),
    [
        ("", SEPARATOR, SEPARATOR_TIME),
        ("", b"From 1@xxx Tue Mar 05 10:30:00 +0100 2024", SEPARATOR_TIME),
        ("Received: by mx;\n 5 Mar 2024 09:30:05 +0000\nReceived: by x; 1 Jan 2020 00:00 +0000\n",
         SEPARATOR_TIME + 999, SEPARATOR_TIME + 5),
        ("Date: 5 Mar 2024 09:00:00 +0000\n", SEPARATOR, SEPARATOR_TIME - 1800),
        ("Date: 5 Mar 2025 09:00:00 +0000\n", SEPARATOR, SEPARATOR_TIME),
        ("Date: 5 Mar 2024 09:30:00 +0000\n", b"From x Thu Jan  1 00:00:00 1970", SEPARATOR_TIME),
        ("Date: 5 Mar 2999 09:30:00 +0000\n", None, None),
        ("Date: 99 Mar 99999999999 25:61\n", None, None),
    ],
)  # fmt: skip
def test_time_is_the_most_trustworthy_one(fields, stored, expected):
    assert StoredMessage(mail("a", fields=fields), "-", stored).time == expected
