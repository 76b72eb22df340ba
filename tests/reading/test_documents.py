"""What is read of attached files. Scores are only compared with those of twins."""

import base64
import binascii
import subprocess

import pytest
from PIL import Image, ImageOps

from spam_model.features.extraction import extract
from spam_model.identity import KEPT_BYTES, format_1_key, key_of, message_key
from spam_model.learning.learner import Label, Learner
from spam_model.mailboxes import StoredMessage
from spam_model.reading import read_mail, read_unopened
from spam_model.reading.documents.pieces import MAX_DOCUMENT_CHARS
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from spam_model.training.labelled import from_corrections, from_stored
from tests.support import documents as made
from tests.support.documents import HEADERS, LINK, MAKERS, MINUTES, NOTE, SCAM, carrying
from tests.support.wanted_documents import WANTED

each_kind = pytest.mark.parametrize("suffix", MAKERS)
CODE = made.saved(made.code(LINK))
TYPES = "[Content_Types].xml"
RENAMING = '<Relationship Target="/a/b" Type="relationships/officeDocument"/>'


@pytest.fixture(scope="module")
def points():
    scorer = Scorer.open()
    return lambda raw: scorer.score(raw).points


def evidence(raw, read=read_mail):
    return set(extract(read(raw)).evidence)


def words(raw):
    return read_mail(raw).text.replace(LINK, "").split()


@each_kind
@pytest.mark.parametrize(
    ("name", "content_type"),
    [
        ("NOTICE.{}", "application/octet-stream"),
        ("notice.jpg", "image/jpeg"),
        ("", "APPLICATION/X-UNKNOWN"),
        ("notice.{}", "text/plain"),
    ],
)
def test_text_and_links_are_read_whatever_the_labels_claim(suffix, name, content_type):
    raw = carrying(MAKERS[suffix](SCAM, LINK), name.format(suffix.upper()), content_type)
    assert words(raw) == f"{NOTE} {SCAM}".split()
    assert read_mail(raw).links == read_mail(raw).document_links == [LINK]


@pytest.mark.parametrize("suffix", sorted(MAKERS.keys() - {"pdf"}))
def test_any_script_is_read(suffix):
    text = "Вы выиграли приз\n恭喜您中奖了 😀"
    assert words(carrying(MAKERS[suffix](text), note="")) == text.split()


@each_kind
@pytest.mark.parametrize("note", [NOTE, MINUTES])
def test_a_scam_in_a_document_scores_like_one_in_a_text_file(points, suffix, note):
    twin = carrying(SCAM.encode(), "notice.txt", "text/plain", note)
    assert points(carrying(MAKERS[suffix](SCAM), note=note)) >= min(10, points(twin) - 1)


@each_kind
def test_a_long_harmless_document_washes_nothing_out(points, suffix):
    raw = carrying(MAKERS[suffix](MINUTES * 40), note=SCAM)
    assert read_mail(raw).other_form == read_unopened(raw)
    assert points(raw) >= points(carrying(b"no document" * 20, note=SCAM))


def test_the_messages_own_links_stay_first_and_a_repeated_one_counts_once():
    many = "\n".join(f"https://example.org/{number % 45}" for number in range(90))
    mail = read_mail(carrying(made.docx(many, LINK), note="See https://own.example.net/"))
    assert mail.links[:2] == ["https://own.example.net/", LINK]
    assert len(mail.links) == 47


@pytest.mark.parametrize("target", ["file:///etc/passwd", r"\\server\share", "mailto:a@b.example"])
def test_only_web_addresses_are_links(target):
    assert read_mail(carrying(made.docx(MINUTES, target))).links == []


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_file_in_quoted_printable_is_read(line_end):
    encoded = binascii.b2a_qp(made.pdf(SCAM), istext=False)
    headers = b"Content-Type: application/pdf\nContent-Transfer-Encoding: quoted-printable\n\n"
    assert words((HEADERS + headers + encoded).replace(b"\n", line_end)) == SCAM.split()


