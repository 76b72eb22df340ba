"""Which parts are read, however broken or padded the message, and in whatever form it arrives."""

import base64
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spam_model.reading import read_mail
from spam_model.reading.disguises.cleaning import MAX_TEXT_CHARS
from spam_model.reading.mime.header_block import read_headers

PITCH = "Claim the prize today, dear winner"
PLAIN = f"Content-Type: text/plain\n\n{PITCH}"
ENCODED = f"Content-Transfer-Encoding: base64\n\n{base64.b64encode(PITCH.encode()).decode()}"
HTML = "Content-Type: text/html\n\n"
MEGABYTE = 1 << 20
MINUTES = "The committee will meet next Tuesday evening about compost, greenhouse and summer fair. "


def multipart(*parts, kind="mixed", boundary="edge"):
    body = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return f'Content-Type: multipart/{kind}; boundary="{boundary}"\n\n{body}--{boundary}--\n'


def noise(length):
    """Words that never repeat."""
    letters = bytes(b"bcdfghklmn aeiou"[byte % 16] for byte in range(256))
    return random.Random(length).randbytes(length).translate(letters).decode()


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


@pytest.mark.parametrize(
    "decoy",
    [HTML + PITCH, HTML + PITCH * 200, multipart(HTML + PITCH, kind="related", boundary="inner")],
    ids=["short", "long", "related"],
)
def test_a_plain_alternative_that_says_something_else_is_kept_apart(decoy):
    mail = read(
        "Subject: hi\n" + multipart(f"\n{MINUTES}http://a.example/", decoy, kind="alternative")
    )
    assert (mail.text[: len(PITCH)], mail.links) == (PITCH, [])
    other = mail.other_form
    assert (other.subject, other.text) == ("hi", f"{MINUTES}http://a.example/")
    assert (other.links, other.tags) == (["http://a.example/"], set())


@pytest.mark.parametrize("plain", [MINUTES.upper(), "Please view this message in your browser."])
def test_a_plain_copy_or_a_short_note_is_no_other_form(plain):
    assert read(multipart(f"\n{plain}", HTML + MINUTES, kind="alternative")).other_form is None


@pytest.mark.parametrize("kind", ["mixed", "related"])
@pytest.mark.parametrize(("before", "after"), [(1, 0), (0, 1), (3, 3)])
def test_long_harmless_parts_do_not_crowd_out_another(kind, before, after):
    harmless = "\n" + noise(200_000)
    text = read(multipart(*[harmless] * before, HTML + PITCH, *[harmless] * after, kind=kind)).text
    assert PITCH in text and len(text) < MAX_TEXT_CHARS + 10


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
    "hidden blocks": lambda: f"{HTML}<div hidden>{'<div>filler</div>' * 20_000}</div>{PITCH}",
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
@pytest.mark.parametrize("repeats_are_found", [True, False])
def test_padding_does_not_push_the_text_out(name, repeats_are_found, monkeypatch):
    if not repeats_are_found:
        monkeypatch.setattr("spam_model.reading.mime.parts.drop_repeats", lambda data: data)
    assert read(PADDED[name]()).text == PITCH


UNSEEN_FILLER = {
    "spaces": lambda: " " * 12 * MEGABYTE,
    "entities": lambda: "&nbsp;&zwnj;" * 300_000,
    "breaks": lambda: "<br>" * MEGABYTE,
    "comment": lambda: f"<!--{noise(3 * MEGABYTE)}-->",
    "comments": lambda: "".join(f"<!-- {n:060} -->" for n in range(40_000)),
    "hidden": lambda: f"<div hidden>{noise(3 * MEGABYTE)}</div>",
    "spans": lambda: f'<span style="font-size:0">{MINUTES}</span>' * 30_000,
}


@pytest.mark.parametrize("name", UNSEEN_FILLER)
def test_megabytes_of_unseen_filler_on_both_sides_hide_nothing(name):
    filler = UNSEEN_FILLER[name]()
    assert read(f"{HTML}{filler}{PITCH}{filler}").text == PITCH


@pytest.mark.parametrize("unit", [MINUTES, ".", MINUTES * 40 + "\n"], ids=["line", "dot", "nested"])
@pytest.mark.parametrize("encode", [None, base64.b64encode, base64.encodebytes])
def test_text_between_megabytes_of_repeats_is_read(unit, encode):
    filler = unit * (3 * MEGABYTE // len(unit))
    body = f"{filler} {PITCH} {filler}".encode()
    raw = b"Content-Transfer-Encoding: base64\n\n" + encode(body) if encode else b"\n" + body
    assert PITCH in read_mail(raw).text


def test_text_below_the_deepest_level_is_still_read():
    assert PITCH in read("Content-Type: message/rfc822\n\n" * 2000 + PLAIN).text


def test_a_long_text_keeps_its_start_and_end():
    text = read("\nfirst " + "".join(f"and {n} so on " for n in range(500_000)) + "last").text
    assert text.startswith("first and") and text.endswith("on last")
    assert MAX_TEXT_CHARS - 100 < len(text) <= MAX_TEXT_CHARS + 1


def forms(raw):
    """The ways in which one message, given with LF line ends, may reach the filter."""
    yield raw.replace(b"\n", b"\r\n")
    yield raw.replace(b"\n", b"\r")
    head, _, body = raw.partition(b"\n\n")
    # A milter gets fields folded with LF, perhaps with no space after the colon, and a CRLF body.
    yield re.sub(rb"(?m)^([\w-]+:) ", rb"\1", head) + b"\n\n" + body.replace(b"\n", b"\r\n")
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
        assert replace(mail, limits=expected.limits) == expected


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
    "".join([mail.subject, mail.text, mail.author, mail.author_name, *values, *names]).encode()
    crlf = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")
    # Several CRs before an LF are one line end among the headers, as they are to Postfix.
    assert b"\r\r" in raw or read_mail(crlf) == mail


@pytest.mark.parametrize(
    "raw",
    [
        b"Subject: Offer\r\r\nTo: a@example.org\r\r\n\r\r\nBuy now\r\r\n",
        b"To: a@example.org\r\nX-Mailer: x\r\r\nSubject: Offer\r\n\r\nBuy now",
        b"Subject:\nSubject: Offer\n\nBuy now",
        b"Subject: Offer\nContent-Type: plain/text\n\nBuy now",
        b"Subject: Offer\nContent-Type: html/text\n\n<p>Buy now",
    ],
)
def test_careless_headers_lose_neither_subject_nor_text(raw):
    mail = read_mail(raw)
    assert (mail.subject, mail.text) == ("Offer", "Buy now")


def test_a_message_attached_as_a_file_is_read():
    raw = b"Content-Type: application/octet-stream; name=a.EML\n\nSubject: Offer\n\nBuy now"
    assert read_mail(raw).text == "Offer\n\nBuy now"


@pytest.mark.parametrize(("plain", "read"), [("Lunch", "Lunch\nBuy now"), ("Buy now", "Buy now")])
def test_an_invitations_html_is_read_if_it_says_something_else(plain, read):
    event = f"BEGIN:VEVENT\nDESCRIPTION:{plain}\nX-ALT-DESC;FMTTYPE=text/html:<p>Buy n\n ow</p>"
    assert read_mail(f"Content-Type: text/calendar\n\n{event}".encode()).text == read
