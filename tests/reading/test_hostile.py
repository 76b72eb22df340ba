"""Structure hides nothing and costs little. `benchmarks.fuzz` is the long form, with timings."""

import base64
import subprocess
import sys
from textwrap import wrap

import pytest

from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail, read_roughly
from spam_model.scorer import Scorer
from tests.support import hostile
from tests.support.hostile import BASE64, ENCODED, HEAD, HTML, MIXED, PITCH, PROSE, fill
from tests.support.samples import trusted_facts


@pytest.fixture(scope="module")
def scorer():
    return Scorer.open()


def read(message):
    return read_mail((HEAD + message).encode())


@pytest.mark.parametrize("size", [13_000, 300_000, 2_000_000])
@pytest.mark.parametrize("name", hostile.SHAPES)
def test_no_shape_hides_the_pitch_or_shows_hidden_prose(scorer, name, size):
    mail = read_mail(hostile.shape(name, size))
    assert PITCH in mail.text and "committee" not in mail.text
    assert scorer.score_mail(mail)[0].points >= SPAM_POINTS


def test_generated_messages_are_read_within_caps_on_memory_and_cpu():
    """The cap on CPU is tens of times what they take: it stops only what grows without bound."""
    program = """if True:
        from milter.pipeline import reading_process
        from spam_model.reading import read_mail
        from tests.support.hostile import generated

        reading_process.MAX_CPU_SECONDS = 8
        for seed in range(330):
            print(seed, flush=True)
            raw = generated(seed, 60_000 if seed < 300 else 2_000_000)
            with reading_process._limited():
                read_mail(raw)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1]) == (0, "329"), done.stderr


WIDE = base64.b64encode("尊敬的客户，本公司长期代开各类发票，点数优惠。".encode() * 3).decode()
LINES = ENCODED.removeprefix(BASE64)
COMMENT = f"/*{fill('#', 400_000)}*/"


def spaced(text):
    return f"{text[0]} {text[1:3]} {text[3:6]} {text[6:10]} {text[10:]}"


@pytest.mark.parametrize(
    "body",
    [
        spaced(LINES),
        " ".join(LINES),
        f"{LINES[:80]}\n\n{LINES[80:82]} {LINES[82:85]} {LINES[85:]}",
        f"{LINES[:80]}\n-- \n{LINES[80:]} ",
        f"{LINES}\n-- \nYou get this mail as a member of the list.",
        "the dog and the cat went home to tea " * 20 + f"=\n{LINES}",
        "=" * 50_000 + LINES,
        " ".join(
            wrap(base64.b64encode(f"{PITCH.replace(' ', '  ')}{'AAB' * 400}".encode()).decode(), 19)
        ),
    ],
    ids=["words", "letters", "paragraph", "rule", "footer", "prose first", "padding", "capitals"],
)
def test_base64_is_decoded_whatever_is_strewn_in_it(body):
    assert PITCH in read(BASE64 + body).text


def test_spaces_in_base64_hide_no_other_script():
    assert "发票" in read(BASE64 + spaced(WIDE)).text


def test_a_comment_names_no_transfer_encoding():
    assert read("Content-Transfer-Encoding: 7bit (not base64)\n\nBuyNowOK").text == "BuyNowOK"


@pytest.mark.parametrize(
    "anchor",
    [
        f'<a href="http://evil.example/">{"<b></b>" * 300}go</a>',
        f'<a href="http://{"u" * 5000}@evil.example/">go</a>',
        f'<a href="ht{chr(10) * 5000}tp:{"/" * 5000}evil.example/">go</a>',
        '<a href="http://home.example/">\u200b</a>' * 50 + '<a href="http://evil.example/">go</a>',
    ],
    ids=["tags", "user", "blanks", "unseen links"],
)
def test_padding_hides_no_link(anchor):
    (link,) = read(HTML + anchor).links
    assert link.endswith("evil.example/")


@pytest.mark.parametrize(
    "markup",
    [
        f'<p style="{"top:1px;" * 500}display:none;{"left:1px;" * 500}">',
        f'<style>.q{{display:none}}</style><p class="{fill("a# ", 500)}q">',
        f"<style>{COMMENT}.q{{display:none}}{COMMENT}</style><p class=q>",
        f"<style>.q{{display:none}}{'p{color:red}' * 500}</style><p class=q>",
    ],
    ids=["declarations", "classes", "comments", "later rules"],
)
def test_padding_hides_no_style(markup):
    assert read(f"{HTML}{markup}{PROSE}</p>{PITCH}").text == PITCH


def test_a_verifiers_results_outlast_a_flood_of_headers():
    top = "Authentication-Results: mx; dmarc=fail header.from=example.net\n"
    forged = top.replace("fail", "pass")
    mail = read_mail((top + fill("X-A#: b\n", 200_000) + forged + HEAD + ENCODED).encode())
    assert trusted_facts(mail, {"mx"}) == {"DMARC_FAIL"}


ROW = "<tr><td>Item # of the stock list</td><td><a href='http://example.net/#'>order</a></td></tr>"
FILE = "Content-Disposition: attachment; filename=a\n"
FORWARDED = f"--b\nContent-Type: message/rfc822\n\n{fill(HEAD, 5000)}\nA short note.\n"
PHOTO = "--b\nContent-Type: image/jpeg\n" + BASE64 + fill("/9j/#" + "A" * 70 + "\n", 400) + "\n"


@pytest.mark.parametrize(
    ("message", "limits"),
    [
        (lambda: f"{HTML}<table>{fill(ROW, 150_000)}</table>", set()),
        (lambda: f"{HTML}<table>{fill(ROW, 5_000_000)}</table>", {"markup", "size"}),
        (lambda: "\n" + fill("Line # of the log\n", 12_000_000), {"size"}),
        (lambda: f"{MIXED % 'b'}--b\n\nThe photos.\n{PHOTO * 600}", set()),
        (lambda: f"{MIXED % 'b'}--b\n\nThe photos.\n{PHOTO * 900}", {"structure"}),
        (
            lambda: f'{HTML}Look.<img src="data:image/png;base64,{fill("#/", 12_000_000)}">',
            {"size"},
        ),
        (lambda: HTML + fill("<div>Reply # ", 50_000), {"markup"}),
        (
            lambda: HTML + "Sums<table>" + fill("<tr><td id=#><p>&nbsp;</p></td></tr>", 2_000_000),
            {"markup"},
        ),
        (
            lambda: f"{HTML}<style>a{{src:url(data:a/b;base64,{fill('#/', 400_000)})}}</style>Hi",
            set(),
        ),
        (
            lambda: (
                f"{MIXED % 'b'}--b\n{FILE}{HTML}{fill('<i hidden>#</i>', 2_000_000)}\n--b\n\nHi"
            ),
            {"markup"},
        ),
        (lambda: MIXED % "b" + FORWARDED * 80, set()),
    ],
    ids=[
        "table",
        "huge table",
        "log",
        "photos",
        "more photos",
        "inline photo",
        "deep thread",
        "empty cells",
        "font",
        "report",
        "forwards",
    ],
)
def test_what_shows_is_never_taken_for_padding(message, limits):
    assert read(message()).limits == limits


def test_limits_spent_on_filler_that_cannot_be_skipped_are_evidence(scorer):
    filler = fill("<i class=q>word #</i>", 1_500_000)
    mail = read(f"{HTML}<style>.q{{display:none}}</style>{filler}{PITCH}{filler}")
    assert "padding" in mail.limits
    assert "LIMIT_PADDING" in [reason.name for reason in scorer.score_mail(mail)[0].reasons]


@pytest.mark.parametrize("body", [ENCODED, f"{MIXED % 'b'}--b\n{HTML}<p>{PITCH}</p>\n--b--"])
def test_the_rough_reading_finds_subject_and_text(body):
    mail = read_roughly((HEAD + body).encode())
    assert (mail.subject, mail.text, mail.limits) == ("Your notice", PITCH, set())


@pytest.mark.parametrize(
    "markup",
    [
        "<svg><title/></svg>%s",
        "<svg><style/><script/></svg>%s",
        "<math><iframe></math>%s",
        "<textarea hidden><!--</textarea>%s",
        "<xmp hidden><title></xmp>%s",
        "<desc>%s</desc><svg><desc>note</desc></svg>",
        f"<style>p{{display:none}}.q{{display:block}}</style><p class='{fill('a# ', 2000)}q'>%s",
    ],
    ids=lambda markup: markup[:20],
)
@pytest.mark.parametrize("tidied", [False, True])
def test_no_state_of_the_parser_hides_what_it_shows(markup, tidied):
    crowded = f"<i {fill('a# ', 300)}></i>" if tidied else ""
    assert read(HTML + crowded + markup % PITCH).text == PITCH


def test_repeats_of_one_field_do_not_hide_another():
    head = "To:\n" * 3000 + BASE64[:-1] + "X-A: b\n" * 700
    assert read(f"{MIXED % 'b'}--b\n{head}\n{LINES}").text == PITCH


def test_a_large_file_leaves_the_text_its_budget():
    log = f"--b\n{FILE}\n{fill('Line # of the log. ', 12_000_000)}\n"
    assert PITCH in read(f"{MIXED % 'b'}{log * 2}--b\n{HTML}<p>{PITCH}").text


def test_no_entity_crashes_the_parser():
    program = """if True:
        from html.entities import html5
        from spam_model.reading import read_mail

        for name, text in html5.items():
            if len(text.encode()) > len(name) - 2:
                read_mail(b"Content-Type: text/html\\n\\n" + f"&{name}".encode() * 40_000)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
