"""What the pages say and do where things are odd: hostile mail, faults, and changes undone."""

import csv
import gzip
import io
import sys
import time
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.console.app import PAGES
from milter.console.bars import waterfall
from milter.console.exports import inert
from milter.console.preview import marked
from milter.console.wording import explained
from spam_model.days import DAY_SECONDS
from spam_model.findings import Fact, Finding
from spam_model.model.score import Reason
from spam_model.store.folder import FRESHNESS_FILE
from spam_model.store.history.schema import HistoryRow
from spam_model.store.lists import ListEntry
from tests.console.site import BOB, KIM, Site, letter
from tests.control.site import done
from tests.support.console import Client, Console
from tests.support.samples import HAM

MARKUP = "\"'><script>alert(1)</script><img src=//evil.example>{{7*7}}\u202e"
ODD_VALUES = (
    MARKUP,
    "\0",
    "-1",
    "9" * 30,
    "nan",
    "1e999",
    "0001-01-01",
    "9999-12-31",
    "%",
    "é" * 600,
)
QUERY = ("q", "page", "since", "until", "min", "at", "verdict", "rule", "reason", "span", "label")


def undo(client, answer):
    return client.post(
        "/audit/undo", change=[n.attrs["value"] for n in answer.css(".notice [name=change]")]
    )


def test_text_from_mail_stays_text(site, console):
    raw = letter(f"=1+1 keep {MARKUP}", text=f"{MARKUP} https://evil.example/x")
    id_ = site.receive(raw, f'"{MARKUP}"@example.org', sender=f"@SUM(1){MARKUP}", helo=MARKUP)
    site.store.lists.add([ListEntry("a.example", note=f"-2;=3 {MARKUP}")])
    client = console.client("ann")
    pages = [client.post("/messages/sort", id=id_, do="spam"), client.upload(raw, MARKUP[2:])]
    pages += [
        client.get(each.path.format(id=id_))
        for each in PAGES
        if each.method == "GET" and "." not in each.path
    ]
    pages += [client.get("/messages", q=MARKUP), client.post("/rules", rule=MARKUP)]
    assert sum("<script>alert(1)" in page.text for page in pages) >= 5
    for page in pages:
        assert not page.css("main script, main img") and "\u202e" not in page.source
        assert all(
            n.attrs["href"][:2] != "//" and n.attrs["href"][0] in "/#" for n in page.css("a")
        )
    for path in ("/messages.csv", "/lists.csv"):
        (row,) = csv.DictReader(io.StringIO(client.get(path).source.removeprefix("\ufeff")))
        texts = [row.get(name, "") for name in ("subject", "sender", "note")]
        assert {text[:2] for text in texts if text} <= {"'=", "'@", "'-"}


@given(st.text("=+-@;, \t\r\n\"'a", max_size=8))
def test_no_cell_starts_a_formula_whatever_the_separator(text):
    for cell in inert(text).replace(";", ",").split(","):
        assert not cell.lstrip(' "').startswith(tuple("=+-@\t\r"))


@given(st.lists(st.floats(-200, 200), max_size=40))
def test_the_bars_add_up_to_the_score(points):
    chart = waterfall([Reason("A", each) for each in points], sum(points), 5)
    assert sum(bar.reason.points for bar in chart.bars) == pytest.approx(
        chart.total.reason.points, abs=0.01
    )
    assert all(0 <= bar.start <= bar.start + bar.width <= 100 for bar in chart.bars)


@given(st.lists(st.sampled_from(["Win", "win", " ", "\n", "İ", "😀", "http://a/win", "!", "\0"])))
def test_marking_words_loses_no_text(words):
    pieces = list(marked(text := "".join(words), {"win": 1, "httplink": -1}))
    assert "".join(each.text for each in pieces) == text
    assert all(each.text.lower() == "win" for each in pieces if each.points > 0)


def test_every_finding_has_its_words():
    assert len({meaning for meaning, _ in explained(tuple(map(Finding, Fact)))}) == len(Fact)


def test_no_odd_value_breaks_a_page(site, console):
    id_, client = site.receive(letter("Keep")), console.client("ann")
    names = (
        "id",
        "do",
        "entry",
        "for",
        "expires",
        "change",
        "version",
        "rule",
        "login",
        "recipient",
        "back",
    )
    for value in ODD_VALUES:
        assert client.get(f"/messages/{quote(value, safe='')}").status == 404
        for name in QUERY:
            assert client.get("/messages", **{name: value}).status in (200, 400), (name, value)
        for page in (each for each in PAGES if each.path != "/doctor"):
            if page.method == "GET":
                answer = client.get(page.path.format(id=id_), **dict.fromkeys(QUERY, value))
            else:
                answer = client.post(
                    page.path, list="block", text=value, **dict.fromkeys(names, value)
                )
            assert answer.status in (200, 400, 404), (page.path, value)


