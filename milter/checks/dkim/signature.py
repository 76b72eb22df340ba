"""A DKIM-Signature field (3.5), and the lists of tags that it shares with key records (3.2)."""

import re
from binascii import a2b_base64
from typing import NamedTuple

from milter.checks.dns import is_plain_name, is_within
from spam_model.addressing.domains import ascii_domain

MAX_SIGNATURE_BYTES = 16 << 10
MAX_TAGS, MAX_SIGNED_NAMES = 50, 500
CANONICALIZATIONS = ("simple", "relaxed")
KEY_TYPES = {"rsa-sha256": "rsa", "ed25519-sha256": "ed25519", "rsa-sha1": "rsa"}

_WHITE_SPACE = b" \t\r\n"
_NUMBER = re.compile(r"[0-9]{1,76}")
_B_VALUE = re.compile(rb"((?:\A|;)\s*+b\s*+=)[^;]*+")


class Signature(NamedTuple):
    domain: str
    selector: str
    algorithm: str
    relaxed_header: bool
    relaxed_body: bool
    signed_names: list[bytes]
    """In lower case."""
    body_hash: bytes
    value: bytes
    identity_host: str
    body_length: int | None
    expires: int | None
    field: bytes

    @property
    def field_as_signed(self) -> bytes:
        """With nothing after "b="."""
        name, _, value = self.field.partition(b":")
        return name + b":" + _B_VALUE.sub(rb"\1", value, 1)


def parse_tags(text: bytes) -> dict[str, str]:
    """With no white space, which no tag that we use gives a meaning. Raises ValueError."""
    if text.count(b";") > MAX_TAGS:
        raise ValueError("too many tags")
    specs = text.translate(None, _WHITE_SPACE).decode(errors="replace").split(";")
    pairs = [spec.split("=", 1) for spec in specs if spec]
    tags = dict(pairs)
    if len(tags) < len(pairs):
        raise ValueError("a tag stands twice")
    return tags


def parse_signature(field: bytes) -> Signature | None:
    """None if it is malformed, or of a version or an algorithm that we do not know (6.1.1)."""
    try:
        return _parse(field) if len(field) <= MAX_SIGNATURE_BYTES else None
    except (ValueError, KeyError):
        return None


def _parse(field: bytes) -> Signature | None:
    tags = parse_tags(field.partition(b":")[2])
    domain, selector = ascii_domain(tags["d"]), ascii_domain(tags["s"])
    header_form, _, body_form = tags.get("c", "simple").lower().partition("/")
    names = tags["h"].lower().encode().split(b":")
    _, at, host = tags.get("i", f"@{domain}").rpartition("@")
    signed_at, expires, length = (_number(tags.get(tag)) for tag in "txl")
    is_sound = (
        tags["v"] == "1"
        and tags["a"].lower() in KEY_TYPES
        and header_form in CANONICALIZATIONS
        and (body_form or "simple") in CANONICALIZATIONS
        and "." in domain
        and is_plain_name(f"{selector}._domainkey.{domain}")
        and b"from" in names
        and len(names) <= MAX_SIGNED_NAMES
        and at
        and is_within(host := ascii_domain(host), domain)
        and "dns/txt" in tags.get("q", "dns/txt").lower().split(":")
        and (signed_at is None or expires is None or signed_at <= expires)
    )
    if not is_sound:
        return None
    return Signature(
        domain,
        selector,
        tags["a"].lower(),
        header_form == "relaxed",
        body_form == "relaxed",
        names,
        a2b_base64(tags["bh"], strict_mode=True),
        a2b_base64(tags["b"], strict_mode=True),
        host,
        length,
        expires,
        field,
    )


def _number(written: str | None) -> int | None:
    if written is not None and not _NUMBER.fullmatch(written):
        raise ValueError("not a number")
    return None if written is None else int(written)
