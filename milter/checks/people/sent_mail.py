"""An outgoing message: whether a person wrote it, who that was, and to whom."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from milter.checks.people.threads import own_id
from milter.pipeline.envelope import Envelope
from spam_model.addressing.addresses import all_addresses, local_part, mailbox_name
from spam_model.addressing.domains import address_host
from spam_model.reading.mail import Mail
from spam_model.reading.mime.field_values import decode_header
from spam_model.reading.mime.header_block import first, read_headers

SEARCHED_BYTES = 128 << 10
MAX_SUBJECT_CHARACTERS = 300
MAX_RECIPIENTS = 1000
"""Postfix's own default limit."""

_PASSED_ON_FIELDS = frozenset((
    "delivered-to", "resent-date", "resent-from", "resent-to", "x-forwarded-for", "x-forwarded-to",
    "x-loop", "x-postsift-id", "x-sieve-redirected-from",
))  # fmt: skip
_AUTOMATIC_FIELDS = frozenset((
    "list-id", "list-unsubscribe", "x-autoreply", "x-autorespond", "x-cron-env",
    "x-failed-recipients",
))  # fmt: skip
_BULK = ("bulk", "junk", "list", "auto_reply")
_ROBOT = re.compile(r"(?:mailer-daemon|no[-_.]?reply|do[-_.]?not[-_.]?reply|bounces?)\b")
# As mail clients write them, in the commonest languages.
_AUTOMATIC_SUBJECT = re.compile(
    r"(?:auto|auto[- ]?(?:reply|response)|automatic reply|out of (?:the )?office[ a-z-]*"
    r"|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática"
    r"|risposta automatica|automatisch antwoord|resposta automática|автоответ|自动回复) ?[:：]"
)
_FORWARD_SUBJECT = re.compile(
    r"(?:\[[^\]]*+\] ?)?\[?"  # after a list's tag
    r"(?:fwd?|wg|tr|rv|enc|i|doorst|vb|vl|pd|пересл|转发|轉寄|転送|전달) ?[:：]"
)


class Purpose(Enum):
    WRITTEN = auto()
    FORWARDED = auto()
    """By hand."""
    PASSED_ON = auto()
    """It is someone else's message, which a rule or a program has sent on."""
    AUTOMATIC = auto()


class SentMail(NamedTuple):
    purpose: Purpose
    id: str
    writers: set[str]
    """The login and the envelope's sender. These and the rest are as `mailbox_name` spells them."""
    answered_at: set[str]
    """Those too, with From and Reply-To, which Postfix does not hold a login to."""
    recipients: set[str]
    names_list: bool
    """Its own headers say that it goes to a mailing list."""


def header_block(raw: bytes) -> Mail:
    """Enough for `sent_mail`, also of a message that could not be read."""
    return Mail(headers=read_headers(raw[:SEARCHED_BYTES]))


def sent_mail(mail: Mail, envelope: Envelope) -> SentMail:
    author = mail.address_in("from")
    # A program on the server has no login, and its envelope often names only a system account.
    accounts = {envelope.sender, envelope.login or author}
    writers = _names(accounts)
    # A login with no domain is that name in any domain, so the address is the better.
    writers -= {local_part(name) for name in writers if "@" in name}
    answered_at = writers | _names({author, mail.address_in("reply-to")} - accounts)
    recipients = _names(envelope.recipients[:MAX_RECIPIENTS]) - answered_at
    purpose = _purpose(mail, envelope, author)
    names_list = "mail-followup-to" in mail.headers or "list-post" in mail.headers
    return SentMail(purpose, own_id(mail), writers, answered_at, recipients, names_list)


def envelope_of_copy(mail: Mail, user: str) -> Envelope:
    """As far as the copy in a user's Sent folder shows it. The user can put anything there."""
    fields = (value for name in ("to", "cc", "bcc") for value in mail.headers.get(name, ()))
    recipients = [address for value in fields for address in all_addresses(value)]
    author = mail.address_in("from")
    sender = author if author and address_host(user) in ("", address_host(author)) else user
    return Envelope("stored", sender=sender, recipients=recipients, login=user, outgoing=True)


def _names(addresses: Iterable[str]) -> set[str]:
    return {mailbox_name(each) for each in addresses if each}


def _purpose(mail: Mail, envelope: Envelope, author: str) -> Purpose:
    if not _PASSED_ON_FIELDS.isdisjoint(mail.headers):
        return Purpose.PASSED_ON
    subject = decode_header(first(mail.headers, "subject")[:MAX_SUBJECT_CHARACTERS]).strip().lower()
    if _is_automatic(mail, envelope, author) or _AUTOMATIC_SUBJECT.match(subject):
        return Purpose.AUTOMATIC
    is_forward = "x-forwarded-message-id" in mail.headers or _FORWARD_SUBJECT.match(subject)
    return Purpose.FORWARDED if is_forward else Purpose.WRITTEN


def _is_automatic(mail: Mail, envelope: Envelope, author: str) -> bool:
    if not _AUTOMATIC_FIELDS.isdisjoint(mail.headers) or not envelope.sender:
        return True
    if (submitted := mail.header_start("auto-submitted")) and not submitted.startswith("no"):
        return True  # RFC 3834, 5
    # A web form writes to whatever address a visitor types in. Webmail names itself.
    is_script = "x-php-originating-script" in mail.headers or "php" in mail.header_start("x-mailer")
    return (
        mail.header_start("precedence").startswith(_BULK)
        or mail.header_start("content-type").startswith("multipart/report")
        or any(_ROBOT.match(name.lower()) for name in (envelope.sender, author))
        or (is_script and "user-agent" not in mail.headers)
    )