def test_a_message_stands_once_and_tells_each_recipients_story(site, console):
    id_ = site.receive(letter("Keep me"), BOB, KIM, queue_id="4AB12")
    client = console.client("ann")
    client.post("/messages/sort", id=id_, do="release", recipient=BOB)
    assert client.get("/messages").ids == client.get("/messages", q="4ab12").ids == [id_]
    bobs, kims = client.get(f"/messages/{id_}").texts(".fate")
    assert "Released" in bobs and "Waiting" not in bobs and "Waiting" in kims
    client.post("/messages/sort", id=id_, do="delete")
    page = client.get(f"/messages/{id_}")
    assert "Someone deleted it" in page.texts(".fate")[1] and "is not kept" in page.text
    assert client.get("/messages").ids == [id_]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"outcome": "550 5.1.1 No such user"}], "did not take it. It was refused for good"),
        ([{"via": "spamd", "action": "tag"}], "The program that asked was told that it is spam"),
        ([{"score": None, "cause": "deadline"}], "went on unfiltered"),
        ([{}, {"via": "delivery", "action": "tag"}], "own settings and corrections tagged it"),
        ([{"action": "later", "cause": "later", "recipients": ""}], "No recipient was named"),
    ],
)
@pytest.mark.sqlite
def test_the_story_says_what_really_happened(site, console, rows, words):
    row = HistoryRow(
        time.time(), "AB", "", "smtp", "", "", "", BOB, 1.0, "accept", "score", "", "", ""
    )
    site.store.history.add([row._replace(**changes) for changes in rows], None)
    assert words in console.client("ann").get("/messages/ab").text


def test_each_count_of_the_overview_leads_to_as_many_messages(site, console):
    kept, _ = site.receive(letter("Keep me")), site.receive(HAM)
    (passed,) = site.store.history.find(1)
    site.store.history.add([passed._replace(id="AB", outcome="421 4.3.0 Try later")], None)
    client = console.client("ann")
    client.post("/messages/sort", id=kept, do="release")
    links = client.get("/").css(".legend a")
    found = {link.text(): len(client.get(link.attrs["href"]).ids) for link in links}
    assert found == {
        "Passed 1": 1,
        "Tagged 0": 0,
        "Quarantined 1": 1,
        "Rejected 0": 0,
        "Not delivered 1": 1,
    }


@pytest.mark.sqlite
def test_bare_text_scores_as_with_check_and_a_huge_draft_is_refused(site, console):
    client, text = console.client("ann"), "You have won a prize, so send us your details"
    assert f"score {client.post('/test', text=text).texts('.big')[0]}," in done(
        site, "check", "--text", text
    )
    assert "at most" in client.post("/rules", rule="a" + ".a" * 20_000 + "=1").text


def test_paging_holds_still_while_mail_arrives(site, console):
    ids = [site.receive(HAM, keep_copy=False, age=100 - number) for number in range(60)]
    client = console.client("ann")
    first = client.get("/messages")
    site.receive(HAM)
    assert first.ids + client.get(first.css("[rel=next]")[0].attrs["href"]).ids == ids[::-1]


def test_undoing_brings_back_what_a_change_replaced(site, console):
    id_, client = site.receive(HAM), console.client("ann")
    site.store.lists.add([ListEntry("example.net", note="first")])
    allowed = client.post("/lists/add", entry="example.net", do="allow ")
    assert site.entries() == {("example.net", "", True)}
    undo(client, allowed)
    assert [(each.note, each.is_allowed) for each in site.store.lists.in_force()] == [
        ("first", False)
    ]
    assert "undone already" in undo(client, allowed).text
    removed = client.post("/lists/remove", entry="example.net", list="block")
    site.store.lists.add([ListEntry("example.net", is_allowed=True)])
    assert "has changed since" in undo(client, removed).text
    spam, wanted = (client.post("/messages/sort", id=id_, do=each) for each in ("spam", "wanted"))
    assert "the other way since" in undo(client, spam).text
    undo(client, wanted)
    assert site.taught() == {("", True)} and site.judge(HAM).is_spam
    undo(client, spam)
    assert not site.taught() and not site.judge(HAM).is_spam
    changes = site.store.audit_log.newest(99, 0, None)
    assert len(changes) == 7 and {(each.account, each.client) for each in changes} == {
        ("ann", "127.0.0.1")
    }


