"""Transfer encodings, charsets and header values, as senders really write them."""

import base64
import binascii

import pytest

from spam_model.reading import read_mail
from spam_model.reading.mime.field_values import decode_header, first_address, split_parameters
from spam_model.reading.mime.header_block import read_headers

TEXT = "Claim the prize today, dear winner"
B64 = base64.b64encode(TEXT.encode())
CHINESE = "我们公司有发票可以为您代开，请来电。"
TRADITIONAL = "我們公司有發票可以為您代開，請來電。"
JAPANESE = "あなたのアカウントを確認してください。"
KOREAN = "고객님의 계정이 정지되었습니다 확인하세요"
RUSSIAN = "Уважаемый клиент, ваша карта заблокирована"
FRENCH = "Votre prêt est déjà accepté à 5 €"


def text_of(body, encoding="8bit", content_type="text/plain"):
    head = f"Content-Type: {content_type}\nContent-Transfer-Encoding: {encoding}\n\n"
    return read_mail(head.encode() + body).text


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("base64", B64.rstrip(b"=")),
        ("base64", B64 + b"===="),
        ("base64", B64[:9] + b"!*\x00 \n\n" + B64[9:]),
        ("base64", b" ".join(B64[i : i + 4] for i in range(0, len(B64), 4))),
        ("base64", b"\n".join(base64.b64encode(bytes([byte])) for byte in TEXT.encode())),
        ("base64", TEXT.encode()),
        (' "BaSe64" (binary data)', B64),
        ("Quoted-Printable;", b"=43laim the pr=\nize to= \t\nday=2c dear winner="),
        ("x-uuencode", b"begin 644 a.txt\n" + binascii.b2a_uu(TEXT.encode()) + b"`\nend\n"),
        ("no-such-encoding", TEXT.encode()),
    ],
)
def test_damaged_transfer_encodings_are_read(encoding, body):
    assert text_of(body, encoding) == TEXT


def test_a_stray_equals_sign_in_quoted_printable_stays():
    assert text_of(b"1 = 1 and =ZZ", "quoted-printable") == "1 = 1 and =ZZ"


def test_a_list_footer_after_base64_is_read_as_text():
    assert text_of(B64 + b"\n-- \nThe garden list", "base64") == TEXT + "\n--\nThe garden list"


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        (CHINESE + "镕𠀀", "gb18030", "gb2312"),
        (TRADITIONAL, "big5", "BIG5"),
        (KOREAN + "똠", "cp949", "ks_c_5601-1987"),
        (KOREAN, "iso2022_kr", "iso-2022-kr"),
        (JAPANESE, "iso2022_jp", "iso-2022-jp"),
        (JAPANESE, "iso2022_jp", "us-ascii"),
        (JAPANESE, "euc_jp", "iso-2022-jp"),
        (FRENCH, "utf-7", "utf-7"),
        (FRENCH, "utf-16", "utf-8"),
        (FRENCH, "utf-16-be", "utf-16"),
        (FRENCH, "utf-16-le", "utf-16le"),
        (TEXT, "ascii", "utf-16"),
        (FRENCH, "utf-8-sig", "utf-8"),
        (FRENCH, "utf-8", "iso-8859-1"),
        (FRENCH, "cp1252", "utf-8"),
        (FRENCH, "cp1252", "x-unheard-of"),
        (FRENCH, "cp1252", "rot13"),
        (CHINESE, "gbk", ""),
        (TRADITIONAL, "big5", ""),
        (JAPANESE, "cp932", ""),
        (KOREAN, "cp949", "iso-8859-1"),
        (RUSSIAN, "cp1251", ""),
        (RUSSIAN, "koi8_r", "default"),
    ],
)
def test_text_survives_its_charset_label(text, codec, label):
    body = base64.encodebytes(text.encode(codec))
    assert text_of(body, "base64", f'text/plain; charset="{label}"') == text


def test_one_bad_byte_does_not_spoil_utf8():
    assert text_of(FRENCH.encode() + b" \xff").startswith(FRENCH)


def test_html_may_name_its_own_charset():
    body = '<meta charset="iso-8859-7"><p>Καλημέρα'.encode("iso-8859-7")
    assert text_of(body, content_type="text/html") == "Καλημέρα"


def test_flowed_text_is_rejoined():
    flowed = "TEXT/Plain (note); Format=Flowed; DelSp=Yes"
    assert text_of(b"phar \nmacy  \nonline", content_type=flowed) == "pharmacy online"


@pytest.mark.parametrize(
    ("value", "decoded"),
    [
        ("=?utf-8?q?caf=C3?= =?UTF-8?B?qQ?= noir", "café noir"),
        ("=?iso-8859-1?Q?=E9t=E9_chaud?=", "été chaud"),
        ("a=?utf-8*en?q?b c?=d", "ab cd"),
        ("=?nonsense?q?why??=", "why?"),
        ("=?koi8-r?b?xME=?= =?utf-8?q?!?=", "да!"),
        ("=?utf-8?x?left alone?=", "=?utf-8?x?left alone?="),
    ],
)
def test_encoded_words_are_decoded(value, decoded):
    assert decode_header(value) == decoded


