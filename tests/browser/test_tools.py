"""The screens Test, Lists, Rules, Corrections, Models and Audit log."""

import time

from playwright.sync_api import expect

from tests.browser.demo import BOB, HELPDESK, letter, new_sender
from tests.support.browser import (
    answering,
    button,
    card,
    go,
    link,
    listed_ids,
    notice,
    rows,
    search,
)

PRIZE = (
    "Congratulations winner! You have won a million dollars in our lottery.\n"
    "Click here to claim your free prize now. Thanks for the meeting on Tuesday."
)


def test_pasted_text_is_scored_with_its_words_marked(site, page):
    before = site.store.corrections.count()
    page.goto("/test")
    go(button(page, "Score it"))
    expect(page.get_by_role("alert")).to_have_text("Paste a message, or choose a file.")
    page.get_by_label("Paste").fill(PRIZE)
    go(button(page, "Score it"))
    text = page.locator("pre.text")
    expect(text).to_have_text(PRIZE)
    raising, lowering = (text.locator(f"mark.{way}") for way in ("raises", "lowers"))
    assert {"lottery", "prize", "claim", "Click", "free"} & set(raising.all_inner_texts())
    assert {"Thanks", "meeting", "Tuesday"} & set(lowering.all_inner_texts())
    expect(page.locator(".total .points")).to_have_text(page.locator(".big").inner_text())
    expect(page.get_by_label("Paste")).to_have_value(PRIZE)
    assert site.store.corrections.count() == before


def test_an_upload_is_scored_and_marked_and_undone_under_corrections(site, page):
    def taught():
        return [each.spam for each in site.store.corrections.newest(5, term=sender)]

    sender = new_sender()
    raw = bytes(letter(sender, "Your prize", PRIZE))
    page.goto("/test")
    page.get_by_label("upload").set_input_files(
        {"name": "prize.eml", "mimeType": "message/rfc822", "buffer": raw}
    )
    go(button(page, "Score it"))
    expect(card(page, "The words that moved it")).to_contain_text(sender)
    go(button(page, "Mark spam"))
    assert taught() == [True]

    go(link(page, "Corrections"))
    search(page, sender)
    expect(rows(page)).to_contain_text(["Your prize"])
    expect(rows(page)).to_contain_text("admin")
    go(link(page, "Wanted"))
    expect(rows(page)).to_have_count(0)
    go(link(page, "Spam"))
    undo = rows(page).get_by_role("button", name="Undo")
    with answering(page, yes=False):
        undo.click()
    assert taught() == [True]
    with answering(page, yes=True):
        go(undo)
    assert taught() == []


def test_a_file_that_is_too_large_is_stopped_before_it_is_sent(page, tmp_path):
    page.goto("/test")
    chooser = page.get_by_label("upload")
    with (path := tmp_path / "large.eml").open("wb") as file:
        file.truncate(int(chooser.get_attribute("data-max-bytes")) + 1)
    chooser.set_input_files(path)
    expect(chooser).to_have_js_property("validationMessage", "This file is too large.")


def test_a_list_entry_is_added_found_removed_and_brought_back(site, page):
    sender, last_day = new_sender(), f"{time.localtime().tm_year + 2}-06-15"
    page.goto("/lists")
    page.get_by_label("Sender").fill("not a sender")
    page.get_by_label("For", exact=True).fill(BOB)
    page.get_by_label("Note").fill("Bob asked")
    page.get_by_label("Last day").fill(last_day)
    go(button(page, "Block"))
    expect(page.get_by_role("alert")).to_contain_text("not a sender")
    page.get_by_label("Sender").fill(sender)  # the other fields have kept what was typed
    go(button(page, "Block"))
    assert site.entries(sender) == {BOB: False}

    search(page, sender)
    for text in ("Blocked", BOB, "Bob asked", "until 15 Jun"):
        expect(rows(page)).to_contain_text(text)
    go(button(page, f"Remove {sender}"))
    assert site.entries(sender) == {}
    go(button(notice(page), "Undo"))
    assert site.entries(sender) == {BOB: False}
    with page.expect_navigation():
        page.get_by_label("List", exact=True).select_option("Allowed")
    expect(page.get_by_role("heading", name="No entry matches")).to_be_visible()


def test_a_rules_hits_lead_to_its_mail(site, page):
    page.goto("/rules")
    hits = rows(page, "WEB_PAGE_ATTACHED").get_by_role("link")
    count = int(hits.inner_text())
    go(hits)
    found = site.store.history.find(5000)
    assert set(listed_ids(page)) >= {each.id for each in found if "WEB_PAGE_A" in each.findings}
    assert len(listed_ids(page)) == count > 0


def test_a_faulty_rule_is_explained_and_then_tried_on_kept_mail(site, new_page):
    page = new_page("helpdesk")
    _, [id_] = site.keep_some(1)
    subject = site.store.quarantine.get(id_).verdict.subject
    rule = "[[rules]]\nname = 'TRIAL'\nsubject = '{}'\npoints = 5\n".format
    page.goto("/rules")
    page.get_by_label("The rule").fill(rule("(unclosed"))
    go(button(page, "Try it"))
    expect(page.get_by_role("alert")).to_contain_text("subject")
    expect(page.get_by_label("The rule")).to_have_value(rule("(unclosed"))
    page.get_by_label("The rule").fill(rule(subject))
    go(button(page, "Try it"))
    expect(page.get_by_role("heading", name="It hits 1 of")).to_be_in_viewport()
    assert listed_ids(page) == [id_]


def test_the_model_is_rolled_back_and_taken_up_again(site, page):
    models = site.store.models
    version = models.current().name
    page.goto("/models")
    expect(rows(page, "In use")).to_contain_text(version)
    with answering(page, yes=False):
        button(page, "Roll back").click()
    assert models.current()
    with answering(page, yes=True):
        go(button(page, "Roll back"))
    expect(rows(page, "In use")).to_contain_text("The starter")
    assert not models.current() and models.held()
    with answering(page, yes=True):
        go(button(page, "Use this one"))
    go(button(page, "Let it promote again"))
    assert models.current().name == version and not models.held()


def test_the_audit_log_names_who_made_a_change_and_undoes_it(site, new_page):
    helpdesk, admin = new_page("helpdesk"), new_page()
    _, [id_] = site.keep_some(1)
    helpdesk.goto(f"/messages/{id_}")
    go(button(helpdesk, "Mark spam"))
    assert site.taught(id_) == {HELPDESK: True}
    admin.goto("/audit")
    expect(rows(admin, id_)).to_contain_text("helpdesk")
    go(rows(admin, id_).get_by_role("button", name="Undo"))
    assert site.taught(id_) == {}
    expect(rows(admin, id_)).to_contain_text(["admin", "helpdesk"])
    expect(rows(admin, id_).get_by_role("button")).to_have_count(0)
    go(link(rows(admin, id_).first, "Open"))
    assert admin.url.endswith(id_)
