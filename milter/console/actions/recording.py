"""A change goes into the audit log before it is made, so that none is ever made unrecorded."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from milter.console.scope import Scope
from milter.console.visit import Visit
from milter.records.printable import printable
from spam_model.errors import PostsiftError
from spam_model.store.console.audit_log import Change

log = logging.getLogger(__name__)


@dataclass
class Draft:
    change: Change

    def amend(self, **fields: str) -> None:
        """With what is known only once it has been made."""
        self.change = self.change._replace(**fields)  # type: ignore[arg-type]


@contextmanager
def recorded(visit: Visit, summary: str, **fields: str) -> Iterator[Draft]:
    """The summary outlasts the history, so it holds no subject."""
    account, audit_log = visit.session.account, visit.site.store.audit_log
    new = Change(0, time.time(), account.name, " ".join(account.domains), visit.client, summary)
    draft = Draft(new)
    draft.amend(**fields)
    draft.change = stored = audit_log.add(draft.change)
    try:
        yield draft
    except PostsiftError:
        with suppress(PostsiftError):
            audit_log.withdraw(stored)
        raise
    log.info("%s, from %s: %s", account.name, visit.client, printable(draft.change.summary))
    if draft.change != stored:
        audit_log.amend(draft.change)


def scope_of(domains: str) -> Scope:
    """Of the account that made a change."""
    return Scope(tuple(domains.split()))
