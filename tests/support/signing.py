"""DKIM keys for tests, and signatures that dkimpy makes with them."""

from base64 import b64encode
from functools import cache

import dkim
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from tests.support.unbound import txt

SELECTORS = {"rsa": b"rsa-sha256", "ed": b"ed25519-sha256"}


@cache
def key_pair(selector):
    """The private key as dkimpy takes it, and the text of the public key's record."""
    if selector == "ed":
        key = ed25519.Ed25519PrivateKey.generate()
        public = b64encode(key.public_key().public_bytes_raw()).decode()
        return b64encode(key.private_bytes_raw()), f"v=DKIM1; k=ed25519; p={public}"
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return private, f"v=DKIM1; k=rsa; p={b64encode(public).decode()}"


def key_records(*domains):
    """For `Unbound`."""
    return {f"{s}._domainkey.{d}": [txt(key_pair(s)[1])] for d in domains for s in SELECTORS}


def signed(message, domain, selector="rsa", forms="relaxed/relaxed", **options):
    """`options` are those of `dkim.sign`."""
    options.setdefault("signature_algorithm", SELECTORS.get(selector, b"rsa-sha256"))
    key, canonicalize = key_pair(selector)[0], tuple(forms.encode().split(b"/"))
    names = selector.encode(), domain.encode()
    return dkim.sign(message, *names, key, canonicalize=canonicalize, **options) + message
