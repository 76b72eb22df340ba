"""A domain's administrator sees and changes that domain alone, on every route."""

import re
import time

import pytest

from milter.console.app import PAGES
from milter.console.concealing import Concealer
from milter.console.scope import Scope
from spam_model.learning.learner import Label, Learner
from spam_model.store.history.schema import HistoryRow
from spam_model.store.lists import ListEntry
from spam_model.store.outgoing.logins import Kind, Notice
from tests.console.site import BOB, KIM, letter

CONFIG = """[[rules]]
name = "THEIR_RULE"
subject = "shared"
for = "other.example"
points = -1
note = "their note"
[outgoing]
hold_at = -100
"""
THEIRS = re.compile("kim|other[.]example|their.(rule|note)|notexample", re.IGNORECASE)
QUERIES = {
    "/": ["?span=day", "?span=month"],
    "/messages": [
        *("?q=kim", "?q=to:other", "?q=keep", "?q=192.0.2", "?q=secret", "?direction=out"),
        *("?rule=KEEP", "?rule=THEIR_RULE", "?reason=KEEP", "?verdict=quarantine", "?page=2"),
    ],
    "/messages.csv": ["?q=secret"],
    "/review": ["?queue=unsure", "?all=1", "?q=kim"],
    "/lists": ["?q=pest", "?list=block"],
    "/corrections": ["?q=secret", "?label=spam"],
}
DRAFT = '[[rules]]\nname = "T"\n{}\npoints = 1'


def everything(client, ids):
    """What each page that takes no form says, and a rule's trial."""
    paths = [page.path for page in PAGES if page.method == "GET"]
    addresses = [path + query for path in paths for query in ["", *QUERIES.get(path, ())]]
    answers = {
        each: client.get(each) for path in addresses for each in {path.format(id=i) for i in ids}
    }
    answers["trial"] = client.post("/rules", rule=DRAFT.format("subject = '.'"))
    return {address: (each.status, each.source) for address, each in answers.items()}


def teach(site, raw, user, label=Label.SPAM):
    Learner(site.store, site.scorer.model).learn([raw], label, user)
    return site.store.corrections.newest(1)[0].id


def fill_theirs(site, console):
    """Something of each kind, and some whose names are near to ours. Returns what names them."""
    them = console.client("them", "other.example")
    passed = site.receive(letter("A secret", "secret@example.net"), KIM)
    kept = site.receive(letter("Keep this secret"), KIM)
    sent = site.receive(
        letter("Secret", KIM), "x@example.net", login=KIM, outgoing=True, sender=BOB
    )
    for near in ("kim@notexample.org", "kim@example.org.other.example", "kim.example.org"):
        site.receive(letter("Keep this secret too"), near)
        teach(site, letter("A secret", text=f"Only for {near}"), near)
    them.post("/lists/add", entry="pest.example", list="block", **{"for": "other.example"})
    them.post("/messages/sort", id=passed, do="spam")
    site.store.lists.add([ListEntry("pest.test"), ListEntry("pest.test", "bob")])
    site.store.logins.notify([Notice(KIM, Kind.BLOCKED, time.time(), "5")])
    return passed, kept, sent


def test_nothing_of_another_domains_changes_any_page(site, console):
    ours = [site.receive(letter("Hello")), site.receive(letter("Keep me"), "eve@sub.example.org")]
    teach(site, letter("Ours"), BOB)
    client = console.client("us", "example.org")
    before = everything(client, [*ours, "NONE"])
    theirs = fill_theirs(site, console)
    assert everything(client, [*ours, "NONE"]) == before
    assert client.get("/messages").ids == ours[::-1]
    missing = client.get("/messages/NONE")
    for id_ in theirs:
        answer = client.get(f"/messages/{id_}")
        assert (answer.status, answer.text) == (404, missing.text)
        assert not client.get("/messages", q=id_).ids
    assert set(theirs) < set(console.client("all").get("/messages").ids)


