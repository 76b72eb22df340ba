"""Which of a message's signatures are worth a key, and the hash that each must match.

A signature passes only if it covers what a reader is shown. So one that leaves text unsigned at
the end (`l=`), or a second From or Subject beside the signed one, has the result "policy".
"""

import re
from collections.abc import Callable
from hashlib import sha256
from itertools import islice, pairwise
from typing import NamedTuple

from milter.checks.dkim.canonical import hash_body, relaxed_field, simple_field
from milter.checks.dkim.signature import Signature, parse_signature
from milter.pipeline.headers import body_start
from spam_model.reading.mime.header_block import message_start

MAX_HEADER_BYTES, MAX_FIELDS = 4 << 20, 10_000
MAX_SIGNATURES = 8
"""Of many signatures, so many are read from each end, and twice as many of the From domain's."""
MAX_OWN_KEYS, MAX_OTHER_KEYS = 6, 3
"""How many keys are fetched for the From domain's signatures, and for all others."""
CLOCK_SKEW_SECONDS = 300
SHOWN_FIELDS = (
    b"from", b"sender", b"reply-to", b"to", b"cc", b"subject", b"date",
    b"content-type", b"content-transfer-encoding",
)  # fmt: skip
"""A message has one of each. Of two, a signature covers the lower, and clients show the upper."""

_FIELD = re.compile(rb"\n(([!-9;-~]++)[ \t]*+:.*+(?:\n[ \t].*+|(?!))*+)")
_SIGNER = re.compile(rb"[:;]\s*+d\s*+=\s*+([\w.-]{1,253}+)")
_SHORTEST_SIGNATURE_BYTES = 170
"""An Ed25519 signature and a body hash take 132, and the other tags that must be there the rest."""


class Outcome(NamedTuple):
    result: str
    """As in RFC 8601, 2.7.1."""
    signature: Signature | None = None
    """None if it could not be parsed."""
    why: str = ""


class Candidate(NamedTuple):
    """A signature that is right in all that can be told without its key."""

    signature: Signature
    header_hash: bytes


def examine(
    raw: bytes, is_own: Callable[[str], bool], now: float, is_cut: bool = False
) -> list[Candidate | Outcome]:
    """One for each signature, the From domain's first. `is_own` tells those by their domain."""
    start = message_start(raw, 0)
    head = raw[start : start + MAX_HEADER_BYTES]
    end = body_start(head)
    block = b"\n" + head[:end].replace(b"\r\n", b"\n").removesuffix(b"\n")
    fields = _fields_by_name(block) if end < MAX_HEADER_BYTES else None
    if not (fields and b"dkim-signature" in fields):
        if fields or b"\ndkim-signature" not in block.lower():
            return []
        return [Outcome("permerror", why="the header is malformed or too long")]
    body = start + end + (2 if head.startswith(b"\r\n", end) else 1)
    message = _Message(raw, fields, body, is_cut)
    # Each signer adds its own on top, so the lowest is the author's.
    written = _worth_reading(fields[b"dkim-signature"][::-1], is_own)
    signatures = list(map(parse_signature, written))
    examined: list[Candidate | Outcome] = []
    for own, keys in ((True, MAX_OWN_KEYS), (False, MAX_OTHER_KEYS)):
        chosen = [each for each in signatures if each and is_own(each.domain) == own]
        for signature in chosen if own else chosen[::-1]:  # of the others, the last hop's first
            if fault := message.fault(signature, now):
                examined.append(fault)
            elif keys:
                keys -= 1
                examined.append(Candidate(signature, message.header_hash(signature)))
    if None in signatures:
        examined.append(Outcome("permerror", why="a signature is malformed"))
    return examined


def _fields_by_name(block: bytes) -> dict[bytes, list[bytes]] | None:
    """`block` has an LF before each line. None if one is no part of a field, or holds a CR or NUL.

    Mail programs disagree on what such lines mean, so one could show what nobody signed.
    """
    if b"\r" in block or b"\0" in block:
        return None
    fields: dict[bytes, list[bytes]] = {}
    position = 0
    for found in islice(_FIELD.finditer(block), MAX_FIELDS):
        if found.start() != position:
            return None
        position = found.end()
        fields.setdefault(found[2].lower(), []).append(found[1])
    return fields if position == len(block) else None


def _worth_reading(signatures: list[bytes], is_own: Callable[[str], bool]) -> list[bytes]:
    """No number of other domains' signatures can crowd out the From domain's."""
    if len(signatures) <= 2 * MAX_SIGNATURES:
        return signatures
    own = (
        field
        for field in signatures[MAX_SIGNATURES:-MAX_SIGNATURES]
        if len(field) >= _SHORTEST_SIGNATURE_BYTES
        and (signer := _SIGNER.search(field))
        and is_own(signer[1].decode().lower())
    )
    middle = islice(own, 2 * MAX_SIGNATURES)
    return [*signatures[:MAX_SIGNATURES], *middle, *signatures[-MAX_SIGNATURES:]]


class _Message:
    def __init__(
        self, raw: bytes, fields: dict[bytes, list[bytes]], body: int, is_cut: bool
    ) -> None:
        self._raw, self._fields, self._body, self._is_cut = raw, fields, body, is_cut
        self._body_hashes: dict[bool, tuple[bytes, int]] = {}
        self._relaxed_fields: dict[bytes, bytes] = {}
        self._repeated = [
            (name, len(copies))
            for name in SHOWN_FIELDS
            if len(copies := fields.get(name, ())) > 1
            and any(self._relaxed(one) != self._relaxed(other) for one, other in pairwise(copies))
        ]

    def fault(self, signature: Signature, now: float) -> Outcome | None:
        if signature.algorithm == "rsa-sha1":  # RFC 8301, 3.1
            return Outcome("policy", signature, "SHA-1 can be forged")
        if signature.expires is not None and signature.expires < now - CLOCK_SKEW_SECONDS:
            return Outcome("policy", signature, "it has expired")
        for name, copies in self._repeated:
            if 0 < signature.signed_names.count(name) < copies:
                return Outcome("policy", signature, f"a second {name.decode().title()} is unsigned")
        if self._is_cut:
            return Outcome("neutral", signature, "only part of the body was seen")
        relaxed = signature.relaxed_body
        if relaxed not in self._body_hashes:
            self._body_hashes[relaxed] = hash_body(self._raw, self._body, relaxed)
        body_hash, length = self._body_hashes[relaxed]
        if signature.body_length is not None and signature.body_length < length:
            return Outcome("policy", signature, "the end of the body is unsigned")
        if body_hash != signature.body_hash or signature.body_length not in (None, length):
            return Outcome("fail", signature, "the body has changed")
        return None

    def header_hash(self, signature: Signature) -> bytes:
        """Each mention of a name takes the next such field from the bottom, if any (5.4.2)."""
        left = {name: list(self._fields.get(name, ())) for name in set(signature.signed_names)}
        if b"dkim-signature" in left:
            left[b"dkim-signature"].remove(signature.field)  # it can sign only the others (3.5)
        signed = [left[name].pop() for name in signature.signed_names if left[name]]
        form = self._relaxed if signature.relaxed_header else simple_field
        return sha256(b"\r\n".join(map(form, [*signed, signature.field_as_signed]))).digest()

    def _relaxed(self, field: bytes) -> bytes:
        """Once for all signatures, since a field may be long."""
        if field not in self._relaxed_fields:
            self._relaxed_fields[field] = relaxed_field(field)
        return self._relaxed_fields[field]
