"""Taking a change back, by its entry in the audit log."""

import json
from collections.abc import Callable

from milter.console.actions import corrections, lists
from milter.console.actions.recording import recorded
from milter.console.scope import scope_of
from milter.console.visit import Visit, not_found
from spam_model.errors import PostsiftError
from spam_model.store.console.audit_log import Change

_WAYS: dict[str, Callable[..., None]] = {
    corrections.UNDO: corrections.undo,
    lists.UNDO: lists.undo,
}


def undo(visit: Visit, number: int) -> Change:
    """One that was made within the visitor's scope has changed nothing outside it."""
    audit_log = visit.site.store.audit_log
    change = audit_log.get(number)
    if not change or not visit.scope.includes(scope_of(change.domains)):
        raise not_found("There is no such change.")
    if change.is_undone or not change.undo:
        state = "has been undone already" if change.is_undone else "cannot be undone"
        raise PostsiftError(f"that change {state}")
    way, *facts = json.loads(change.undo)
    with recorded(visit, f"Undone: {change.summary}", message=change.message) as draft:
        _WAYS[way](visit, *facts)
    audit_log.amend(change._replace(is_undone=True))
    return draft.change
