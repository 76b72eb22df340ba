"""Scoring a message that is pasted or uploaded. Nothing of it is stored, unless it is marked."""

import io
from itertools import islice
from typing import Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from milter.config import people
from milter.console import story
from milter.console.actions import corrections
from milter.console.bars import waterfall
from milter.console.preview import marked, preview
from milter.console.visit import Visit, forbidden
from milter.console.wording import explained
from milter.pipeline.envelope import Envelope
from milter.records.rows import verdict_row
from spam_model.errors import PostsiftError
from spam_model.features.extraction import extract
from spam_model.mailboxes.compression import UnreadableError
from spam_model.mailboxes.files import NotMailError, read_file
from spam_model.model.explanations import word_points
from spam_model.reading.marks import unmarked

MAX_UPLOAD_BYTES = 25 << 20
MAX_ECHOED_CHARACTERS = 200_000

_PLAIN_TEXT = b"Content-Type: text/plain; charset=utf-8\r\n\r\n"


def show(visit: Visit, status: int = 200, **values: Any) -> Response:
    pasted = visit.text("text")
    defaults = {
        "error": "",
        "result": None,
        "pasted": pasted if len(pasted) <= MAX_ECHOED_CHARACTERS else "",
        "max_bytes": MAX_UPLOAD_BYTES,
    }
    return visit.page("test", status, **defaults | values)


def score(visit: Visit) -> Response:
    try:
        return show(visit, result=_result(visit, _message(visit), _recipient(visit)))
    except PostsiftError as error:
        return show(visit, 400, error=str(error))


def mark(visit: Visit) -> Response:
    if not (held := visit.site.uploads.get(visit.session, visit.field("held"))):
        raise PostsiftError("that message is no longer at hand. Test it again, and then mark it.")
    if (deed := visit.field("do")) not in corrections.WORDS.values():
        raise PostsiftError("say whether it is spam or wanted")
    with corrections.teaching(visit) as learner:
        change = corrections.mark(visit, learner, held.raw, deed == "spam", "", [held.recipient])
    visit.session.tell(change.summary, undoable=(change.id,))
    return visit.back("/test")


def _result(visit: Visit, raw: bytes, recipient: str) -> dict[str, Any]:
    mail, scorer = visit.site.read(raw), visit.site.scorer()
    pipeline = visit.site.pipeline(scorer)
    if raw.startswith(_PLAIN_TEXT):  # bare text is not blamed for the headers that it lacks
        mail.headers.clear()
    envelope = Envelope(
        "check",
        recipients=[recipient] if recipient else (),
        knows_sender=False,
        is_from_headers=True,
    )
    found = pipeline.checks.lookups.look_up(mail.raw, mail, envelope)
    verdict = pipeline.decide(mail, envelope, found)  # type: ignore[arg-type]
    model, mail = scorer.model, unmarked(mail, scorer.config.subject_tag)
    reading = model.judge(extract(mail, verdict.findings)).wide
    points, shown = word_points(reading, model.scale.points_per_logit), preview(mail)
    return {
        "verdict": verdict,
        "badge": story.Badge(
            f"Would be {story.ACTION_NAMES[verdict.action].lower()}", verdict.action
        ),
        "why": story.why(verdict_row(0, envelope, verdict, "", "", False), visit.site.settings),
        "bars": waterfall(verdict.reasons, verdict.score or 0, verdict.tag_at),
        "findings": explained(verdict.findings),
        "author": mail.author,
        "preview": shown,
        "subject": marked(shown.subject, points["subject"]),
        "text": marked(shown.text, points["words"]),
        "held": visit.site.uploads.hold(visit.session, raw, recipient),
    }


def _recipient(visit: Visit) -> str:
    """A domain's administrator always tests as one of that domain's."""
    if not (written := visit.field("recipient")):
        return f"@{visit.scope.domains[0]}" if visit.scope.domains else ""
    try:
        recipient = people.user(written)
    except ValueError as error:
        raise PostsiftError(f"the recipient: {str(error)[:200]}") from None
    if not visit.scope.has(recipient):
        raise forbidden(
            f"Your account tests only for addresses in {', '.join(visit.scope.domains)}."
        )
    return recipient


def _message(visit: Visit) -> bytes:
    upload = visit.form.get("file")
    if isinstance(upload, UploadFile) and upload.filename:
        try:
            return _only_message(upload.file.read())
        except UnreadableError as error:
            raise PostsiftError(f"{upload.filename[:100]}: {error}") from error
    if not (pasted := visit.text("text").strip().encode(errors="replace")):
        raise PostsiftError("paste a message, or choose a file")
    try:
        return _only_message(pasted)
    except NotMailError:
        return _PLAIN_TEXT + pasted


def _only_message(content: bytes) -> bytes:
    """Of any file that `postsift check` takes."""
    messages = list(islice(read_file(io.BytesIO(content), "", ""), 2))
    if not messages:
        raise PostsiftError("the file is empty")
    if len(messages) > 1:
        raise PostsiftError(
            "that is a mailbox of several messages. Test one, or use `postsift check`."
        )
    if max(len(content), len(messages[0].raw)) > MAX_UPLOAD_BYTES:
        raise PostsiftError(f"a message has at most {MAX_UPLOAD_BYTES >> 20} MiB here")
    return messages[0].raw
