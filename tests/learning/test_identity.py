"""When two copies have the same key."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spam_model.identity import KEPT_BYTES, key_of, message_key
from spam_model.reading import read_mail, read_text
from tests.learning.letters import letter

SMALL = letter("From here on\n.dots too\n")
LARGE = letter("".join(f"From line {n}\n" for n in range(40_000)))
DELIVERIES = {
    "CRLF": lambda raw: raw.replace(b"\n", b"\r\n"),
    "CR": lambda raw: raw.replace(b"\n", b"\r"),
    "trace": lambda raw: b"Received: by mx\n\tfor <a@example.org>\n" * 500 + raw,
    "status": lambda raw: raw.replace(b"\n\n", b"\nStatus: RO\nX-Spam-Flag: YES\n\n", 1),
    "mbox": lambda raw: b"From a Mon Jan 1 2024\n" + raw.replace(b"\nFrom ", b"\n>From ") + b"\n",
    "BOM": lambda raw: b"\xef\xbb\xbf" + raw,
    "folded": lambda raw: raw.replace(b"Subject: A note", b"SUBJECT:A\n\tnote"),
    "tag": lambda raw: raw.replace(b"Subject: ", b"Subject: [BULK] ***SPAM*** "),
    "stored": lambda raw: (b"Received: by mx\n" + raw).replace(b"\n", b"\r\n")[:KEPT_BYTES],
}


@pytest.mark.parametrize("raw", [SMALL, LARGE], ids=len)
@pytest.mark.parametrize("name", DELIVERIES)
def test_delivery_leaves_the_key_alone(raw, name):
    assert key_of(DELIVERIES[name](raw)) == key_of(raw) == message_key(read_mail(raw))


def test_another_text_subject_sender_or_id_is_another_message():
    others = [
        letter("two"),
        letter("one", subject="Other"),
        letter("one", sender="a@example.org"),
        letter("one", message_id="2"),
        b"Note: one",
        b"Note: two",
    ]
    assert len({key_of(raw) for raw in (letter("one"), *others)}) == 1 + len(others)


def test_texts_that_look_like_headers_have_keys_of_their_own():
    texts = ("Subject: [a]", "Subject: [b]", "")
    assert len({message_key(read_text(text)) for text in texts}) == len(texts)


def test_the_key_never_changes():
    """Stores hold keys. If this fails, raise their format and migrate them."""
    assert (
        key_of(b"From: a@example.org\nSubject: Hi\n\nHello\n").hex()
        == "f95510ac8ccdba377e85f0ad7ad3d873"
    )


@given(st.lists(st.sampled_from([b"From", b"Subject", b":", b" ", b"\n", b"[", b"]", b"x"])))
def test_any_bytes_have_one_key_whatever_their_line_ends(pieces):
    raw = b"".join(pieces)
    assert key_of(raw) == key_of(raw.replace(b"\n", b"\r\n"))
