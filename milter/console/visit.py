"""One request by someone who is logged in, and the ways to answer it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from milter.console.rendering import render
from milter.console.scope import Scope
from milter.console.sessions import Session
from milter.console.site import Site
from milter.records.printable import printable

PAGE_ROWS = 50
MAX_PAGE = 2000
SEE_OTHER = 303
STORE_FAULT = "The records cannot all be read just now. The site's administrator can see why."

_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]{0,4000}")

Item = TypeVar("Item")


class Paging(NamedTuple):
    number: int

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_ROWS

    @property
    def end(self) -> int:
        return self.number * PAGE_ROWS

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.start : self.end]


@dataclass(frozen=True)
class Visit:
    site: Site
    request: Request
    session: Session
    form: FormData

    @property
    def scope(self) -> Scope:
        return Scope(self.session.account.domains)

    @property
    def client(self) -> str:
        return client_of(self.request)

    @property
    def here(self) -> str:
        return here(self.request)

    def asked(self, name: str) -> str:
        """A line from the address's query."""
        return printable(self.request.query_params.get(name, "")).strip()

    def choice(self, name: str, choices: Mapping[str, object]) -> str:
        """The first is the default."""
        return asked if (asked := self.asked(name)) in choices else next(iter(choices))

    def paging(self) -> Paging:
        return Paging(min(max(whole_number(self.asked("page")), 1), MAX_PAGE))

    def field(self, name: str) -> str:
        """A line from the form."""
        return printable(self.text(name)).strip()

    def fields(self, name: str) -> list[str]:
        given = (each for each in self.form.getlist(name) if isinstance(each, str))
        return list(dict.fromkeys(map(printable, given)))

    def text(self, name: str) -> str:
        return value if isinstance(value := self.form.get(name), str) else ""

    def link(self, path: str = "", **changes: object) -> str:
        """This page's address with some of its query changed. It starts from the first page."""
        query = {**self.request.query_params, "page": "", **changes}
        written = urlencode({name: value for name, value in query.items() if value})
        return f"{path or self.request.url.path}{written and '?'}{written}"

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        notices, self.session.notices = self.session.notices, []
        shared = {"visit": self, "settings": self.site.settings, "notices": notices}
        return HTMLResponse(render(template, **shared, **values), status)

    def store_fault(self, text: str) -> str:
        """Where the store is, and what is wrong with it, is the site's business."""
        return text if self.scope.is_site or not text else STORE_FAULT

    def back(self, default: str = "/") -> Response:
        """To the page that the form was on."""
        return RedirectResponse(local_path(self.field("back"), default), SEE_OTHER)


def client_of(request: Request) -> str:
    return printable(request.client.host[:100]) if request.client else ""


def here(request: Request) -> str:
    """The path and the query, as they were sent."""
    path, query = request.scope["raw_path"], request.scope["query_string"]
    return (path + b"?" + query if query else path).decode(errors="replace")


def local_path(path: str, default: str = "/") -> str:
    """Anything else could send the browser to another site."""
    return path if _LOCAL_PATH.fullmatch(path) else default


def whole_number(text: str) -> int:
    """0 if it is none."""
    return int(text) if re.fullmatch(r"[0-9]{1,15}", text) else 0


def number(text: str) -> float | None:
    """Raises ValueError, unless it is empty."""
    value = float(text.replace(",", ".")) if text else None
    if value is not None and not math.isfinite(value):
        raise ValueError(text)
    return value


def not_found(text: str) -> HTTPException:
    """Also for what is another domain's, so that its being there does not show."""
    return HTTPException(404, text)


def forbidden(text: str) -> HTTPException:
    return HTTPException(403, text)
