from contextlib import ExitStack

import pytest

from tests.browser.demo import running_demo
from tests.support.browser import chromium, watched_page
from tests.support.console import Client


@pytest.fixture(scope="module")
def browser(require):
    """No wider in scope, since its event loop would break `asyncio.run` in other modules."""
    require("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(require):
    """No wider in scope, since a thread reads its daemon's log, and other modules fork."""
    require("chromium")
    with running_demo() as site:
        yield site


@pytest.fixture
def new_page(site, browser):
    """`new_page("helpdesk")` is logged in, and `new_page(None)` is not."""
    with ExitStack() as stack:

        def make(account="admin", **options):
            url = site.console.url
            page = stack.enter_context(watched_page(browser, url, **options))
            if account:
                client = Client(site.console.port)
                client.log_in(account, follow=False)
                cookies = [{"name": k, "value": v, "url": url} for k, v in client.cookies.items()]
                page.context.add_cookies(cookies)
            return page

        yield make


@pytest.fixture
def page(new_page):
    return new_page()
