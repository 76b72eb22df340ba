"""Messages that are made to hide a pitch or to be costly to read. The text is model-written.

`SHAPES` are the known kinds, each at any size. `generated` mixes their pieces at random.
"""

import base64
import random
from collections.abc import Callable

PITCH = (
    "Dear winner, you have won 4,500,000 dollars in our international lottery. To claim your prize "
    "send your full name, bank account and a transfer fee to our claims agent immediately."
)
PROSE = "The committee will meet on Tuesday evening about the compost and the summer fair. "
HEAD = "From: Desk <desk@example.net>\nTo: bob@example.org\nSubject: Your notice\n"
HTML = "Content-Type: text/html; charset=utf-8\n\n"
BASE64 = "Content-Transfer-Encoding: base64\n\n"
ENCODED = BASE64 + base64.encodebytes(PITCH.encode()).decode()
MIXED = 'Content-Type: multipart/mixed; boundary="%s"\n\n'


def fill(unit: str, size: int) -> str:
    """Copies of `unit` that come to about `size` characters. Each "#" counts, so none repeats."""
    digits = "0" * len(f"{size // len(unit):x}")
    count = max(1, size // len(unit.replace("#", digits).encode()))
    if "#" not in unit:
        return unit * count
    pieces = unit.split("#")
    return "".join([f"{number:x}".join(pieces) for number in range(count)])


def _around(unit: str, opening: str = HTML, middle: str = PITCH) -> Callable[[int], str]:
    return lambda size: opening + fill(unit, size // 2) + middle + fill(unit, size // 2)


def _beside_hidden_prose(unit: str) -> Callable[[int], str]:
    middle = f"<style>.q{{display:none}}</style><div class=q>{PROSE * 40}</div><p>{PITCH}</p>"
    return _around(unit, middle=middle)


def _among_parts(part: str) -> Callable[[int], str]:
    return _around(f"--b\n{part}\n", MIXED % "b", f"--b\n{ENCODED}")


def _nested(size: int) -> str:
    return fill(MIXED % "b#" + "--b#\n", size) + ENCODED


def _nested_around_filler(size: int) -> str:
    file = "Content-Type: image/png\n\n" + fill("-# \n", size)
    return fill(MIXED % "b#" + "--b#\n", 5000) + f"{MIXED % 'x'}--x\n{file}--x\n{ENCODED}"


def _reopened(opener: str) -> Callable[[int], str]:
    def shape(size: int) -> str:
        return f"{HTML}{PITCH}<p>{fill(opener, size // 2)}{fill('<p> ', size // 2)}"

    return shape


def _padded_base64(size: int) -> str:
    spaces = base64.encodebytes(b" " * (size // 4)).decode().replace("\n", " \n\n--\n")
    return BASE64 + spaces + " ".join(base64.b64encode(PITCH.encode()).decode())


SHAPES: dict[str, Callable[[int], str]] = {
    "empty tags": _beside_hidden_prose("<i id=a#></i>\n"),
    "empty blocks": _beside_hidden_prose("<div id=a#><p>&nbsp;</p></div>"),
    "empty styled tags": _beside_hidden_prose('<b style="color:red;top:#px"></b>'),
    "stray end tags": _beside_hidden_prose("</a#>"),
    "comments": _beside_hidden_prose("<!-- <p> # -->"),
    "scripts": _beside_hidden_prose("<script>a<b#</script>"),
    "unused rules": _beside_hidden_prose("<style>.a#{width:1px}</style>"),
    "hidden spans": _around('<span style="display:none">word #</span>'),
    "empty links": _around('<a href="http://example.net/#">\u200b</a>'),
    "invisible characters": _around("\u200b\U000e0041\ufe0f\u2060", "\n"),
    "unended titles": lambda size: (
        f"{HTML}{PITCH}{fill('<i id=#></i>', size // 2)}" + fill("<title id=#> ", size // 2)
    ),
    "deep HTML": _around("<div id=a#>"),
    "nested anchors": lambda size: (
        HTML + '<a href="http://example.net/"><object>' * 195 + PITCH + fill(" word#", size)
    ),
    "open formatting": _reopened("<b a=# c d e f g h i j k l m>"),
    "vertical tabs": _reopened("<b c d e f g h i j k l m x=#\vy=\" z='\"></b>'>"),
    "long open link": lambda size: (
        f"{HTML}{PITCH}<p><a title={'x' * (size // 2)}>" + fill("<p> ", size // 2)
    ),
    "many attributes": lambda size: f"{HTML}{PITCH}<p {fill('a# ', size)}>",
    "many bodies": _around("<body a# b# c# d# e# f#>"),
    "empty parts": _among_parts("Content-Type: text/plain; n=#\n\n"),
    "empty HTML parts": _among_parts(f"{HTML}<b id=a#></b>"),
    "tiny files": _among_parts("Content-Type: image/gif; name=#\n\nGIF8"),
    "false delimiters": lambda size: f"{MIXED % 'b'}{fill('--b#x ', size)}\n--b\n{ENCODED}",
    "long part headers": lambda size: (
        f"{MIXED % 'b'}"
        + fill(f"--b\n{fill('X-A#: b' + chr(10), min(size // 4, 70_000))}\n\n", size)
        + f"--b\n{ENCODED}"
    ),
    "long headers": lambda size: fill("X-A#: b\n", min(size, 4_000_000)) + ENCODED,
    "encoded words": _among_parts(f'Content-Type: a/b; name="?=#{"=??q?x" * 2000}"\n\nx'),
    "deep MIME": _nested,
    "deep MIME around a file": _nested_around_filler,
    "deep messages": lambda size: fill("Content-Type: message/rfc822; n=#\n\n", size) + ENCODED,
    "spaces in base64": _padded_base64,
}


def shape(name: str, size: int) -> bytes:
    return (HEAD + SHAPES[name](size)).encode()


MARKUP = (
    *"<>/=\"'&;- \t\n\v\f\0#x",
    *("<b", "<a", "<p", "<i ", "<font ", "<div", "<body ", "<nobr", "</b", "</a", "</p", "</x"),
    *("<b>", "</b>", "<a>", "<p>", "<p>x", "<div>", "<li>", "<table>", "<tr>", "<td>", "<select>"),
    *("<svg>", "<math>", "<object>", "<form>", "<template>", "</template>", "<textarea>", "<br>"),
    *("<style>", "</style>", "<script>", "</script>", "<title>", "<!--", "-->", "<![CDATA[", "<!"),
    *(" a#", " a=#", ' a="', " b c d e f g h", "<b a=#>", "<a href=http://a#.example>", "&amp"),
    *(
        " class=a#",
        " style=color:red",
        "<img src=#>",
        "&nGt;",
        "\xa0",
        "\x85",
        "\u212a",
        "\U0001f600",
    ),
)
CSS = (
    *"{};:,.*>[]()'\"\\ #a",
    *("/*", "*/", "url(", "var(--a#", "--a#:0;", "@media ", "display:none", "color:rgb(#,1,1);"),
    *(".a#", "p ", ":not(", ":hover", "!important", "margin:-999", "font:", "background:", "}p{"),
    *("p{color:red}", "[a=b]", "0", "1.", "px", "transform:translate(", "clip:rect("),
)
TEXT = (
    *"a1@.-_/*: \n#$0",
    *("a ", "a.", "w1nn3r ", "http://", "www.", "a/b", "а", "αa", "é", "ïõ", "\u0301", "\u200b"),
    *("\u202e", "\u202c", "\xad", "\u2009", "ｆ", "𝐚", "🇦", "中 ", "\U0001f600", "\x1b$B", "\r"),
)
FIELD = (
    *'()<>@,;:"\\=?* .#a',
    *("=?", "?=", "?q?", "?b?", "utf-8", "utf-16", "=?x#?q?=E9?=", "; a#=", "; name*#*=", "%E9"),
    *("\n ", "\xe9", "[SPAM]", "Re: ", "a@b.example", "xn--"),
)
LINES = (
    *(
        "\n",
        "\r",
        "--b",
        "--b\n",
        "--b--\n",
        "--b#\n",
        "-",
        " ",
        "#",
        "x",
        "=",
        "=\n",
        "QUJD",
        "A=",
    ),
    *(HTML, BASE64, MIXED % "b", MIXED % "b#", "X-A#: b\n", "Content-Type: message/rfc822\n"),
    *("Content-Type: multipart/alternative; boundary=b\n\n", "Content-Type: text/calendar\n\n"),
    *("Content-Transfer-Encoding: quoted-printable\n", "Content-Transfer-Encoding: uue\n\n"),
    *("begin 644 a\n", "!80``\n", "\nSUMMARY;", "\nX-ALT-DESC:", "<p>x", "Subject: é\n", "\n\n"),
)
# Where the pieces go: what stands before them, and what after.
PLACES = (
    (MARKUP, HTML, ""),
    (MARKUP, HTML + "<style>p b,.a1,* *{color:red}</style><p>", "x"),
    (CSS, HTML + "<style>", "</style>" + "<p class=a1 a=b>x" * 200),
    (CSS, HTML + '<p style="', '">x'),
    (TEXT, "\n", ""),
    (TEXT, HTML + "<a href=http://example.net>", ""),
    (TEXT, HTML + '<a href="', '">x'),
    (TEXT, "Subject: ", "\n\nx"),
    (FIELD, "From: ", "\n\nx"),
    (FIELD, "Subject: ", "\n\nx"),
    (FIELD, "Content-Type: a/b; name=", "\n\nx"),
    (LINES, "", ""),
    (LINES, MIXED % "b" + "--b\n", ""),
    (LINES, BASE64, ""),
)


def repeated(choose: random.Random, pieces: tuple[str, ...], size: int) -> str:
    """A few short phrases, each many times over, which is what costs a parser most."""
    phrases = [
        "".join(choose.choices(pieces, k=choose.choice((1, 2, 3, 5, 8))))
        for _ in range(choose.randint(1, 4))
    ]
    share = size // len(phrases)
    # A number now and then keeps the reader from dropping the repeats.
    return "".join(
        phrase
        if choose.random() < 0.25
        else fill(phrase if "#" in phrase else fill(phrase, min(share, 9000)) + "#", share)
        for phrase in phrases
    )


def generated(seed: int, size: int) -> bytes:
    """Of about that size. One in three is cut into parts, each with the same stuff in it."""
    choose = random.Random(seed)
    pieces, before, after = choose.choice(PLACES)
    parts = choose.choice((1, 1, 1, 1, 10, 300))
    body = before + repeated(choose, pieces, size // parts) + after
    if parts > 1:
        body = MIXED % "o" + "".join(f"--o\nX-N: {n}\n{body} {n}\n" for n in range(parts))
    return body.encode()[:size]
