"""The routes, and what stands between a request and its page: the login, the limits, the token."""

import asyncio
import logging
import mimetypes
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from milter.console.guard import Guard
from milter.console.login import Logins
from milter.console.pages import (
    audit,
    corrections,
    lists,
    message,
    messages,
    models,
    overview,
    review,
    rules,
    testing,
)
from milter.console.rendering import STATIC, render
from milter.console.sessions import is_same_token
from milter.console.site import Site
from milter.console.visit import SEE_OTHER, STORE_FAULT, Visit, forbidden, here, not_found
from spam_model.errors import PostsiftError

MAX_FORM_BYTES = 256 << 10
MAX_LOGIN_BYTES = 16 << 10
MAX_FIELDS = 200
FORM_SECONDS = 300

log = logging.getLogger(__name__)


class Page(NamedTuple):
    method: str
    path: str
    answer: Callable[[Visit], Response]
    is_site_only: bool = False
    max_bytes: int = MAX_FORM_BYTES
    needs_store: bool = True


PAGES = (
    Page("GET", "/", overview.show),
    Page("POST", "/doctor", overview.examine_again, is_site_only=True),
    Page("POST", "/logins/clear", overview.clear_login),
    Page("GET", "/messages", messages.search),
    Page("GET", "/messages.csv", messages.export),
    Page("GET", "/messages/{id}", message.show),
    Page("POST", "/messages/sort", review.sort),
    Page("GET", "/review", review.show),
    Page("GET", "/test", testing.show),
    Page("POST", "/test", testing.score, max_bytes=testing.MAX_UPLOAD_BYTES + MAX_FORM_BYTES),
    Page("POST", "/test/mark", testing.mark),
    Page("GET", "/lists", lists.show),
    Page("GET", "/lists.csv", lists.export),
    Page("POST", "/lists/add", lists.add),
    Page("POST", "/lists/remove", lists.remove),
    Page("GET", "/rules", rules.show),
    Page("POST", "/rules", rules.try_out),
    Page("GET", "/corrections", corrections.show),
    Page("POST", "/corrections/forget", corrections.forget),
    Page("GET", "/models", models.show, is_site_only=True),
    Page("POST", "/models/rollback", models.roll_back, is_site_only=True),
    Page("POST", "/models/release", models.release, is_site_only=True),
    Page("GET", "/audit", audit.show),
    Page("POST", "/audit/undo", audit.undo),
)


def make_app(site: Site) -> ASGIApp:
    logins = Logins(site)
    pages = (*PAGES, Page("POST", "/logout", logins.log_out, needs_store=False))

    async def log_in(request: Request) -> Response:
        form = await _form_of(request, MAX_LOGIN_BYTES)
        return await run_in_threadpool(logins.answer, request, form)

    def visiting(page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            if not (session := await run_in_threadpool(logins.session_of, request)):
                return _to_login(request)
            form = await _form_of(request, page.max_bytes)
            try:
                return await run_in_threadpool(_answer, page, Visit(site, request, session, form))
            finally:
                await form.close()

        return endpoint

    routes = [
        Route("/login", log_in, methods=["GET", "POST"]),
        Route("/static/{name}", _static),
        *(Route(page.path, visiting(page), methods=[page.method]) for page in pages),
    ]
    failure = partial(_failure, site, logins)
    kinds = (HTTPException, PostsiftError, Exception)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(kinds, failure))
    app.router.redirect_slashes = False
    return Guard(app, site.settings.console.host, site.host_names)


def _answer(page: Page, visit: Visit) -> Response:
    if page.needs_store:
        visit.site.refuse_if_moved()
    visit.site.follow_config()
    if page.is_site_only and not visit.scope.is_site:
        raise forbidden("This is for the whole site, and your account is for its own domains.")
    if page.method == "GET":
        return page.answer(visit)
    if not is_same_token(visit.text("csrf"), visit.session.csrf_token):
        raise forbidden(
            "This form is out of date, so nothing has changed. Reload it and try again."
        )
    try:
        return page.answer(visit)
    except PostsiftError as error:
        visit.session.tell(str(error), "error")
        return visit.back()


async def _form_of(request: Request, max_bytes: int) -> FormData:
    """The server passes on no more of a body than its stated length."""
    if request.method != "POST":
        return FormData()
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "A form must state its length.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        size = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
        raise HTTPException(413, f"This form takes at most {size}.")
    with suppress(ClientDisconnect, TimeoutError, ValueError, LookupError):
        async with asyncio.timeout(FORM_SECONDS):
            return await request.form(max_files=1, max_fields=MAX_FIELDS, max_part_size=max_bytes)
    raise HTTPException(400, "The form did not arrive whole, so nothing has changed.")


def _to_login(request: Request) -> Response:
    query = {"next": here(request)} if request.method != "POST" else {"ended": "1"}
    return RedirectResponse(f"/login?{urlencode(query)}".removesuffix("?next=%2F"), SEE_OTHER)


async def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in STATIC:
        raise not_found("There is no such file.")
    headers = {"Cache-Control": "max-age=86400"}  # each version has an address of its own
    return Response(STATIC[name], headers=headers, media_type=mimetypes.guess_type(name)[0])


def _failure(site: Site, logins: Logins, request: Request, error: Exception) -> Response:
    """The server logs a fault of our own, with its traceback."""
    session = logins.session_of(request)
    visit = Visit(site, request, session, FormData()) if session else None
    status, text = 500, "This is a fault in postsift, and the console's log has the details."
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
        if text == HTTPStatus(status).phrase:
            text = "There is no page at this address."
    elif isinstance(error, PostsiftError):
        log.warning("%s", error)
        status, text = 503, visit.store_fault(str(error)) if visit else STORE_FAULT
    if visit:
        return visit.page("error", status, text=text, code=status)
    return HTMLResponse(render("error", visit=None, notices=(), text=text, code=status), status)
