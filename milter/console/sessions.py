"""Who is logged in. Sessions are in memory alone, so a restart ends them all."""

import secrets
import time
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import NamedTuple

from spam_model.store.console.accounts import Account

IDLE_SECONDS = 2 * 3600
MAX_SECONDS = 12 * 3600
MAX_ACCOUNT_SESSIONS = 50
MAX_NOTICES = 10

new_token = partial(secrets.token_urlsafe, 32)


class Notice(NamedTuple):
    """For the next page that the session opens."""

    text: str
    level: str = "done"
    """Or "caution", or "error"."""
    undoable: tuple[int, ...] = ()
    """Ids in the audit log."""


@dataclass(eq=False)
class Session:
    account: Account
    started: float
    used: float
    token: str = field(default_factory=new_token)
    csrf_token: str = field(default_factory=new_token)
    notices: list[Notice] = field(default_factory=list)

    @property
    def has_expired(self) -> bool:
        now = time.time()
        return now > min(self.used + IDLE_SECONDS, self.started + MAX_SECONDS)

    def tell(self, text: str, level: str = "done", undoable: tuple[int, ...] = ()) -> None:
        if len(self.notices) < MAX_NOTICES:
            self.notices.append(Notice(text, level, undoable))


class Sessions:
    def __init__(self) -> None:
        self._by_token: dict[str, Session] = {}
        self._lock = Lock()

    def begin(self, account: Account) -> Session:
        new = Session(account, time.time(), time.time())
        with self._lock:
            live = [each for each in self._by_token.values() if not each.has_expired] + [new]
            own = [each for each in live if each.account.name == account.name]
            surplus = own[:-MAX_ACCOUNT_SESSIONS]
            self._by_token = {each.token: each for each in live if each not in surplus}
        return new

    def find(self, token: str) -> Session | None:
        if not (session := self._by_token.get(token)) or session.has_expired:
            return None
        session.used = time.time()
        return session

    def end(self, session: Session) -> None:
        with self._lock:
            self._by_token.pop(session.token, None)


def is_same_token(given: str, expected: str) -> bool:
    return bool(expected) and secrets.compare_digest(
        given.encode(errors="replace"), expected.encode(errors="replace")
    )
