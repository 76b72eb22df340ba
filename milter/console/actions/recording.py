"""A change goes into the audit log before it is made, so that none is ever made unrecorded."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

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
def recorded(visit: Visit, summary: str, attempt: str = "", **fields: str) -> Iterator[Draft]:
    """The summary outlasts the history, so it holds no subject.

    A change that fails is struck out. One that may have had an effect all the same names its
    `attempt`, which then stays on record.
    """
    account, audit_log = visit.session.account, visit.site.store.audit_log
    new = Change(0, time.time(), account.name, " ".join(account.domains), visit.client, summary)
    draft = Draft(new)
    draft.amend(**fields)
    draft.change = stored = audit_log.add(draft.change)
    try:
        yield draft
    except PostsiftError as error:
        with suppress(PostsiftError):
            if attempt:
                failed = stored._replace(summary=printable(f"{attempt}: {error}"))
                log.warning("%s, from %s: %s", account.name, visit.client, failed.summary)
                audit_log.amend(failed)
            else:
                audit_log.withdraw(stored)
        raise
    log.info("%s, from %s: %s", account.name, visit.client, printable(draft.change.summary))
    if draft.change != stored:
        audit_log.amend(draft.change)