def test_a_release_that_fails_loses_nothing_and_teaches_nothing(site, console):
    id_, client = site.receive(letter("Keep me")), console.client("ann")
    site.maildir.touch()
    answer = client.post("/messages/sort", id=id_, do="wanted")
    assert answer.css(".notice.error") and answer.ids == [id_]
    (change,) = site.store.audit_log.newest(9, 0, None)
    assert not site.taught() and change.summary.startswith("Tried to release")


@pytest.mark.sqlite
def test_an_upload_is_read_as_people_save_it(console):
    client = console.client("ann")
    unix = HAM.replace(b"\r\n", b"\n")
    mbox = b"From ann@example.net Mon May  4 10:00:00 2026\n" + unix + b"\n"
    forms = (HAM, unix, mbox, gzip.compress(HAM), b"\xef\xbb\xbf" + HAM, b"\r\n" + HAM)
    answers = [*map(client.upload, forms), client.post("/test", text=HAM.decode())]
    assert len({answer.texts(".big")[0] for answer in answers}) == 1
    for content, cause in (
        (b"", "empty"),
        (mbox * 2, "several messages"),
        (HAM.decode().encode("utf-16"), "UTF-16"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Outlook"),
        (gzip.compress(HAM + bytes(26 << 20)), "at most 25 MiB"),
    ):
        assert cause in client.upload(content).texts(".notice.error")[0]


@pytest.mark.sqlite
def test_a_changed_config_is_followed_and_a_faulty_one_is_not(site, console):
    client, sound = console.client("ann"), site.config.read_text()
    site.config.write_text(sound.replace("KEEP", "RENAMED"))
    assert "RENAMED" in client.get("/rules").text
    site.config.write_text(sound + "points = [")
    assert "RENAMED" in client.get("/rules").text
    assert "not valid TOML" in client.post("/doctor").texts("#doctor")[0]


@pytest.mark.sqlite
def test_it_asks_for_a_restart_once_the_server_has_moved_to_postgresql(site, console):
    ann, kim = console.client("ann"), console.client("kim", "other.example")
    url = f"postgresql:///postsift?host={site.state}"
    site.config.write_text(f'database = "{url}"\n{site.config.read_text()}')
    assert ann.get("/lists").status == 200  # the daemon is still on the old store too
    (site.state / FRESHNESS_FILE).parent.mkdir()
    (site.state / FRESHNESS_FILE).write_text("{}")
    answers = [ann.get(page.path) for page in PAGES if page.method == "GET"]
    for answer in [*answers, ann.post("/lists/add"), Client(console.port).log_in("ann")]:
        assert answer.status == 503 and "systemctl restart postsift-console" in answer.text
        assert "mirror" not in answer.text
    assert "administrator can see why" in kim.get("/").text
    assert ann.post("/logout", follow=False).headers["Location"] == "/login"


def test_it_says_when_the_database_is_down_and_recovers(tmp_path, new_postgres, monkeypatch):
    with new_postgres() as server:
        monkeypatch.setenv("POSTSIFT_DATABASE", server.new_database())
        site = Site(tmp_path)
        id_ = site.receive(HAM)
        with Console(site) as console:
            client = console.client("ann")
            server.stop()
            assert "Database cannot be used" in client.get("/").text
            assert client.get("/messages").status == 503
            server.start()
            assert client.get("/messages").ids == [id_]


NEVER_FILLED = """
import runpy, threading
from milter.console.index import blocks
blocks.BLOCK_ROWS = 1
blocks.Blocks.fill = lambda self, is_stopped: self.is_filling and threading.Event().wait()
runpy.run_module("milter.cli", run_name="__main__")
"""


def test_it_serves_while_it_first_reads_the_history_and_says_what_it_has_not_counted(site):
    ids = [site.receive(age=age * DAY_SECONDS) for age in (0, 2, 3, 4, 5)]
    with Console(site, [sys.executable, "-c", NEVER_FILLED]) as console:
        client = console.client("admin")
        assert "so far counts only the mail since" in client.get("/").text
        assert "so far counts" not in client.get("/", span="day").text
        assert client.get(f"/messages/{ids[0]}").status == 200