@pytest.mark.parametrize("codec", ["utf-8", "koi8-r"])
def test_raw_headers_are_utf8_or_in_the_charset_of_the_body(codec):
    raw = "Subject: Да\nFrom: Ян <y@example.org>\nContent-Type: text/plain; charset=koi8-r\n\nhi"
    mail = read_mail(raw.encode(codec))
    assert (mail.subject, mail.author_name) == ("Да", "Ян")
    assert read_headers(raw.encode(codec)) == mail.headers


@pytest.mark.parametrize(
    ("value", "name", "address"),
    [
        ("Ann <Ann@Example.org>, b@example.net", "Ann", "ann@example.org"),
        (
            '"Lee, \\"A\\" <a@bank.example>" <x@example.org>',
            'Lee, "A" <a@bank.example>',
            "x@example.org",
        ),
        ("Lee, Ann <a@example.org>", "Lee, Ann", "a@example.org"),
        ("a@example.org (Ann Lee)", "Ann Lee", "a@example.org"),
        ("team: a@example.org, b@example.org;", "", "a@example.org"),
        (
            "=?utf-8?q?A_=3Ca=40bank.example=3E?= <x@example.org>",
            "A <a@bank.example>",
            "x@example.org",
        ),
        ("=?utf-8?q?Ann_=3Ca=40example.org=3E?=", "Ann", "a@example.org"),
        ("Ann <a@example.org", "Ann", "a@example.org"),
        ("Ann (at (her) desk) <ann . lee @ example (x) . org.>", "Ann", "ann.lee@example.org"),
        ("Ann <@a.example,@b.example:ann@example.org>", "Ann", "ann@example.org"),
        ('"a@bank.example"@example.org', "", '"a@bank.example"@example.org'),
        ("Ann@Work, Inc. <ann@Bücher.example>", "Ann@Work, Inc.", "ann@xn--bcher-kva.example"),
        ("=?utf-8?q?Ann_(Sales)?= <a@example.org>", "Ann (Sales)", "a@example.org"),
        ("Undisclosed:;@example.org", "", ""),
        ("Mailer <>", "Mailer", ""),
        ("", "", ""),
    ],
)
def test_the_first_address_is_found(value, name, address):
    assert first_address(value) == (name, address)


@pytest.mark.parametrize(
    "parameter",
    [
        "filename*=utf-8''re%C3%A7u%201.exe",
        "filename*1=\" 1.exe\"; filename*0*=iso-8859-1'fr're%E7u",
        'filename="=?utf-8?q?re=C3=A7u_1.exe?="',
        "FILENAME = reçu 1.exe; size=3",
    ],
)
def test_file_names_are_decoded(parameter):
    raw = f"Content-Type: application/x-run\nContent-Disposition: attachment; {parameter}\n\nMZ"
    assert read_mail(raw.encode()).attachments == [("reçu 1.exe", "application/x-run")]


def padding(unit):
    """About 60 KB of it, with a new number for each "#"."""
    return "".join(unit.replace("#", str(n)) for n in range(60_000 // (len(unit) + 3)))


@pytest.mark.parametrize(
    "unit", [" " * 20, "=?utf-8?q??=", "=?#?b?IA==?= ", "=?#?q?=A0?=", "=?#?q?=E2=80=8B?="]
)
def test_padding_does_not_push_a_subject_out_of_reach(unit):
    subject = read_mail(f"Subject: {padding(unit)} =?koi8-r?b?xME=?= prize\n\n".encode()).subject
    assert subject == "да prize"


@pytest.mark.parametrize(
    "unit",
    [" " * 20, "(comment)", "((name=a; charset=b; boundary=c))", ";;;;", "; x#=y", "; x#*=%20"],
)
@pytest.mark.parametrize(
    "template",
    ["a/b{}; NAME=x.y", "a/b; z=z {}; NAME*0=x; NAME*1=.y", "a/b; {}; NAME (c) = ((c)) x.y (c)"],
)
def test_padding_does_not_push_a_parameter_out_of_reach(template, unit):
    for name in ("name", "boundary", "charset"):
        kind, parameters = split_parameters(template.replace("NAME", name).format(padding(unit)))
        assert (kind, parameters[name]) == ("a/b", "x.y")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("(a (b)) text (c) / plain; charset=x(1).y", "x(1).y"),
        ('text/plain; charset="a\\"(b)\\\\"', 'a"(b)\\'),
        ('text/plain; charset="' + " " * 999 + 'koi8-r"', "koi8-r"),
        ("text/plain; charset*0*=''a%3D=%zz%; charset*1=%41", "a==%zz%%41"),
        ("text/plain (; charset=x", "x"),
    ],
)
def test_odd_parameters_are_read_as_clients_read_them(value, text):
    assert split_parameters(value) == ("text/plain", {"charset": text})


def test_a_word_that_never_ends_does_not_swallow_the_next():
    assert decode_header("=??q?x" * 9000 + "=?utf-8?q?a_b?=") == "=??q?x" * 9000 + "a b"
