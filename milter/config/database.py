"""The settings that name the shared database. No error quotes a URL: it may hold a password."""

import os
from typing import TYPE_CHECKING, Any

from milter.config.values import or_off
from spam_model.errors import PostsiftError

if TYPE_CHECKING:
    from spam_model.store.postgres.address import DatabaseAddress

VARIABLE = "POSTSIFT_DATABASE"
PASSWORD_VARIABLE = "POSTSIFT_DATABASE_PASSWORD"


@or_off
def read_database(value: Any) -> "DatabaseAddress":
    from spam_model.store.postgres.address import DatabaseAddress

    return DatabaseAddress.parse(value.strip() if isinstance(value, str) else "")


def from_environment() -> "DatabaseAddress | None":
    try:
        return read_database(os.environ.get(VARIABLE) or False)
    except ValueError as error:
        raise PostsiftError(f"{VARIABLE}: {error}") from None