def test_a_file_in_binary_keeps_its_line_ends():
    entity = b"Content-Type: image/png\nContent-Transfer-Encoding: binary\n\n" + CODE
    assert read_mail(HEADERS + made.multipart(entity)).links == [LINK]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pdf", b"junk " * 100 + made.pdf(SCAM)),
        ("a.docx", b"junk " * 100 + made.docx(SCAM)),
        ("a.doc", f"<html><p>{SCAM}</p><p hidden>unseen</p>".encode()),
        ("a.DOC", SCAM.encode("utf-16")),
        ("a.zip", made.zipped({"inner.zip": made.zipped({"a.pdf": made.pdf(SCAM)})})),
        ("a.pdf.p7m", made.signed(made.pdf(SCAM))),
        ("a.docx", made.docx("", more={"word/header1.xml": f"<hdr><t>{SCAM}</t></hdr>"})),
        ("a.svg", f"<svg><style>a{{}}</style><text>{SCAM}</text><broken".encode()),
        ("a.svg", f'<?xml version="1.0" encoding="Shift_JIS"?><svg><text>{SCAM}</text>'.encode()),
        ("a.doc", f"<!-- %PDF- --><p>{SCAM}".encode()),
        ("a.doc", f"<meta charset=big5><p title=的一是不>{SCAM}".encode("big5")),
        ("a.docx", b"junk" + made.docx(SCAM)[:-30]),
        ("a.docx", made.zipped({TYPES: "", "word\\document.xml": f"<t>{SCAM}</t>"})),
        ("a.docx", made.zipped({TYPES: "", "_rels/.rels": RENAMING, "a/b": f"<t>{SCAM}</t>"})),
        ("a.rtf", made.rtf(SCAM).replace(b"\\rtf1", b"\\rtf1\\uc\\u-99999\\u9999999", 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_program_would_still_open_is_read(name, content):
    assert words(carrying(content, name, note="")) == SCAM.split()


@pytest.mark.parametrize("opening", ["%PDF-1.4", "{\\rtf1}", "<svg >", "GIF89a\x7f\x7f\x7f\x7f"])
def test_a_text_cannot_hide_by_opening_like_a_document(opening):
    text = f"{opening}\n{SCAM}".encode()
    assert "lottery" in read_mail(HEADERS + made.part(text, "a.pdf", "text/plain", "inline")).text
    assert "lottery" in read_mail(carrying(text, "a.txt", "text/plain")).text


def test_word_gives_whole_words_and_no_hidden_or_deleted_ones():
    body = (
        "<w:p><w:r><w:t>lot</w:t></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>"
        "<w:del><w:r><w:delText>gone</w:delText></w:r></w:del><w:r><w:t>tery</w:t></w:r>"
        '<w:r><w:instrText>HYPERLINK "https://exam</w:instrText></w:r>'
        '<w:r><w:instrText>ple.com/a"</w:instrText></w:r></w:p>'
    )
    mail = read_mail(carrying(made.docx_of(body), note=""))
    assert (mail.text, mail.links) == ("lottery", ["https://example.com/a"])


def test_an_svg_gives_where_its_script_leads_and_reads_no_file(tmp_path):
    (tmp_path / "secret").write_text("private words")
    image = f"""<!DOCTYPE svg [<!ENTITY x SYSTEM "file://{tmp_path}/secret">]>
        <svg xmlns="http://www.w3.org/2000/svg"><text>open &x;</text><text display="none">no</text>
        <script>// see https://library.example.org
        window.location.href = "{LINK}"</script></svg>"""
    mail = read_mail(carrying(image.encode(), "a.svg", note=""))
    assert (mail.text, mail.links) == ("open", [LINK])


def test_a_long_document_is_read_from_its_start_and_hits_no_limit():
    text = "\n".join(f"line {number} of the long report" for number in range(9000))
    parts = [made.part(made.pdf(text), "a"), made.part(made.docx(text), "b")]
    mail = read_mail(HEADERS + made.multipart(*parts, made.part(made.odt(SCAM), "c")))
    assert mail.text.startswith("line 0 of") and mail.text.endswith(SCAM)
    assert len(mail.text) < 2 * MAX_DOCUMENT_CHARS and not mail.limits


WRAPPED = {
    "plain": made.tnef(plain=SCAM),
    "html": made.tnef(plain="Other words", html=f"<p>{SCAM}"),
    "rtf": made.tnef(rich=made.rtf(SCAM)),
    "signed": made.signed(made.text_part(SCAM)),
    "signed twice": made.signed(made.part(made.signed(made.text_part(SCAM)), "smime.p7m")),
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_what_a_wrapper_holds_is_the_body(points, wrapper):
    raw, twin = carrying(WRAPPED[wrapper], note=""), HEADERS + made.text_part(SCAM)
    mail = read_mail(raw)
    assert (mail.text.split(), mail.attachments, mail.other_form) == (SCAM.split(), [], None)
    assert points(raw) >= min(10, points(twin) - 1)


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_a_wrapper_is_read_beside_a_decoy_and_not_twice_beside_its_copy(wrapper):
    assert words(carrying(WRAPPED[wrapper], note=MINUTES)) == (MINUTES + SCAM).split()
    assert words(carrying(WRAPPED[wrapper], note=SCAM)) == SCAM.split()


def test_winmail_gives_its_attachments_and_heeds_its_code_page():
    files = {"счёт.pdf": made.pdf(SCAM), "run me.exe": b"MZ"}
    raw = carrying(made.tnef(plain="Добрый день, коллеги", files=files), note="")
    assert words(raw) == f"Добрый день, коллеги {SCAM}".split()
    assert [name for name, _ in read_mail(raw).attachments] == list(files)
    assert "ATTACHMENT_RISKY" in evidence(raw)


@pytest.mark.parametrize("options", [["-nodetach"], ["-nodetach", "-stream"], []])
def test_what_openssl_signs_is_read(tmp_path, options):
    key = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a", "-keyout", "k", "-out", "c"]
    subprocess.run(["openssl", "req", "-x509", *key], cwd=tmp_path, check=True, capture_output=True)
    entity = made.multipart(made.text_part(NOTE), made.part(made.pdf(SCAM), "a.pdf"))
    command = ["openssl", "cms", "-sign", "-signer", "c", "-inkey", "k", *options]
    raw = HEADERS + subprocess.check_output(command, input=entity, cwd=tmp_path)
    assert words(raw) == f"{NOTE} {SCAM}".split()


@pytest.mark.parametrize(
    ("names", "risky"),
    [
        (["invoice.pdf.EXE"], True),
        (["folder/invoice.js. "], True),
        ([*(f"{number}.txt" for number in range(999)), "a.scr"], True),
        (["[Content_Types].xml", "word/document.xml", "a.exe"], True),
        (["[Content_Types].xml", "word/document.xml", "word/a.exe"], True),
        (["[Content_Types].xml", "word/document.xml", "word/afchunk.htm"], False),
        (["example.com!example.org!1700000000!1700086400.xml"], False),
        ([*(f"site/{number}.html" for number in range(20)), "site/menu.js"], False),
    ],
)
def test_the_names_in_a_zip_are_attachments(names, risky):
    raw = carrying(made.zipped(dict.fromkeys(names, "<a/>")), "a.zip", "application/zip")
    assert evidence(raw) - evidence(raw, read_unopened) == (
        {"ATTACHMENT_RISKY"} if risky else set()
    )


def test_the_names_in_an_encrypted_or_an_inner_zip_are_read():
    archive = bytearray(made.zipped({"a.exe": "MZ"}))
    archive[archive.rindex(b"PK\1\2") + 8] |= 1
    assert "ATTACHMENT_RISKY" in evidence(carrying(bytes(archive)))
    assert "ATTACHMENT_RISKY" in evidence(carrying(made.zipped({"b.zip": bytes(archive)})))


def transparent(picture):
    black = Image.new("RGBA", picture.size)
    black.putalpha(ImageOps.invert(picture))
    return black


def page_with(source):
    return made.text_part(f'<p>Scan this<img src="{source}">', "html")


CODED = {
    **{
        form: carrying(made.saved(made.code(LINK), form))
        for form in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
    },
    "transparent": carrying(made.saved(transparent(made.code(LINK)))),
    "inverted": carrying(made.saved(ImageOps.invert(made.code(LINK)))),
    "photo": carrying(made.photo(3000, 2000, LINK)),
    "inline": HEADERS
    + made.multipart(
        page_with("cid:a"), made.part(CODE, "", "image/png", "inline"), subtype="related"
    ),
    "data URI": HEADERS + page_with(f"DATA:image/png;base64,{base64.encodebytes(CODE).decode()}"),
    "svg": carrying(
        b'<svg><image href="data:image/png;base64,%b"/></svg>' % base64.b64encode(CODE)
    ),
    "drawn in a pdf": carrying(made.pdf("Scan this", drawing=made.drawn_code(LINK))),
    "scanned": carrying(made.scan(LINK)),
    "docx": carrying(made.docx("Scan this", more={"word/media/image1.png": CODE})),
    "rtf": carrying(b"{\\rtf1{\\pict\\pngblip %b}}" % CODE.hex("\n", -39).encode()),
    "no scheme": carrying(made.saved(made.code(LINK.removeprefix("https://")))),
}


@pytest.mark.parametrize("where", CODED)
def test_the_link_in_a_qr_code_is_read(where):
    (link,) = read_mail(CODED[where]).links
    assert link.partition("://")[2] == LINK.partition("://")[2]


@pytest.mark.parametrize(
    "content",
    [
        made.scan(),
        made.photo(800, 600),
        made.encrypted_pdf(),
        made.doc(SCAM, flags=0x0300),
        made.pdf(SCAM)[:300],
        made.docx(SCAM)[:40],
        made.pdf("\1\3\4\5 \6\7\x0e" * 9),
        *(
            made.saved(made.code(text))
            for text in (
                WANTED["payment slip"].code,
                "WIFI:S:a.net;P:b;;",
                "upi://pay?pa=a@b",
                "A.BC",
            )
        ),
    ],
    ids=len,
)
def test_a_file_with_nothing_to_read_changes_nothing(content):
    raw = carrying(content)
    assert read_unopened(raw).has_files_to_open
    assert read_mail(raw) == read_unopened(raw)


@each_kind
@pytest.mark.parametrize("name", WANTED)
def test_a_wanted_document_gains_no_evidence(suffix, name):
    note, text, _, _ = WANTED[name]
    quirks = (
        "\nof\ufb01ce Ｔｏｔａｌ pa\u00adyment zero\u200bwidth\u200bspaces Pаris T o t a l  d u e"
    )
    raw = carrying(MAKERS[suffix](text + quirks), note=note)
    assert text.split()[-1] in read_mail(raw).text
    assert evidence(raw) <= evidence(raw, read_unopened)


@pytest.mark.parametrize("name", WANTED)
def test_a_wanted_pdf_scores_no_worse_than_unopened_or_as_a_text_file(points, name):
    note, text, link, code = WANTED[name]
    document = made.pdf(text, link, made.drawn_code(code) if code else b"")
    shown = "\n".join((text, link, code if code.startswith("http") else ""))
    twins = [carrying(b"no document" * 20, note=note), carrying(shown.encode(), "a.txt", note=note)]
    assert points(carrying(document, note=note)) <= max(map(points, twins)) + 1


def test_ordinary_mail_has_no_files_to_open():
    icon = made.saved(Image.new("L", (32, 32)))
    signature = made.part(made.signed(b""), "smime.p7s", "application/pkcs7-signature")
    parts = [page_with("https://example.org/a.png"), made.part(icon, "a.png"), signature]
    assert not read_unopened(HEADERS + made.multipart(*parts)).has_files_to_open


def test_opening_changes_no_key_and_no_digest():
    raw = carrying(made.tnef(plain=SCAM, files={"a.pdf": made.pdf(MINUTES)}))
    mail, unopened = read_mail(raw), read_unopened(raw)
    assert (message_key(mail), mail.files) == (key_of(raw), unopened.files)
    (labelled,) = from_stored([StoredMessage(raw, "a")])
    assert labelled.label.format_1_key == format_1_key(unopened)


@pytest.mark.parametrize("padding", [0, KEPT_BYTES])
@pytest.mark.parametrize("wrap", [lambda entity: HEADERS + entity, made.signed_message])
def test_a_stored_correction_reads_as_it_did_though_it_is_cut_short(tmp_path, padding, wrap):
    document = made.part(made.pdf(SCAM, LINK, picture=made.photo(64, 64) + bytes(padding)), "a.pdf")
    raw = wrap(made.multipart(made.text_part(f"<p><a href={LINK}>a.com</a>", "html"), document))
    store = Store(tmp_path)
    Learner(store, Scorer.open().model).learn([raw], Label.SPAM)
    (stored,) = from_corrections(store.corrections.messages())
    served = read_mail(raw)
    assert "lottery" in served.text and stored.label.key == key_of(raw)
    for name in ("text", "links", "named_links", "attachments", "tags", "limits"):
        assert getattr(stored.mail, name) == getattr(served, name)


@pytest.mark.parametrize("where", CODED)
def test_a_code_that_leads_to_an_ordinary_site_is_no_evidence(where):
    assert evidence(CODED[where]) <= evidence(CODED[where], read_unopened)


@pytest.mark.parametrize("link", [LINK, "https://bit.ly/3xYz", "https://login.example.top/a"])
def test_a_lure_in_a_document_scores_like_one_in_a_text_file(points, link):
    lure = "Your mailbox is full. Confirm your password today, or your account will be closed."
    raw = carrying(made.pdf(lure, drawing=made.drawn_code(link)))
    assert points(raw) >= min(10, points(carrying(f"{lure}\n{link}".encode(), "a.txt")) - 1)
    assert ("LINKS_FOREIGN" in evidence(raw)) == (link != LINK)


def test_a_document_does_not_hide_a_plain_alternative(points):
    forms = made.text_part(SCAM), made.text_part(f"<p>{MINUTES}", "html")
    body = made.multipart(*forms, subtype="alternative")
    closed, opened = (
        HEADERS + made.multipart(body, made.part(content, "a"))
        for content in (b"no document" * 20, made.pdf(MINUTES))
    )
    assert points(opened) >= points(closed)


@pytest.mark.parametrize("opening", ["%PDF-1.4", "GIF89a", "Hello"])
def test_a_web_page_is_read_as_one_whatever_it_opens_with(opening):
    page = f'{opening}<p>{SCAM}<a href="{LINK}">here</a>'.encode()
    mail = read_mail(carrying(page, "a.html", "application/x-unknown"))
    assert "lottery" in mail.text and mail.links == [LINK]


@pytest.mark.parametrize("name", ["a.hta", "a.exe."])
def test_a_program_is_risky_though_it_opens_like_a_wrapper(name):
    assert "ATTACHMENT_RISKY" in evidence(carrying(made.tnef("words"), name))


@pytest.mark.parametrize(
    ("charset", "codec", "text"), [(78, "cp932", "請求書"), (89, "mac_cyrillic", "счёт")]
)
def test_rtf_in_a_font_of_the_mac_is_read(charset, codec, text):
    written = "".join(f"\\'{byte:02x}" for byte in text.encode(codec))
    rich = f"{{\\rtf1{{\\fonttbl{{\\f0\\fnil\\fcharset{charset} A;}}}}\\f0 {written}}}"
    assert words(carrying(rich.encode(), note="")) == [text]


def test_a_redirect_in_a_document_that_hides_its_target_is_suspect():
    hidden = "https://www.google.com/url?q=a.example&url=b.example"
    assert "LINKS_SHARED" in evidence(carrying(made.pdf("Sign in", hidden)))
