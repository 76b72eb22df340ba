"""A signer's key in DNS (3.6.1), and the last step of verifying with it (6.1.2 and 6.1.3)."""

import re
from binascii import a2b_base64
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from milter.checks.dkim.message import Candidate, Outcome
from milter.checks.dkim.signature import KEY_TYPES, parse_tags
from milter.checks.dns import Ask, Records, Unanswered

MIN_RSA_BITS = 1024
"""RFC 8301, 3.2."""
MAX_RSA_BITS, MAX_EXPONENT_BITS = 8192, 33
"""Larger ones would cost many milliseconds each."""
MAX_RECORDS = 3
"""A selector should have one. Of several, any may be used."""

# A DER sequence that opens with a number (PKCS #1), or with rsaEncryption. Nothing else is loaded:
# a Diffie-Hellman key has its prime tested, which takes seconds.
_RSA_KEY = re.compile(
    rb"0(?:\x82..|\x81.|[\0-\x7f])(?:\x02|0.\x06\t\*\x86H\x86\xf7\r\x01{3})", re.S
)
_RSA_SHA256 = PKCS1v15(), Prehashed(SHA256())


class Key(NamedTuple):
    type: str
    public: RSAPublicKey | Ed25519PublicKey
    forbids_subdomains: bool


def verify(ask: Ask, candidate: Candidate) -> Outcome:
    signature = candidate.signature
    try:
        keys = ask("TXT", f"{signature.selector}._domainkey.{signature.domain}").parsed(parse_keys)
    except Unanswered:
        return Outcome("temperror", signature, "DNS did not answer")
    outcome = Outcome("permerror", signature, "no key fits")
    for key in keys:
        is_barred = key.forbids_subdomains and signature.identity_host != signature.domain
        if key.type == KEY_TYPES[signature.algorithm] and not is_barred:
            outcome = _verify_with(key.public, candidate)
            if outcome.result == "pass":
                break
    return outcome


def _verify_with(public: RSAPublicKey | Ed25519PublicKey, candidate: Candidate) -> Outcome:
    signature, header_hash = candidate
    try:
        if not isinstance(public, RSAPublicKey):
            public.verify(signature.value, header_hash)  # RFC 8463, 3: it signs the hash
        elif public.key_size < MIN_RSA_BITS:
            return Outcome("policy", signature, "the key is weak")
        else:
            public.verify(signature.value, header_hash, *_RSA_SHA256)
    except InvalidSignature:
        return Outcome("fail", signature, "the signature does not match")
    return Outcome("pass", signature)


def parse_keys(texts: Records) -> list[Key]:
    """Those that can sign mail. A record that is malformed or revoked gives none."""
    keys = []
    for text in [text for text in texts if "p" in text][:MAX_RECORDS]:
        try:
            if key := _parse_key(parse_tags(text.encode("latin-1"))):
                keys.append(key)
        except (ValueError, KeyError, UnsupportedAlgorithm):
            continue
    return keys


def _parse_key(tags: dict[str, str]) -> Key | None:
    def listed(tag: str, default: str) -> set[str]:
        return set(tags.get(tag, default).lower().split(":"))

    is_for_us = "sha256" in listed("h", "sha256") and listed("s", "*") & {"*", "email"}
    if tags.get("v", "DKIM1") != "DKIM1" or not is_for_us:
        return None
    key_type, data = tags.get("k", "rsa").lower(), a2b_base64(tags["p"] + "==")
    forbids_subdomains = "s" in listed("t", "")
    if key_type == "ed25519":
        return Key(key_type, Ed25519PublicKey.from_public_bytes(data), forbids_subdomains)
    public = load_der_public_key(data) if key_type == "rsa" and _RSA_KEY.match(data) else None
    if not isinstance(public, RSAPublicKey):
        return None
    if public.key_size > MAX_RSA_BITS or public.public_numbers().e >> MAX_EXPONENT_BITS:
        return None
    return Key(key_type, public, forbids_subdomains)