def test_no_form_reaches_another_domain(site, console):
    passed, kept, sent = fill_theirs(site, console)
    client = console.client("us", "example.org")
    changes, corrections = site.store.audit_log.newest(9, 0, None), site.store.corrections.newest()
    entry = {"entry": "pest.example", "list": "block"}
    scopes = ("", "other.example", KIM, "bob", "org", "notexample.org", f"{BOB}@other.example")
    attempts = {
        "/doctor": [{}],
        "/logins/clear": [{"login": KIM}],
        "/messages/sort": [
            {"id": id_, "do": deed, "recipient": KIM}
            for id_ in (passed, kept, sent, [kept, sent])
            for deed in ("wanted", "spam", "release", "delete")
        ],
        "/test": [{"text": "Hello", "recipient": each} for each in (KIM, "kim")],
        "/test/mark": [{"held": "", "do": "spam"}],
        "/lists/add": [entry | {"for": each, "list": "allow"} for each in scopes],
        "/lists/remove": [entry | {"for": each} for each in scopes],
        "/rules": [{"rule": ""}],
        "/corrections/forget": [{"id": each.id} for each in corrections],
        "/models/rollback": [{}],
        "/models/release": [{}],
        "/audit/undo": [{"change": each.id} for each in changes],
    }
    assert set(attempts) == {page.path for page in PAGES if page.method == "POST"}

    def state():
        kept_ones = [site.store.quarantine.get(each) for each in (kept, sent)]
        log = site.store.audit_log.newest(9, 0, None)
        return site.entries(), site.taught(), kept_ones, log, site.store.logins.notices()

    before = state()
    for path, forms in attempts.items():
        for form in forms:
            answer = client.post(path, **form)
            assert answer.status in (403, 404) or answer.css(".notice.error"), (path, form)
    assert state() == before and not site.delivered()


def test_shared_mail_shows_no_other_recipient(site, console):
    site.store.lists.add([ListEntry("example.net", KIM, is_allowed=True)])
    text = f"For {BOB} and {KIM.upper()}: https://example.net/?u=kim%40other.example"
    ids = [
        site.receive(
            letter(subject, text=text).replace(b"To: ", b"To: %b, " % KIM.encode()),
            *(KIM, BOB),
            sender="bounce-kim=other.example@example.net",
        )
        for subject in ("Shared", "Shared, to keep")
    ]
    client = console.client("us", "example.org")
    for address, (_, source) in everything(client, ids).items():
        assert THEIRS.search(address) or not THEIRS.search(source), address
    assert not any(
        client.get("/messages", **asked).ids
        for asked in ({"q": "kim"}, {"rule": "THEIR_RULE"}, {"reason": "THEIR_RULE"})
    )
    for condition in ("header.To = 'kim'", "recipient = 'kim'", "sender = 'kim'", "text = 'kim'"):
        assert "hits 0 of the 2" in client.post("/rules", rule=DRAFT.format(condition)).text
    page = client.get(f"/messages/{ids[0]}")
    *parts, total = (float(each.replace("−", "-")) for each in page.texts(".waterfall .points"))
    assert sum(parts) == pytest.approx(total) and total == -100
    assert "allow list" not in page.text and "mildest of their verdicts" in page.text
    assert KIM in console.client("all").get(f"/messages/{ids[0]}").text


@pytest.mark.parametrize(
    ("others", "text", "shown"),
    [
        ("kim+x@Other.Example.", "Ask kim@other.example.", "Ask [another recipient]."),
        ("kim@xn--bcher-kva.example", "kim@bücher.example", "[another recipient]"),
        (KIM, "b-kim=other.example-12@a.test", "[another recipient]-12@a.test"),
        (KIM, "kim@other.examples", "kim@other.examples"),
        ("kim@example", BOB, BOB),
        ("ann@example.net", "From Ann@example.net", "From Ann@example.net"),
    ],
)
def test_other_recipients_go_in_any_spelling_but_the_sender_stays(others, text, shown):
    row = HistoryRow(*[""] * 14)._replace(author="ann@example.net", recipients=f"{BOB}\n{others}")
    assert Concealer(Scope(("example.org",)), [row], ()).text(text) == shown


