"""What an HTML part shows, and what it only holds."""

import pytest

from spam_model.reading import read_mail

FILLER = "the committee met to discuss the greenhouse and the compost bins " * 5


def read(html):
    return read_mail(f"Content-Type: text/html\n\n{html}".encode())


@pytest.mark.parametrize(
    "style",
    [
        "DISPLAY : None",
        "display:none!important;display:block",
        "dis/**/play:n\\6f ne",
        "visibility:hidden",
        "opacity:.01",
        "font-size:0",
        "font-size:1pt",
        "font-size:5%",
        "font:0/0 a",
        "max-height:0;overflow:hidden",
        "position:absolute;left:-9999px",
        "text-indent:-100em",
        "position:absolute;clip:rect(0,0,0,0)",
        "transform:scale(0)",
        "color:#FEFEFE",
        "color:transparent",
        "color:rgba(0,0,0,0)",
        "color:rgb(0, 0, 128);background:navy",
        "background-color:#000",
        "display:none;display:nonsense",
        "--a:none;display:var(--a)",
        "margin:0 auto 0 -9999px",
        "position:fixed;left:9999px",
        "transform:rotate(1deg) translateX(-9999px)",
        "clip-path:circle(0)",
        "filter:opacity(0)",
        "scale:0",
        "zoom:1%",
        "content-visibility:hidden",
        "-webkit-text-fill-color:transparent",
        "font-size:calc(1e-3px)",
    ],
)
def test_text_hidden_by_a_style_is_left_out(style):
    mail = read(f'<p>Buy now</p><div style="{style}"><b>{FILLER}</b></div>')
    assert (mail.text, mail.tricks) == ("Buy now", {"hidden_text"})


@pytest.mark.parametrize(
    "markup",
    [
        "<span hidden>x</span>",
        "<!-- x -->",
        "<b></b>",
        "<script>x</script><style>x{}</style><title>x</title><template>x</template>",
        "<font color=white>x</font>",
        "<span style='font-size:0'> </span>",
        "<img src=a.gif width=1>",
        "<style>/* c */ p, .Q { margin: 0 } .Q { display: none }</style><i class='r Q'>x</i>",
        "<style>@media print { b { color: red } } i#q { font-size: 0 }</style><i id=q>x</i>",
    ],
)
def test_markup_that_shows_nothing_does_not_split_a_word(markup):
    mail = read(f"che{markup}ap pi{markup}lls to{markup}d&#97;y")
    assert (mail.text, mail.tricks) == ("cheap pills today", {"split_words"})


def test_backgrounds_are_inherited():
    html = '<table bgcolor="#123456"><tr><td><font color="#123457">x</font><font color=white>seen'
    assert read(html).text == "seen"


@pytest.mark.parametrize(
    "html",
    [
        '<div style="font-size:0"><div style="font-size:14px">seen</div></div>',
        '<div style="visibility:hidden">x<b style="visibility:visible">seen</b></div>',
        '<div style="background:#222"><p style="color:#fff">seen</p></div>',
        '<div style="background:#fff url(a.png)"><p style="color:#fff">seen</p></div>',
        '<div style="background:linear-gradient(red, #fff)"><p style="color:#fff">seen</p></div>',
        '<table><tr><td background="a.png" style="color:white">seen</td></tr></table>',
        "<style>@media screen{.a{background:url(a)}}</style><p class=a style=color:#fff>seen",
        "<body bgcolor=black text=white>seen",
        "<style>.a .b { background: blue }</style><i class=a><b class=b style=color:#fff>seen",
        "<style>@media (max-width: 400px) { .a { color: red } .b { display: none } }</style>"
        "<p class=b>seen",
        "<style>.a .b { display: none }</style><p class=b>seen",
        '<style>.a { display: none }</style><p class=a style="display:block">seen',
        '<p style="height:0;line-height:0;border-color:#fff">seen',
        '<p style="display:none">x<p>seen',
        '<span style="height:0;overflow:hidden">seen</span>',
        '<p style="color:transparent;text-shadow:0 0 0 red">seen',
        '<p style="opacity:0;animation:appear 1s forwards">seen',
        '<p style="margin:0 -999px 0 0;zoom:0;scale:0.5;transform:translateX(-50%)">seen',
        "<p style=\"font-family:'a;display:none;'\">seen",
        "<style media=print>p { display: none }</style><p>seen",
        "<style>:root { --a: none } p { display: var(--a) }</style><p style='--a:block'>seen",
        "<style>.q { --a: none } p { display: var(--a) }</style><p>seen",
        "<bdo dir=rtl>nees</bdo>",
        '<bdo style="direction:rtl">nees</bdo>',
        '<p style="direction:rtl;unicode-bidi:bidi-override">nees',
        '<p dir=rtl style="direction:rtl">seen',
    ],
)
def test_text_that_a_reader_sees_stays(html):
    assert read(html).text == "seen"


