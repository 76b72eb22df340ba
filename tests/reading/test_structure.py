"""Which parts are read, however broken or padded the message, and in whatever form it arrives."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spam_model.reading import read_headers, read_mail
from spam_model.reading.cleaning import MAX_TEXT_CHARS

PITCH = "Claim the prize today, dear winner"
PLAIN = f"Content-Type: text/plain\n\n{PITCH}"
ENCODED = f"Content-Transfer-Encoding: base64\n\n{base64.b64encode(PITCH.encode()).decode()}"
HTML = "Content-Type: text/html\n\n"
MEGABYTE = 1 << 20


def multipart(*parts, kind="mixed", boundary="edge"):
    body = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return f'Content-Type: multipart/{kind}; boundary="{boundary}"\n\n{body}--{boundary}--\n'


def read(message):
    return read_mail(message.encode())


BROKEN = {
    "unclosed": multipart(ENCODED).replace("--edge--\n", ""),
    "boundary not named": multipart(ENCODED).replace('; boundary="edge"', ""),
    "another boundary named": multipart(ENCODED).replace('"edge"', "other"),
    "boundary never occurs": f"Content-Type: multipart/mixed; boundary=x\n\n{PITCH}",
    "unquoted": multipart(ENCODED, boundary="=_a/b c").replace('"', ""),
    "quote left open": multipart(ENCODED).replace('edge"', "edge"),
    "boundary in sections": multipart(ENCODED).replace('y="edge"', "y*0=ed; boundary*1=ge"),
    "reused": multipart(multipart("\n"), ENCODED),
    "prefix": multipart(multipart(ENCODED, boundary="edge-2")),
    "padded delimiter": multipart(ENCODED).replace("--edge\n", "--edge \t\n"),
    "preamble and epilogue": multipart(ENCODED).replace("\n\n", "\n\nunseen\n", 1) + "unseen",
    "no blank line": f"Subject: hi\n{PITCH}\n",
    "no blank line before a part": multipart(ENCODED).replace("\n\n", "\n", 1),
    "no blank line in a part": multipart(PITCH),
    "spaces on the blank line": f"Subject: hi\n \n{PITCH}",
    "junk line": f"Subject: hi\nnot a field\n{ENCODED}",
    "space before colon": ENCODED.replace(":", " :"),
    "NULs": "Subject: a\0b\n\n" + PITCH.replace("ri", "r\0i"),
    "two types": f"{HTML[:-1]}Content-Type: image/png\n\n<p>{PITCH}",
    "HTML with no type": f"Subject: hi\n\n<html><p>{PITCH}</p></html>",
    "no headers": PITCH,
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_structure_hides_nothing(name):
    assert read(BROKEN[name]).text == PITCH


def test_markup_in_a_plain_part_is_shown_as_clients_show_it():
    assert read("Content-Type: text/plain\n\n<p hidden>seen</p>").text == "<p hidden>seen</p>"


def test_of_alternatives_the_html_is_read():
    for parts in (["\ndecoy", HTML + PITCH], [HTML + PITCH, "\ndecoy"]):
        assert read(multipart(*parts, kind="alternative")).text == PITCH


def test_html_that_shows_next_to_nothing_gives_way_but_keeps_its_links():
    picture = HTML + '<a href="http://a.example/"><img src="cid:1"></a>hi'
    mail = read(multipart(PLAIN, picture, kind="alternative"))
    assert (mail.text, mail.links, mail.images) == (PITCH, ["http://a.example/"], ["cid:1"])


def test_every_text_part_is_read_and_files_are_listed():
    page = "Content-Type: application/octet-stream; name=a.htm\nContent-Disposition: attachment"
    mail = read(multipart("\none", "Content-Type: image/png\n\nPNG", f"{page}\n\n<b>two</b>"))
    assert mail.text == "one\n\ntwo"
    assert mail.attachments == [("", "image/png"), ("a.htm", "application/octet-stream")]


@pytest.mark.parametrize("encode", [False, True])
def test_a_forwarded_message_is_read_with_its_subject(encode):
    inner = f"Subject: [SPAM] =?utf-8?q?Good_news?=\n{ENCODED}"
    head = "Content-Type: message/rfc822\nContent-Disposition: attachment\n"
    if encode:
        head += "Content-Transfer-Encoding: base64\n"
        inner = base64.encodebytes(inner.encode()).decode()
    assert (
        read(multipart("\nSee this", f"{head}\n{inner}")).text
        == f"See this\n\nGood news\n\n{PITCH}"
    )


def test_an_invitation_is_read_beside_its_alternatives():
    event = (
        "Content-Type: text/calendar\n\nBEGIN:VEVENT\nUID:77\nSUMMARY;LANGUAGE=en:You won\n"
        "DESCRIPTION:Go\\, now\\nhttp://a.exa\n mple/x\nEND:VEVENT"
    )
    mail = read(multipart(PLAIN, event, kind="alternative"))
    assert mail.text == f"{PITCH}\n\nYou won\nGo, now\nhttp://a.example/x"
    assert mail.links == ["http://a.example/x"]


PADDED = {
    "white space": lambda: "\n" + " \n" * MEGABYTE + PITCH,
    "white space on both sides": lambda: "\n" + " " * MEGABYTE + PITCH + "\n" * MEGABYTE,
    "invisible characters": lambda: "\n" + "\u200b" * 300_000 + PITCH + "\u200b" * 300_000,
    "one comment": lambda: f"{HTML}<!--{'<p>filler ' * MEGABYTE}-->{PITCH}",
    "many comments": lambda: HTML + "<!-- filler -->" * 100_000 + PITCH,
    "style": lambda: f"{HTML}<style>{'.filler{color:red}' * 200_000}</style>{PITCH}",
    "hidden text": lambda: f"{HTML}<div hidden>{'filler ' * MEGABYTE}</div>{PITCH}",
    "hidden blocks": lambda: f"{HTML}<div hidden>{'<div>filler</div>' * 50_000}</div>{PITCH}",
    "hidden spans": lambda: HTML + '<span style="display:none">filler</span>' * 9000 + PITCH,
    "tags on both sides": lambda: HTML + "<br>" * 9000 + PITCH + "<br>" * 9000,
    "deep HTML": lambda: HTML + "<div>" * 100_000 + PITCH,
    "open formatting": lambda: HTML + "".join(f"<p><b id={n}>" for n in range(1500)) + PITCH,
    "long open link": lambda: f"{HTML}<p><a title={'x' * MEGABYTE}>{'<p> ' * 3000}{PITCH}",
    "many headers": lambda: "X-Filler: a\n" * 50_000 + ENCODED,
    "many headers last": lambda: ENCODED.replace("\n", "\n" + "X-Filler: a\n" * 50_000, 1),
    "huge header": lambda: f"X-Filler: {'a' * MEGABYTE}\n{ENCODED}",
    "empty parts": lambda: multipart(*["\n"] * 30_000, ENCODED),
    "empty parts on both sides": lambda: multipart(*["\n"] * 3000, ENCODED, *["\n"] * 3000),
    "attachment": lambda: multipart("Content-Type: image/png\n\n" + "A" * 24 * MEGABYTE, ENCODED),
}


@pytest.mark.parametrize("name", PADDED)
def test_padding_does_not_push_the_text_out(name):
    assert read(PADDED[name]()).text == PITCH


def test_text_below_the_deepest_level_is_still_read():
    assert PITCH in read("Content-Type: message/rfc822\n\n" * 2000 + PLAIN).text


def test_a_long_text_keeps_its_start_and_end():
    text = read("\nfirst " + "and so on " * MEGABYTE + "last").text
    assert text.startswith("first and") and text.endswith("on last")
    assert MAX_TEXT_CHARS - 100 < len(text) <= MAX_TEXT_CHARS + 1


def forms(raw):
    """The ways in which one message, given with LF line ends, may reach the filter."""
    yield raw.replace(b"\n", b"\r\n")
    yield raw.replace(b"\n", b"\r")
    yield b"From a@example.org Mon Jan  1 00:00:00 2024\n" + raw
    yield b"\xef\xbb\xbf" + raw
    yield raw + b"\n\n"
    for count in (1, 5000):
        yield (
            b"Received: by mx.example.org\n\tfor <a@example.org>\nX-Spam-Flag: YES\n" * count + raw
        )


def assert_read_alike(raw):
    expected = read_mail(raw)
    for form in forms(raw):
        mail = read_mail(form)
        mail.headers.pop("received", None)
        mail.headers.pop("x-spam-flag", None)
        assert mail == expected


@pytest.mark.parametrize(
    "body",
    [
        lambda: multipart(multipart(PLAIN, f"{HTML}<p>a\nb", kind="alternative"), ENCODED),
        lambda: "\n" + "".join(f"line {n}\n" for n in range(450_000)),
        lambda: multipart(*(f"\npart\n{n}" for n in range(400))),
    ],
)
def test_the_route_by_which_a_message_came_changes_nothing(body):
    assert_read_alike(f"From: Ann <a@example.org>\nSubject: one\n\ttwo\n{body()}".encode())


def test_headers_are_unfolded_and_kept_in_order():
    raw = b"Received: a\r\n\tb\r\nTO:\r\n c\r\nreceived:d \r\n\r\nBody: no"
    assert read_headers(raw) == {"received": ["a b", "d"], "to": ["c"]}


FRAGMENTS = [
    *(piece.encode() for piece in (PLAIN, ENCODED, HTML, multipart(""), "\u202e", "а\u0301\u200d")),
    *(
        b"\n",
        b"\n\n",
        b"--edge\n",
        b" ",
        b"\0",
        b"\xff\xfe",
        b"\xe9",
        b"\x1b$B",
        b"=?",
        b"?=",
        b"=",
    ),
    *(
        b"Content-Type: ",
        b"multipart/alternative",
        b"message/rfc822",
        b"text/calendar",
        b"text/html",
    ),
    *(
        b"; charset=",
        b"utf-7",
        b"utf-16",
        b"+2AA-",
        b"; name*=",
        b"From: ",
        b"Subject: ",
        b"@",
        b'"',
    ),
    *(b"Content-Transfer-Encoding: uue\n", b"begin 644 a\n", b"=?utf-7?q?+2AA-?=", b"a b c d "),
    *(b"<", b">", b"<a href=", b"http://", b"<p style='", b"'>", b"color:", b"rgb(1,2", b"<style>"),
    *(
        b"font:",
        b"background:",
        b"{",
        b"}",
        b"<table>",
        b"<svg>",
        b"<frameset>",
        b"&#xd800;",
        b"<?x>",
    ),
]
messages = st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4), max_size=30).map(b"".join)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(messages)
def test_any_bytes_give_text_that_can_be_stored_whatever_their_line_ends(raw):
    mail = read_mail(raw)
    values = [value for values in mail.headers.values() for value in values]
    names = [name for pair in mail.attachments for name in pair]
    "".join([mail.subject, mail.text, mail.sender, mail.sender_name, *values, *names]).encode()
    crlf = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")
    assert read_mail(crlf) == mail
