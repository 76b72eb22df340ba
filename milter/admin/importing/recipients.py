"""Thresholds for one recipient or one recipient domain."""

from typing import Any

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.draft import Draft
from milter.config import networks, people


def add_thresholds(draft: Draft, recipient: str, thresholds: dict[str, Any]) -> None:
    """`recipient` is an address, `*@example.org`, `@example.org` or `postmaster@*`."""
    local, at, host = recipient.lower().rpartition("@")
    try:
        if not at or "?" in local:
            raise ValueError
        if local in ("", "*"):
            table = "domains", networks.domain(host)
        else:
            table = "users", people.user(local if host == "*" else recipient)
            # postsift reads ann+shop as ann, who has not asked for this.
            if table[1].partition("@")[0] != local:
                raise ValueError
    except ValueError:
        raise Unconvertible(f"{recipient} is not one user or one domain") from None
    draft.tables.setdefault(table, {}).update(thresholds)
