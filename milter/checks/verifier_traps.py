"""What a sender can write to make a verifier keep silent, or repeat the sender's words as its own.

OpenDKIM writes no header, and removes none, when it meets a field that it cannot parse. It copies
tags of a signature into its header without quotes, and SPF checkers do the same with the envelope
sender. Honest mail has none of this, so no pass is believed of a message that does.

OpenDKIM also writes no header when the query for a key fails, which the sender can arrange for a
domain of its own. It has then removed the forged copies of its header that it can parse.
"""

import re
from binascii import a2b_qp

from spam_model.addressing.domains import registered_domain
from spam_model.reading.mail import Mail

MAX_HEADER_BYTES = 64 << 10
"""Of a longer header block neither OpenDKIM nor the reader sees every field."""
MAX_SIGNATURES = 20
MAX_SIGNATURE_CHARS = 8192
MAX_SEPARATORS = 250
"""OpenDKIM gives up on a header of over 512 words and signs."""

_BLANK_LINE = re.compile(rb"\n\r?\n")
_PLAIN_SENDER = re.compile(r'[^\s"();\\@]*+@?[^\s"();\\@]*+')
_TAG_LIST = re.compile(r"(?:[a-zA-Z]\w*+ *+=[ -:<-~]*+(?:; *+|\Z)|(?!))++", re.ASCII)
_REQUIRED_TAGS = frozenset("abdhsv")
_TAG_VALUES = {  # RFC 6376, 3.5
    "b": re.compile(r"[\w+/=]*"),
    "d": re.compile(r"[\w.-]{1,253}"),
    "s": re.compile(r"(?=.{1,180}$)[\w+/=-]{1,63}(?:\.[\w+/=-]{1,63})*"),
    "t": re.compile(r"\d{1,18}"),
    "v": re.compile(r"[\d.]{1,9}"),
    "x": re.compile(r"\d{1,18}"),
}
_PLAIN_IDENTITY = re.compile(rb"[!#-'*-:<-\[\]-~]{0,320}")

_SIGNER = re.compile(r"(?:^|;) *+d *+=([^;]*+)")
_SEPARATOR = re.compile(r"[.=;]|\s++")
_WORD = r'(?:"[ !#-\[\]-~]++"|[\w@/+#%&*!$^~-]|(?!))++'
_COMMENTS = r"(?:\s++\([^()\\]*+\)|(?!))*+"
_PROPERTY = rf"\s++(?:smtp|header|body|policy)\.[\w-]++={_WORD}(?:[.=]{_WORD}|(?!))*+{_COMMENTS}"
_REASON = rf"(?:\s++reason={_WORD}{_COMMENTS})?"
_RESULT = rf";\s*+[\w-]++=\w++{_COMMENTS}{_REASON}(?:{_PROPERTY}|(?!))*+"
_PARSABLE = rf"(?ai)\s*+[a-z0-9][\w/-]*+(?:\.[a-z0-9][\w/-]*+|(?!))*+(?:{_RESULT}|(?!))++;?\s*+"


def may_mislead(mail: Mail, sender: str) -> bool:
    """`sender` is the envelope's. In stored mail, Return-Path has it."""
    senders = [sender, *mail.headers.get("return-path", ())[:1]]
    signatures = mail.headers.get("dkim-signature", ())
    return (
        not all(map(_PLAIN_SENDER.fullmatch, senders))
        or (
            len(mail.raw) > MAX_HEADER_BYTES
            and not _BLANK_LINE.search(mail.raw, 0, MAX_HEADER_BYTES)
        )
        or ";" in "".join(mail.headers)
        or len(signatures) > MAX_SIGNATURES
        or not all(map(_is_well_formed, signatures))
    )


def may_have_survived(field: str, mail: Mail, author: str | None) -> bool:
    """Whether this Authentication-Results value may be a forgery that a silent OpenDKIM left."""
    signatures = mail.headers.get("dkim-signature", ())[:MAX_SIGNATURES]
    signers = [found[1].replace(" ", "") for found in map(_SIGNER.search, signatures) if found]
    if all(registered_domain(signer) == author for signer in signers):
        return False
    return len(_SEPARATOR.findall(field)) > MAX_SEPARATORS or not re.fullmatch(_PARSABLE, field)


def _is_well_formed(signature: str) -> bool:
    if len(signature) > MAX_SIGNATURE_CHARS or not _TAG_LIST.fullmatch(signature):
        return False
    pairs = [tag.split("=", 1) for tag in signature.replace(" ", "").split(";") if tag]
    tags = dict(pairs)
    return (
        len(tags) == len(pairs)
        and tags.keys() >= _REQUIRED_TAGS
        and all(rule.fullmatch(tags[name]) for name, rule in _TAG_VALUES.items() if name in tags)
        and bool(_PLAIN_IDENTITY.fullmatch(a2b_qp(tags.get("i", ""))))
    )
