"""Disguised letters are restored, and honest writing is left as it is."""

import pytest

from spam_model.reading import read_mail, read_text


@pytest.mark.parametrize(
    ("disguised", "trick"),
    [
        ("Fr\u200bee mo\u2060ney to\ufeffday", "invisible_letters"),
        ("Fr\u200dee mo\u200c\u200cney to\ufe0fday", "invisible_letters"),
        ("Fr\xadee mo\xadney to\xadday", "invisible_letters"),
        ("Fr\U000e0041ee mo\u034fney to\u202aday", "invisible_letters"),
        ("Free \u202eyenom\u202c today", "reversed_letters"),
        ("F\u0336r\u0336ee mo\u0489n\u0353e\u0354y today", "marked_letters"),
        ("F\u0307r\u0307e\u0307e\u0307 money today", "marked_letters"),
        ("Ｆｒｅｅ money ｔｏｄａｙ", "styled_letters"),
        ("𝐅𝐫𝐞𝐞 𝓂ℴ𝓃ℯ𝓎 today", "styled_letters"),
        ("🅵ⓡⓔⓔ ᴍᴏɴᴇʏ today", "styled_letters"),
        ("Frее mοnеу tоdаy", "lookalike_letters"),
        ("F r e e  m o n e y  t o d a y", None),
        ("F.r.e.e m-o-n-e-y t_o_d_a_y", None),
        ("F - r - e - e m. o. n. e. y t..o..d..a..y", None),
        ("F·r·e·e m–o–n–e–y t • o • d • a • y", None),
        ("F\u061cree mo\u061cney to\u061cday", "invisible_letters"),
        ("F🇷ee m🇴ne🇾 today", "styled_letters"),
        ("ꓝree mⲟney tⲟday", "lookalike_letters"),
        ("F\xa0r\xa0e\xa0e m\u2009o\u2009n\u2009e\u2009y t\xa0o\xa0d\xa0a\xa0y", None),
        ("F  r  e  e m.o-n_e*y today", None),
    ],
)
def test_disguises_are_undone_in_text_subject_and_name(disguised, trick):
    mail = read_mail(
        f'From: "{disguised}" <a@example.org>\nSubject: {disguised}\n\n{disguised}'.encode()
    )
    assert mail.text == mail.subject == mail.author_name == "Free money today"
    assert mail.tricks == ({trick} if trick else set())


def test_a_long_spaced_word_is_a_trick():
    mail = read_text("Get a M O R T G A G E now")
    assert (mail.text, mail.tricks) == ("Get a MORTGAGE now", {"spaced_letters"})


@pytest.mark.parametrize("gap", ["/", ",", ":", "\\", "=", "\n"])
def test_the_gaps_of_a_list_are_closed_in_words(gap):
    mail = read_text(f"Get a {gap.join('mortgage')} for {gap.join('free')} now")
    assert (mail.text, mail.tricks) == ("Get a mortgage for free now", {"spaced_letters"})


@pytest.mark.parametrize(
    ("disguised", "read", "trick"),
    [
        ("ꜱᴀꜰᴇ ᴏꜰꜰᴇʀꜱ", "safe offers", "styled_letters"),
        (
            "Ch3ap p1lls, fr33 b0nus and c@sh!",
            "Cheap pills, free bonus and cash!",
            "lookalike_letters",
        ),
        ("Yøür åccøüñt wås løckéd, påý nøw", "Your account was locked, pay now", "marked_letters"),
        (
            "Пoлyчитe cвoй пpиз y нac ceгoдня",
            "Получите свой приз у нас сегодня",
            "lookalike_letters",
        ),
    ],
)
def test_whole_sentences_are_restored(disguised, read, trick):
    mail = read_text(disguised)
    assert (mail.text, mail.tricks) == (read, {trick})


def test_a_word_of_lookalikes_alone_is_restored_among_mixed_ones():
    assert read_text("Your сору of the invоiсе").text == "Your copy of the invoice"


@pytest.mark.parametrize(
    "text",
    [
        "Привет! Я и сестра купили iPhone, а он в сумке. Это мой e-mail",
        "Мы cнова в Москве",
        "He wrote орех and сор on the board",
        "Καλημέρα, το PDF είναι εδώ",
        "The α particle moved 5 μm",
        "می\u200cخواهم بروم",
        "क्\u200dष हिन्दी में",
        "שלום עולם",
        "할 수 있 는 것",
        "你好，世界！（测试）",
        "Tiếng Việt, Ångström, naïve, ½ m² ™",
        "👨\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 ℹ\ufe0f 🇫🇷 🏳\ufe0f\u200d🌈",
        "Plan a or b, e.g. in the U.S.A. at 1 2 3 4 5",
        "Run diff -b -w -u -d on a, b, c, d in a/b/c/d",
        "Pick a,b,c,d,e,f,g or x/y/z, on M/T/W/T/F/S/S",
        "Index\nA\nB\nC\nD\nE\nF\nG",
        "The i18n of log4j, b2b and w3c at a@b.example, c@d.example and e@f.example",
        "Commits a1b3c4d, e0f1a3b and c0ffee4d; keys x7k1m9p, q3w5e0r, z4t8u1v",
        "Příliš žluťoučký kůň úpěl ďábelské ódy, řekl Müller",
        "Thanks to Dvořák, Sørensen, Muñoz, Bäckström and François",
        "Ми купили квiти i свiжий хлiб на вечiр",
        "🇫🇷🇩🇪🇪🇸 🇮🇹 🇵🇱",
    ],
)
def test_honest_writing_is_left_alone(text):
    mail = read_text(text)
    assert (mail.text, mail.tricks) == (text, set())


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Donau\xaddampf\xadschiff\xadfahrt", "Donaudampfschifffahrt"),
        ("Vie\u0323\u0302t cafe\u0301", "Việt café"),
        ("代 开 发 票 (价*格*优*惠)", "代开发票 (价格优惠)"),
        ("A U T U M N  sale", "AUTUMN sale"),
        ("本日はＡＢＣです", "本日はABCです"),
        (" a \t b\xa0c \r\n\n\n\n d\ud800", "a b c\n\nd?"),
    ],
)
def test_typography_is_evened_out_and_is_no_trick(text, read):
    mail = read_text(text)
    assert (mail.text, mail.tricks) == (read, set())


@pytest.mark.parametrize(
    "tag",
    ["[SPAM]", "***SPAM***", "*** Spam ***", "{Spam?}", "[Possible Spam]", "[SPAM 7.3]", "SPAM:",
     "*****SPAM(5.2)*****", "[SPAM] [JUNK]"],
)  # fmt: skip
def test_other_filters_tags_are_removed(tag):
    assert read_mail(f"Subject: {tag} Re: lunch\n\n".encode()).subject == "Re: lunch"


def test_a_subject_about_spam_is_kept():
    subject = "[spamassassin-talk] Why is spam up?"
    assert read_mail(f"Subject: {subject}\n\n".encode()).subject == subject