@pytest.mark.parametrize(
    ("sheet", "html"),
    [
        (".a .b { display: none }", "<div class=a><p><i class=b>x</i></div><i class=b>seen"),
        (".a.b { display: none }", "<i class='b a'>x</i><i class=a>seen"),
        (".a > i { font-size: 0 }", "<div class=a><i>x</i><p><i>seen"),
        ("html body #q span { color: #fff }", "<p id=q>seen<span>x"),
        (".a * { display: none }", "<p class=a>seen<b>x"),
        (".a { display: none } .b { display: block }", "<p class='b a'>seen<p class=a>x"),
        ("div p { display: block } p { display: none }", "<p>x</p><div><p>seen"),
        (".a { display: none !important }", "<p class=a style='display:block'>x<p>seen"),
        ("@media screen { i { opacity: 0 } } @media print { b { opacity: 0 } }", "<i>x</i><b>seen"),
        ("p { display: none } @media (min-width: 1px) { p { display: block } }", "<p>seen"),
        ("p { display: none } p[title] { display: block }", "<p title=t>seen"),
        ("i { display: none } p:hover i { display: block }", "<p>seen<i>x"),
        ("[data-q] { display: none }", "<i data-q>x</i><i>seen"),
        ("p[lang='a'] i { font-size: 0 }", "<p lang=a><i>x</i><p lang=b><i>seen"),
        ("i[lang^=a] { display: none }", "<i lang=b>seen"),
        (
            ":root { --a: none } i { display: var(--a) }",
            "<i>x</i><b style='display:var(--a)'>x</b>seen",
        ),
    ],
)
def test_selectors_apply_as_in_a_browser(sheet, html):
    assert read(f"<style>{sheet}</style>{html}").text == "seen"


def test_a_preview_line_and_its_padding_are_no_trick():
    mail = read(f"<div hidden>Your order has shipped{'&zwnj;&nbsp;' * 200}</div>Hello")
    assert (mail.text, mail.tricks) == ("Hello", set())


def test_a_tooltip_is_left_out_and_is_no_trick():
    sheet = ".tip { display: none } p:hover .tip { display: block }"
    mail = read(f"<style>{sheet}</style><p>Hello<span class=tip>{FILLER}</span>")
    assert (mail.text, mail.tricks) == ("Hello", set())


def test_blocks_make_lines_and_cells_make_words():
    mail = read("<h1>a\n b</h1>c<br>d<table><tr><td>ef</td><td>g<b>h</b></td></tr></table>")
    assert mail.text == "a b\nc\nd\nef gh"
    assert {"h1", "table", "b"} <= mail.tags


def test_links_and_images_are_those_that_show():
    mail = read(
        '<base href="https://base.example/"><a href=" HTTP://evil.\nexample/x">https://bank.example</a>'
        ' <a href="http://empty.example"></a><a hidden href="http://hidden.example">x</a>'
        '<a href="mailto:a@example.org">mail</a> <a href="/go"><img src="http://img.example/a"></a>'
        '<img src="http://pixel.example" height="1"> (see www.written.example/a).'
    )
    assert mail.links == [
        "http://evil.example/x",
        "https://base.example/go",
        "http://www.written.example/a",
    ]
    assert mail.named_links == [("bank.example", "http://evil.example/x")]
    assert mail.images == ["http://img.example/a"]


@pytest.mark.parametrize("count", [50, 5000])
def test_endless_attributes_hide_neither_the_text_nor_a_style(count):
    junk = " ".join(f"a{n}" for n in range(count))
    mail = read(f"<p {junk}>seen</p {junk}><p {junk} style='display:none' {junk}>x</p>")
    assert (mail.text, mail.limits) == ("seen", set())


@pytest.mark.parametrize(
    ("sheet", "early", "late"),
    [
        (".a{display:block!important}", "<p style=display:none>", "<p class=a style=display:none>"),
        (".a{background:#000}", "<p style=color:#fff>", "<div class=a><p style=color:#fff>"),
        (".a{color:#fff}.b{background:#000}", "<p class=a>", "<div class=b><p class=a>"),
        (".a{font-size:0}.b{font-size:9pt}", "<p class=a>", "<p class=a><i class=b>"),
        (".a{display:inline}", "<p><a hidden></a>", "<a class=a hidden>"),
        (
            "",
            "<p><a href=x><i style=color:#fff></i></a>",
            "<p style=background:#000><i style=color:#fff>",
        ),
    ],
)
def test_a_style_met_earlier_hides_nothing_once_the_budget_is_spent(sheet, early, late):
    costly = "".join(f'<p style="top:{n}px;{"left:1px;" * 200}">x</p>' for n in range(450))
    mail = read(f"<style>{sheet}</style>{early}</p>{costly}{late}seen")
    assert mail.limits
    assert mail.text.endswith("seen")