def test_a_release_reaches_only_the_recipients_that_are_the_domains(site, console):
    near = [f'"{BOB}"@other.example', "x" * 244 + "@example.org.other.example", "bob+b@example.org"]
    id_, client = site.receive(letter("Keep me"), BOB, *near), console.client("us", "example.org")
    client.post("/messages/sort", id=id_, do="release", recipient=BOB)
    assert site.store.quarantine.get(id_).waiting == near
    client.post("/messages/sort", id=id_, do="release")
    assert site.store.quarantine.get(id_).waiting == near[:2]


def test_mail_by_another_domains_alias_names_no_other_recipient(site, console):
    id_ = site.receive(letter("Hello", text=f"For {KIM}").replace(b"bob@", b"kim@"), KIM)
    (row,) = site.store.history.find(1)
    site.store.history.add([row._replace(time=row.time + 1, via="delivery", recipients=BOB)], None)
    client = console.client("us", "example.org")
    assert "For [another recipient]" in client.get(f"/messages/{id_}").text
    assert "hits 0 of the 1" in client.post("/rules", rule=DRAFT.format("header.To = 'kim'")).text


def test_one_domains_mark_hides_waiting_mail_from_nobody_else(site, console):
    id_, us = site.receive(letter("Keep me"), BOB, KIM), console.client("us", "example.org")
    assert not us.post("/messages/sort", id=id_, do="spam").ids
    assert console.client("all").get("/review").ids == [id_]
    us.post("/corrections/forget", id=site.store.corrections.newest()[0].id)
    assert us.get("/review").ids == [id_]


@pytest.mark.parametrize("deed", ["release", "delete"])
def test_shared_mail_goes_on_waiting_for_the_other_domain(site, console, deed):
    id_ = site.receive(letter("Keep me"), KIM, BOB)
    us, them = console.client("us", "example.org"), console.client("them", "other.example")
    assert us.post("/messages/sort", id=id_, do="release", recipient=KIM).css(".notice.error")
    assert not us.post("/messages/sort", id=id_, do=deed).ids
    assert us.post("/messages/sort", id=id_, do=deed).css(".notice.error")
    assert site.store.quarantine.get(id_).waiting == [KIM]
    assert len(site.delivered()) == (deed == "release")
    assert them.get("/review").ids == [id_]
    story = them.get(f"/messages/{id_}").text
    them.post("/messages/sort", id=id_, do="release")
    assert us.get("/messages").texts(".badge") == [
        {"release": "Released", "delete": "Deleted"}[deed]
    ]
    assert "Waiting" in story and "Released" not in story and "bob@" not in story


def test_held_outgoing_mail_is_its_senders_to_release(site, console):
    id_ = site.receive(letter("Hello", KIM), BOB, "x@example.net", login=KIM, outgoing=True)
    us, them = console.client("us", "example.org"), console.client("them", "other.example")
    assert (us.get("/review").ids, them.get("/review").ids) == ([], [id_])
    assert us.post("/messages/sort", id=id_, do="delete").css(".notice.error")
    assert "x@example.net" not in us.get(f"/messages/{id_}").text
    assert "x@example.net" in them.get(f"/messages/{id_}").text


def test_a_correction_acts_on_that_domain_alone(site, console):
    raw = letter("Shared")
    id_, before = site.receive(raw, KIM, BOB), site.judge(raw, KIM).score
    client = console.client("us", "example.org", "third.example")
    client.post("/messages/sort", id=id_, do="spam")
    assert site.taught() == {("+example.org", True)}
    assert site.judge(raw, "eve@example.org").is_spam and site.judge(raw, KIM).score == before
    held = client.upload(letter("Another", text="Other words")).css("[name=held]")[0].attrs["value"]
    client.post("/test/mark", held=held, do="wanted")
    assert site.taught() == {("+example.org", True), ("+example.org", False)}


def test_a_correction_that_acts_on_all_mail_is_not_a_domains_to_undo(site, console):
    config = site.scorer.config._replace(trusted_users=[BOB])
    Learner(site.store, site.scorer.model, config).learn([letter("Hello")], Label.SPAM, BOB)
    (correction,) = site.store.corrections.newest()
    client = console.client("us", "example.org")
    assert client.post("/corrections/forget", id=correction.id).status == 403
    own = teach(site, letter("Hi", text="Other words"), "eve@example.org")
    client.post("/corrections/forget", id=own)
    assert site.taught() == {(BOB, True)}
