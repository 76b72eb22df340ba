"""The evidence in a message's text, pictures and attachments, and in how it had to be read."""

import re
from collections.abc import Iterator
from itertools import islice

from spam_model.addressing.domains import url_host
from spam_model.features import known_names as known
from spam_model.features.evidence.hosts import place
from spam_model.features.evidence.links import LURE_TARGETS
from spam_model.features.evidence.sender import Sender, Targets
from spam_model.reading.documents.kinds import suffix_of
from spam_model.reading.mail import Mail
from spam_model.reading.spans import both_ends

NO_TEXT_CHARACTERS = 120
NOTE_CHARACTERS = 20
"""Less than this is not even a short note."""
CONTACT_CHARACTERS = 5000
"""How much of the text is searched for ways to pay or answer."""
PITCH_CHARACTERS = 600
"""A messenger contact opens a pitch or closes it."""
MAX_IMAGES = 8
MAX_ADDRESSES = 4

_TRICKS = {"hidden_text": "HIDDEN_TEXT", "spaced_letters": "SPACED_LETTERS"}
# Designers use bold Unicode, and break words unseen so that phones make no links of them.
_TYPESETTING = ("styled_letters", "invisible_letters", "split_words")
_CODE = re.compile(r"\b(?:\d{3}[ -]?\d{1,5}|(?=[A-Z-]*\d)[A-Z\d-]{5,11})\b")
_WALLET = re.compile(
    r"(?<![\w/=.-])(?:bc1[ac-hj-np-z02-9]{38,59}|0x[0-9a-fA-F]{40}"
    r"|[13T](?=[a-z\d]*[A-Z])[a-km-zA-HJ-NP-Z1-9]{32,33})(?![\w/=])"
)
_WRITTEN_HOST = re.compile(r"@([a-z0-9.-]{3,40}[a-z])(?![\w>])")
_MESSENGER = re.compile(
    r"(?:whats ?app|telegram|wechat|微信|qq|واتس\w*)\W{0,6}\d[\d ()-]{6}|//(?:wa|t)\.me/"
)
# Exchange gives this name to each stretch of text that follows an attachment.
_REST_OF_TEXT = re.compile(r"att\d{5}\.htm")


def content_evidence(mail: Mail, sender: Sender, targets: Targets, settled: bool) -> Iterator[str]:
    if len(mail.text) < NO_TEXT_CHARACTERS:
        if mail.images and mail.links and len(set(mail.links)) <= LURE_TARGETS:
            if not (sender.device or _is_note_under_logo(mail, sender, targets)):
                yield "IMAGES_NO_TEXT"
        elif mail.attachments and not sender.device:
            yield "ATTACHMENT_NO_TEXT"
    if mail.images and not settled:
        images = mail.images[:MAX_IMAGES]
        borrowed = sum(place(url_host(url)).domain in known.PICTURE_HOSTS for url in images)
        if 2 * borrowed > len(images):
            yield "IMAGES_BORROWED"
    for number, (name, _) in enumerate(mail.attachments):
        risky = "." in name and suffix_of(name) in known.RISKY_FILES
        if risky and not (number and _REST_OF_TEXT.fullmatch(name.lower())):
            yield "ATTACHMENT_RISKY"
    if mail.tricks:
        newsletter = settled and sender.bulk
        disguises = mail.tricks - _TRICKS.keys()
        yield from (_TRICKS[trick] for trick in mail.tricks - disguises)
        if disguises:
            typeset = newsletter and disguises.issubset(_TYPESETTING)
            yield "TYPESET_WORDS" if typeset else "DISGUISED_WORDS"
    for limit in mail.limits:
        yield f"LIMIT_{limit.upper()}"
    if not (settled or sender.report):
        yield from _contacts(mail, sender)


def _is_note_under_logo(mail: Mail, sender: Sender, targets: Targets) -> bool:
    """A sign-in code, or a line above a signature: the few words are all there is to say."""
    if len(mail.text) < NOTE_CHARACTERS or sender.home.doubtful:
        return False
    if any(target.doubtful for target in targets):
        return False
    if any(target.domain == sender.home.domain for target in targets) and not sender.home.cheap:
        return True
    return "in-reply-to" in mail.headers or (bool(sender.signers) and bool(_CODE.search(mail.text)))


def _contacts(mail: Mail, sender: Sender) -> Iterator[str]:
    text = mail.text[:CONTACT_CHARACTERS]
    if ("itcoin" in text or "BTC" in text or "USDT" in text) and _WALLET.search(text):
        yield "TEXT_WALLET"
    if not mail.headers or "in-reply-to" in mail.headers:
        return
    if sender.home.free_mail and _MESSENGER.search(both_ends(text, PITCH_CHARACTERS, " ").lower()):
        yield "TEXT_MESSENGER_CONTACT"
    if "@" not in text:
        return
    # Reply-To has evidence of its own, and a forwarded message quotes others' addresses.
    forwards = mail.subject[:2].lower() in ("fw", "wg", "tr")
    if sender.reply_to not in ("", sender.address) or sender.bulk or sender.device or forwards:
        return
    for host in islice(_WRITTEN_HOST.finditer(text), MAX_ADDRESSES):
        if place(host[1]).free_mail:
            named = f"{sender.address} {mail.header_start('to')} {mail.header_start('cc')}"
            if text[max(0, host.start() - 4) : host.end()].lower() not in named:
                yield "TEXT_FREE_MAIL_CONTACT"
