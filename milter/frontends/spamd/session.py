"""SpamAssassin's spamd protocol, with no socket: one request in, one reply out.

A request that cannot be served raises SpamdError. Its reply makes spamc pass the message on.
"""

import io
import re
import zlib
from dataclasses import dataclass

from milter.pipeline import headers
from milter.pipeline.verdict import Verdict, shown_score
from spam_model.model.score import SPAM_POINTS

MAX_HEAD_BYTES = 8192
EX_UNAVAILABLE, EX_TEMPFAIL, EX_PROTOCOL = 69, 75, 76
PONG = b"SPAMD/1.5 0 PONG\r\n"
_OK = b"SPAMD/1.1 0 EX_OK\r\n"
_BARE_VERBS = ("PING", "SKIP")
_VERBS = (*_BARE_VERBS, "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
_REQUEST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
# Where spamc starts the body that it puts behind our reply to HEADERS. It passes over LF CRLF.
_BEFORE_SPAMCS_BODY = re.compile(rb"\r\n\r\n|\n\n")
# Older clients, Exim among them, take any header before "Spam:" for an error.
_FIRST_VERSION_WITH_LENGTH = (1, 3)


class SpamdError(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.reply = f"SPAMD/1.0 {code} {text}\r\n".encode()


@dataclass(slots=True)
class Request:
    verb: str
    version: tuple[int, int]
    fields: dict[str, str]
    """By lower-case name."""
    message: bytes = b""


class SpamdSession:
    def __init__(self, max_message_bytes: int) -> None:
        self._max_message_bytes = max_message_bytes
        self._head = b""
        self._message = io.BytesIO()
        self._request: Request | None = None
        self._missing_bytes: int | None = None

    @property
    def held_bytes(self) -> int:
        return len(self._head) + self._message.tell()

    def receive(self, data: bytes) -> Request | None:
        """The request, once it is whole."""
        if self._request is None:
            data, self._head = self._head + data, b""
            self._request, data = self._read_head(data)
            if self._request is None:
                self._head = data
                return None
        if self._missing_bytes is not None:
            data = data[: self._missing_bytes]
            self._missing_bytes -= len(data)
        # Only PROCESS gives the message back. The other verbs need no more than its start.
        if self._request.verb != "PROCESS":
            data = data[: self._max_message_bytes - self._message.tell()]
        self._message.write(data)
        return self._whole(self._request) if self._missing_bytes == 0 else None

    def receive_end(self) -> Request | None:
        """The client has sent all that it will. None if that was nothing."""
        if self._request is None and not self._head:
            return None
        if self._request is None or self._missing_bytes:
            raise SpamdError(EX_PROTOCOL, "The request is cut short")
        return self._whole(self._request)

    def _read_head(self, data: bytes) -> tuple[Request | None, bytes]:
        """The request's line and headers, once they are whole, and the data that is left."""
        line = _REQUEST_LINE.match(data)
        if b"\n" in data and (line is None or line[1].decode() not in _VERBS):
            raise SpamdError(EX_PROTOCOL, "Bad header line")
        end = _END_OF_HEAD.search(data, 0, MAX_HEAD_BYTES)
        if line and line[1].decode() in _BARE_VERBS:
            self._missing_bytes = 0
            return Request(line[1].decode(), (int(line[2]), int(line[3])), {}), b""
        if line is None or end is None:
            if len(data) >= MAX_HEAD_BYTES:
                raise SpamdError(EX_PROTOCOL, "The request's headers are too long")
            return None, data
        rows = data[line.end() : end.start()].decode(errors="replace").split("\n")
        fields = {k.strip().lower(): v.strip() for k, _, v in (r.partition(":") for r in rows)}
        if (length := fields.get("content-length")) is not None:
            if not re.fullmatch("[0-9]{1,18}", length):
                raise SpamdError(EX_PROTOCOL, "Content-length is not a number")
            self._missing_bytes = int(length)
        return Request(line[1].decode(), (int(line[2]), int(line[3])), fields), data[end.end() :]

    def _whole(self, request: Request) -> Request:
        request.message, self._message = self._message.getvalue(), io.BytesIO()
        if "compress" in request.fields:
            inflater = zlib.decompressobj()
            try:
                request.message = inflater.decompress(request.message, self._max_message_bytes)
            except zlib.error as error:
                raise SpamdError(EX_PROTOCOL, "The message is not zlib data") from error
            if request.verb == "PROCESS" and not inflater.eof:
                raise SpamdError(EX_PROTOCOL, "The compressed message is too large, or cut short")
        is_cut = len(request.message) >= self._max_message_bytes
        if request.verb == "HEADERS" and is_cut and not _spamcs_body_start(request.message):
            raise SpamdError(EX_PROTOCOL, "The message's headers are too large")
        return request


def _spamcs_body_start(raw: bytes) -> int | None:
    found = _BEFORE_SPAMCS_BODY.search(raw, max(headers.body_start(raw) - 2, 0))
    return found.end() if found else None


def verdict_reply(request: Request, verdict: Verdict) -> bytes:
    score = shown_score(verdict.score or 0.0)
    required = SPAM_POINTS if verdict.score is None else verdict.tag_at
    spam = f"Spam: {verdict.is_spam} ; {score} / {required:.1f}\r\n\r\n".encode()
    if request.verb == "CHECK":
        return _OK + spam
    body = _body(request, verdict)
    length = b"Content-length: %d\r\n" % len(body)  # spamc accepts no other spelling
    if request.version < _FIRST_VERSION_WITH_LENGTH and request.verb != "PROCESS":
        length = b""
    return b"".join((_OK, length, spam, body))


def _body(request: Request, verdict: Verdict) -> bytes:
    raw = request.message
    if request.verb == "PROCESS":
        return headers.rewrite(raw, verdict)
    if request.verb == "HEADERS":
        return headers.rewrite(raw[: _spamcs_body_start(raw)], verdict)
    if request.verb == "SYMBOLS":
        return ",".join([reason.name for reason in headers.top_reasons(verdict)]).encode()
    return _report(verdict) if request.verb == "REPORT" or verdict.is_spam else b""


def _report(verdict: Verdict) -> bytes:
    """SpamAssassin's table, which Exim puts into a header. It holds no text of the message."""
    if verdict.score is None:
        return f"Not scored: {verdict.cause}\n".encode()
    lines = [
        f"Content analysis details:   ({shown_score(verdict.score)} points, "
        f"{verdict.tag_at:.1f} required)",
        "",
        " pts rule name",
        "---- ----------------------",
        *(f"{points:4.1f} {name}" for name, points, _ in headers.top_reasons(verdict)),
        "",
    ]
    return "\n".join(lines).encode("ascii", "replace")


def correction_asked(request: Request) -> str | None:
    """What a TELL asks of us: spam, ham or forget. None if it is only for remote databases."""
    sets, removes = ("local" in request.fields.get(name, "") for name in ("set", "remove"))
    label = request.fields.get("message-class", "").lower()
    if sets and (removes or label not in ("spam", "ham")):
        raise SpamdError(EX_PROTOCOL, "Set needs a Message-class of spam or ham, and no Remove")
    return label if sets else "forget" if removes else None


def tell_reply(correction: str | None, changed: bool) -> bytes:
    did = b"DidRemove: local\r\n" if correction == "forget" else b"DidSet: local\r\n"
    return _OK + (did if changed else b"") + b"\r\n"
