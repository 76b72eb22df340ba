"""The manual against the product: its commands, configs, code, links and stated limits."""

import re
import shlex
import shutil
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import click
import pytest

from milter.admin.demo import SAMPLES
from milter.checks.authors import MAX_AUTHOR_DOMAINS
from milter.checks.dkim import message as dkim
from milter.checks.dns import queries, resolver
from milter.checks.spf.record import MAX_RECORD_CHARACTERS
from milter.cli import COMMANDS, postsift
from milter.config.dns import MAX_LISTS
from milter.config.loader import load_settings
from milter.config.settings import Settings
from milter.pipeline.policy import Policy
from spam_model.addressing.addresses import MAX_ADDRESSES
from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import EVIDENCE_BUCKETS
from spam_model.findings import Fact
from spam_model.model.file import STARTER, load_model
from spam_model.reading import budget, charsets, message, plain_text, spans
from spam_model.reading.disguises import cleaning
from spam_model.reading.html import cascade, parsing, rough, sheets, tidying
from spam_model.reading.links import MAX_LINKS, MAX_URL_CHARS
from spam_model.reading.mime import field_values, header_block, loose_parts, parts, transfer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
CALL = re.compile(r"(?:^|[|;&] *)(?:sudo )?(?:[\w./]*/)?postsift +([^\n]*)", re.M)
PLACEHOLDERS = {"COMMAND": "check", "NAME": "milter", "N": "2", "SCORE": "10"}


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [text for kind, text in FENCE.findall(read(page)) if kind == language]


def prose(page):
    return FENCE.sub("", read(page))


def command_lines(page):
    """From shell blocks, from after a prompt, and from code spans."""
    scripts = [text.replace("\\\n", " ") for text in blocks(page, "sh")]
    prompted = re.findall(r"^\$ (.*)", read(page), re.M)
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    return CALL.findall("\n".join(scripts + prompted + spans))


