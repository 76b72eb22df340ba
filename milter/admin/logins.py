"""What logins have sent within the last hour, and lifting a block."""

import time
from typing import Any

from milter.config.settings import Settings
from milter.config.stores import site_store
from milter.daemon.people import SYNC_SECONDS
from milter.daemon.status_file import running_daemons
from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.outgoing.logins import Kind, Notice, Tally


def named_logins(store: Store) -> list[Notice]:
    return [notice for notice in store.logins.notices() if notice.kind != Kind.CLEARED]


def list_logins(settings: Settings) -> list[dict[str, Any]]:
    """Those that a notice names come first, and then the busiest."""
    store = site_store(settings)
    named = {(notice.login, notice.kind) for notice in named_logins(store)}
    tallies = {login: Tally(login) for login, _ in named}
    tallies |= {tally.login: tally for tally in store.logins.tallies()}
    rows = [
        {
            **tally._asdict(),
            "limit": settings.limit_of(login),
            "blocked": (login, Kind.BLOCKED) in named,
            "sends_spam": (login, Kind.SPAM) in named,
        }
        for login, tally in sorted(tallies.items())
    ]
    return sorted(
        rows, key=lambda row: (not (row["blocked"] or row["sends_spam"]), -row["recipients"])
    )


def clear_login(settings: Settings, login: str) -> None:
    """It returns when a running daemon has had time to hear of it."""
    if (name := login.strip().lower()) not in {row["login"] for row in list_logins(settings)}:
        raise PostsiftError(
            f"the login {login!r} has no block and no count in {settings.store_place}. "
            "`postsift outgoing list` shows how logins are spelled."
        )
    site_store(settings).logins.clear(name)
    if settings.database:
        time.sleep(5 * SYNC_SECONDS)
    elif running_daemons(settings.state_folder):
        time.sleep(3 * SYNC_SECONDS)
