"""Whose word counts for whose mail.

The administrator's counts for all mail and outranks the rest. A user's counts for that user's
mail, and for everyone's if the user is trusted or a second user agrees.
"""

from collections.abc import Sequence

from spam_model.errors import PostsiftError
from spam_model.state.ledger import ADMINISTRATOR, Entry

EVERYONE = "+"
"""The audience of what users agree on. No user has this name, since a detail is cut off."""
MAX_NAME_CHARACTERS = 320


def user_name(user: str) -> str:
    """The name that a correction is stored under."""
    name = _normalised(user)
    if not name or not name.isprintable() or len(name) > MAX_NAME_CHARACTERS:
        raise PostsiftError(f"{user[:40]!r} is not a user: give a login or a mail address")
    return name


def names_of(recipient: str | None) -> set[str]:
    """The users that a recipient stands for: the address, and the login without a domain."""
    name = _normalised(recipient or "")
    return {name, name.partition("@")[0]} - {ADMINISTRATOR}


def seconder(entry: Entry, copies: Sequence[Entry]) -> Entry | None:
    """Another user's correction that agrees with this user's."""
    own = names_of(entry.user)
    agreeing = (
        other
        for other in copies
        if other.spam == entry.spam
        and other.user != ADMINISTRATOR
        and other.user not in own
        and entry.user not in names_of(other.user)
    )
    return next(agreeing, None)


def last_word(copies: Sequence[Entry], names: set[str]) -> Entry | None:
    """The correction that decides for a recipient, of those on copies of a message, best first."""
    for voices in ({ADMINISTRATOR}, names):
        for entry in copies:
            if entry.user in voices:
                return entry
    # One correction a user and class keeps the search for a seconder short.
    distinct = list({(entry.user, entry.spam): entry for entry in copies}.values())
    return next((entry for entry in copies if entry.trusted or seconder(entry, distinct)), None)


def _normalised(user: str) -> str:
    local, at, domain = user.strip().lower().partition("@")
    return local.partition("+")[0] + at + domain
