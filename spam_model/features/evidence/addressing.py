"""The evidence in the headers besides From: the recipient, Reply-To, the subject and the rest."""

import re
from collections.abc import Iterator

from spam_model.addressing.domains import address_host
from spam_model.features.evidence.hosts import place
from spam_model.features.evidence.sender import Sender
from spam_model.reading.mail import Mail
from spam_model.reading.mime.field_values import first_address

OPENING_CHARACTERS = 120
FORM_CHARACTERS = 4000
"""How far into a form's text the visitor's address is looked for."""

_ROBOT = re.compile(
    r"no[-_.]?reply|do[-_.]?not|wordpress|www|web(?:site|form)|forms?\b|[ck]onta[ck]t|mailer|notif"
)
_MESSAGE_ID = re.compile(r"\s*<[^<>\s]+@[^<>\s]+>")


def addressing_evidence(mail: Mail, sender: Sender, settled: bool) -> Iterator[str]:
    headers, recipient = mail.headers, sender.recipient
    in_thread = "in-reply-to" in headers or "references" in headers
    subject = mail.subject.lower()
    if in_thread:
        yield "IN_THREAD"
    elif subject.startswith("re:"):
        yield "SUBJECT_FALSE_REPLY"
    if "list-unsubscribe-post" in headers:
        yield "ONE_CLICK_UNSUBSCRIBE"
    if sender.device:
        return  # firmware and scripts take liberties with every header
    if "to" not in headers:
        if "cc" not in headers and "message-id" in headers:
            yield "TO_MISSING"
    elif not recipient:
        yield "TO_NO_ADDRESS"
    elif recipient == mail.author and not sender.forwarded:
        name = first_address(headers["to"][0])[0]
        if name and name != mail.author_name and "@" not in name and not settled:
            yield "TO_IS_SENDER"
    elif not (settled or sender.report):  # a service names the account that it means
        if recipient in subject:
            yield "SUBJECT_NAMES_RECIPIENT"
        elif not in_thread and _greets(mail.text[:OPENING_CHARACTERS].lower(), recipient):
            yield "TEXT_GREETS_ADDRESS"
    if sender.reply_to not in ("", sender.address, recipient):
        yield from _reply_to(mail, sender, settled)
    urgent = mail.header_start("x-priority").startswith("1")
    if urgent or "high" in mail.header_start("importance"):
        yield "HIGH_PRIORITY"
    if "message-id" in headers and not _MESSAGE_ID.match(mail.header_start("message-id")):
        yield "MESSAGE_ID_MALFORMED"


def _greets(opening: str, recipient: str) -> bool:
    """An address in angle brackets, or after To:, belongs to a quoted header or a patch."""
    before, found, _ = opening.partition(recipient)
    return bool(found) and not before.endswith(("<", "to: ", "cc: "))


def _reply_to(mail: Mail, sender: Sender, settled: bool) -> Iterator[str]:
    answered = place(address_host(sender.reply_to))
    relayed = sender.forwarded or answered.service or "list-post" in mail.headers
    if answered.free_mail and not _writes_for_another(mail, sender, settled):
        yield "REPLY_TO_FREE_MAIL"
    elif answered.domain != sender.home.domain and not relayed:
        yield "REPLY_TO_FOREIGN"


def _writes_for_another(mail: Mail, sender: Sender, settled: bool) -> bool:
    """A contact form, an invitation or a club's newsletter: the answer goes to a private person."""
    home = sender.home
    if home.free_mail or home.doubtful or not sender.recipient:
        return False
    robot = bool(_ROBOT.search(sender.address.rpartition("@")[0]))
    if (sender.signed and home.service) or (settled and (robot or sender.bulk)):
        return True
    own_site = home.domain == place(address_host(sender.recipient)).domain
    quoted = sender.reply_to in mail.text[:FORM_CHARACTERS].lower()
    # The recipient's own site, a robot's address, the visitor's address in the text: any two.
    return own_site + robot + quoted >= 2
