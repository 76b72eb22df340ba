"""The values of header fields: encoded words, the sender and parameters.

A value that breaks the rules yields what a mail client would make of it, never an error.
Every function takes time in proportion to the value's length, so a value is read whole, and
padding cannot push what it shows out of reach.
"""

import binascii
import re
from collections.abc import Mapping
from functools import lru_cache

from spam_model.addressing.addresses import first_mailbox
from spam_model.addressing.comments import without_comments
from spam_model.addressing.domains import address_host
from spam_model.reading.charsets import decode_text
from spam_model.reading.mime.transfer import decode_base64

MAX_VALUE_CHARS = 64 << 10
"""How much of one field's value is decoded: as much as a whole header block may hold."""
MAX_SHOWN_RUNS = 100
"""Runs of encoded words that show something and are decoded by their label. The rest is UTF-8."""
MAX_WRAPPED_CHARS = 2000
"""The end of a display name that is searched for an address, where the field has none."""
MAX_SECTIONED_PARAMETERS = 8
"""Of more parameters in the form of RFC 2231, only those that decide what is read are joined."""

_DECIDING_PARAMETERS = ("boundary", "charset", "filename", "name", "format", "delsp")
_BLANK_BYTES = b"\0\t\n\r \xa0\xad"
_SHOWN = re.compile(r"[^\s\0-\x1f\xad\u200b-\u200f\u2060-\u206f\ufeff]")
# A stray "?" is text, unless another word starts there. So no search passes the start of the next.
_ENCODED_WORD = re.compile(
    r"=\?([^?\s]*+)\?([bBqQ])\?([^?]*+(?:\?(?!=|[^?\s]*+\?[bBqQ]\?)[^?]*+|(?!))*+)\?="
)
_MAIN_VALUE = re.compile(r"""[\s"']*+([\w.+-]*+)(?:\s*+(/)\s*+([\w.+-]++))?""")
_VALUE = r'"([^"\\]*+(?:\\.[^"\\]*+|(?!))*+)"?|([^;\s]*+(?: (?![\w*-]++=|[ (])[^;\s]*+|(?!))*+)'
_AFTER_NAME = rf"(?:\*(\d{{1,5}}))?(\*)?\s*+=\s*+(?:{_VALUE})"
_PARAMETER = re.compile(rf"[;\s]([\w-]++){_AFTER_NAME}")
_LONE_PERCENT = re.compile(rb"%(?![0-9A-Fa-f]{2})")


def decode_header(value: str) -> str:
    """Decode a value's encoded words (RFC 2047), even when a character spans two of them."""
    value = value[:MAX_VALUE_CHARS]
    if "\x1b" in value and value.isascii():
        value = decode_text(value.encode())
    if "=?" not in value or "?=" not in value:
        return value
    *found, rest = _ENCODED_WORD.split(value)
    pieces: list[str] = []
    runs = _Runs()
    pending: list[bytes] = []
    pending_label = ""
    for between, label, encoding, text in zip(*[iter(found)] * 4, strict=True):
        if between and not between.isspace():
            pieces += runs[b"".join(pending), pending_label], between
            pending = []
        if not text:
            continue
        label = label.partition("*")[0].lower()
        if pending and (label != pending_label or label.startswith("utf-16")):
            pieces.append(runs[b"".join(pending), pending_label])
            pending = []
        pending.append(_word_bytes(encoding, text))
        pending_label = label
    return "".join((*pieces, runs[b"".join(pending), pending_label], rest))


@lru_cache(maxsize=16)  # padding repeats itself
def _word_bytes(encoding: str, text: str) -> bytes:
    data = text.encode("utf-8", "replace")
    return decode_base64(data) if encoding in "bB" else binascii.a2b_qp(data, header=True)


class _Runs(dict[tuple[bytes, str], str]):
    """The text of a run's bytes under a label. A label that is wrong or unknown costs a guess."""

    shown = 0

    def __missing__(self, run: tuple[bytes, str]) -> str:
        data, label = run
        if not data.strip(_BLANK_BYTES):
            return data.decode("latin-1")
        if self.shown >= MAX_SHOWN_RUNS:
            return data.decode("utf-8", "replace")
        text = self[run] = decode_text(data, label)
        self.shown += bool(_SHOWN.search(text))
        return text


def first_address(value: str) -> tuple[str, str]:
    """Return the decoded display name and the address, its host in ASCII. Either may be ""."""
    name, address = first_mailbox(value[:MAX_VALUE_CHARS])
    name = decode_header(name)
    if not address and "@" in name and "<" not in value.rpartition('"')[2]:
        # Some senders encode or quote the whole field, address and all.
        address = first_mailbox(" ".join(name.split())[-MAX_WRAPPED_CHARS:]).address
        name = name.partition("<")[0]
    if not address.isascii():
        address = f"{address.rpartition('@')[0]}@{address_host(address)}"
    return name.strip(), address


@lru_cache(maxsize=64)
def split_parameters(value: str) -> tuple[str, Mapping[str, str]]:
    """Split a Content-Type or the like into its lower-case value and its parameters.

    Continued and encoded parameters (RFC 2231) are put together. Of repeats, the first counts.
    """
    value = value[:MAX_VALUE_CHARS]
    if "(" in value:
        data = without_comments(value.encode("utf-8", "surrogateescape"), parameters=True)
        value = data.decode("utf-8", "surrogateescape")
    main = _MAIN_VALUE.match(value)
    parameters: dict[str, str] = {}
    sections: dict[str, dict[int, tuple[str, bool]]] = {}
    for name, number, encoded, quoted, plain in dict.fromkeys(_PARAMETER.findall(value)):
        text = _unquoted(quoted) if "\\" in quoted else quoted or plain.rstrip()
        if number or encoded:
            sections.setdefault(name.lower(), {})[int(number or 0)] = text, bool(encoded)
        else:
            parameters.setdefault(name.lower(), text)
    for name, numbered in sections.items():
        if len(sections) <= MAX_SECTIONED_PARAMETERS or name in _DECIDING_PARAMETERS:
            parameters[name] = _join_sections([numbered[number] for number in sorted(numbered)])
    if "charset" in parameters:
        parameters["charset"] = parameters["charset"].strip()
    return "".join(main.groups("")).lower() if main else "", parameters


def _unquoted(text: str) -> str:
    return "\\".join([piece.replace("\\", "") for piece in text.split("\\\\")])


def _join_sections(sections: list[tuple[str, bool]]) -> str:
    label, pieces = "", []
    for index, (text, encoded) in enumerate(sections):
        if encoded and index == 0 and text.count("'") >= 2:
            label, _language, text = text.split("'", 2)
        pieces.append(text if encoded else text.replace("%", "%25"))
    data = "".join(pieces).encode("utf-8", "surrogateescape")
    # With "=" for "%" it is quoted-printable, which is decoded in C.
    data = _LONE_PERCENT.sub(b"%25", data.replace(b"=", b"%3D")).replace(b"%", b"=")
    return decode_text(binascii.a2b_qp(data), label.strip())
