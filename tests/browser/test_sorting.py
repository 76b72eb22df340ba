"""A message's page, and the review."""

import pytest
from playwright.sync_api import expect

from tests.browser.demo import BOB
from tests.support.browser import (
    answering,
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
)

EVE = "eve@example.org"


def points(text):
    return float(text.replace("−", "-"))


def review(page, sender):
    page.goto(f"/review?q={sender}&order=time")


def focused_id(page):
    return page.evaluate("document.activeElement.pathname?.split('/').pop()")


def test_a_message_tells_its_story(site, page):
    row = site.newest("mia@builders.example.net")
    page.goto(f"/messages/{row.id}")
    expect(page.get_by_role("heading", level=1)).to_have_text(row.subject)
    story = card(page, "What happened")
    expect(story.get_by_role("heading", level=3)).to_have_text(row.recipients.split("\n"))
    expect(story).to_contain_text("handed to the mail server, unmarked")
    expect(card(page, "Who sent it")).to_contain_text("really comes from builders.example.net")
    expect(card(page, "For the logs")).to_contain_text(row.queue_id)
    page.get_by_text("Headers", exact=True).click()
    expect(page.get_by_text(f"Message-ID: {row.message_id}")).to_be_visible()
    go(link(page, "More from this sender"))
    assert listed_ids(page)[0] == row.id


@pytest.mark.parametrize("sender", ["sam@engineers.example.net", "claims@world-draw.example.net"])
def test_the_bars_add_up_to_the_score_in_figures_and_as_drawn(site, page, sender):
    row = site.newest(sender)
    page.goto(f"/messages/{row.id}")
    why = card(page, "Why it scored")
    *parts, total = map(points, why.locator(".points").all_inner_texts())
    assert points(why.get_by_role("heading").inner_text().split()[-1]) == total
    assert sum(parts) == pytest.approx(total) == pytest.approx(row.score, abs=0.1)
    *bars, whole = why.locator("rect").evaluate_all(
        "bars => bars.map(bar => bar.getBoundingClientRect().toJSON())"
    )
    start, end = ("left", "right") if total > 0 else ("right", "left")
    reached = whole[start]
    for part, bar in zip(parts, bars, strict=True):
        near, far = ("left", "right") if part > 0 else ("right", "left")
        assert bar[near] == pytest.approx(reached, abs=2) and bar["height"] > 0
        reached = bar[far]
    assert reached == pytest.approx(whole[end], abs=2)


def test_a_message_is_marked_either_way_and_each_is_undone(site, page):
    id_ = site.newest("yui@washi.example.net").id
    page.goto(f"/messages/{id_}")
    go(button(page, "Mark spam"))
    assert site.taught(id_) == {"": True}
    go(button(page, "Mark wanted"))
    assert site.taught(id_) == {"": False}
    go(button(notice(page), "Undo"))
    assert site.taught(id_) == {"": True}
    done = card(page, "What people have done")
    expect(done).to_contain_text("It counts as spam")
    go(done.get_by_role("button", name="Undo"))
    assert site.taught(id_) == {}


@pytest.mark.parametrize("kind", ["Allow", "Block"])
def test_a_sender_is_listed_for_a_user_a_domain_or_the_site_and_that_is_undone(site, page, kind):
    sender, [id_] = site.keep_some(1)
    page.goto(f"/messages/{id_}")
    for which, name, whose, scope in [
        ("this address", sender, BOB, BOB),
        ("its whole domain", sender.partition("@")[2], "example.org", "@example.org"),
        ("this address", sender, "the whole site", ""),
    ]:
        page.get_by_role("radio", name=which).check()
        go(button(page, f"{kind} for {whose}"))
        assert site.entries(name) == {scope: kind == "Allow"}
        go(button(notice(page).first, "Undo"))
        assert site.entries(name) == {}
        assert page.url.endswith(id_)


def test_with_no_content_kept_the_page_says_so_and_offers_the_lists(site, page):
    row = next(each for each in site.store.history.find(5000) if not each.author and not each.login)
    page.goto(f"/messages/{row.id}")
    expect(card(page, "The message")).to_contain_text("Its content is not kept")
    expect(page.get_by_role("button", name="Mark")).to_have_count(0)
    before = site.entries(row.sender)
    go(button(page, "Allow for the whole site"))
    assert site.entries(row.sender) == before | {"": True}
    go(button(notice(page).first, "Undo"))
    assert site.entries(row.sender) == before


def test_a_message_is_released_to_one_recipient_and_deleted_for_the_other(site, page):
    sender, [id_] = site.keep_some(1, to=[BOB, EVE])
    page.goto(f"/messages/{id_}")
    go(page.locator(".fate", has_text=EVE).get_by_role("button"))
    assert (site.waiting(id_), len(site.delivered(sender))) == ([BOB], 1)
    expect(page.locator(".fate", has_text=EVE)).to_contain_text("Released")
    with answering(page, yes=True):
        go(button(page, "Delete from the quarantine"))
    assert (site.waiting(id_), len(site.delivered(sender))) == (None, 1)