def links(page):
    text = re.sub(r"`[^`]+`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if not re.match(r"\w+:", link)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(find, pages=PAGES):
    found = [(page, item) for page in pages for item in dict.fromkeys(find(page))]
    assert found
    return [pytest.param(page, item, id=f"{page.name}: {item[:60]}") for page, item in found]


def parse(line):
    """Take a command line as far as click does before it runs anything."""
    words = takewhile(lambda word: word[0] not in "|<>;&", shlex.split(line, comments=True))
    arguments = [PLACEHOLDERS.get(word, word) for word in words]
    command = postsift
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    try:
        command.make_context("postsift", arguments)
    except click.exceptions.Exit as ended:  # --help or --version
        assert ended.exit_code == 0
    except click.exceptions.NoArgsIsHelpError:
        pass  # a group, named in passing


@pytest.mark.parametrize(("page", "line"), each(command_lines))
def test_a_command_line_parses(page, line):
    parse(line)


@pytest.mark.parametrize("line", ["chek a.eml", "check --explian", "setup postfix back"])
def test_a_wrong_command_line_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_is_listed_and_has_examples_that_parse(name):
    assert re.search(rf"^\| `{name}\b", read(ROOT / "docs/commands.md"), re.M)
    text = postsift.get_command(None, name).help
    examples = CALL.findall(re.sub(r"^ +", "", text.partition("Example")[2], flags=re.M))
    assert examples
    for line in examples:
        parse(line)


@pytest.mark.parametrize(("page", "text"), each(lambda page: blocks(page, "toml")))
def test_a_config_loads(tmp_path, page, text):
    (tmp_path / "rules.d").mkdir()
    (tmp_path / "postsift.toml").write_text(text, encoding="utf-8")
    Policy(load_settings(tmp_path / "postsift.toml"))


@pytest.mark.parametrize(("page", "code"), each(lambda page: blocks(page, "python")))
def test_an_example_in_python_runs(tmp_path, monkeypatch, page, code):
    shutil.copy(min(SAMPLES.glob("*.eml")), tmp_path / "message.eml")
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize(("page", "link"), each(links, [*PAGES, ROOT / "CHANGELOG.md"]))
def test_a_link_resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    assert target.exists()
    assert not anchor or anchor in anchors(target)


def test_a_page_that_a_message_or_a_shipped_file_names_exists():
    files = [*ROOT.glob("milter/**/*.py"), *filter(Path.is_file, ROOT.glob("deploy/**/*"))]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", read(file))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_links_to_every_page():
    assert {ROOT / link.partition("#")[0] for link in links(PAGES[0])} >= set(PAGES[1:])


def stated_limits(page):
    """The figure in each row of a page's tables, by the row's first cell."""
    units = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
    row = r"^\| `?([^|`]+)`? \| ([\d,]+) ?(\w*) \|"
    rows = re.findall(row, read(ROOT / "docs" / page), re.M)
    return {name: int(figure.replace(",", "")) * units[unit] for name, figure, unit in rows}


def test_the_stated_limits_are_the_real_ones():
    reading = {
        "bytes of a message": parts.READ_BYTES,
        "bytes of one part": spans.MAX_COPY_BYTES,
        "bytes of text parts": message.MAX_DECODED_BYTES,
        "characters of text": cleaning.MAX_TEXT_CHARS,
        "characters of an invitation or of enriched text": plain_text.MAX_MARKED_UP_CHARS,
        "uuencoded lines": transfer.MAX_UUENCODED_LINES,
        "bytes of headers": header_block.PARSED_HEADER_BYTES,
        "bytes of a header block": header_block.MAX_HEADER_BYTES,
        "MIME depth": parts.MAX_DEPTH,
        "MIME parts": parts.MAX_PARTS,
        "boundaries that begin no part": parts.MAX_FALSE_DELIMITERS,
        "lines searched for loose parts": loose_parts.MAX_LINES,
        "loose parts read": loose_parts.MAX_KEPT,
        "loose parts found": loose_parts.MAX_FOUND,
        "separately padded pieces of base64": transfer.MAX_BASE64_CHUNKS,
        "characters of filler skipped": budget.SKIMMED_CHARS,
        "HTML depth, between two pieces": parsing.MAX_DEPTH,
        "attributes of a tag": tidying.MAX_SEARCHED_ATTRIBUTES,
        "characters of style sheets": cascade.MAX_SHEET_CHARS,
        "selectors that bear on what shows": cascade.MAX_RULES,
        "characters of a selector": sheets.MAX_SELECTOR_CHARS,
        "characters of HTML read without styles": rough.MAX_CHARS,
        "characters of one attribute": tidying.MAX_VALUE_CHARS,
        "undecodable bytes of a text": charsets.MAX_UNDECODABLE,
        "characters of a link": MAX_URL_CHARS,
        "links, and images": MAX_LINKS,
        "characters of a header's value": field_values.MAX_VALUE_CHARS,
        "runs of encoded words in a value": field_values.MAX_SHOWN_RUNS,
        "addresses in a header": MAX_ADDRESSES,
        "characters of a subject or a name": cleaning.MAX_LINE_CHARS,
    }
    assert stated_limits("reading.md") == reading
    assert stated_limits("sender-checks.md") == {
        "queries for a message": queries.MAX_QUERIES,
        "of those, reserved for the From domain": queries.RESERVED_QUERIES,
        "keys for the From domain's signatures": dkim.MAX_OWN_KEYS,
        "keys for other signatures": dkim.MAX_OTHER_KEYS,
        "bytes of a signed header": dkim.MAX_HEADER_BYTES,
        "fields of a signed header": dkim.MAX_FIELDS,
        "domains in From": MAX_AUTHOR_DOMAINS,
        "characters of an SPF record": MAX_RECORD_CHARACTERS,
        "open queries in a worker": resolver.MAX_OPEN_QUERIES,
        "bytes of cached answers in a worker": resolver.MAX_CACHE_BYTES,
        "DNS lists": MAX_LISTS,
    }
    stated = stated_limits("operations.md")
    assert stated == {name: getattr(Settings(), name) for name in stated}


def test_every_finding_is_explained():
    pages = ("sender-checks", "history", "people", "lists")
    text = "".join(read(ROOT / f"docs/{page}.md") for page in pages)
    assert [fact for fact in Fact if f"`{fact}`" not in text] == []


def test_the_stated_evidence_is_the_real_one():
    row = r"^\| `([A-Z_]+)` \| ([+-]\S+) \| ([+-]\S+) \| (.*) \|$"
    rows = re.findall(row, read(ROOT / "docs/evidence.md"), re.M)
    assert {name: (float(prior), meaning) for name, prior, _, meaning in rows} == EVIDENCE
    weights = load_model(STARTER).weights
    assert all(fitted == f"{weights[EVIDENCE_BUCKETS[name]]:+.1f}" for name, _, fitted, _ in rows)
