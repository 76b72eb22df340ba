"""Headless Chromium that reaches only 127.0.0.1, and the few moves that every screen needs."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.console import PASSWORD
from tests.support.daemon import PATIENCE_SECONDS

CONFINED = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",  # a proxy would resolve names for it
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-quic",
    "--disable-sync",
    "--no-pings",
]
WIDE = {"width": 1360, "height": 900}
NARROW = {"width": 390, "height": 844}
# Chromium logs this for a page that is an error page on purpose.
REFUSAL = "Failed to load resource: the server responded with a status of 4"


@contextmanager
def chromium():
    """An event loop runs in this thread meanwhile, so `asyncio.run` fails within the block."""
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CONFINED
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, origin, **options):
    """A page with no cookies. The block fails on any fault that the browser has seen.

    Such are a script's error, a breach of the content security policy, a request to another
    origin, a missing file, a server error, and a dialog that `answering` did not expect.
    """
    faults = []

    def on_log(entry):
        if entry.type == "error" and not entry.text.startswith(REFUSAL):
            faults.append(f"logged: {entry.text}")

    def on_request(request):
        if not request.url.startswith(f"{origin}/"):
            faults.append(f"another origin: {request.url}")

    def on_response(response):
        if response.status >= (500 if response.request.is_navigation_request() else 400):
            faults.append(f"status {response.status}: {response.url}")

    def on_dialog(dialog):
        if dialog.type != "confirm" or not page.answers:
            faults.append(f"dialog: {dialog.message}")
            dialog.dismiss()
        elif page.answers.pop():
            dialog.accept()
        else:
            dialog.dismiss()

    with browser.new_context(base_url=origin, **{"viewport": WIDE} | options) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        context.on("console", on_log)
        context.on("request", on_request)
        context.on("response", on_response)
        context.on("dialog", on_dialog)
        context.on("weberror", lambda error: faults.append(f"script: {error.error}"))
        page = context.new_page()
        page.answers = []
        yield page
        page.title()  # events are handed over only during a call
    assert not faults, faults


@contextmanager
def answering(page, yes):
    """The block must ask for one confirmation."""
    page.answers.append(yes)
    yield
    assert not page.answers, "no confirmation was asked for"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def card(page, heading):
    return page.locator(".card", has=page.get_by_role("heading", name=heading))


def rows(page, text=None):
    return page.locator("tbody tr", has_text=text)


def notice(page):
    return page.get_by_role("status")


def go(control):
    """Click it, and wait for the page that it leads to."""
    with control.page.expect_navigation():
        control.click()


def go_by_key(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def log_in(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    go(button(page, "Log in"))


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    go_by_key(page, "Enter")


def listed_ids(page):
    paths = page.locator("a.open").evaluate_all("links => links.map(each => each.pathname)")
    return [path.rpartition("/")[2] for path in paths]