def test_the_quarantine_is_sorted_one_by_one_with_keys_alone(site, page):
    sender, ids = site.keep_some(5)
    skipped, wanted, spam, released, deleted = ids
    page.goto("/review?order=time")
    page.keyboard.type(f"/{sender}")  # whose letters are keys too
    go_by_key(page, "Enter")
    assert listed_ids(page) == ids
    page.keyboard.type("wsrd")  # with no row chosen, they do nothing
    for key, id_ in zip("kjjk", [skipped, wanted, spam, wanted], strict=True):
        page.keyboard.press(key)
        assert focused_id(page) == id_

    go_by_key(page, "w")
    assert (site.waiting(wanted), site.taught(wanted)) == ([], {"": False})
    [copy] = site.delivered(sender)
    assert site.store.quarantine.get(wanted).verdict.subject.encode() in copy
    assert focused_id(page) == spam

    go_by_key(page, "s")
    assert (site.waiting(spam), site.taught(spam)) == ([BOB], {"": True})
    assert listed_ids(page) == [skipped, released, deleted]
    go_by_key(page, "u")
    assert (site.taught(spam), focused_id(page)) == ({}, spam)

    page.keyboard.press("j")
    go_by_key(page, "r")
    assert (site.waiting(released), site.taught(released)) == ([], {})
    assert len(site.delivered(sender)) == 2

    with answering(page, yes=False):
        page.keyboard.press("d")
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(0)
    assert site.waiting(deleted) == [BOB]
    with answering(page, yes=True):
        go_by_key(page, "d")
    assert (site.waiting(deleted), listed_ids(page)) == (None, [skipped, spam])

    page.keyboard.press("k")
    go_by_key(page, "Enter")
    assert page.url.endswith(skipped) and site.waiting(skipped) == [BOB]


def test_the_quarantine_is_sorted_in_bulk_with_keys_alone(site, page):
    sender, ids = site.keep_some(5)
    review(page, sender)
    page.keyboard.press("a")
    expect(page.get_by_text("5 selected")).to_be_visible()
    go_by_key(page, "s")
    expect(page.get_by_role("heading", name="No message matches")).to_be_visible()
    assert [site.taught(each) for each in ids] == [{"": True}] * 5
    go_by_key(page, "u")
    assert [site.taught(each) for each in ids] == [{}] * 5

    page.keyboard.type("aajxjxxjxj")  # the row with the focus is not among the selected
    expect(page.get_by_text("2 selected")).to_be_visible()
    with answering(page, yes=False):
        page.keyboard.press("w")
    with answering(page, yes=True):
        go_by_key(page, "r")
    assert [site.waiting(each) for each in ids] == [[], [BOB], [], [BOB], [BOB]]
    assert len(site.delivered(sender)) == 2

    page.keyboard.press("a")
    with answering(page, yes=False):
        page.keyboard.press("d")
    expect(page.get_by_text("3 selected")).to_be_visible()
    with answering(page, yes=True):
        go_by_key(page, "d")
    assert [site.waiting(each) for each in ids] == [[], None, [], None, None]


def test_enter_on_a_ticked_box_or_a_chosen_sender_changes_nothing(site, page):
    """A browser would take it for a press of the form's first button."""
    sender, [id_] = site.keep_some(1)
    review(page, sender)
    rows(page).get_by_role("checkbox").check()
    go_by_key(page, "Enter")
    assert page.url.endswith(id_) and site.waiting(id_) == [BOB]
    page.get_by_role("radio", name="this address").press("Enter")
    go(button(page, "Block for the whole site"))
    assert site.entries(sender) == {"": False}


def test_the_least_sure_mail_leaves_its_queue_once_it_is_sorted(site, page):
    page.goto("/review")
    go(link(page, "Least sure"))
    id_ = next(each for each in listed_ids(page) if not site.taught(each))
    row = rows(page).filter(has=page.locator(f'[value="{id_}"]'))
    go(row.get_by_role("button", name="Spam"))
    assert site.taught(id_) == {"": True} and id_ not in listed_ids(page)
    go(link(page, "Show them too"))
    assert id_ in listed_ids(page)


def test_the_main_jobs_need_no_script(site, new_page):
    page = new_page(None, java_script_enabled=False)
    sender, ids = site.keep_some(3)
    page.goto("/")
    log_in(page, "admin")
    search(page, sender)
    go(link(page, sender).first)
    go(button(page, "Release only"))
    assert (site.waiting(ids[0]), len(site.delivered(sender))) == ([], 1)
    go(button(page, f"Allow for {BOB}"))
    assert site.entries(sender) == {BOB: True}
    go(button(notice(page).first, "Undo"))
    assert site.entries(sender) == {}

    go(link(page, "Review"))
    search(page, sender)
    expect(page.get_by_label("Select all")).to_be_hidden()
    expect(page.locator(".keys")).to_be_hidden()
    for box in rows(page).get_by_role("checkbox").all():
        box.check()
        box.press("Enter")
    go(button(page, "Spam").first)
    assert [site.taught(each) for each in ids] == [{}, {"": True}, {"": True}]
    assert len(site.delivered(sender)) == 1

    go(link(page, "Test"))
    page.get_by_label("Paste").fill("See you on Friday.")
    go(button(page, "Score it"))
    expect(card(page, "How it adds up")).to_be_visible()
    go(button(page, "Log out"))
    expect(button(page, "Log in")).to_be_visible()
