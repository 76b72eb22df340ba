"""What holds for every request and answer: the Host is ours, and the browser is kept on a leash."""

import re
from collections.abc import Callable, Collection

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}
WRONG_HOST = (
    "This console does not answer to that name. If the name is yours, add it to console_hosts "
    "in postsift's config.\n"
)

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)


class Guard:
    """Without the check of Host, any web page could point its own name at a loopback port."""

    def __init__(
        self, app: ASGIApp, own_host: str, other_names: Callable[[], Collection[str]]
    ) -> None:
        self._app = app
        self._other_names = other_names
        self._own_names = {*LOOPBACK_NAMES, own_host} - {"0.0.0.0", "::"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        host = _HOST.fullmatch(Headers(scope=scope).get("host", "").lower())
        name = (host[1] or host[2]) if host else ""
        is_ours = name in self._own_names or name in await run_in_threadpool(self._other_names)
        await (self._app if is_ours else _REFUSAL)(scope, receive, send_with_headers)


_REFUSAL = PlainTextResponse(WRONG_HOST, 400)
