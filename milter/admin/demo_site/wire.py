"""One copy of a letter as bytes, with its slots filled.

It is put together as text: `EmailMessage` takes longer over a message than the whole filter does.
"""

from base64 import encodebytes
from email.header import Header
from email.utils import formataddr, formatdate, parseaddr
from random import Random

from milter.admin.demo_site.letters import Letter
from milter.pipeline.envelope import Envelope

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
GOODS = ("oak shelf", "desk lamp", "wall clock", "coat rack", "side table", "picture frame")
PROJECTS = ("library", "harbour office", "school hall", "clinic", "boathouse", "town archive")


def message_bytes(letter: Letter, envelope: Envelope, when: float, chance: Random) -> bytes:
    slots = _slots(envelope.recipients[0], chance)
    subject = letter.subject.format_map(slots)
    headers = {
        "From": formataddr(parseaddr(letter.author)),
        "To": "undisclosed-recipients:;" if letter.customers else ", ".join(envelope.recipients),
        "Subject": subject if subject.isascii() else Header(subject, "utf-8").encode(),
        "Date": formatdate(when, localtime=True),
        "Message-ID": f"<{chance.getrandbits(64):016x}@{letter.domain}>",
        "MIME-Version": "1.0",
    }
    if letter.is_bulk:
        headers["List-Unsubscribe"] = f"<https://{letter.domain}/leave/{slots['code']}>"
    head = "".join(f"{name}: {value}\n" for name, value in headers.items())
    return (head + _body(letter, slots)).replace("\n", "\r\n").encode()


def _slots(recipient: str, chance: Random) -> dict[str, object]:
    mailbox, _, domain = recipient.partition("@")
    return {
        "to": recipient,
        "name": mailbox.title(),
        "domain": domain,
        "number": chance.randrange(10_000, 100_000),
        "code": f"{chance.getrandbits(32):08X}",
        "amount": f"{chance.randrange(1200, 95_000) / 100:.2f}",
        "few": chance.randrange(2, 10),
        "issue": chance.randrange(20, 200),
        "clock": f"{chance.randrange(9, 17)}:{chance.choice(('00', '30'))}",
        "day": chance.choice(DAYS),
        "goods": chance.choice(GOODS),
        "project": chance.choice(PROJECTS),
    }


def _body(letter: Letter, slots: dict[str, object]) -> str:
    """With the headers that describe it."""
    forms = [
        f"Content-Type: text/{form}; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n"
        + written.format_map(slots)
        for form, written in (("plain", letter.text), ("html", letter.html))
        if written
    ]
    body = _multipart("alternative", forms) if len(forms) > 1 else forms[0]
    if not letter.attachment:
        return body
    name, type_, text = (each.format_map(slots) for each in letter.attachment)
    attached = (
        f'Content-Type: {type_}\nContent-Disposition: attachment; filename="{name}"\n'
        f"Content-Transfer-Encoding: base64\n\n{encodebytes(text.encode()).decode()}"
    )
    return _multipart("mixed", [body, attached])


def _multipart(subtype: str, parts: list[str]) -> str:
    boundary = f"=_{subtype}"
    inside = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return f'Content-Type: multipart/{subtype}; boundary="{boundary}"\n\n{inside}--{boundary}--\n'
