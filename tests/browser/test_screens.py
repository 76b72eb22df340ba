"""Logging in, the overview, and finding mail."""

import csv
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from milter.admin.logins import list_logins
from tests.browser.demo import HELPDESK
from tests.support.browser import (
    button,
    card,
    go,
    go_by_key,
    link,
    listed_ids,
    log_in,
    notice,
    rows,
    search,
    watched_page,
)
from tests.support.console import Console

SUPPLIER = "receipts@stationers.example.net"


def number_in(locator):
    return int(re.search(r"\d[\d,]*", locator.inner_text())[0].replace(",", ""))


def found_count(page):
    return number_in(page.get_by_role("heading", level=2))


def test_a_new_site_says_how_to_make_an_account_and_its_screens_say_that_they_are_empty(
    browser, tmp_path
):
    place = SimpleNamespace(config=tmp_path / "postsift.toml", state=tmp_path / "state")
    place.config.write_text('dns = "off"\nmetrics = "off"\n')
    with Console(place) as console, watched_page(browser, console.url) as page:
        page.goto("/messages")
        expect(page.locator("pre")).to_contain_text("postsift console account add NAME")
        expect(page.get_by_label("Password")).to_have_count(0)
        assert console.account("add", "first").returncode == 0
        go(link(page, "I have made one"))
        log_in(page, "first")
        expect(page.get_by_role("region", name="Health")).to_contain_text("not running")
        for screen, heading in {
            "Messages": "No mail yet",
            "Review": "The quarantine is off",
            "Lists": "The lists are empty",
            "Rules": "There are no rules",
            "Corrections": "Nobody has corrected the filter yet",
            "Audit log": "No change is on record",
        }.items():
            go(link(page.get_by_role("navigation", name="Screens"), screen))
            expect(page.get_by_role("heading", name=heading)).to_be_visible()


def test_a_shared_link_opens_after_the_login_and_closes_after_the_logout(site, new_page):
    page, shared = new_page(None), f"{site.console.url}/messages?q=timberyard&verdict=accept"
    page.goto(shared)
    expect(page.get_by_label("Name")).to_be_focused()
    log_in(page, "admin", "not the password")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    expect(page.get_by_label("Name")).to_have_value("admin")
    expect(page.get_by_label("Password")).to_be_focused()
    log_in(page, "admin")
    expect(page).to_have_url(shared)
    expect(rows(page).first).to_contain_text("timberyard")
    go(button(page, "Log out"))
    page.go_back()
    expect(button(page, "Log in")).to_be_visible()
    expect(rows(page)).to_have_count(0)


def test_each_span_has_its_periods_and_they_add_up(page):
    page.goto("/")
    for span, periods in {"Day": 24, "Month": 30, "Week": 7}.items():
        go(link(page, span))
        expect(link(page, span)).to_have_attribute("aria-current", "true")
        expect(page.locator(".chart g")).to_have_count(periods)
        page.get_by_text("As a table").click()
        counts = page.locator("td.number").all_inner_texts()
        total = number_in(page.get_by_role("link", name="Incoming").locator("b"))
        assert sum(map(int, counts)) == total > 0


def test_the_overviews_numbers_lead_to_that_mail(page):
    page.goto("/")
    rejected = page.get_by_role("link", name="Rejected")
    count = number_in(rejected)
    go(rejected)
    assert found_count(page) == count
    assert set(rows(page).locator(".badge").all_inner_texts()) == {"Rejected"}
    for ranking in ("Top senders of spam", "Top reasons for spam"):
        page.goto("/")
        first = card(page, ranking).get_by_role("listitem").first
        count = number_in(first.locator(".number"))
        go(first.get_by_role("link"))
        assert found_count(page) >= count > 0  # the list has wanted mail too
    for figure, screen in {"Marked spam": "Corrections", "In the quarantine": "Review"}.items():
        page.goto("/")
        go(page.get_by_role("link", name=figure))
        expect(page.get_by_role("heading", level=1)).to_have_text(screen)


def test_doctor_reports_on_the_overview(page):
    page.goto("/")
    expect(page.get_by_role("region", name="Health")).to_contain_text("running for")
    doctor = card(page, "Doctor")
    go(doctor.get_by_role("button"))
    while doctor.get_by_text("under way").count():  # each press waits only so long
        go(doctor.get_by_role("button"))
    doctor.get_by_text(re.compile(r"checks? passed")).click()
    expect(doctor.locator(".finding.ok").first).to_be_visible()


def test_a_login_at_its_limit_is_looked_into_and_cleared(site, page):
    def blocked():
        return [each["login"] for each in list_logins(site.settings) if each["blocked"]]

    [login] = blocked()
    page.goto("/")
    logins = card(page, "Logins that need a look")
    go(link(logins, login))
    expect(rows(page, "Not delivered").first).to_contain_text(login)
    page.go_back()
    go(logins.get_by_role("button", name="Clear"))
    expect(notice(page)).to_contain_text(login)
    expect(logins).to_have_count(0)
    assert not blocked()


