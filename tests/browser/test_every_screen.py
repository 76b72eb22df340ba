"""What holds on every screen, also with hostile mail and with the longest names."""

import pytest
from playwright.sync_api import expect

from tests.browser.demo import BOB, KEPT_BY_RULE, letter
from tests.support.browser import NARROW, WIDE, button, card, go, rows

LONG_DOMAIN = f"{'d' * 60}.{'e' * 60}.example.net"
LONG_SENDER = f"{'w' * 64}@{LONG_DOMAIN}"
LONG_RECIPIENT = f"{'m' * 64}@example.org"
HOSTILE_SENDER = "hostile@markup.example.net"
OVERRIDE = "\u202e"
MARKUP = (
    "\"'></pre></textarea></title><script>alert(1)</script><img src=/planted onerror=alert(2)>"
    "<a href=/planted>here</a>"
)
LINK = "https://planted.example/sign-in"
CONTROLS = {
    "button", "checkbox", "combobox", "Date", "DateTime", "DisclosureTriangle", "image", "link",
    "radio", "searchbox", "spinbutton", "textbox",
}  # fmt: skip
SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll(".card, pre")]
    .filter(each => each.scrollWidth > each.clientWidth + 1)
    .map(each => `${each.tagName} ${each.className}: ${each.scrollWidth} px`)"""
SQUEEZED = """() => [...document.querySelectorAll("td[data-label]:not(.number)")]
    .filter(cell => cell.clientWidth < 120).map(cell => cell.dataset.label)"""


@pytest.fixture(scope="module")
def hostile():
    name = f"{MARKUP} {OVERRIDE}knaB".replace('"', '\\"')
    message = letter(
        f'"{name}" <{HOSTILE_SENDER}>',
        f"{MARKUP} Invoice {OVERRIDE}fdp.exe",
        f"{KEPT_BY_RULE}\n{MARKUP} {OVERRIDE}txet\n{LINK}",
    )
    message.add_attachment(b"1", "application", "x-thing", filename=f"{MARKUP}{OVERRIDE}fdp.bin")
    return message


@pytest.fixture(scope="module")
def lengthy():
    text = f"{KEPT_BY_RULE}\n{'x' * 500}\nhttps://{LONG_DOMAIN}/{'p' * 200}"
    message = letter(f"{'N' * 120} <{LONG_SENDER}>", f"{'W' * 150} {'and so on ' * 60}", text)
    message.add_attachment(b"1", "application", "x-thing", filename=f"{'f' * 200}.bin")
    return message


@pytest.fixture(scope="module")
def ids(site, hostile, lengthy):
    return {
        "hostile": site.keep(hostile, HOSTILE_SENDER),
        "lengthy": site.keep(lengthy, LONG_SENDER, [LONG_RECIPIENT, BOB]),
    }


def score(page, message):
    page.goto("/test")
    page.get_by_label("Paste").fill(bytes(message).decode())
    go(button(page, "Score it"))


def screens(page, id_, message):
    """Shows each in turn, with the message on it where it can be, and yields its name."""
    page.goto(f"/messages/{id_}")
    yield "message"
    go(button(page, "Mark spam"))
    go(page.get_by_role("button", name="Allow for").first)
    yield "message with a notice"
    for name, path in {
        "overview": "/",
        "overview of a month": "/?span=month",
        "messages": "/messages?since=2020-01-01T00:00",
        "review": "/review?order=time&all=1",
        "least sure": "/review?queue=unsure",
        "lists": "/lists",
        "rules": "/rules",
        "corrections": "/corrections",
        "models": "/models",
        "audit log": "/audit",
        "error": "/messages/none",
        "test": "/test",
    }.items():
        page.goto(path)
        yield name
    score(page, message)
    yield "test with a result"
    go(button(page, "Log out"))
    yield "login"


def nameless_controls(page):
    """By Chromium's own tree, which is what a screen reader gets."""
    protocol = page.context.new_cdp_session(page)
    nodes = protocol.send("Accessibility.getFullAXTree")["nodes"]
    protocol.detach()
    controls = [
        node
        for node in nodes
        if not node["ignored"]
        and (
            node["role"]["value"] in CONTROLS
            or any(each["name"] == "focusable" for each in node.get("properties", ()))
        )
    ]
    assert controls
    return [node["role"]["value"] for node in controls if not node["name"]["value"].strip()]


def test_every_screen_fits_in_both_widths_and_schemes_and_names_its_controls(page, ids, lengthy):
    faults, inks = [], set()
    for name in screens(page, ids["lengthy"], lengthy):
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for size in (NARROW, WIDE):
            page.set_viewport_size(size)
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                faults += [(name, size["width"], scheme, each) for each in page.evaluate(SIDEWAYS)]
                inks.add(page.evaluate("getComputedStyle(document.body).color"))
        faults += [(name, "squeezed", each) for each in page.evaluate(SQUEEZED)]
        faults += [(name, "nameless", each) for each in nameless_controls(page)]
        expect(page.get_by_role("heading", level=1)).to_have_count(1)
    assert not faults
    assert len(inks) == 2


def test_a_long_subject_leaves_the_story_on_a_phones_first_screen(new_page, ids):
    page = new_page(viewport=NARROW)
    page.goto(f"/messages/{ids['lengthy']}")
    expect(page.get_by_role("heading", name="What happened")).to_be_in_viewport()


def test_hostile_mail_is_only_text_on_every_screen(page, ids, hostile):
    showing = set()
    for name in screens(page, ids["hostile"], hostile):
        planted = page.locator("body script, [onerror], [src*=planted], [href*=planted]")
        assert planted.count() == 0, name
        text = page.locator("body").inner_text()
        assert OVERRIDE not in text + page.title(), name
        if "<script>alert(1)</script>" in text:
            showing.add(name)
    assert showing >= {"message", "messages", "review", "corrections", "test with a result"}


def test_each_part_of_hostile_mail_can_still_be_read(page, ids):
    page.goto(f"/messages?q={ids['hostile']}")
    go(rows(page).get_by_role("link"))
    content = card(page, "The message")
    for part in (
        page.get_by_role("heading", level=1),
        card(page, "Who sent it"),
        content.locator("pre.text"),
        content.get_by_role("listitem").first,
    ):
        expect(part).to_contain_text("<script>alert(1)</script>")
    expect(content.get_by_role("listitem").filter(has_text=LINK)).to_be_visible()
    expect(content.get_by_role("link")).to_have_count(0)
