"""Logging in and out, and finding a request's session."""

import logging
import math
import re
from contextlib import suppress

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from milter.admin.accounts import account_name, authenticate
from milter.admin.ages import plural
from milter.console.rendering import render
from milter.console.sessions import Session, Sessions, is_same_token, new_token
from milter.console.site import Site
from milter.console.throttle import Throttle
from milter.console.visit import SEE_OTHER, Visit, client_of, local_path
from spam_model.errors import PostsiftError

SESSION_COOKIE = "postsift"
LOGIN_COOKIE = "postsift-login"
"""The login form's token, since there is no session yet to hold one."""
MAX_NAME_CHARACTERS = 200

log = logging.getLogger(__name__)


class Logins:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._sessions = Sessions()
        self._throttle = Throttle()

    def session_of(self, request: Request) -> Session | None:
        """One ends when its account is removed, or gets another password."""
        if not (session := self._sessions.find(_cookie(request, SESSION_COOKIE))):
            return None
        with suppress(PostsiftError):  # so that the overview can say what is wrong with the store
            if self._site.store.accounts.get(session.account.name) != session.account:
                self._sessions.end(session)
                return None
        return session

    def answer(self, request: Request, form: FormData) -> Response:
        target = local_path(request.query_params.get("next", ""))
        if request.method != "POST":
            if self.session_of(request):
                return RedirectResponse(target, SEE_OTHER)
            ended = "Your session had ended, so nothing has changed."
            return self._form(request, "", ended * ("ended" in request.query_params), 200)
        name, password, token = (str(form.get(each, "")) for each in ("name", "password", "csrf"))
        name, client = account_name(name)[:MAX_NAME_CHARACTERS], client_of(request)
        if not is_same_token(token, _cookie(request, LOGIN_COOKIE)):
            return self._form(request, name, "Try again. The console needs cookies.", 403)
        if seconds := math.ceil(self._throttle.attempt(name, client)):
            wait = plural(seconds, "second") if seconds < 120 else f"{-(-seconds // 60)} minutes"
            response = self._form(request, name, f"Too many attempts. Try again in {wait}.", 429)
            response.headers["Retry-After"] = str(seconds)
            return response
        if not (account := authenticate(self._site.store, name, password)):
            log.warning("a login from %s has failed", client)  # the name may be a password
            return self._form(request, name, "The name or the password is wrong.", 403)
        self._throttle.succeeded(name, client)
        log.info("%s has logged in from %s", name, client)
        response = RedirectResponse(target, SEE_OTHER)
        _set_cookie(request, response, SESSION_COOKIE, self._sessions.begin(account).token)
        return response

    def log_out(self, visit: Visit) -> Response:
        self._sessions.end(visit.session)
        response = RedirectResponse("/login", SEE_OTHER)
        _set_cookie(visit.request, response, SESSION_COOKIE, "")
        return response

    def _form(self, request: Request, name: str, error: str, status: int) -> Response:
        token = _cookie(request, LOGIN_COOKIE)
        token = token if re.fullmatch(r"[\w-]{43}", token, re.ASCII) else new_token()
        has_accounts = bool(self._site.store.accounts.all())
        values = {"name": name, "error": error, "csrf": token, "has_accounts": has_accounts}
        response = HTMLResponse(render("login", visit=None, notices=(), **values), status)
        _set_cookie(request, response, LOGIN_COOKIE, token)
        return response


def _cookie(request: Request, name: str) -> str:
    return request.cookies.get(_prefixed(request, name), "")


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    """Lax, so that a link from a ticket opens its page."""
    response.set_cookie(
        _prefixed(request, name),
        value,
        max_age=None if value else 0,
        secure=_is_secure(request),
        httponly=True,
        samesite="lax",
    )


def _prefixed(request: Request, name: str) -> str:
    """A browser lets no neighbouring host set a cookie with this prefix."""
    return f"__Host-{name}" if _is_secure(request) else name


def _is_secure(request: Request) -> bool:
    return request.scope["scheme"] == "https"
