"""/metrics and /health, over just enough HTTP.

Workers serve them on the loop that serves mail, so a healthy reply shows that mail is moving.
"""

import asyncio
import re
from http import HTTPStatus
from typing import cast

from milter.records.metrics import Metrics

MAX_REQUEST_BYTES = 8192
REQUEST_SECONDS = 5.0
_REQUEST = re.compile(rb"(GET|HEAD) ([^ ?]*)\S* HTTP/")
_END_OF_REQUEST = re.compile(rb"\n\r?\n")


class MonitoringConnection(asyncio.Protocol):
    """Outside the limits on connections, so that it still answers when they are reached."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._request = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = asyncio.get_running_loop().call_later(REQUEST_SECONDS, self._transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._request += data
        if len(self._request) > MAX_REQUEST_BYTES:
            self._transport.abort()
        elif _END_OF_REQUEST.search(self._request):
            self._transport.write(self._response())
            self._transport.close()

    def _response(self) -> bytes:
        request = _REQUEST.match(self._request)
        method, path = request.groups() if request else (b"", b"")
        status, kind, body = HTTPStatus.OK, "text/plain", b"ok\n"
        if path == b"/metrics":
            kind, body = self._metrics.exposition()
        elif path != b"/health":
            status, body = HTTPStatus.NOT_FOUND, b"Try GET /metrics or GET /health\n"
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + (b"" if method == b"HEAD" else body)
