"""The guard against the parser: they agree on tags, and a document reads the same in pieces."""

import random
import re

import pytest
from selectolax.lexbor import LexborHTMLParser

from spam_model.reading import read_mail
from spam_model.reading.budget import Budget
from spam_model.reading.html import costs, parsing, tidying
from spam_model.reading.html.costs import MAX_ATTRIBUTES, MAX_COPYING, whole_copies
from spam_model.reading.html.parsing import parse_html
from spam_model.reading.html.tidying import Tidier
from tests.support.hostile import HTML, MARKUP, repeated

IN_TAGS = (*" \t\n\f\v\xa0\0/=\"'<>", "a", "b", "<i", "<p ", "=x", "</i", "<!--", "-->", "<!", "<?")


def soup(seed):
    choose = random.Random(seed)
    return "x" + "".join(choose.choices(IN_TAGS, k=choose.randint(1, 25))) + ">y"


def test_tidying_ends_every_tag_and_comment_where_the_parser_does():
    for html in map(soup, range(20_000)):
        tidy = "".join(Tidier(html, Budget()).runs())
        assert LexborHTMLParser(tidy).body.text() == LexborHTMLParser(html).body.text(), repr(html)


@pytest.mark.parametrize("seed", range(4))
def test_what_the_guard_lets_through_makes_the_parser_build_little(seed):
    """Whatever it builds beyond the source's own tags and attributes is a copy."""
    choose, passed = random.Random(seed), 0
    for _ in range(400):
        html = repeated(choose, MARKUP, choose.choice((2000, 6000)))
        if copies := whole_copies(html, tags := html.count("<")):
            passed += 1
            counts = [len(node.attributes) for node in LexborHTMLParser(html).css("*")]
            assert max(counts) <= 8 * MAX_ATTRIBUTES or re.search("<(body|html)", html), html[:200]
            built = 0.25 * (len(counts) - 3 * tags - 3) + 0.12 * (sum(counts) - len(html) / 2)
            assert built <= copies.at(tags) <= MAX_COPYING, html[:200]
    assert passed > 50


@pytest.mark.parametrize("seed", range(2))
def test_no_piece_has_a_crowded_tag_and_none_is_built_without_bound(seed):
    choose = random.Random(seed)
    for _ in range(60):
        html = repeated(choose, MARKUP, 20_000)
        runs = "".join(Tidier(html, Budget()).runs())
        assert not any(tag["unbounded"] for tag in costs._UNTIDY_TAG.finditer(runs)), html[:200]
        for piece in parse_html(html, Budget())[0]:
            assert len(piece.tree.css("*")) < 2 * MAX_COPYING / 0.25, html[:200]


@pytest.mark.parametrize("space", "\v\x1c\x85\xa0\u2003")
def test_other_white_space_does_not_end_a_value(space):
    opener = f"<b c d e f g h i j k l m x=%d{space}y=\" z='\"></b>'>"
    html = "<p>" + "".join(opener % n for n in range(500)) + "<p>x" * 500
    assert whole_copies(html, html.count("<")) is None


ELEMENTS = (
    "<div>%s</div>",
    "<p>%s",
    "<b>%s</b>",
    "<span class=q>%s</span>",
    "<div hidden>%s</div>",
    '<font color="#fff">%s</font>',
    "<ul><li>%s<li>item</ul>",
    "<!-- <p> -->%s<script>a<b</script>",
)


TABLE = '<table bgcolor="#000"><tr><td>%s</td><td>cell</td></tr></table>'
REOPENED = "<p><i hidden>%s<p>reopened</i>"


def document(choose, elements, depth):
    if not depth:
        return choose.choice(("word ", "joi", "ned", "a &amp; b", "<br>", "<img src=a.png>"))
    depths = [choose.randrange(depth) for _ in range(choose.randint(1, 3))]
    return "".join(choose.choice(elements) % document(choose, elements, each) for each in depths)


# Not both: what waits to be reopened after a table is lost at a cut in it, and then hides nothing.
@pytest.mark.parametrize("element", [TABLE, REOPENED], ids=["tables", "reopened"])
def test_a_document_shows_the_same_whole_and_in_pieces(element, monkeypatch):
    choose, sheet = random.Random(0), "<style>b .q{display:none}</style>"
    documents = [document(choose, (*ELEMENTS, element), 6) for _ in range(150)]
    raws = [f"{HTML}{each}{sheet}".encode() for each in documents]
    whole = [read_mail(raw) for raw in raws]
    monkeypatch.setattr(parsing, "whole_copies", lambda *_: None)
    monkeypatch.setattr(parsing, "PIECE_TAGS", tidying.RUN_TAGS)
    pairs = zip(whole, map(read_mail, raws), strict=True)
    differing = [(one.text, other.text) for one, other in pairs if one.text != other.text]
    assert differing == []


@pytest.mark.parametrize("attribute", [" %s", ' %s=""', "/%s=''"])
def test_a_document_with_very_many_attributes_is_parsed_in_pieces(attribute):
    """Distinct names take quadratic time, in one call that no alarm can end."""
    tags = costs.MAX_WHOLE_TAGS
    assert whole_copies(f"<br{attribute % 'a' * 6}><br>" * (tags // 2), tags)
    assert not whole_copies(f"<br{attribute % 'a' * 6}>" * tags, tags)
