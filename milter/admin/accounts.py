"""The console's accounts, and their passwords. Faults raise PostsiftError."""

import re
import secrets
import time
import unicodedata
from collections.abc import Sequence
from functools import cache
from threading import Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from milter.config.networks import domain
from spam_model.errors import PostsiftError
from spam_model.learning.audiences import Domain, teacher_name
from spam_model.store.console.accounts import Account
from spam_model.store.folder import Store

MIN_PASSWORD_CHARACTERS = 10
MAX_PASSWORD_CHARACTERS = 1000
MAX_DOMAINS = 100

_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,99}")
_hasher = PasswordHasher()
_hashing = Semaphore(2)
"""Each hash takes 64 MiB."""


def account_name(written: str) -> str:
    return written.strip().lower()


def reach(domains: Sequence[str]) -> str:
    return ", ".join(domains) or "the whole site"


def new_account(store: Store, written: str, domains: Sequence[str]) -> Account:
    """One with no password, and not yet stored."""
    if not _NAME.fullmatch(name := account_name(written)):
        raise PostsiftError(
            f"{written[:100]!r} is no name for an account: use up to 100 ASCII letters, digits "
            "and . _ @ + -"
        )
    if len(domains) > MAX_DOMAINS:
        raise PostsiftError(f"an account has at most {MAX_DOMAINS} domains")
    own = tuple(sorted(set(map(_own_domain, domains))))
    if store.accounts.get(name):
        raise _taken(name)
    return Account(name, own, "", time.time())


def add_account(store: Store, account: Account, password: str) -> None:
    if not store.accounts.add(account._replace(password_hash=_hashed(password))):
        raise _taken(account.name)


def known_account(store: Store, written: str) -> Account:
    name = account_name(written)
    if not (_NAME.fullmatch(name) and (account := store.accounts.get(name))):
        raise PostsiftError(
            f"{store.place} has no account {name[:100]!r}: see `postsift console account list`"
        )
    return account


def set_password(store: Store, account: Account, password: str) -> None:
    store.accounts.set_password_hash(account.name, _hashed(password))


def authenticate(store: Store, name: str, password: str) -> Account | None:
    """It takes as long for a name that has no account."""
    account = store.accounts.get(name) if _NAME.fullmatch(name) else None
    try:
        with _hashing:
            _hasher.verify(account.password_hash if account else _decoy(), _normal(password))
    except (VerificationError, InvalidHashError):
        return None
    return account


def _own_domain(written: str) -> str:
    try:
        name = domain(written.strip().removeprefix("@"))
    except ValueError as error:
        raise PostsiftError(f"--domain: {error}") from None
    teacher_name(Domain(name))  # which refuses an ending such as co.uk
    return name


def _hashed(password: str) -> str:
    if not MIN_PASSWORD_CHARACTERS <= len(password) <= MAX_PASSWORD_CHARACTERS:
        raise PostsiftError(
            f"a password has {MIN_PASSWORD_CHARACTERS} to {MAX_PASSWORD_CHARACTERS:,} characters"
        )
    if any(unicodedata.category(each) in ("Cc", "Cs") or each == "\ufffd" for each in password):
        raise PostsiftError("expected the password alone, as one line of UTF-8 text")
    return _hasher.hash(_normal(password))


def _normal(password: str) -> bytes:
    """A terminal and a browser may compose an accented letter differently."""
    return unicodedata.normalize("NFC", password).encode(errors="replace")


def _taken(name: str) -> PostsiftError:
    return PostsiftError(
        f"there is an account {name} already. `postsift console account password` sets its "
        "password. To change its domains, remove it first."
    )


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes())
