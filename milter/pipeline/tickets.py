"""What was found during SMTP, sealed into a header for the step at delivery.

Nothing is stored, so a ticket outlasts a restart and needs no history. Only the holder of the
state folder's secret can read or make one, and it is good for one message alone. It names no
recipient.
"""

import json
from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import NamedTuple

from milter.pipeline.envelope import Envelope
from milter.pipeline.headers import FOLD_COLUMN, TICKET_FIELD, body_start, field_pattern
from milter.pipeline.verdict import Verdict
from spam_model.addressing.domains import address_host
from spam_model.findings import Findings, pack_findings, unpack_findings
from spam_model.identity import key_of, without_tag

VALID_SECONDS = 30 * 24 * 3600
"""Postfix gives up on a message after five days, unless it is on hold."""
KEYED_BYTES = 32 << 10
SEARCHED_BYTES = 256 << 10
MAX_SENDER_CHARACTERS = 2048

_FIELD = field_pattern(TICKET_FIELD)
_KEYED_FIELD = field_pattern(b"message-id", b"from", b"subject")


class Ticket(NamedTuple):
    id: str
    findings: Findings
    domain: str
    """That of the recipients, if they had only one."""
    was_spam: bool
    subject_tag: str
    """The one that the subject was given, or ""."""
    client: str = ""
    sender: str | None = None
    coverage: int = 0
    """These three are the envelope's, for a mailbox's own lists and rules."""


class Tickets:
    def __init__(self, secret: bytes) -> None:
        from cryptography.fernet import Fernet  # megabytes that a site with no DNS may not need

        key = blake2b(b"tickets", key=secret, digest_size=32).digest()
        self._cipher = Fernet(urlsafe_b64encode(key))

    def issue(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> str:
        """The header's value, folded with bare LFs. `raw` is the message before our edits."""
        raw = raw[:SEARCHED_BYTES]
        domains, tag = set(map(address_host, envelope.recipients)), verdict.subject_tag or ""
        if tag and without_tag(head := raw[: body_start(raw)], tag) != head:
            tag = ""  # the sender wrote it, so we add none, and must take none off
        domain = domains.pop() if len(domains) == 1 else ""
        fields = (
            *(envelope.id, pack_findings(verdict.findings), domain, verdict.is_spam, tag),
            *(envelope.client, envelope.sender[:MAX_SENDER_CHARACTERS], envelope.coverage),
        )
        sealed = self._cipher.encrypt(json.dumps([_key(raw, tag), *fields]).encode()).decode()
        lines = (sealed[at : at + FOLD_COLUMN] for at in range(0, len(sealed), FOLD_COLUMN))
        return "\n\t".join((envelope.id, *lines))

    def redeem(self, raw: bytes) -> Ticket | None:
        """None unless the topmost ticket is ours, in date, and was issued for this message."""
        from cryptography.fernet import InvalidToken

        raw = raw[:SEARCHED_BYTES]
        if not (field := _FIELD.search(b"\n" + raw[: body_start(raw)])):
            return None
        try:
            content = self._cipher.decrypt(b"".join(field[2].split()[1:]), VALID_SECONDS)
        except InvalidToken:
            return None
        key, id_, findings, *rest = json.loads(content)
        ticket = Ticket(id_, unpack_findings(findings), *rest)
        return ticket if key == _key(raw, ticket.subject_tag) else None


def _key(raw: bytes, subject_tag: str) -> str:
    """Headers are added on the way, so the part of the body that counts is measured by itself."""
    start = body_start(raw)
    head = b"".join(field[0] for field in _KEYED_FIELD.finditer(b"\n" + raw[:start])) + b"\n"
    body = raw[start : start + 2 * KEYED_BYTES].replace(b"\r", b"")[:KEYED_BYTES]
    return key_of((without_tag(head, subject_tag) if subject_tag else head) + body).hex()
