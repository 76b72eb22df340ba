"""A message's envelope and verdict as a row, for the history and the quarantine."""

from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Verdict
from milter.records.log import MAX_FIELD_CHARS
from spam_model.findings import Finding, pack_findings
from spam_model.reading.mime.field_values import decode_header
from spam_model.store.history.schema import HistoryRow
from spam_model.store.search import folded

MAX_FINDINGS = 50
MAX_ENCODED_CHARS = 2000
PARTIAL = "(not for every recipient)"


def verdict_row(
    when: float, envelope: Envelope, verdict: Verdict, outcome: str, model: str, with_subject: bool
) -> HistoryRow:
    subject = ""
    if with_subject:
        subject = storable(" ".join(decode_header(verdict.subject[:MAX_ENCODED_CHARS]).split()))
    partial = (Finding(fact, f"{what} {PARTIAL}") for fact, what in verdict.partial_findings)
    return HistoryRow(
        when,
        envelope.id,
        storable(envelope.queue_id),
        envelope.front_end,
        storable(envelope.client),
        storable(envelope.sender),
        storable(verdict.author),
        "\n".join(map(storable, envelope.recipients)),
        verdict.score,
        str(verdict.action),
        str(verdict.cause),
        model,
        storable(outcome),
        "\n".join([f"{name} {points:.2f} {detail}" for name, points, detail in verdict.reasons]),
        storable(envelope.helo),
        storable(envelope.client_name),
        storable(envelope.login),
        pack_findings((*verdict.findings, *partial)[:MAX_FINDINGS]),
        storable(verdict.message_id.strip()),
        subject,
        "" if subject.isascii() else folded(subject),
    )


def storable(text: str) -> str:
    """Bounded, and without the stand-ins for bytes that were not UTF-8, which SQLite refuses."""
    return text[:MAX_FIELD_CHARS].encode(errors="replace").decode()
