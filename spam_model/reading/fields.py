"""The values of header fields: encoded words, addresses and parameters.

A value that breaks the rules yields what a mail client would make of it, never an error.
"""

import binascii
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from spam_model.reading.charsets import decode_text
from spam_model.reading.transfer import decode_base64

MAX_VALUE_CHARS = 16_000
"""How much of one field's value is decoded."""
MAX_ADDRESS_TOKENS = 2000
"""Phrases, comments and separators that are read in search of an address."""

_ENCODED_WORD = re.compile(
    r"=\?([^?\s]{0,60})\?([bBqQ])\?((?:[^?]++|\?(?!=|[\w-]++\?[bBqQ]\?)|(?!))*+)\?="
)
_ADDRESS_TOKEN = re.compile(
    r"""(?P<quoted>"(?:[^"\\]++|\\.|(?!)){0,200}+")|\((?P<comment>[^()]*+)\)|<(?P<angle>[^<>]*+)>?"""
    r"""|(?P<end>[,;])|=\?[^?\s]{1,60}\?[bBqQ]\?[^?]*+\?=|[^"(<,;=]++|."""
)
_ADDRESS = re.compile(r"""(?<![^\s<>,;:"'\[(])(?:"[^"]{1,64}"|[^\s<>,;:"@\[(]++)@[^\s<>,;"'()]+""")
_QUOTED_PAIR = re.compile(r"\\(.)")
_COMMENT = re.compile(r"\([^()]*+\)")
_MAIN_VALUE = re.compile(r"""[\s"']*+([\w.+-]*+)(?:\s*+(/)\s*+([\w.+-]++))?""")
_PARAMETER = re.compile(
    r"""[;\s]([\w-]++)(?:\*(\d{1,3}))?(\*)?\s*+=\s*+(?:\([^()]*+\)\s*+)?"""
    r"""(?:"((?:[^"\\]++|\\.|(?!))*+)"?|((?:[^;\s]++| (?![\w*-]++=|[ (])|(?!))*+))"""
)
_PERCENT = re.compile(rb"%([0-9A-Fa-f]{2})")


def decode_header(value: str) -> str:
    """Decode a value's encoded words (RFC 2047), even when a character spans two of them."""
    value = value[:MAX_VALUE_CHARS]
    if "\x1b" in value and value.isascii():
        value = decode_text(value.encode())
    if "=?" not in value or "?=" not in value:
        return value
    pieces: list[str] = []
    pending, pending_label, position = b"", "", 0
    for word in _ENCODED_WORD.finditer(value):
        between = value[position : word.start()]
        label = word[1].partition("*")[0].lower()
        if between.strip() or label != pending_label or label.startswith("utf-16"):
            pieces += decode_text(pending, pending_label), between if between.strip() else ""
            pending, pending_label = b"", label
        data = word[3].encode("utf-8", "replace")
        pending += decode_base64(data) if word[2] in "bB" else binascii.a2b_qp(data, header=True)
        position = word.end()
    return "".join((*pieces, decode_text(pending, pending_label), value[position:]))


def first_address(value: str) -> tuple[str, str]:
    """Return the decoded display name and the lower-case address; either may be ""."""
    phrase = comment = bare = ""
    angles: list[str] = []
    for token in islice(_ADDRESS_TOKEN.finditer(value, 0, MAX_VALUE_CHARS), MAX_ADDRESS_TOKENS):
        kind = token.lastgroup
        if kind == "angle":
            angles.append(token[kind])
        elif kind == "comment":
            comment = comment or token[kind]
        elif kind == "end" and ("@" in bare or any("@" in angle for angle in angles[-1:])):
            break
        elif kind == "quoted":
            phrase += _QUOTED_PAIR.sub(r"\1", token[0][1:-1])
        else:
            phrase += token[0]
            bare += token[0]
    if angles:
        address = _ADDRESS.search(angles[-1]) or _ADDRESS.search(bare)
        return decode_header(phrase.strip() or comment).strip(), _lower(address)
    if "@" in bare and "=?" not in bare and (address := _ADDRESS.search(phrase)):
        name = comment or phrase[: address.start()].rpartition(":")[2]
        return decode_header(name).strip(), _lower(address)
    # Some senders encode or quote the whole field, address and all.
    name, _, angle = decode_header(phrase).partition("<")
    return name.strip(), _lower(_ADDRESS.search(angle or name))


def _lower(address: re.Match[str] | None) -> str:
    return address[0].lower() if address else ""


@lru_cache(maxsize=64)
def split_parameters(value: str) -> tuple[str, Mapping[str, str]]:
    """Split a Content-Type or the like into its lower-case value and its parameters.

    Continued and encoded parameters (RFC 2231) are put together. Of repeats, the first counts.
    """
    value = value[:MAX_VALUE_CHARS]
    main = _MAIN_VALUE.match(_COMMENT.sub("", value) if "(" in value else value)
    parameters: dict[str, str] = {}
    sections: dict[str, dict[int, tuple[str, bool]]] = {}
    for name, number, encoded, quoted, plain in _PARAMETER.findall(value):
        text = _QUOTED_PAIR.sub(r"\1", quoted) if "\\" in quoted else quoted or plain.rstrip()
        if number or encoded:
            sections.setdefault(name.lower(), {})[int(number or 0)] = text, bool(encoded)
        else:
            parameters.setdefault(name.lower(), text)
    for name, numbered in sections.items():
        parameters[name] = _join_sections([numbered[number] for number in sorted(numbered)])
    return "".join(main.groups("")).lower() if main else "", parameters


def _join_sections(sections: list[tuple[str, bool]]) -> str:
    label, data = "", b""
    for index, (text, encoded) in enumerate(sections):
        if encoded and index == 0 and text.count("'") >= 2:
            label, _language, text = text.split("'", 2)
        piece = text.encode("utf-8", "surrogateescape")
        data += _PERCENT.sub(lambda pair: binascii.a2b_hex(pair[1]), piece) if encoded else piece
    return decode_text(data, label)
