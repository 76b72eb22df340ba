"""Adding and removing list entries, and taking that back."""

import json
from typing import Any

from milter.admin import lists
from milter.console.actions.recording import recorded
from milter.console.visit import Visit, forbidden
from spam_model.errors import PostsiftError
from spam_model.store.console.audit_log import Change
from spam_model.store.lists import ListEntry

UNDO = "entry"


def add_entry(visit: Visit, entry: ListEntry) -> Change:
    _check(visit, entry)
    with recorded(visit, f"Put {entry.name} on {lists.place_of(entry)}.") as draft:
        (replaced,) = lists.add_entries(visit.site.settings, [entry])
        draft.amend(undo=json.dumps([UNDO, entry, replaced]))
    return draft.change


def remove_entry(visit: Visit, entry: ListEntry) -> Change:
    _check(visit, entry)
    with recorded(visit, f"Took {entry.name} off {lists.place_of(entry)}.") as draft:
        found = visit.site.store.lists.get(entry)
        if not lists.remove_entries(visit.site.settings, [entry])[0]:
            raise PostsiftError(f"{entry.name} is not on {lists.place_of(entry)}")
        draft.amend(undo=json.dumps([UNDO, None, found]))
    return draft.change


def undo(visit: Visit, *states: list[Any] | None) -> None:
    after, before = (ListEntry(*each) if each else None for each in states)
    entry = after or before
    assert entry
    now = visit.site.store.lists.get(entry)
    if (now and now._replace(changed=0)) != (after and after._replace(changed=0)):
        raise PostsiftError(f"the entry for {entry.name} has changed since, so it stays as it is")
    if before:
        lists.add_entries(visit.site.settings, [before])
    else:
        lists.remove_entries(visit.site.settings, [entry])


def _check(visit: Visit, entry: ListEntry) -> None:
    if not visit.scope.has(entry.scope):
        domains = ", ".join(visit.scope.domains)
        raise forbidden(f"Your account changes lists only for {domains} and the addresses there.")