def test_one_box_finds_an_address_an_id_a_subject_or_a_client(site, page):
    all_sent = site.store.history.find(50, sender=SUPPLIER)
    row = all_sent[0]
    page.goto("/")
    search(page, SUPPLIER)
    assert listed_ids(page) == [each.id for each in all_sent]
    for id_ in (row.id, row.queue_id, row.message_id):
        search(page, id_)
        assert listed_ids(page) == [row.id]
    for words in (f'subject:"{row.subject}"', row.subject.upper(), row.client):
        search(page, words)
        assert row.id in listed_ids(page) and found_count(page) < 100
    search(page, f"to:{SUPPLIER} from:{SUPPLIER}")
    expect(page.get_by_role("heading", name="No message matches")).to_be_visible()


def test_filters_narrow_a_search_which_can_be_shared_and_exported(site, new_page):
    page, sender = new_page(), "stands@trade-fair.example.net"
    page.goto(f"/messages?q={sender}")
    everything = listed_ids(page)
    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Verdict").select_option("Passed")
    page.get_by_label("Highest score").fill("20")
    go(button(page, "Apply"))
    passed = listed_ids(page)
    assert set() < set(passed) < set(everything)
    assert page.url.endswith("/messages?q=stands%40trade-fair.example.net&verdict=accept&max=20")

    colleague = new_page()
    colleague.goto(page.url)
    assert listed_ids(colleague) == passed
    expect(colleague.get_by_label("Verdict")).to_have_value("accept")
    with colleague.expect_download() as download:
        link(colleague, "Export CSV").click()
    assert download.value.suggested_filename == "messages.csv"
    lines = download.value.path().read_text("utf-8-sig").splitlines()
    assert [(each["id"], each["author"]) for each in csv.DictReader(lines)] == [
        (id_, sender) for id_ in passed
    ]

    page.get_by_label("Until").fill("2001-01-01")
    go(button(page, "Apply"))
    go(link(page, "clear the filters"))
    assert listed_ids(page) == everything


def test_new_mail_does_not_shift_the_pages(site, page):
    page.goto("/messages")
    first = listed_ids(page)
    site.keep_some(1)
    go(link(page, "Next"))
    second = listed_ids(page)
    assert len(first) == len(second) == 50 and not set(first) & set(second)
    go(link(page, "Previous"))
    assert listed_ids(page) == first


def test_a_row_opens_by_a_click_anywhere_or_by_keys(page):
    page.goto(f"/messages?q={SUPPLIER}")
    ids = listed_ids(page)
    go(rows(page).nth(2).locator(".c-score"))
    assert page.url.endswith(ids[2])
    page.goto(f"/messages?q={SUPPLIER}")
    page.keyboard.type("jj")
    go_by_key(page, "Enter")
    assert page.url.endswith(ids[1])


def test_a_domains_account_sees_and_changes_only_its_own_share(site, new_page):
    page, ours, theirs = new_page("helpdesk"), "bob@example.org", "kim@example.com"
    sender, [shared] = site.keep_some(1, to=[ours, theirs])
    _, [foreign] = site.keep_some(1, to=[theirs])
    page.goto("/")
    expect(link(page, "Models")).to_have_count(0)
    expect(card(page, "Doctor")).to_have_count(0)
    search(page, sender)
    assert listed_ids(page) == [shared]
    search(page, f"{sender} to:{theirs}")
    assert listed_ids(page) == []
    assert page.goto(f"/messages/{foreign}").status == 404
    assert page.goto("/models").status == 403

    page.goto(f"/messages/{shared}")
    assert theirs not in page.content()
    expect(page.get_by_role("button", name="Allow for")).to_have_count(2)
    expect(button(page, "Allow for the whole site")).to_have_count(0)
    go(button(page, "Release and mark wanted"))
    assert (site.waiting(shared), site.taught(shared)) == ([theirs], {HELPDESK: False})

    go(link(page, "Lists"))
    expect(rows(page, "example.com")).to_have_count(0)
    page.get_by_label("Sender").fill(sender)
    expect(page.get_by_label("For", exact=True)).to_have_value("example.org")
    go(button(page, "Block"))
    assert site.entries(sender) == {"@example.org": False}


@pytest.mark.parametrize(
    ("fault", "script"),
    [
        ("script: .*on purpose", "void queueMicrotask(() => { throw Error('on purpose') })"),
        ("Content Security Policy", "document.body.setAttribute('style', 'color: red')"),
        ("dialog: on purpose", "alert('on purpose')"),
    ],
    ids=["error", "policy", "dialog"],
)
def test_these_tests_notice_a_fault_in_the_page(site, browser, fault, script):
    watched = watched_page(browser, site.console.url)
    with pytest.raises(AssertionError, match=fault), watched as page:
        page.goto("/login")
        page.evaluate(script)


def test_these_tests_notice_a_request_to_another_origin(site, browser):
    watched = watched_page(browser, site.console.url.replace("http:", "https:"))
    with pytest.raises(AssertionError, match="another origin"), watched as page:
        page.goto(f"{site.console.url}/login")
